package serving

import (
	"context"
	"errors"
	"net"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"

	"github.com/rattan-dev/rattan/internal/telemetry"
)

const passthrough = "passthrough:///"

// Dial returns a connection to the replicas at some comma-separated addresses, which prefers them
// in that order. It connects when first used, so services can start in any order.
func Dial(addresses string, beyondLoopback bool, options ...grpc.DialOption) (*Replicas, error) {
	var conns []*grpc.ClientConn
	for address := range strings.SplitSeq(addresses, ",") {
		if address = strings.TrimSpace(address); address == "" {
			continue
		}
		var conn *grpc.ClientConn
		err := CheckAddress(address, beyondLoopback)
		if err == nil {
			conn, err = newClient(passthrough+url.PathEscape(address), options...)
		}
		if err != nil {
			return nil, errors.Join(err, newReplicas(conns).Close())
		}
		conns = append(conns, conn)
	}
	if len(conns) == 0 {
		return nil, errors.New("no address is given; expected HOST:PORT, such as 127.0.0.1:7400")
	}
	return newReplicas(conns), nil
}

// InProcess returns a listener and a connection to it, for services that share a process.
func InProcess() (net.Listener, *grpc.ClientConn, error) {
	listener := bufconn.Listen(256 << 10)
	conn, err := newClient(passthrough+"in-process", grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return listener.DialContext(ctx)
	}))
	return listener, conn, err
}

func newClient(target string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient(target, append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplySize)),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: keepaliveTime, Timeout: keepaliveTimeout}),
		// gRPC's own backoff grows to two minutes, which a restarted service would have to wait out.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.3, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
	}, append(telemetry.DialOptions(), options...)...)...)
}
