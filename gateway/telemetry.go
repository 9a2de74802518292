package gateway

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"strconv"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/telemetry"
)

const metricsPath = "/metrics"

// observed is the reply to one call of an API, as its span and its count see it.
type observed struct {
	http.ResponseWriter
	status int
	// route is a pattern, never the path, which a client can make up.
	route string
}

type observedKey struct{}

func (o *observed) WriteHeader(code int) {
	o.status = cmp.Or(o.status, code)
	o.ResponseWriter.WriteHeader(code)
}

// Unwrap lets streams flush.
func (o *observed) Unwrap() http.ResponseWriter { return o.ResponseWriter }

// observe serves an admitted request within a span, and counts it.
func observe(w http.ResponseWriter, r *http.Request, route string, next http.Handler) {
	t, o := telemetry.From(r.Context()), &observed{ResponseWriter: w, route: route}
	ctx := propagation.TraceContext{}.Extract(context.WithValue(r.Context(), observedKey{}, o), propagation.HeaderCarrier(r.Header))
	ctx, span := t.Start(ctx, route, trace.WithSpanKind(trace.SpanKindServer))
	defer span.End()
	if span.IsRecording() {
		w.Header().Set("Trace-Id", span.SpanContext().TraceID().String())
	}
	next.ServeHTTP(o, r.WithContext(ctx))
	code := cmp.Or(o.status, http.StatusOK)
	t.Add(telemetry.HTTPRequests, 1, o.route, strconv.Itoa(code))
	if span.IsRecording() {
		span.SetName(o.route)
		span.SetAttributes(attribute.String("http.request.method", r.Method), attribute.String("url.path", r.URL.Path), attribute.Int("http.response.status_code", code))
		if code >= http.StatusInternalServerError {
			span.SetStatus(otelcodes.Error, "")
		}
	}
}

// noteRoute says which route an observed request has turned out to take.
func noteRoute(ctx context.Context, r route) {
	if o, ok := ctx.Value(observedKey{}).(*observed); ok {
		o.route = r.String()
	}
}

// serveMetrics answers an admitted request for the metrics of the process.
func serveMetrics(w http.ResponseWriter, r *http.Request, guard *auth.Guard) {
	if err := guard.AuthorizeMetrics(r.Context()); err != nil {
		refusePlainly(w, err)
		return
	}
	telemetry.From(r.Context()).ServeHTTP(w, r)
}

func refusePlainly(w http.ResponseWriter, err error) {
	code := runtime.HTTPStatusFromCode(status.Code(err))
	if code == http.StatusUnauthorized {
		w = challenger{w}
	}
	http.Error(w, status.Convert(err).Message(), code)
}

// ServeMetrics serves /metrics alone until ctx ends, for a process that has no gateway.
func ServeMetrics(ctx context.Context, cfg Config, guard *auth.Guard, listener net.Listener) error {
	cfg.Insecure = cfg.Insecure || guard.HasLogins()
	trust, err := newTrust(cfg)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+metricsPath, func(w http.ResponseWriter, r *http.Request) {
		if err := trust.check(r, false); err != nil {
			refusePlainly(w, err)
			return
		}
		ctx, done, err := guard.AdmitHTTP(r, false)
		if err != nil {
			// A certificate is shown once for a connection, so only a new one brings its successor.
			w.Header().Set("Connection", "close")
			refusePlainly(w, err)
			return
		}
		defer done()
		serveMetrics(w, r.WithContext(ctx), guard)
	})
	return serveHTTP(ctx, guard.Secure(listener), mux, cfg.Log)
}
