package telemetry

import (
	"context"
	"slices"
	"strings"
	"time"

	middleware "github.com/grpc-ecosystem/go-grpc-middleware/v2"
	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// steps are the calls that services make on the way of a change. Where the change is not traced,
// they start no trace of their own.
var steps = []string{"ValidateSections", "CheckOutput", "HoldSections"}

// ServerOptions measure and trace Rattan's own RPCs, but for streams of replies, which last for hours.
func (t *Telemetry) ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
			err = t.serve(ctx, info.FullMethod, func(ctx context.Context) error {
				reply, err = handle(ctx, request)
				return err
			})
			return reply, err
		}),
		grpc.ChainStreamInterceptor(func(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			if info.IsServerStream {
				return handle(srv, stream)
			}
			return t.serve(stream.Context(), info.FullMethod, func(ctx context.Context) error {
				return handle(srv, &middleware.WrappedServerStream{ServerStream: stream, WrappedContext: ctx})
			})
		}),
	}
}

func (t *Telemetry) serve(ctx context.Context, fullMethod string, handle func(context.Context) error) error {
	if t == nil || !strings.HasPrefix(fullMethod, "/rattan.") {
		return handle(ctx)
	}
	method, start := fullMethod[strings.LastIndexByte(fullMethod, '/')+1:], t.Start
	if slices.Contains(steps, method) {
		start = t.Continue
	}
	began := time.Now()
	ctx, span := start(propagation.TraceContext{}.Extract(With(ctx, t), incoming{ctx}), fullMethod[1:], trace.WithSpanKind(trace.SpanKindServer))
	defer span.End()
	err := handle(ctx)
	code := status.Code(err).String()
	t.Add(RPCs, 1, method, code)
	t.Observe(RPCDuration, time.Since(began), method)
	if span.IsRecording() {
		span.SetAttributes(attribute.String("rpc.system.name", "grpc"), attribute.String("rpc.method", fullMethod[1:]), attribute.String("rpc.response.status_code", code))
		if err != nil {
			// The message may quote a record, and so a credential.
			span.SetStatus(otelcodes.Error, code)
		}
	}
	return err
}

// incoming reads a call's metadata without copying it.
type incoming struct{ ctx context.Context }

func (c incoming) Get(key string) string {
	return strings.Join(metadata.ValueFromIncomingContext(c.ctx, key), ",")
}
func (incoming) Set(string, string) {}
func (incoming) Keys() []string     { return nil }

// DialOptions pass the trace of a call on to its server.
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			return invoke(outgoing(ctx), method, request, reply, conn, options...)
		}),
		grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
			return open(outgoing(ctx), desc, conn, method, options...)
		}),
	}
}

func outgoing(ctx context.Context) context.Context {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	for key, value := range carrier {
		ctx = metadata.AppendToOutgoingContext(ctx, key, value)
	}
	return ctx
}
