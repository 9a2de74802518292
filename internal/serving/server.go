package serving

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"buf.build/go/protovalidate"
	validating "github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/protovalidate"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/telemetry"
)

const (
	// MaxRequestSize is the most bytes that a server takes in one message.
	MaxRequestSize = 16 << 20
	// ChunkSize is about the most bytes that we put in one message of a stream.
	ChunkSize = 1 << 20

	maxReplySize     = 64 << 20
	maxHeaderSize    = 64 << 10
	handshakeTimeout = 10 * time.Second
	// gRPC allows a client no shorter time than this.
	keepaliveTime    = 10 * time.Second
	keepaliveTimeout = 5 * time.Second
	stopGrace        = 2 * time.Second

	// With a fixed window, gRPC does not follow each small call with a ping to measure the link.
	window = 1 << 20
	// A worker keeps its grown stack from call to call. When all are busy, a call gets a new goroutine.
	streamWorkers = 96
)

// Service is one of Rattan's gRPC services.
type Service interface {
	// Register adds the service to a server.
	Register(registrar grpc.ServiceRegistrar)
	// Run does the background work and returns once that has stopped. It calls ready when the
	// service can answer. When it returns, the service's streams end.
	Run(ctx context.Context, ready func()) error
}

// Serve runs services on one gRPC server, with reflection and health, until ctx ends or one of
// them fails. Health reports each service by name, and "" once all have been ready.
func Serve(ctx context.Context, log *slog.Logger, listeners []net.Listener, services ...Service) error {
	return ServeGated(ctx, log, nil, listeners, services...)
}

// ServeGated is Serve behind a gate, if that is not nil.
func ServeGated(ctx context.Context, log *slog.Logger, gate Gate, listeners []net.Listener, services ...Service) error {
	group, ctx := errgroup.WithContext(ctx)
	server := newServer(log, gate, telemetry.From(ctx))
	var registrar grpc.ServiceRegistrar = server
	if gate != nil {
		registrar = gatedRegistrar{server, gate}
		group.Go(func() error {
			gate.Run(ctx)
			return nil
		})
	}
	healthServer := health.NewServer()
	healthServer.SetServingStatus("", healthv1.HealthCheckResponse_NOT_SERVING)
	healthv1.RegisterHealthServer(registrar, healthServer)
	reflection.Register(server)

	var mu sync.Mutex
	waiting := len(services)
	for _, service := range services {
		own := &serviceHealth{ServiceRegistrar: registrar, server: healthServer}
		service.Register(own)
		ready := sync.OnceFunc(func() {
			mu.Lock()
			defer mu.Unlock()
			_, _ = own.update(service, true) // follow logs it.
			if waiting--; waiting == 0 {
				healthServer.SetServingStatus("", healthv1.HealthCheckResponse_SERVING)
			}
		})
		group.Go(func() error { return service.Run(ctx, ready) })
		group.Go(func() error {
			own.follow(ctx, log, service)
			return nil
		})
	}
	for _, listener := range listeners {
		group.Go(func() error {
			if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
				return err
			}
			return nil
		})
	}
	<-ctx.Done()
	healthServer.Shutdown()
	// A client may hold a health or reflection stream open for ever.
	impatient := time.AfterFunc(stopGrace, server.Stop)
	defer impatient.Stop()
	server.GracefulStop()
	return group.Wait()
}

func newServer(log *slog.Logger, gate Gate, t *telemetry.Telemetry) *grpc.Server {
	onPanic := recovery.WithRecoveryHandler(func(cause any) error {
		log.Error("a request handler panicked", "cause", cause, "stack", string(debug.Stack()))
		return status.Error(codes.Internal, "internal error; the server's log has the details")
	})
	var options []grpc.ServerOption
	if gate != nil {
		options = append(options, grpc.Creds(gate.Credentials()), grpc.ChainStreamInterceptor(gateStreams(gate)))
	}
	options = append(options, t.ServerOptions()...)
	return grpc.NewServer(append(options,
		grpc.MaxRecvMsgSize(MaxRequestSize),
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window), grpc.NumStreamWorkers(streamWorkers),
		grpc.MaxHeaderListSize(maxHeaderSize),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 2 * keepaliveTime, Timeout: 2 * keepaliveTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: keepaliveTime / 2, PermitWithoutStream: true}),
		grpc.ChainUnaryInterceptor(recovery.UnaryServerInterceptor(onPanic), validating.UnaryServerInterceptor(protovalidate.GlobalValidator)),
		grpc.ChainStreamInterceptor(recovery.StreamServerInterceptor(onPanic), validating.StreamServerInterceptor(protovalidate.GlobalValidator)),
	)...)
}
