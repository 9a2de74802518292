package rolling

import (
	"context"
	"time"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/engine"
	"github.com/rattan-dev/rattan/services/registry/internal/rollout"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

func (d *Driver) trial(in *state.State, group string) *rollout.Trial {
	return rollout.Of(in, group, d.Agents().Target(record.Groups.Name(group).String()))
}

// DescribeRollout adds the progress of its rollout, if it has one, to the status of a group in a reply.
func (d *Driver) DescribeRollout(in *state.State, group *registryv1.ProxyGroup) {
	if in.Rollout(group.GetId()) != nil {
		progress, findings := d.trial(in, group.GetId()).Progress()
		group.Status = &registryv1.ProxyGroupStatus{Rollout: progress, Findings: append(findings, group.GetStatus().GetFindings()...)}
	}
}

// Promote makes all of a group's config changes stable.
func (d *Driver) Promote(ctx context.Context, group string) (engine.Result, error) {
	return d.Engine.WritePlanned(ctx, func(in *state.State) (admit.Batch, error) {
		return rollout.Of(in, group, nil).PromoteAll(), nil
	}, false)
}

func (d *Driver) advanceRollouts(ctx context.Context, seen *state.State) {
	for stored := range seen.Rollouts() {
		id := stored.GetId()
		if len(d.trial(seen, id).Step(time.Now()).Puts) == 0 {
			continue
		}
		// The step is planned again, since a change may have come meanwhile.
		agents := d.Agents().Target(record.Groups.Name(id).String())
		result, err := d.Engine.WritePlanned(ctx, func(in *state.State) (admit.Batch, error) {
			if in.Rollout(id) == nil {
				return batchOf(nil), nil
			}
			return rollout.Of(in, id, agents).Step(time.Now()), nil
		}, false)
		switch {
		case err != nil && ctx.Err() == nil:
			d.Log.Warn("a rollout's progress was not stored; trying again", "group", id, "error", err)
		case err == nil && result.State.Rollout(id).GetPromoteRevision() > stored.GetPromoteRevision():
			d.Log.Info("config changes go from the canaries to all agents", "group", id, "revision", result.State.Head.Revision)
		}
	}
}
