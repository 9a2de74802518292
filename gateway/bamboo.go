package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/gateway/internal/bambooapi"
	"github.com/rattan-dev/rattan/gateway/internal/console"
	"github.com/rattan-dev/rattan/internal/auth"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// BambooCallbackPath is where Bamboo's API takes Marathon's events.
const BambooCallbackPath = bambooapi.CallbackPath

// BambooConfig is for the port that stands in for Bamboo's.
type BambooConfig struct {
	// Token, if set, must come as a bearer token or as the password of basic auth, with every
	// request but those for /status, Marathon's callback and the console's files.
	Token string
	// OnCallback, if set, is called for each event that Marathon posts.
	OnCallback func()
	// Log is slog.Default() if nil.
	Log *slog.Logger
}

// ServeBamboo serves Bamboo's API and the console, under any host name, until ctx ends. The
// connection leads to the registry and the renderer.
func ServeBamboo(ctx context.Context, cfg BambooConfig, listener net.Listener, conn grpc.ClientConnInterface) error {
	log := cmp.Or(cfg.Log, slog.Default())
	bamboo := &bambooapi.Handler{Registry: registryv1.NewRegistryServiceClient(roomyConn{conn}), StandIn: true, OnCallback: cfg.OnCallback, Log: log}
	services := newBackends(conn, conn, conn)
	routes := slices.DeleteFunc(routesOf(services), func(r route) bool { return !isOnBamboosPort(r) })
	rest, err := newAPI(services, routes, auth.NewGuard(auth.Config{}, conn, log))
	if err != nil {
		return fmt.Errorf("register the REST routes: %w", err)
	}
	guarded := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		path := strings.TrimSuffix(r.URL.Path, "/")
		isREST := strings.HasPrefix(path+"/", "/v1/")
		refused := cfg.Token != "" && path != bambooapi.StatusPath && path != bambooapi.CallbackPath && !hasToken(r, cfg.Token)
		switch {
		case console.Serves(r.URL.Path):
			console.Serve(w, r)
		case refused && isREST:
			// A challenge for basic auth would have the browser ask in the console's place.
			rest.fail(w, r, status.Error(codes.Unauthenticated, "this port needs the token that it was started with"))
		case refused:
			w.Header().Set("WWW-Authenticate", `Basic realm="Rattan"`)
			http.Error(w, "send the token as \"Authorization: Bearer TOKEN\", or as the password of basic auth", http.StatusUnauthorized)
		case path == "/v1":
			page(plainText, listRoutes(routes))(w, r)
		case isREST:
			rest.ServeHTTP(w, r)
		default:
			bamboo.ServeHTTP(w, r)
		}
	})
	// A page of another site must not write through the browser of someone who can reach the port.
	return serveHTTP(ctx, listener, http.NewCrossOriginProtection().Handler(guarded), log)
}

// isOnBamboosPort reports whether a route is one that the console needs to show apps and rules, and
// to write services. The port is open by default, so none may give the template, its output or
// what the commands print.
func isOnBamboosPort(r route) bool {
	switch r.rpc.Name() {
	case "GetStore", "WatchStore", "ListSources", "GetApp", "ListApps", "ListTasks", "GetAcl", "ListAcls", "ListRoutes",
		"PutBambooService", "DeleteBambooService":
		return true
	}
	return false
}

func hasToken(r *http.Request, token string) bool {
	_, sent, _ := r.BasicAuth()
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		sent = strings.TrimSpace(rest)
	}
	got, want := sha256.Sum256([]byte(sent)), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
