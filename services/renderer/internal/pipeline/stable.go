package pipeline

import (
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
	"github.com/rattan-dev/rattan/services/renderer/internal/model"
)

// stable renders a second target for a group with a rollout policy: today's tasks and certificates
// under the config that its canaries have proven.
type stable struct {
	rollout *registryv1.Rollout
	overlay overlay
	model   *model.Model
}

// takeStable passes an event on to the stable configs, which it may also begin or end.
func (p *Pipeline) takeStable(parts []*registryv1.WatchResponse) {
	if parts[0].GetSnapshot() {
		for _, s := range p.stables {
			s.rollout = nil
			s.model.Clear()
		}
	}
	for name, envelope := range changesIn(parts) {
		if name.Kind != record.Rollouts {
			continue
		}
		target := record.Groups.Name(name.ID).String()
		if p.stables[target] == nil {
			p.stables[target] = &stable{overlay: overlay{group: name.ID}, model: model.New()}
		}
		p.stables[target].rollout = envelope.GetRollout()
	}
	for _, s := range p.stables {
		if s.rollout == nil {
			continue
		}
		for name, envelope := range changesIn(s.overlay.translate(parts)) {
			s.model.Set(name, record.Unwrap(envelope))
		}
	}
}

// renderStables returns what may have changed in the stable targets.
func (p *Pipeline) renderStables() (deltas []model.Delta) {
	for target, s := range p.stables {
		if s.rollout == nil {
			delete(p.stables, target)
			deltas = append(deltas, model.Delta{Target: feed.Stable(target), Gone: true})
			continue
		}
		for _, delta := range s.model.Render() {
			delta.Target = feed.Stable(delta.Target)
			deltas = append(deltas, delta)
		}
	}
	return deltas
}

// rolloutOf returns the rollout that a target, stable or not, is part of, or nil.
func (p *Pipeline) rolloutOf(target string) *registryv1.Rollout {
	if s := p.stables[feed.Newest(target)]; s != nil {
		return s.rollout
	}
	return nil
}

// knownRollouts is the names of the rollouts that a watch has brought.
type knownRollouts map[record.Name]bool

// take reports whether it can take a snapshot or a revision. A new rollout must come in a snapshot,
// since its stable config is made from all records.
func (k knownRollouts) take(parts []*registryv1.WatchResponse) bool {
	snapshot := parts[0].GetSnapshot()
	if snapshot {
		clear(k)
	}
	for name, envelope := range changesIn(parts) {
		switch {
		case name.Kind != record.Rollouts:
		case envelope == nil:
			delete(k, name)
		case snapshot:
			k[name] = true
		case !k[name]:
			return false
		}
	}
	return true
}
