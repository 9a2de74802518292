package gateway

import (
	"net/http"
	"slices"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/gateway/internal/bambooapi"
	"github.com/rattan-dev/rattan/gateway/internal/console"
)

// isPublic reports whether a request is for a health check or a file of the console, which need no login.
func isPublic(r *http.Request) bool {
	return console.Serves(r.URL.Path) || slices.Contains([]string{"/healthz", "/readyz", bambooapi.StatusPath}, r.URL.Path)
}

// deny answers a request that the guard has refused.
func (g *Gateway) deny(w http.ResponseWriter, r *http.Request, err error) {
	switch status.Code(err) {
	case codes.Unauthenticated:
		// A certificate is shown once for a connection, so only a new one brings its successor.
		w.Header().Set("Connection", "close")
	case codes.ResourceExhausted:
		w.Header().Set("Retry-After", "1")
	}
	if !bambooapi.Serves(r.URL.Path) {
		g.api.fail(w, r, err)
		return
	}
	if status.Code(err) == codes.Unauthenticated {
		w.Header().Set("WWW-Authenticate", `Basic realm="Rattan"`)
	}
	http.Error(w, status.Convert(err).Message(), runtime.HTTPStatusFromCode(status.Code(err)))
}

// challenger puts a challenge where grpc-gateway puts the text of the error.
type challenger struct{ http.ResponseWriter }

func (c challenger) WriteHeader(code int) {
	c.Header().Set("WWW-Authenticate", `Bearer realm="Rattan"`)
	c.ResponseWriter.WriteHeader(code)
}

func (r route) fullMethod() string {
	return "/" + string(r.rpc.Parent().FullName()) + "/" + string(r.rpc.Name())
}
