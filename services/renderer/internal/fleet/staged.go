package fleet

import (
	"iter"
	"slices"

	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
)

// stagedQuestion is a question that knows of rollouts. A config change reaches most agents only with
// the revision that promotes it, so that is the one which they are asked about.
type stagedQuestion struct {
	question
	// promoted has, by target, what its agents that are not canaries are asked once they are sent the change.
	promoted map[string]question
}

// advance takes in a newer state.
func (q *stagedQuestion) advance(newest *feed.State) {
	q.newest = newest
	if q.first == nil {
		return
	}
	for target, version := range newest.Targets {
		rollout := version.Rollout
		if _, known := q.promoted[target]; known || rollout == nil || target != feed.Newest(target) || q.keptBack(target) {
			continue
		}
		if revision := max(q.revision, rollout.GetPromoteRevision()); newest.PositionOf(feed.Stable(target)).GetRevision() >= revision {
			q.promoted[target] = question{revision: revision, first: newest}
		}
	}
}

// keptBack reports whether only a target's canaries are sent what the revision changed.
func (q *stagedQuestion) keptBack(target string) bool {
	rollout := q.newest.Rollout(target)
	revisions := rollout.GetRevisions()
	// Of a long rollout, only the last revisions are listed.
	unlisted := len(revisions) > 0 && rollout.GetFirstRevision() <= q.revision && q.revision < revisions[0]
	return q.newest.Staged(target) && (unlisted || slices.Contains(revisions, q.revision))
}

// ask returns what an agent has made of the revision.
func (q *stagedQuestion) ask(m member) rendererv1.Agent_State {
	target, id := m.identity()
	if q.newest.TargetOf(target, id) == target {
		return m.answer(q.question)
	}
	if promoted, sent := q.promoted[target]; sent {
		promoted.newest = q.newest
		return m.answer(promoted)
	}
	switch state := m.answer(q.question); {
	case state == rendererv1.Agent_STATE_DISCONNECTED || state == rendererv1.Agent_STATE_UNKNOWN:
		return state
	case q.keptBack(target):
		return rendererv1.Agent_STATE_STAGED
	}
	return rendererv1.Agent_STATE_UPDATING
}

// settled reports whether there is nothing left to wait for.
func (q *stagedQuestion) settled(members iter.Seq2[string, member]) bool {
	staged, stopped := map[string]bool{}, map[string]bool{}
	for _, m := range members {
		switch target, id := m.identity(); q.ask(m) {
		case rendererv1.Agent_STATE_UPDATING:
			return false
		case rendererv1.Agent_STATE_STAGED:
			staged[target] = true
		case rendererv1.Agent_STATE_REJECTED:
			stopped[target] = stopped[target] || q.newest.IsCanary(target, id)
		default:
		}
	}
	for target := range staged {
		if !stopped[target] {
			return false
		}
	}
	return true
}
