package renderer_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/registrytest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	// The second run empties the pools.
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// It is not parallel, since it weighs the heap.
func TestAnAgentThatStopsReadingDelaysNobodyAndCostsNoMemory(t *testing.T) {
	const changes = 20
	p := startPlane(t, defaultGroup, shop, `{kind: App, id: /ballast}`)
	request := &registryv1.ApplyRequest{}
	for app, tasks := range map[string]int{"shop": 100, "ballast": 2500} {
		for i := range tasks {
			request.Records = append(request.Records, record.Wrap(&registryv1.Task{
				Id: fmt.Sprint(app, strings.Repeat("t", 230), i), App: "/" + app, Host: strings.Repeat("long.", 48) + "test", Ports: []uint32{1},
			}))
		}
	}
	registrytest.Must(p.Apply(t.Context(), request))(t)
	r := p.startRenderer()
	// Its snapshot is over twice gRPC's window, so the renderer's send to it blocks.
	deaf, quick := r.subscribe("deaf", nil), r.subscribe("quick", nil)
	registrytest.Eventually(t, "the snapshot to be under way", func() bool { return r.awaitAgent("deaf", rendererv1.Agent_STATE_UPDATING).GetBytesSent() > 2<<20 })
	quick.take()
	change := func(port int) {
		p.Put(task("shop", port))
		sent(t, quick.take(), "3-backend/app:shop")
	}
	change(1)
	heap, bytes := liveHeap(), r.awaitAgent("quick", rendererv1.Agent_STATE_LIVE).GetBytesSent()
	for port := range changes {
		change(2 + port)
	}
	missed := r.awaitAgent("quick", rendererv1.Agent_STATE_LIVE).GetBytesSent() - bytes
	if grown := liveHeap() - heap; grown > missed/3 {
		t.Errorf("the heap grew by %d bytes while the agent missed %d", grown, missed)
	}
	deaf.take()
	sent(t, deaf.take(), "3-backend/app:shop")
	equal(t, "its files", deaf.sections.Digest(), quick.sections.Digest())
}

func TestAnAgentThatMovesToALaggingRendererIsNotTakenBack(t *testing.T) {
	t.Parallel()
	p := startPlane(t, defaultGroup, shop, task("shop", 1))
	behind := *p
	behind.validator = &link{ClientConnInterface: p.validator}
	current, lagging := p.startRenderer(), behind.startRenderer()
	lagging.files("default")
	behind.validator.down.Store(true)
	p.Put(task("shop", 2))
	current.files("default")
	agent := current.subscribe("a", nil)
	agent.take()
	current.stop()

	agent.connect(lagging, "a")
	equal(t, "updates while it lags", lagging.awaitAgent("a", rendererv1.Agent_STATE_WAITING).GetUpdatesSent(), 0)
	p.Put(task("shop", 3))
	registrytest.Eventually(t, "a heartbeat with the reason", func() bool {
		message := registrytest.Must(agent.stream.Recv())(t)
		if message.GetUpdate() != nil {
			t.Fatalf("it was sent %v", message.GetUpdate().GetVersion())
		}
		return message.GetHeartbeat().GetWithheld() != ""
	})
	behind.validator.down.Store(false)
	for !agent.has("127.0.0.1:3") {
		if agent.take(); agent.has("127.0.0.1:1") {
			t.Fatal("the agent was taken back")
		}
	}
}
