package rollout_test

import (
	"slices"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/registrytest"
	fleetv1 "github.com/rattan-dev/rattan/proto/rattan/fleet/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/rollout"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

// bench is a store with one canary, which answers whatever is stored, and a clock.
type bench struct {
	t   *testing.T
	in  *state.State
	now time.Time
}

func (b *bench) apply(batch admit.Batch) {
	b.t.Helper()
	var err error
	if b.in, _, err = admit.Apply(b.in, batch, b.now); err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) put(manifest string) {
	b.t.Helper()
	m := record.Unwrap(registrytest.Records(b.t, manifest)[0])
	admit.Normalize(m)
	b.apply(admit.Batch{Source: record.SourceAPI, Puts: []admit.Put{{Record: m}}})
}

// after lets time pass, takes a step, and expects the records that are then not stable.
func (b *bench) after(wait time.Duration, rejection string, want ...string) {
	b.t.Helper()
	b.now = b.now.Add(wait)
	agents := []*fleetv1.AgentReport{{
		Agent: &rendererv1.Agent{Id: "a", State: rendererv1.Agent_STATE_LIVE}, Report: &rendererv1.Report{Rejection: rejection}, Answered: b.in.Position(),
	}}
	b.apply(rollout.Of(b.in, "edge", agents).Step(b.now))
	if progress, _ := rollout.Of(b.in, "edge", agents).Progress(); !slices.Equal(progress.GetRecords(), want) {
		b.t.Fatalf("%v are not stable, want %v", progress.GetRecords(), want)
	}
}

func TestEachChangeIsTriedForThePause(t *testing.T) {
	b := &bench{t: t, in: &state.State{Head: store.Head{ID: store.NewID(), Epoch: 1}}, now: time.Unix(0, 0)}
	b.put(`{kind: ProxyGroup, id: edge, apps: {idPrefixes: [/a, /b]}, rollout: {agents: [a], pause: 60s}}`)
	b.put(`{kind: App, id: /elsewhere}`)
	b.after(0, "")

	// A later change to another record neither holds the first up nor goes out with it.
	b.put(`{kind: App, id: /a}`)
	b.after(0, "", "apps/a")
	b.after(50*time.Second, "", "apps/a")
	b.put(`{kind: App, id: /b}`)
	b.put(`{kind: Task, id: t, app: /b, host: 127.0.0.1}`)
	b.after(10*time.Second, "", "apps/b")

	// A second change to the same record may be the undoing of the first.
	b.after(0, "", "apps/b")
	b.put(`{kind: App, id: /b, balance: uri}`)
	b.after(time.Minute, "", "apps/b")

	// A rejection starts the pause over.
	b.after(59*time.Second, "no", "apps/b")
	b.after(time.Second, "", "apps/b")
	b.after(59*time.Second, "", "apps/b")
	b.after(time.Second, "")

	b.put(`{kind: App, id: /a, balance: uri}`)
	b.apply(admit.Batch{Source: record.SourceAPI, Deletes: []admit.Delete{{Name: record.Groups.Name("edge")}}})
	if n := b.in.Count(record.Baselines) + b.in.Count(record.Rollouts); n != 0 {
		t.Errorf("%d records outlive their group", n)
	}
}
