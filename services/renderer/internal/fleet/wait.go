package fleet

import (
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/internal/roster"
	"github.com/rattan-dev/rattan/internal/section"
	fleetv1 "github.com/rattan-dev/rattan/proto/rattan/fleet/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
)

const (
	maxWaitedAgents = 1000
	// moveTime is how long an agent is expected at another renderer after it has lost its own.
	moveTime = 10 * time.Second
)

// question asks what agents have made of a revision. First is the first state that had the
// revision, or nil if none has yet.
type question struct {
	revision      int64
	first, newest *feed.State
}

// Wait returns once each connected agent, of any renderer, has answered a revision, or else when ctx ends.
func (f *Fleet) Wait(ctx context.Context, at *typesv1.Position) *rendererv1.WaitForAgentsResponse {
	q := &stagedQuestion{question: question{revision: at.GetRevision()}, promoted: map[string]question{}}
	if rendered, err := f.feed.Await(ctx, at, f.hasAgent); err == nil {
		q.first = rendered
	}
	// Nothing announces that an agent has been expected for long enough.
	again := time.NewTicker(time.Second)
	defer again.Stop()
	for {
		others := f.others.View()
		remote := others.Agents()
		f.mu.Lock()
		changed := f.changed
		q.advance(f.feed.State())
		if q.settled(f.members(remote)) || ctx.Err() != nil {
			defer f.mu.Unlock()
			return answers(q, maps.Collect(f.members(remote)), others)
		}
		f.mu.Unlock()
		select {
		case <-changed:
		case <-q.newest.Outdated:
		case <-others.Outdated:
		case <-again.C:
		case <-ctx.Done():
		}
	}
}

func answers(q *stagedQuestion, members map[string]member, others *roster.View) *rendererv1.WaitForAgentsResponse {
	response := &rendererv1.WaitForAgentsResponse{Incomplete: others.Incomplete}
	var troubled, rest []member
	for _, key := range slices.Sorted(maps.Keys(members)) {
		switch m := members[key]; q.ask(m) {
		case rendererv1.Agent_STATE_LIVE:
			response.Live++
			rest = append(rest, m)
		case rendererv1.Agent_STATE_REJECTED:
			response.Rejected++
			troubled = append(troubled, m)
		case rendererv1.Agent_STATE_UPDATING:
			response.Pending++
			troubled = append(troubled, m)
		case rendererv1.Agent_STATE_UNKNOWN:
			response.Unknown++
			troubled = append(troubled, m)
		case rendererv1.Agent_STATE_STAGED:
			response.Staged++
			rest = append(rest, m)
		case rendererv1.Agent_STATE_WAITING:
			rest = append(rest, m)
		default:
		}
	}
	all := slices.Concat(troubled, rest)
	for _, m := range all[:min(len(all), maxWaitedAgents)] {
		response.Agents = append(response.Agents, m.describe(q.newest))
	}
	response.Complete = q.first != nil && response.GetPending()+response.GetStaged() == 0
	return response
}

func (q question) lacks(target string) bool {
	return q.first != nil && (q.first.Targets[target] == nil || q.newest.Targets[target] == nil)
}

func expected(since *timestamppb.Timestamp) rendererv1.Agent_State {
	if time.Since(since.AsTime()) < moveTime {
		return rendererv1.Agent_STATE_UPDATING
	}
	return rendererv1.Agent_STATE_UNKNOWN
}

func (s *session) answer(q question) rendererv1.Agent_State {
	target := s.hello.GetTarget()
	switch {
	case s.moving != nil:
		return expected(s.moving)
	case s.forget != nil:
		return rendererv1.Agent_STATE_DISCONNECTED
	case q.lacks(target):
		return rendererv1.Agent_STATE_WAITING
	case q.first == nil || s.withheld(q.newest, s.report.GetReceived()) != "":
		return rendererv1.Agent_STATE_UPDATING
	}
	// A version keeps its old position for as long as later revisions leave its files the same.
	includes := func(v *rendererv1.Version) bool {
		return v.GetDigest() == s.desired(q.first).Digest || v.GetDigest() == s.desired(q.newest).Digest ||
			section.SameHistory(v.GetPosition(), q.first.Position) && v.GetPosition().GetRevision() >= q.revision
	}
	rejected := s.report.GetRejection() != ""
	switch {
	case rejected && includes(s.report.GetReceived()):
		return rendererv1.Agent_STATE_REJECTED
	case !rejected && includes(s.report.GetLive()) && includes(s.sent):
		return rendererv1.Agent_STATE_LIVE
	}
	return rendererv1.Agent_STATE_UPDATING
}

// remote is an agent of another renderer.
type remote struct{ *fleetv1.AgentReport }

func (r remote) identity() (target, id string) { return r.GetAgent().GetTarget(), r.GetAgent().GetId() }

func (r remote) describe(*feed.State) *rendererv1.Agent { return r.GetAgent() }

func (r remote) answer(q question) rendererv1.Agent_State {
	switch state := r.GetAgent().GetState(); {
	case state == rendererv1.Agent_STATE_UNKNOWN:
		return expected(r.GetUnknownTime())
	case state == rendererv1.Agent_STATE_DISCONNECTED:
		return state
	case q.lacks(r.GetAgent().GetTarget()):
		return rendererv1.Agent_STATE_WAITING
	case q.first == nil || !section.SameHistory(r.GetAnswered(), q.first.Position) || r.GetAnswered().GetRevision() < q.revision:
		return rendererv1.Agent_STATE_UPDATING
	case r.GetReport().GetRejection() != "":
		return rendererv1.Agent_STATE_REJECTED
	}
	return rendererv1.Agent_STATE_LIVE
}
