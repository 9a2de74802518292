package admit

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// keptRevisions bounds Rollout.revisions. Only a wait asks about them, and right after its write.
const keptRevisions = 256

// staging gathers what one revision does to rollouts and baselines.
type staging struct {
	*txn
	revision int64
	added    []Change
}

// stage keeps, for each group with a rollout policy, what the changes replace. Since that is in
// their own revision, no renderer can see a change without seeing that it is for canaries alone.
func (t *txn) stage(changes []Change) []Change {
	if !slices.ContainsFunc(changes, func(c Change) bool { return isStaged(c.Name.Kind) }) {
		return changes
	}
	s := &staging{txn: t, revision: int64(t.Head.Revision) + 1}
	for rollout := range t.base.Rollouts() {
		if t.Group(rollout.GetId()).GetRollout() == nil {
			for baseline := range t.base.BaselinesOf(rollout.GetId()) {
				s.store(record.NameOf(baseline), nil)
			}
			s.store(record.NameOf(rollout), nil)
		}
	}
	for group := range t.Groups() {
		if group.GetRollout() != nil {
			s.stageFor(group, changes)
		}
	}
	if len(s.added) == 0 {
		return changes
	}
	return slices.SortedFunc(slices.Values(append(changes, s.added...)), func(a, b Change) int {
		return cmp.Or(cmp.Compare(a.Name.Kind, b.Name.Kind), cmp.Compare(a.Name.ID, b.Name.ID))
	})
}

func isStaged(kind record.Kind) bool {
	return kind == record.Groups || kind == record.Apps || kind == record.Acls
}

func (s *staging) store(name record.Name, m record.Message) {
	if before := s.base.Get(name); !proto.Equal(before, m) {
		s.Set(name, m)
		s.added = append(s.added, Change{Name: name, Before: before, After: m})
	}
}

func (s *staging) stageFor(group *registryv1.ProxyGroup, changes []Change) {
	id, older := group.GetId(), s.base.Group(group.GetId())
	rollout := proto.CloneOf(cmp.Or(s.Rollout(id), &registryv1.Rollout{Id: id}))
	if policy, was := group.GetRollout(), older.GetRollout(); was == nil || policy.GetCanaries() != was.GetCanaries() || !slices.Equal(policy.GetAgents(), was.GetAgents()) {
		rollout.Canaries, rollout.CanariesRevision = slices.Sorted(slices.Values(policy.GetAgents())), s.revision
		rollout.ProvenRevision, rollout.ProveTime = 0, nil
	}
	// A new group has no older config to keep.
	if older != nil {
		stable := cmp.Or(s.Baseline(id, record.NameOf(group)).GetBefore().GetGroup(), older)
		for _, change := range changes {
			if s.concerns(change, group, stable) {
				s.keep(rollout, change)
			}
		}
	}
	s.store(record.NameOf(rollout), rollout)
}

// concerns reports whether a change can alter the files of a group, in its newest or its stable form.
func (s *staging) concerns(change Change, newest, stable *registryv1.ProxyGroup) bool {
	if !isStaged(change.Name.Kind) {
		return false
	}
	if change.Before != nil && change.After != nil && rendersAlike(change.Before, change.After) {
		return false
	}
	return s.Baseline(newest.GetId(), change.Name) != nil || slices.ContainsFunc([]record.Message{change.Before, change.After}, func(m record.Message) bool {
		switch m := m.(type) {
		case *registryv1.ProxyGroup:
			return m.GetId() == newest.GetId()
		case *registryv1.App:
			return routing.Serves(newest, m.GetId(), m) || routing.Serves(stable, m.GetId(), m)
		case *registryv1.Acl:
			return routing.Covers(m.GetGroups(), newest.GetId())
		}
		return false
	})
}

// rendersAlike counts the TCP ports that an app yields, or it would take one over while the
// stable config still has the app that held it.
func rendersAlike(a, b record.Message) bool {
	x, _ := a.(*registryv1.App)
	y, _ := b.(*registryv1.App)
	return SameSpec(record.Without(a, "rollout"), record.Without(b, "rollout")) &&
		slices.EqualFunc(x.GetYieldedPorts(), y.GetYieldedPorts(), func(p, q *registryv1.YieldedPort) bool { return proto.Equal(p, q) })
}

func (s *staging) keep(rollout *registryv1.Rollout, change Change) {
	baseline := record.Shallow(cmp.Or(s.Baseline(rollout.GetId(), change.Name), &registryv1.Baseline{
		Id: record.BaselineID(rollout.GetId(), change.Name), Before: record.Wrap(change.Before), FirstRevision: s.revision,
	}))
	baseline.LastRevision = s.revision
	s.store(record.NameOf(baseline), baseline)

	// This may be the undoing of what the canaries proved, which must then not go to the rest.
	if baseline.GetFirstRevision() <= rollout.GetProvenRevision() {
		rollout.ProvenRevision, rollout.ProveTime = 0, nil
	}
	rollout.FirstRevision = cmp.Or(rollout.GetFirstRevision(), s.revision)
	if kept := rollout.GetRevisions(); len(kept) == 0 || kept[len(kept)-1] != s.revision {
		rollout.Revisions = slices.Concat(kept[max(0, len(kept)+1-keptRevisions):], []int64{s.revision})
	}
}
