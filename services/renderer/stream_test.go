package renderer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/registrytest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

func task(app string, port int) string {
	return fmt.Sprintf(`{kind: Task, id: %s-1, app: /%[1]s, host: 127.0.0.1, ports: [%d]}`, app, port)
}

func sent(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("the update has %q, want %q", got, want)
	}
}

func TestAChangeChecksAndSendsOnlyItsOwnSections(t *testing.T) {
	manifests := []string{defaultGroup}
	for i := range 200 {
		manifests = append(manifests, fmt.Sprintf(`{kind: App, id: /app%d}`, i), task(fmt.Sprint("app", i), 1))
	}
	p := startPlane(t, manifests...)
	r := p.startRenderer()
	agent := r.subscribe("a", nil)
	agent.take()
	checked, bytes := p.validator.sections.Load(), r.awaitAgent("a", rendererv1.Agent_STATE_LIVE).GetBytesSent()

	p.Put(`{kind: App, id: /app7, env: {UNUSED: x}}`)
	p.Put(task("app7", 2))
	sent(t, agent.take(), "3-backend/app:app7")
	if n := r.awaitAgent("a", rendererv1.Agent_STATE_LIVE).GetBytesSent() - bytes; n > 600 {
		t.Errorf("a task change took %d bytes", n)
	}
	p.Put(`{kind: Acl, id: custom, app: /app7, hosts: [a.test]}`)
	sent(t, agent.take(), "-4-map/routes/http.map/app7.test/", "4-map/routes/http.map/a.test/")
	if n := p.validator.sections.Load() - checked; n != 2 {
		t.Errorf("%d sections were checked, want 2", n)
	}
}

func TestSlowAgentDelaysNobodyAndGetsOneMergedUpdate(t *testing.T) {
	p := startPlane(t, defaultGroup, shop)
	r := p.startRenderer()
	slow, quick := r.subscribe("slow", nil), r.subscribe("quick", nil)
	slow.receive()
	quick.take()
	for port := 1; port <= 20; port++ {
		p.Put(task("shop", port))
		quick.take()
	}
	slow.answer("")
	sent(t, slow.take(), "3-backend/app:shop")
	if n := r.awaitAgent("slow", rendererv1.Agent_STATE_LIVE).GetUpdatesSent(); n != 2 {
		t.Errorf("the slow agent got %d updates, want 2", n)
	}
}

func TestReconnectingAgentGetsOnlyWhatItLacks(t *testing.T) {
	p := startPlane(t, defaultGroup, shop)
	r := p.startRenderer()
	agent := r.subscribe("a", nil)
	agent.take()
	agent.close()
	r.awaitAgent("a", rendererv1.Agent_STATE_DISCONNECTED)
	p.Put(task("shop", 1))
	agent.connect(r, "a")
	sent(t, agent.take(), "3-backend/app:shop")

	r.stop()
	p.Put(`{kind: App, id: /shop, env: {UNUSED: x}}`)
	r = p.startRenderer()
	agent.connect(r, "a")
	if got := r.awaitAgent("a", rendererv1.Agent_STATE_LIVE); got.GetBytesSent() != 0 || got.GetLiveRevision() != 3 || got.GetDesiredRevision() != 3 {
		t.Errorf("after the renderer restarted: %v", got)
	}
	p.Put(task("shop", 2))
	sent(t, agent.take(), "3-backend/app:shop")
}

func TestWaitReportsAcknowledgementsAndRejections(t *testing.T) {
	p := startPlane(t, defaultGroup, shop)
	r := p.startRenderer()
	good, bad := r.subscribe("good", nil), r.subscribe("bad", nil)
	good.take()
	bad.take()
	revision := p.Put(task("shop", 1)).GetRevision()
	wait := func(timeout time.Duration, want string) {
		t.Helper()
		got := registrytest.Must(r.WaitForAgents(t.Context(), &rendererv1.WaitForAgentsRequest{Revision: revision, Timeout: durationpb.New(timeout)}))(t)
		if summary := fmt.Sprint(got.GetComplete(), got.GetLive(), got.GetRejected(), got.GetPending()); summary != want {
			t.Errorf("complete, live, rejected, pending: got %s, want %s", summary, want)
		}
	}
	good.take()
	r.awaitAgent("good", rendererv1.Agent_STATE_LIVE)
	wait(10*time.Millisecond, "false 1 0 1")

	bad.receive()
	bad.answer("cannot bind")
	wait(time.Minute, "true 1 1 0")
	if got := r.awaitAgent("bad", rendererv1.Agent_STATE_REJECTED); got.GetMessage() != "cannot bind" || got.GetLiveRevision() != 1 || got.GetDesiredRevision() != 2 {
		t.Errorf("the rejecting agent is %v", got)
	}
	bad.answer("")
	if n := r.awaitAgent("bad", rendererv1.Agent_STATE_LIVE).GetUpdatesSent(); n != 2 {
		t.Errorf("%d updates were sent: the rejected one must not be sent again", n)
	}
	wait(time.Minute, "true 2 0 0")
}

func TestNothingIsSentBeforeTheRegistryIsReadOrWithoutAGroup(t *testing.T) {
	p := startPlane(t)
	p.registry.down.Store(true)
	r := p.startRenderer()
	serving := func() bool {
		reply := registrytest.Must(healthv1.NewHealthClient(r.conn).Check(t.Context(), &healthv1.HealthCheckRequest{}))(t)
		return reply.GetStatus() == healthv1.HealthCheckResponse_SERVING
	}
	agent := r.subscribe("a", &rendererv1.Version{Digest: "of an earlier config"})
	contains(t, r.awaitAgent("a", rendererv1.Agent_STATE_WAITING).GetMessage(), "registry")
	if serving() {
		t.Error("the renderer is ready with no registry")
	}

	p.registry.down.Store(false)
	registrytest.Eventually(t, "readiness on an empty registry", serving)
	if got := r.awaitAgent("a", rendererv1.Agent_STATE_WAITING); got.GetUpdatesSent() != 0 || got.GetMessage() != "groups/default does not exist" {
		t.Errorf("the agent of a missing group is %v", got)
	}
	p.Put(defaultGroup)
	agent.take()
	p.Remove("groups/default")
	if n := r.awaitAgent("a", rendererv1.Agent_STATE_WAITING).GetUpdatesSent(); n != 1 {
		t.Errorf("%d updates were sent: a deleted group must not wipe its proxies", n)
	}
}

func TestAgentThatIsAheadIsNotTakenBack(t *testing.T) {
	p := startPlane(t, defaultGroup, shop)
	r := p.startRenderer()
	r.files("default")
	ahead := p.Store().GetPosition()
	ahead.Revision++
	agent := r.subscribe("a", &rendererv1.Version{Digest: "newer", Position: ahead})
	contains(t, r.awaitAgent("a", rendererv1.Agent_STATE_WAITING).GetMessage(), "revision 2")
	p.Put(task("shop", 1))
	agent.take()
	if got := agent.report.GetReceived().GetPosition().GetRevision(); got != 2 {
		t.Errorf("the first update is of revision %d", got)
	}
}

func TestSecondStreamWithOneIDEndsTheFirst(t *testing.T) {
	r := startPlane(t, defaultGroup).startRenderer()
	first := r.subscribe("a", nil)
	first.take()
	r.subscribe("a", nil).take()
	var err error
	for err == nil {
		_, err = first.stream.Recv()
	}
	if status.Code(err) != codes.Aborted {
		t.Errorf("got %v, want Aborted", err)
	}
	r.awaitAgent("a", rendererv1.Agent_STATE_LIVE)
}

func TestLargeConfigReachesADefaultClient(t *testing.T) {
	t.Parallel()
	p := startPlane(t, defaultGroup, shop)
	var records []*registryv1.Record
	for i := range 5000 {
		records = append(records, record.Wrap(&registryv1.Task{
			Id: fmt.Sprint(strings.Repeat("t", 240), i), App: "/shop", Host: strings.Repeat("long.", 48) + "test", Ports: []uint32{1, 2, 3, 4},
		}))
	}
	records = append(records, registrytest.Records(t, `{kind: App, id: /shop, ports: [{}, {}, {}, {}]}`)...)
	for port := 1; port <= 3; port++ {
		records = append(records, registrytest.Records(t, fmt.Sprintf(`{kind: Acl, id: port%d, app: /shop, port: %[1]d, hosts: [h%[1]d.test]}`, port))...)
	}
	registrytest.Must(p.Apply(t.Context(), &registryv1.ApplyRequest{Records: records}))(t)
	r := p.startRenderer()
	agent := r.subscribe("a", nil)
	agent.take()
	if n := r.awaitAgent("a", rendererv1.Agent_STATE_LIVE).GetBytesSent(); n < 16<<20 {
		t.Errorf("only %d bytes were sent", n)
	}
	if got := agent.sections.Files()["haproxy.cfg"]; got != r.files("default")["haproxy.cfg"] || strings.Count(got, "\n  server ") != 20_000 {
		t.Error("the streamed file is not the rendered one")
	}
	if r.configOverREST(p) != agent.sections.Files()["haproxy.cfg"] {
		t.Error("the gateway gives another file")
	}
}

func TestAgentIsNotLiveWhileAnUndoneChangeIsOnItsWay(t *testing.T) {
	p := startPlane(t, defaultGroup, shop, task("shop", 1))
	r := p.startRenderer()
	agent := r.subscribe("a", nil)
	agent.take()
	p.Put(task("shop", 2))
	agent.receive()
	request := &rendererv1.WaitForAgentsRequest{Revision: p.Put(task("shop", 1)).GetRevision(), Timeout: durationpb.New(10 * time.Millisecond)}
	r.files("default")
	got := registrytest.Must(r.WaitForAgents(t.Context(), request))(t)
	if got.GetComplete() || got.GetAgents()[0].GetState() != rendererv1.Agent_STATE_UPDATING {
		t.Errorf("got %v", got)
	}
}
