// Package rollout decides when a group's config changes go from its canaries to its other agents.
// It does no I/O.
package rollout

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/roster"
	"github.com/rattan-dev/rattan/internal/section"
	fleetv1 "github.com/rattan-dev/rattan/proto/rattan/fleet/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// Trial is a group's rollout, with what its agents say.
type Trial struct {
	in     *state.State
	stored *registryv1.Rollout
	policy *registryv1.RolloutPolicy
	agents map[string]*fleetv1.AgentReport
}

// Of returns the trial of a group that has a rollout policy.
func Of(in *state.State, group string, agents []*fleetv1.AgentReport) *Trial {
	t := &Trial{in: in, stored: in.Rollout(group), policy: in.Group(group).GetRollout(), agents: map[string]*fleetv1.AgentReport{}}
	for _, report := range agents {
		t.agents[report.GetAgent().GetId()] = report
	}
	return t
}

// Step returns what is to be stored now. It is empty if there is nothing to do but wait.
func (t *Trial) Step(now time.Time) admit.Batch {
	next := proto.CloneOf(t.stored)
	switch canaries := t.choose(); {
	case !slices.Equal(canaries, next.GetCanaries()):
		next.Canaries, next.CanariesRevision = canaries, t.revision()
		next.ProvenRevision, next.ProveTime = 0, nil
	case next.GetFirstRevision() == 0:
	case t.troubled() != "":
		next.ProvenRevision, next.ProveTime = 0, nil
	default:
		answered := t.answered()
		if next.GetProvenRevision() == 0 && answered >= next.GetFirstRevision() && t.dividesAt(answered) {
			next.ProvenRevision, next.ProveTime = answered, timestamppb.New(now)
		}
		if proven := next.GetProvenRevision(); proven > 0 && answered >= proven && !now.Before(t.promoteTime(next)) {
			return t.promote(proven)
		}
	}
	batch := admit.Batch{Source: record.SourceRegistry}
	if !proto.Equal(next, t.stored) {
		batch.Puts = []admit.Put{{Record: next}}
	}
	return batch
}

// PromoteAll returns the batch that makes every change stable. It is empty if all are.
func (t *Trial) PromoteAll() admit.Batch {
	if t.stored.GetFirstRevision() == 0 {
		return admit.Batch{Source: record.SourceRegistry}
	}
	return t.promote(math.MaxInt64)
}

// revision is the one that a batch from here will get.
func (t *Trial) revision() int64 { return int64(t.in.Head.Revision) + 1 }

func (t *Trial) promoteTime(r *registryv1.Rollout) time.Time {
	return r.GetProveTime().AsTime().Add(t.policy.GetPause().AsDuration())
}

func (t *Trial) promote(through int64) admit.Batch {
	next := proto.CloneOf(t.stored)
	next.FirstRevision, next.ProvenRevision, next.ProveTime, next.PromoteRevision = 0, 0, nil, t.revision()
	next.Revisions = slices.DeleteFunc(next.GetRevisions(), func(revision int64) bool { return revision <= through })
	batch := admit.Batch{Source: record.SourceRegistry, Puts: []admit.Put{{Record: next}}}
	for baseline := range t.in.BaselinesOf(next.GetId()) {
		if first := baseline.GetFirstRevision(); first <= through {
			batch.Deletes = append(batch.Deletes, admit.Delete{Name: record.NameOf(baseline)})
		} else {
			next.FirstRevision = min(first, cmp.Or(next.GetFirstRevision(), first))
		}
	}
	return batch
}

// dividesAt reports whether the config of a revision can be had by dropping baselines. It cannot
// if a record has changed both before and after, since only its oldest and newest forms are kept.
func (t *Trial) dividesAt(revision int64) bool {
	for baseline := range t.in.BaselinesOf(t.stored.GetId()) {
		if baseline.GetFirstRevision() <= revision && revision < baseline.GetLastRevision() {
			return false
		}
	}
	return true
}

// answered returns the newest revision that all canaries have answered as canaries, or 0.
func (t *Trial) answered() (least int64) {
	for i, id := range t.stored.GetCanaries() {
		if revision := t.answeredBy(id); i == 0 || revision < least {
			least = revision
		}
	}
	return least
}

func (t *Trial) answeredBy(canary string) int64 {
	at := t.agents[canary].GetAnswered()
	if !section.SameHistory(at, t.in.Position()) || at.GetRevision() < t.stored.GetCanariesRevision() {
		return 0
	}
	return min(at.GetRevision(), int64(t.in.Head.Revision))
}

// troubled returns the first canary that rejects its files or is gone, if there is one.
func (t *Trial) troubled() string {
	for _, id := range t.stored.GetCanaries() {
		if t.gone(id) || t.rejects(id) {
			return id
		}
	}
	return ""
}

func (t *Trial) gone(id string) bool {
	return t.agents[id] == nil || t.agents[id].GetAgent().GetState() == rendererv1.Agent_STATE_DISCONNECTED
}

func (t *Trial) rejects(id string) bool { return t.agents[id].GetReport().GetRejection() != "" }

// choose returns the canaries. They are chosen ahead of a change, which then reaches them at once.
// None is replaced during a rollout: a config that kills a proxy would take one after another.
func (t *Trial) choose() []string {
	chosen, idle := slices.Clone(t.stored.GetCanaries()), t.stored.GetFirstRevision() == 0
	if len(t.policy.GetAgents()) > 0 || !idle && t.troubled() != "" {
		return chosen
	}
	for _, id := range slices.Sorted(maps.Keys(t.agents)) {
		// One that already rejects its files would stop every rollout, unless it is all there is.
		if !roster.Connected(t.agents[id].GetAgent()) || slices.Contains(chosen, id) || t.rejects(id) && len(chosen) > 0 {
			continue
		}
		switch unfit := slices.IndexFunc(chosen, func(id string) bool { return t.gone(id) || t.rejects(id) }); {
		case unfit >= 0 && (idle || !slices.Contains(t.stored.GetCanaries(), chosen[unfit])):
			chosen[unfit] = id
		case len(chosen) < max(1, int(t.policy.GetCanaries())):
			chosen = append(chosen, id)
		}
	}
	slices.Sort(chosen)
	return chosen
}
