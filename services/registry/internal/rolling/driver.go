// Package rolling drives the rolls of ensembles and the rollouts of groups: it shows a planner what
// agents report, and stores what that decides. Agents get their orders from what is stored, through a renderer.
package rolling

import (
	"context"
	"log/slog"
	"time"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/roster"
	"github.com/rattan-dev/rattan/internal/zoomember"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/describe"
	"github.com/rattan-dev/rattan/services/registry/internal/engine"
	"github.com/rattan-dev/rattan/services/registry/internal/roll"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// rest keeps a busy store or a large fleet from making the driver busy too.
const rest = 50 * time.Millisecond

// Driver takes the steps of all ensembles, and tells how far each has come.
type Driver struct {
	Engine *engine.Engine
	Agents func() *roster.View
	Log    *slog.Logger
}

// Live returns the reports of an ensemble's agents, leaving out those that no order can reach.
func (d *Driver) Live(ensemble string) roll.Live {
	live := roll.Live{}
	for _, report := range d.Agents().Target(record.Ensembles.Name(ensemble).String()) {
		agent, member := report.GetAgent(), report.GetReport().GetMember()
		reached := roster.Connected(agent) && agent.GetState() != rendererv1.Agent_STATE_WAITING
		if reached && member != nil && agent.GetId() == zoomember.AgentID(member.GetMember()) {
			live[member.GetMember()] = member
		}
	}
	return live
}

// Status returns the whole status of an ensemble that exists.
func (d *Driver) Status(in *state.State, id string) *registryv1.EnsembleStatus {
	ensemble := in.Ensemble(id)
	status, err := roll.Status(in.Roll(id), ensemble, d.Live(id), time.Now())
	if err != nil {
		status = &registryv1.EnsembleStatus{Roll: &registryv1.RollProgress{State: registryv1.RollProgress_STATE_FAILED, Message: err.Error()}}
		status.Findings = append(status.Findings, finding.RollFailed.Error(finding.At{Record: record.NameOf(ensemble).String()}, err.Error(),
			"delete the record and apply it again; its servers go on running"))
	}
	status.Findings = append(status.Findings, describe.Findings(in, ensemble)...)
	return status
}

// Steps returns the step under way, and those to come.
func (d *Driver) Steps(in *state.State, id string) []string {
	progress := d.Status(in, id).GetRoll()
	if progress.GetCurrent() == "" {
		return progress.GetRemaining()
	}
	return append([]string{progress.GetCurrent()}, progress.GetRemaining()...)
}

// Retry takes up an ensemble's roll, if there is one and it has failed.
func (d *Driver) Retry(ctx context.Context, id string) error {
	_, err := d.Engine.WritePlanned(ctx, func(in *state.State) (admit.Batch, error) {
		if in.Roll(id) == nil {
			return batchOf(nil), nil
		}
		next, err := roll.Retry(in.Roll(id), in.Ensemble(id))
		return batchOf(next), err
	}, false)
	return err
}

func batchOf(next *registryv1.Roll) admit.Batch {
	batch := admit.Batch{Source: record.SourceRegistry}
	if next != nil {
		batch.Puts = []admit.Put{{Record: next}}
	}
	return batch
}

// Run drives the rolls whenever this replica is the elected one, until ctx ends.
func (d *Driver) Run(ctx context.Context) error {
	d.Engine.Lead(ctx, "rolls", d.lead)
	return nil
}

func (d *Driver) lead(ctx context.Context) {
	// Deadlines pass with no event.
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	clocks := map[string]roll.Clock{}
	for {
		view, agents, before := d.Engine.View(), d.Agents(), clocks
		clocks = map[string]roll.Clock{}
		for ensemble := range view.Ensembles() {
			// Reports say little while the store is away, so the clocks start over.
			if view.Err == nil {
				clocks[ensemble.GetId()] = d.advance(ctx, view.State, ensemble, before[ensemble.GetId()])
			}
		}
		if view.Err == nil {
			d.advanceRollouts(ctx, view.State)
		}
		select {
		case <-view.Outdated:
		case <-agents.Outdated:
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		time.Sleep(rest)
	}
}

func (d *Driver) advance(ctx context.Context, seen *state.State, ensemble *registryv1.Ensemble, clock roll.Clock) roll.Clock {
	id := ensemble.GetId()
	stored, live := seen.Roll(id), d.Live(id)
	clock = clock.At(time.Now(), stored, live)
	// An error is in the ensemble's status.
	next, _ := roll.Advance(stored, ensemble, live, clock)
	if next == nil {
		return clock
	}
	result, err := d.Engine.WritePlanned(ctx, func(in *state.State) (admit.Batch, error) {
		if in.Roll(id) != stored || in.Ensemble(id) != ensemble {
			return batchOf(nil), nil
		}
		return batchOf(next), nil
	}, false)
	switch log := d.Log.With("ensemble", id); {
	case err != nil && ctx.Err() == nil:
		log.Warn("a roll's progress was not stored; trying again", "error", err)
	case len(result.Changes) == 0:
	case next.GetFailure() != "" && next.GetFailure() != stored.GetFailure():
		log.Error("a roll has stopped", "cause", next.GetFailure())
	case next.GetStep() != nil && stored.GetStep() == nil:
		log.Info("a roll takes a step", "step", next.GetStep().GetDescription())
	}
	return clock
}
