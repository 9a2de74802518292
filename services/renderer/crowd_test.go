package renderer_test

import (
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/internal/serving/servingtest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	"github.com/rattan-dev/rattan/services/renderer"
)

func (r *replica) subscribeMany(count int) []*subscriber {
	crowd := make([]*subscriber, count)
	for i := range crowd {
		crowd[i] = r.subscribe(fmt.Sprint("a", i), nil)
		crowd[i].take()
	}
	return crowd
}

// sentInAll waits until so many agents run a revision, and sums up what the renderer has sent them.
func (r *replica) sentInAll(count int, revision int64) (updates, bytes int64) {
	r.t.Helper()
	registrytest.Eventually(r.t, "all agents", func() bool { return r.wait(revision, time.Second) == fmt.Sprint(true, count, 0, 0) })
	for _, agent := range registrytest.Must(r.ListAgents(r.t.Context(), &rendererv1.ListAgentsRequest{PageSize: 1000}))(r.t).GetAgents() {
		updates, bytes = updates+agent.GetUpdatesSent(), bytes+agent.GetBytesSent()
	}
	return updates, bytes
}

func TestABurstIsRenderedOnceForAllAgentsAndMergedForEach(t *testing.T) {
	t.Parallel()
	const agents, writes = 100, 1000
	p := startPlane(t, defaultGroup, shop)
	r := p.startRenderer()
	crowd := r.subscribeMany(agents)
	checked := p.validator.sections.Load()
	// The burst comes during one check, however fast the machine is.
	p.validator.gate.Lock()
	release := sync.OnceFunc(p.validator.gate.Unlock)
	defer release()
	var writers errgroup.Group
	writers.SetLimit(32)
	for port := uint32(1); port <= writes; port++ {
		writers.Go(func() error {
			_, err := p.PutTask(t.Context(), &registryv1.PutTaskRequest{Task: &registryv1.Task{Id: "shop-1", App: "/shop", Host: "127.0.0.1", Ports: []uint32{port}}})
			return err
		})
	}
	registrytest.Must(0, writers.Wait())(t)
	registrytest.Eventually(t, "the watch", func() bool { return p.registry.watched.Load() == 1+writes })
	release()
	registrytest.Eventually(t, "the renderer", func() bool { return r.agents().GetPosition().GetRevision() == 1+writes })
	for _, agent := range crowd {
		for digest := r.files("default")[""]; agent.report.GetReceived().GetDigest() != digest; {
			sent(t, agent.take(), "3-backend/app:shop")
		}
	}
	// The snapshot, the update that was in flight, and one for all the rest.
	if updates, _ := r.sentInAll(agents, 1+writes); updates > 3*agents {
		t.Errorf("%d updates were sent", updates)
	}
	// That check, again if it ran out of time, one for the rest, and one for a last write that was not yet queued.
	if renders := p.validator.sections.Load() - checked; renders > 4 {
		t.Errorf("the section was rendered %d times", renders)
	}
}

func TestARestartUnderManyAgentsSendsNothing(t *testing.T) {
	t.Parallel()
	p := startPlane(t, defaultGroup, shop)
	r := p.startRenderer()
	crowd := r.subscribeMany(500)
	r.stop()
	r = p.startRenderer()
	for i, agent := range crowd {
		agent.connect(r, fmt.Sprint("a", i))
	}
	registrytest.Eventually(t, "the agents to be back", func() bool {
		connected := 0
		for _, agent := range registrytest.Must(r.ListAgents(t.Context(), &rendererv1.ListAgentsRequest{PageSize: 1000}))(t).GetAgents() {
			if agent.GetState() == rendererv1.Agent_STATE_LIVE && agent.GetUpdatesSent() == 0 {
				connected++
			}
		}
		return connected == len(crowd)
	})
	if updates, bytes := r.sentInAll(len(crowd), 1); updates != 0 || bytes != 0 {
		t.Errorf("%d updates of %d bytes were sent", updates, bytes)
	}
}

func TestAnOldStreamEndsSoThatAgentsSpread(t *testing.T) {
	t.Parallel()
	p := startPlane(t, defaultGroup, shop)
	conn, _ := servingtest.Start(t, renderer.New(renderer.Config{MaxStreamAge: 100 * time.Millisecond, Log: slog.New(slog.DiscardHandler)}, p.registry, p.validator))
	r := &replica{RendererServiceClient: rendererv1.NewRendererServiceClient(conn), t: t}
	registrytest.Eventually(t, "the renderer", func() bool { return r.agents().GetPosition() != nil })
	agent := r.subscribe("a", &rendererv1.Version{Digest: r.files("default")[""], Position: r.agents().GetPosition()})
	var err error
	for err == nil {
		_, err = agent.stream.Recv()
	}
	equal(t, "the stream's end", status.Code(err), codes.Unavailable)
	contains(t, err.Error(), "greatest age")
}

func TestTheOrderOfWritesLeavesNoMarkOnTheFiles(t *testing.T) {
	t.Parallel()
	var apps, rest []string
	for i := range 8 {
		apps = append(apps, fmt.Sprintf(`{kind: App, id: /app%d}`, i))
		rest = append(rest,
			fmt.Sprintf(`{kind: Task, id: t%d, app: /app%d, host: 127.0.0.1, ports: [%d]}`, i, i%3, 9000+i),
			fmt.Sprintf(`{kind: Acl, id: a%d, app: /app%d, hosts: [h%d.test], paths: [/p%[1]d]}`, i, i%5, i%2),
			fmt.Sprintf(`{kind: Acl, id: e%d, app: /app%d, expression: "hdr(x-%[1]d) -m found"}`, i, i%4))
	}
	rest = append(rest, defaultGroup)
	var first map[string]string
	for seed := range uint64(3) {
		p, random := startPlane(t), rand.New(rand.NewPCG(seed, 9))
		for _, manifests := range [][]string{apps, rest} {
			for _, i := range random.Perm(len(manifests)) {
				p.Put(manifests[i])
			}
		}
		r := p.startRenderer()
		registrytest.Eventually(t, "the renderer", func() bool { return r.agents().GetPosition() != nil })
		if files := r.files("default"); first == nil {
			first = files
			contains(t, files["haproxy.cfg"], "x-7", "127.0.0.1:9007")
		} else if !maps.Equal(files, first) {
			t.Errorf("order %d gives\n%v\nand not\n%v", seed, files, first)
		}
	}
}
