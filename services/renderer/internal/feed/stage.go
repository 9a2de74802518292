package feed

import (
	"slices"
	"strings"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// No id has this sign.
const stableSuffix = "@stable"

// Stable names the second target of a group with a rollout policy: what its agents run that are not canaries.
func Stable(target string) string { return target + stableSuffix }

// Newest is the reverse of Stable. It returns any other target as it is.
func Newest(target string) string { return strings.TrimSuffix(target, stableSuffix) }

// Rollout returns the rollout of a group's target, or nil.
func (s *State) Rollout(target string) *registryv1.Rollout {
	if version := s.Targets[target]; version != nil {
		return version.Rollout
	}
	return nil
}

// IsCanary reports whether an agent gets its target's config changes before others.
func (s *State) IsCanary(target, agent string) bool {
	_, found := slices.BinarySearch(s.Rollout(target).GetCanaries(), agent)
	return found
}

// TargetOf returns the target whose files an agent gets when it asks for those of a target.
func (s *State) TargetOf(target, agent string) string {
	if s.Rollout(target) == nil || s.IsCanary(target, agent) {
		return target
	}
	return Stable(target)
}

// Staged reports whether a target's canaries are to run another config than its other agents.
func (s *State) Staged(target string) bool {
	if s.Rollout(target).GetFirstRevision() == 0 {
		return false
	}
	_, newestBehind := s.Behind[target]
	_, stableBehind := s.Behind[Stable(target)]
	return newestBehind || stableBehind || s.Targets[target].Digest != s.Targets[Stable(target)].Digest
}
