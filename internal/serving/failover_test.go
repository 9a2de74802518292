package serving_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/relaytest"
	"github.com/rattan-dev/rattan/internal/serving"
	"github.com/rattan-dev/rattan/internal/serving/servingtest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// replica answers with its name, and counts its writes.
type replica struct {
	registryv1.UnimplementedRegistryServiceServer
	name     string
	relay    *relaytest.Relay
	stop     func()
	troubled atomic.Bool
	writes   atomic.Int64
	// onWrite, if set, decides how a write ends.
	onWrite atomic.Pointer[func() error]
}

func (r *replica) Register(registrar grpc.ServiceRegistrar) {
	registryv1.RegisterRegistryServiceServer(registrar, r)
}

func (r *replica) Run(ctx context.Context, ready func()) error {
	ready()
	<-ctx.Done()
	return nil
}

func (r *replica) Trouble() error {
	if r.troubled.Load() {
		return errors.New("cut off")
	}
	return nil
}

func (r *replica) GetStore(context.Context, *registryv1.GetStoreRequest) (*registryv1.Store, error) {
	return &registryv1.Store{Position: &typesv1.Position{StoreId: r.name}}, nil
}

func (r *replica) PutApp(context.Context, *registryv1.PutAppRequest) (*registryv1.App, error) {
	r.writes.Add(1)
	if end := r.onWrite.Load(); end != nil {
		return nil, (*end)()
	}
	return &registryv1.App{}, nil
}

func (r *replica) Watch(_ *registryv1.WatchRequest, stream grpc.ServerStreamingServer[registryv1.WatchResponse]) error {
	err := stream.Send(&registryv1.WatchResponse{Position: &typesv1.Position{StoreId: r.name}})
	<-stream.Context().Done()
	return err
}

// pair is a client of two replicas, which has settled on the first.
type pair struct {
	registryv1.RegistryServiceClient
	t             *testing.T
	first, second *replica
}

func startPair(t *testing.T) *pair {
	t.Parallel()
	p := &pair{t: t, first: &replica{name: "first"}, second: &replica{name: "second"}}
	for _, r := range []*replica{p.first, p.second} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { _ = serving.Serve(ctx, servingtest.Logger(t), []net.Listener{listener}, r) })
		r.stop = func() { cancel(); running.Wait() }
		t.Cleanup(r.stop)
		r.relay = relaytest.Start(t, listener.Addr().String())
	}
	conn, err := serving.Dial(p.first.relay.Address+", "+p.second.relay.Address, false)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	p.RegistryServiceClient = registryv1.NewRegistryServiceClient(conn)
	// On a busy machine the first may be slow to answer, and lose.
	p.second.troubled.Store(true)
	p.awaitReadsFrom("first")
	p.second.troubled.Store(false)
	return p
}

// awaitReadsFrom also requires that no read fails meanwhile.
func (p *pair) awaitReadsFrom(name string) {
	p.t.Helper()
	for ctx := patient(p.t); ; time.Sleep(10 * time.Millisecond) {
		store, err := p.GetStore(ctx, &registryv1.GetStoreRequest{})
		if err != nil {
			p.t.Fatalf("waiting for %s: %v", name, err)
		}
		if store.GetPosition().GetStoreId() == name {
			return
		}
	}
}

func (p *pair) write() error {
	_, err := p.PutApp(patient(p.t), &registryv1.PutAppRequest{App: &registryv1.App{Id: "/shop"}})
	return err
}

func (p *pair) watch() (stream grpc.ServerStreamingClient[registryv1.WatchResponse], from string) {
	p.t.Helper()
	stream, err := p.Watch(patient(p.t), &registryv1.WatchRequest{})
	if err != nil {
		p.t.Fatal(err)
	}
	first, err := stream.Recv()
	if err != nil {
		p.t.Fatal(err)
	}
	return stream, first.GetPosition().GetStoreId()
}

func TestReadsAndStreamsLeaveABadReplica(t *testing.T) {
	for name, harm := range map[string]func(*replica){
		"stopped":                  func(r *replica) { r.relay.Cut(); r.stop() },
		"behind a stalled network": func(r *replica) { r.relay.Stall() },
		"cut off from its store":   func(r *replica) { r.troubled.Store(true) },
	} {
		t.Run(name, func(t *testing.T) {
			p := startPair(t)
			stream, _ := p.watch()
			harm(p.first)
			p.awaitReadsFrom("second")
			if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
				t.Errorf("the stream ended with %v", err)
			}
			if _, from := p.watch(); from != "second" {
				t.Errorf("the next stream is from the %s", from)
			}
			if err := p.write(); err != nil || p.first.writes.Load() != 0 {
				t.Errorf("a write gave %v, and the first had %d", err, p.first.writes.Load())
			}
		})
	}
}

func TestAReplicaThatIsNotReadyServesIfNoOtherAnswers(t *testing.T) {
	p := startPair(t)
	p.second.troubled.Store(true)
	p.first.stop()
	p.awaitReadsFrom("second")
}

func TestAWriteIsRepeatedOnlyIfItDidNothing(t *testing.T) {
	for name, c := range map[string]struct {
		end      func(*replica) error
		repeats  int64
		failWith string
	}{
		"it did nothing": {end: func(*replica) error { return serving.NothingDone(errors.New("no store")) }, repeats: 1},
		"it failed":      {end: func(*replica) error { return status.Error(codes.Unavailable, "lost") }, failWith: "lost"},
		"no answer came": {end: func(r *replica) error { r.relay.Stall(); return nil }, failWith: "not known whether"},
	} {
		t.Run(name, func(t *testing.T) {
			p := startPair(t)
			p.first.onWrite.Store(new(func() error { return c.end(p.first) }))
			err := p.write()
			if (err == nil) != (c.failWith == "") || !strings.Contains(status.Convert(err).Message(), c.failWith) {
				t.Errorf("the write gave %v", err)
			}
			if first, second := p.first.writes.Load(), p.second.writes.Load(); first != 1 || second != c.repeats {
				t.Errorf("the replicas had %d and %d writes", first, second)
			}
		})
	}
}

func TestTheOwnerOfAStreamCanMoveOn(t *testing.T) {
	p := startPair(t)
	for range 100 {
		stream, from := p.watch()
		if from == "second" {
			return
		}
		serving.Leaver(stream)()
		time.Sleep(10 * time.Millisecond)
	}
	t.Error("every stream went to the first replica")
}
