package state

import (
	"iter"
	"strings"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// Rollout returns a group's rollout, or nil.
func (s *State) Rollout(group string) *registryv1.Rollout {
	return get[*registryv1.Rollout](&s.rollouts, group)
}

// Rollouts yields all rollouts.
func (s *State) Rollouts() iter.Seq[*registryv1.Rollout] {
	return ascend[*registryv1.Rollout](&s.rollouts, "")
}

// Baseline returns the baseline that a group has for a record, or nil.
func (s *State) Baseline(group string, of record.Name) *registryv1.Baseline {
	return get[*registryv1.Baseline](&s.baselines, record.BaselineID(group, of))
}

// BaselinesOf yields the baselines of a group.
func (s *State) BaselinesOf(group string) iter.Seq[*registryv1.Baseline] {
	return func(yield func(*registryv1.Baseline) bool) {
		for baseline := range ascend[*registryv1.Baseline](&s.baselines, group+"/") {
			if !strings.HasPrefix(baseline.GetId(), group+"/") || !yield(baseline) {
				return
			}
		}
	}
}
