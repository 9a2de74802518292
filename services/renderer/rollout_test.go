package renderer_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/registrytest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

func stagedGroup(policy string) string {
	return fmt.Sprintf(`{kind: ProxyGroup, id: default, listeners: [{name: http, bind: ":80"}], rollout: %s}`, policy)
}

func hostRule(host string) string {
	return fmt.Sprintf(`{kind: Acl, id: web, app: /web, hosts: [%s]}`, host)
}

func webTask(id string) string {
	return fmt.Sprintf(`{kind: Task, id: %s, app: /web, host: 127.0.0.1, ports: [1]}`, id)
}

func (p *plane) awaitRollout(state registryv1.RolloutProgress_State, canaries ...string) (progress *registryv1.RolloutProgress) {
	p.t.Helper()
	registrytest.Eventually(p.t, fmt.Sprint("the rollout to be ", state, " with ", canaries), func() bool {
		progress = registrytest.Must(p.GetProxyGroup(p.t.Context(), &registryv1.GetProxyGroupRequest{Id: "default"}))(p.t).GetStatus().GetRollout()
		return progress.GetState() == state && slices.Equal(progress.GetCanaries(), canaries)
	})
	return progress
}

func (p *plane) promote() {
	p.t.Helper()
	registrytest.Must(p.PromoteProxyGroup(p.t.Context(), &registryv1.PromoteProxyGroupRequest{Id: "default"}))(p.t)
}

func (r *replica) stableFiles() map[string]string {
	r.t.Helper()
	stream := registrytest.Must(r.RenderGroup(r.t.Context(), &rendererv1.RenderGroupRequest{Id: "default", Stable: true}))(r.t)
	for files := map[string]string{}; ; {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return files
		}
		files[registrytest.Must(part, err)(r.t).GetFile()] += part.GetText()
	}
}

func (r *replica) waitFor(revision int64, patience time.Duration) *rendererv1.WaitForAgentsResponse {
	r.t.Helper()
	return registrytest.Must(r.WaitForAgents(r.t.Context(), &rendererv1.WaitForAgentsRequest{Revision: revision, Timeout: durationpb.New(patience)}))(r.t)
}

func (s *subscriber) has(text string) bool {
	return strings.Contains(strings.Join(slices.Collect(maps.Values(s.sections.Files())), ""), text)
}

func TestARejectionAtTheCanaryStopsConfigAndNoTask(t *testing.T) {
	t.Parallel()
	p := startPlane(t, stagedGroup(`{}`), `{kind: App, id: /web}`, hostRule("old.test"))
	first, second := p.startRenderer(), p.startRenderer()
	canary := first.subscribe("a", nil)
	canary.take()
	p.awaitRollout(registryv1.RolloutProgress_STATE_DONE, "a")
	other := second.subscribe("b", nil)
	other.take()
	first.awaitAgent("b", rendererv1.Agent_STATE_LIVE)

	bad := p.Put(hostRule("bad.test")).GetRevision()
	canary.receive()
	canary.answer("no such luck")
	contains(t, p.awaitRollout(registryv1.RolloutProgress_STATE_STOPPED, "a").GetMessage(), "canary a", "no such luck")
	if answer := second.waitFor(bad, time.Minute); answer.GetComplete() || answer.GetRejected() != 1 || answer.GetStaged() != 1 {
		t.Errorf("the wait gave %v", answer)
	}
	before := first.awaitAgent("b", rendererv1.Agent_STATE_STAGED)
	if before.GetLiveRevision() >= bad {
		t.Errorf("the other agent is said to run revision %d", before.GetLiveRevision())
	}
	stages := map[string]rendererv1.Stage{}
	for _, route := range registrytest.Must(first.ListRoutes(t.Context(), &rendererv1.ListRoutesRequest{}))(t).GetRoutes() {
		stages[route.GetHost()] = route.GetStage()
	}
	if want := map[string]rendererv1.Stage{"bad.test": rendererv1.Stage_STAGE_CANARY, "old.test": rendererv1.Stage_STAGE_STABLE}; !maps.Equal(stages, want) {
		t.Errorf("the routes are %v", stages)
	}

	// A renderer that never saw the old config serves it all the same.
	second.stop()
	other.connect(p.startRenderer(), "b")
	// Any sooner, the task could come in a snapshot, and the first renderer take the agent for gone.
	registrytest.Eventually(t, "news of the move", func() bool {
		return first.awaitAgent("b", rendererv1.Agent_STATE_STAGED).GetRenderer() != before.GetRenderer()
	})
	moved := p.Put(webTask("t1")).GetRevision()
	if keys := other.take(); len(keys) != 1 || !other.has("server t1") || other.has("bad.test") {
		t.Fatalf("the other agent was sent %v", keys)
	}
	canary.receive()
	canary.answer("no such luck")
	if answer := first.waitFor(moved, time.Minute); answer.GetLive() != 1 || answer.GetStaged() != 0 {
		t.Errorf("the wait for a task gave %v", answer)
	}

	good := p.Put(hostRule("good.test")).GetRevision()
	canary.take()
	if keys := other.take(); len(keys) != 2 || !other.has("good.test") || other.has("old.test") {
		t.Fatalf("the other agent was sent %v", keys)
	}
	if answer := first.waitFor(good, time.Minute); !answer.GetComplete() || answer.GetLive() != 2 {
		t.Errorf("the last wait gave %v", answer)
	}
	p.awaitRollout(registryv1.RolloutProgress_STATE_DONE, "a")
}

func TestACanaryIsReplacedOnlyBetweenRollouts(t *testing.T) {
	t.Parallel()
	p := startPlane(t, stagedGroup(`{pause: 1h}`), `{kind: App, id: /web}`)
	r := p.startRenderer()
	a := r.subscribe("a", nil)
	a.take()
	p.awaitRollout(registryv1.RolloutProgress_STATE_DONE, "a")
	b, c := r.subscribe("b", nil), r.subscribe("c", nil)
	b.take()
	c.take()
	r.awaitAgent("b", rendererv1.Agent_STATE_LIVE)
	a.close()
	p.awaitRollout(registryv1.RolloutProgress_STATE_DONE, "b")

	revision := p.Put(hostRule("new.test")).GetRevision()
	if keys := b.take(); len(keys) != 1 {
		t.Errorf("the canary was sent %v", keys)
	}
	if progress := p.awaitRollout(registryv1.RolloutProgress_STATE_PAUSING, "b"); !slices.Equal(progress.GetRecords(), []string{"acls/web"}) {
		t.Errorf("the changed records are %v", progress.GetRecords())
	}
	if answer := r.waitFor(revision, 50*time.Millisecond); answer.GetComplete() {
		t.Errorf("a wait within the pause gave %v", answer)
	}
	b.close()
	contains(t, p.awaitRollout(registryv1.RolloutProgress_STATE_STOPPED, "b").GetMessage(), "b is not connected")
	if r.awaitAgent("c", rendererv1.Agent_STATE_STAGED); strings.Contains(r.stableFiles()[haproxycfg.RoutesMap("http")], "new.test") {
		t.Error("the change is stable")
	}
	p.promote()
	if c.take(); !c.has("new.test") {
		t.Error("the promotion did not bring the change")
	}
	p.awaitRollout(registryv1.RolloutProgress_STATE_DONE, "c")

	// Without the policy, nothing is kept back.
	p.Put(stagedGroup(`{agents: [absent]}`), hostRule("last.test"))
	r.awaitAgent("c", rendererv1.Agent_STATE_STAGED)
	p.Put(stagedGroup(`null`))
	for !c.has("last.test") {
		c.take()
	}
}

func TestATemplateIsRolledOutToo(t *testing.T) {
	t.Parallel()
	group := func(comment string) string {
		template := "# " + comment + "\ndefaults\n  mode http\n  timeout connect 1s\n  timeout client 1s\n  timeout server 1s\n" +
			"listen web\n  bind 127.0.0.1:1\n{{range .Apps}}{{range .Tasks}}  server s{{.Port}} {{.Host}}:{{.Port}}\n{{end}}{{end}}"
		return fmt.Sprintf(`{kind: ProxyGroup, id: default, template: %q, rollout: {agents: [absent]}}`, template)
	}
	p := startPlane(t, group("before"), `{kind: App, id: /web}`)
	r := p.startRenderer()
	p.Put(group("after"))
	p.Put(webTask("t1"))
	contains(t, r.files("default")[haproxycfg.ConfigFile], "# after", "server s1")
	contains(t, r.stableFiles()[haproxycfg.ConfigFile], "# before", "server s1")
	p.promote()
	contains(t, r.stableFiles()[haproxycfg.ConfigFile], "# after", "server s1")
}

// The stable files must be those of the last promotion, but for their servers, on any renderer.
func TestStableFilesAreThoseOfTheLastPromotion(t *testing.T) {
	t.Parallel()
	config := func(files map[string]string) string {
		var lines []string
		for _, file := range slices.Sorted(maps.Keys(files)) {
			lines = slices.AppendSeq(lines, strings.Lines(files[file]))
		}
		return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "  server ") }), "")
	}
	c, p := changes{rand.New(rand.NewPCG(7, 0))}, startPlane(t, stagedGroup(`{agents: [absent]}`))
	incremental := p.startRenderer()
	promoted, differed := config(incremental.stableFiles()), 0
	for step := range 300 {
		request := c.request(t)
		request.Deletes = slices.DeleteFunc(request.GetDeletes(), func(d *registryv1.Deletion) bool { return d.GetRecord() == "groups/default" })
		for _, r := range request.GetRecords() {
			if r.GetGroup() != nil {
				r.GetGroup().Rollout = &registryv1.RolloutPolicy{Agents: []string{"absent"}}
			}
		}
		_, _ = p.Apply(t.Context(), request) // Many are refused, and the count below shows that enough are not.
		if c.IntN(8) > 0 {
			continue
		}
		fresh, newest := p.startRenderer(), incremental.files("default")
		delete(newest, "")
		if diff := cmp.Diff(fresh.stableFiles(), incremental.stableFiles()); diff != "" {
			t.Fatalf("step %d (-fresh +incremental):\n%s", step, diff)
		}
		fresh.stop()
		if diff := cmp.Diff(promoted, config(incremental.stableFiles())); diff != "" {
			t.Fatalf("step %d (-promoted +stable):\n%s", step, diff)
		}
		if config(newest) != promoted {
			differed++
		}
		if c.IntN(3) == 0 {
			p.promote()
			promoted = config(newest)
		}
	}
	if differed < 10 {
		t.Errorf("the canaries had another config only %d times", differed)
	}
}
