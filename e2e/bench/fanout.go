package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/e2e/harness"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

// arrival is one update reaching one stand-in.
type arrival struct {
	at    time.Time
	bytes int
}

// standIns are agents with a real stream on a connection of their own, and no HAProxy. They start
// with the current digest, as restarted agents do.
type standIns struct {
	*fleet
	count     int
	arrivals  chan arrival
	connected atomic.Int64
}

func (b *bench) fanout() {
	f := b.startFleet(b.apps())
	s := f.startStandIns(b.agents)
	each, last, largest := s.spread(b.samples / 3)
	reloads := f.reloads()
	f.restart()
	s.awaitStreams(2 * s.count)
	time.Sleep(time.Second)
	b.table(fmt.Sprintf("One change to %d agents, at %d apps", s.count, b.apps()),
		"to an agent p50\tp99\tto the last p50\tp99\tbytes to each\tupdates after a restart\treloads after it",
		fmt.Sprintf("%s\t%s\t%d\t%d\t%d", each.cells(), last.cells(), largest, len(s.arrivals), f.reloads()-reloads))
}

func (f *fleet) startStandIns(count int) *standIns {
	s := &standIns{fleet: f, count: count, arrivals: make(chan arrival, 2*count)}
	version := f.currentVersion()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for i := range count {
		renderer := rendererv1.NewRendererServiceClient(f.Dial(f.Renderer))
		running.Go(func() {
			for held := version; ctx.Err() == nil; time.Sleep(rand.N(100 * time.Millisecond)) {
				held = s.follow(ctx, renderer, fmt.Sprint("stand-in-", i), held)
			}
		})
	}
	f.b.Cleanup(func() {
		cancel()
		running.Wait()
	})
	s.awaitStreams(count)
	return s
}

func (f *fleet) currentVersion() (version *rendererv1.Version) {
	renderer := rendererv1.NewRendererServiceClient(f.Dial(f.Renderer))
	harness.Eventually(f.b, func() error {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		stream, err := renderer.RenderGroup(ctx, &rendererv1.RenderGroupRequest{Id: "default"})
		if err != nil {
			return err
		}
		part, err := stream.Recv()
		version = &rendererv1.Version{Digest: part.GetDigest(), Position: part.GetPosition()}
		return err
	})
	return version
}

func (s *standIns) awaitStreams(count int) {
	harness.Eventually(s.b, func() error {
		if have := s.connected.Load(); have < int64(count) {
			return fmt.Errorf("%d of %d streams were opened", have, count)
		}
		return nil
	})
}

// follow answers each update until the stream ends, and returns the last version.
func (s *standIns) follow(ctx context.Context, renderer rendererv1.RendererServiceClient, id string, held *rendererv1.Version) *rendererv1.Version {
	stream, err := renderer.Subscribe(ctx, grpc.WaitForReady(true))
	if err == nil {
		hello := &rendererv1.Hello{AgentId: id, Target: "groups/default", Report: &rendererv1.Report{Received: held, Live: held}}
		err = stream.Send(&rendererv1.SubscribeRequest{Message: &rendererv1.SubscribeRequest_Hello{Hello: hello}})
	}
	for greeted, bytes := false, 0; err == nil; {
		var response *rendererv1.SubscribeResponse
		response, err = stream.Recv()
		if !greeted && response.GetHeartbeat().GetPosition() != nil {
			greeted = true
			s.connected.Add(1)
		}
		update := response.GetUpdate()
		if bytes += proto.Size(update); update.GetComplete() {
			s.arrivals <- arrival{time.Now(), bytes}
			held, bytes = update.GetVersion(), 0
			report := &rendererv1.Report{Sequence: update.GetSequence(), Received: held, Live: held}
			err = stream.Send(&rendererv1.SubscribeRequest{Message: &rendererv1.SubscribeRequest_Report{Report: report}})
		}
	}
	return held
}

// spread moves tasks. It returns the delays from before each write to each stand-in and to the
// last of them, and the largest update.
func (s *standIns) spread(changes int) (each, last times, largest int) {
	for i := range changes {
		time.Sleep(pause + time.Duration(s.count)*200*time.Microsecond)
		start := time.Now()
		s.Put(taskName(i%100, 0), taskBody(i%100, 0, 1+i))
		for range s.count {
			select {
			case a := <-s.arrivals:
				each, largest = append(each, a.at.Sub(start)), max(largest, a.bytes)
			case <-time.After(giveUp):
				s.b.Fatalf("a change has not reached every agent after %v", giveUp)
			}
		}
		last = append(last, slices.Max(each[len(each)-s.count:]))
	}
	return each, last, largest
}
