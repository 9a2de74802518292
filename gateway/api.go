package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/serving"
)

var errStopping = errors.New("the gateway is stopping")

// api serves /v1. The generated handlers pass over what they do not understand, so each request is
// first checked, and rewritten into the one form that they do.
type api struct {
	mux    *runtime.ServeMux
	json   runtime.Marshaler
	routes map[string]route
	guard  *auth.Guard
}

func newAPI(backends []backend, routes []route, guard *auth.Guard) (*api, error) {
	a := &api{
		json:   &marshaler{runtime.JSONPb{MarshalOptions: protojson.MarshalOptions{EmitDefaultValues: true}}},
		routes: map[string]route{},
		guard:  guard,
	}
	for _, r := range routes {
		a.routes[r.String()] = r
	}
	noHeader := func(string) (string, bool) { return "", false }
	a.mux = runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, a.json),
		// "curl -d" says that it sends a form, which would let a POST stand for another method.
		runtime.WithDisablePathLengthFallback(),
		runtime.WithDisableHTTPMethodOverride(),
		runtime.WithStrictDeepWildcardMatching(),
		runtime.WithIncomingHeaderMatcher(noHeader),
		runtime.WithOutgoingHeaderMatcher(noHeader),
		runtime.WithMiddlewares(a.admit),
		runtime.WithForwardResponseOption(sendEtag),
		runtime.WithErrorHandler(writeError),
		runtime.WithRoutingErrorHandler(writeRoutingError),
		runtime.WithStreamErrorHandler(streamError),
	)
	for _, b := range backends {
		if err := b.register(context.Background(), a.mux); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !utf8.ValidString(r.URL.Path) {
		a.fail(w, r, invalid("path", "it is not UTF-8"))
		return
	}
	if path, cut := strings.CutSuffix(r.URL.Path, "/"); cut {
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = path, ""
	}
	a.mux.ServeHTTP(w, r)
}

func (a *api) admit(next runtime.HandlerFunc) runtime.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request, pathParams map[string]string) {
		pattern, _ := runtime.HTTPPattern(r.Context())
		route, offered := a.routes[r.Method+" "+plainPath(pattern.String())]
		if !offered {
			http.NotFound(w, r)
			return
		}
		noteRoute(r.Context(), route)
		if err := a.guard.Authorize(r.Context(), route.fullMethod()); err != nil {
			a.fail(w, r, err)
			return
		}
		ctx, cancel := context.WithCancelCause(r.Context())
		defer cancel(nil)
		if stopping, ok := ctx.Value(stoppingKey{}).(context.Context); ok && route.rpc.IsStreamingServer() && !route.rpc.IsStreamingClient() {
			defer context.AfterFunc(stopping, func() { cancel(errStopping) })()
		}
		r = r.Clone(ctx)
		if err := canonicalize(w, r, route); err != nil {
			a.fail(w, r, err)
			return
		}
		next(w, r, pathParams)
	}
}

func (a *api) fail(w http.ResponseWriter, r *http.Request, err error) {
	writeError(r.Context(), a.mux, a.json, w, r, err)
}

// marshaler is protojson, with a content type of their own for streams.
type marshaler struct{ runtime.JSONPb }

func (*marshaler) StreamContentType(any) string { return "application/x-ndjson" }

// invalid returns the error for a part of a request that cannot be used.
func invalid(field, format string, args ...any) error {
	cause := strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD")
	field = fmt.Sprintf("%.100s", strings.ToValidUTF8(field, "\uFFFD"))
	plain := status.New(codes.InvalidArgument, field+": "+cause)
	detailed, err := plain.WithDetails(&errdetails.BadRequest{
		FieldViolations: []*errdetails.BadRequest_FieldViolation{{Field: field, Description: cause}},
	})
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}

func writeError(ctx context.Context, mux *runtime.ServeMux, m runtime.Marshaler, w http.ResponseWriter, r *http.Request, err error) {
	if err = cmp.Or(serving.Expelled(ctx), err); status.Code(err) == codes.Unauthenticated {
		w = challenger{w}
	}
	if failedCondition(r, err) {
		err = &runtime.HTTPStatusError{HTTPStatus: http.StatusPreconditionFailed, Err: err}
	}
	runtime.DefaultHTTPErrorHandler(ctx, mux, m, w, r, err)
}

func writeRoutingError(ctx context.Context, mux *runtime.ServeMux, m runtime.Marshaler, w http.ResponseWriter, r *http.Request, httpStatus int) {
	err := status.Errorf(codes.NotFound, "there is no route %.255q; GET /v1 lists the routes", r.URL.Path)
	if httpStatus == http.StatusMethodNotAllowed {
		err = status.Errorf(codes.Unimplemented, "%.255q does not take %.32s; GET /v1 lists the routes", r.URL.Path, r.Method)
	}
	writeError(ctx, mux, m, w, r, &runtime.HTTPStatusError{HTTPStatus: httpStatus, Err: err})
}

func streamError(ctx context.Context, err error) *status.Status {
	if errors.Is(context.Cause(ctx), errStopping) {
		return status.New(codes.Unavailable, errStopping.Error())
	}
	return status.Convert(cmp.Or(serving.Expelled(ctx), err))
}
