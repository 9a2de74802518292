// Package fleet streams files to agents, and knows what each of them runs, here or at another renderer.
package fleet

import (
	"cmp"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/internal/roster"
	fleetv1 "github.com/rattan-dev/rattan/proto/rattan/fleet/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
	"github.com/rattan-dev/rattan/services/renderer/internal/journey"
)

// Fleet is the agents of one renderer, and what it has heard of the others'.
type Fleet struct {
	// Journeys follows the changes that are sent. Set it before Serve.
	Journeys *journey.Log

	id           string
	maxStreamAge time.Duration
	feed         *feed.Feed
	log          *slog.Logger

	others   *roster.Book
	sequence atomic.Int64                     // of the last roster
	owed     atomic.Pointer[typesv1.Position] // where the registry was lagBeats ago

	questions atomic.Pointer[openQuestions]

	// mu also guards the state of each session. Nothing is sent while it is held.
	mu       sync.Mutex
	sessions map[string]*session
	changed  chan struct{}          // closed when an agent reports, comes or goes
	asking   []*rendererv1.Question // of this renderer's callers; replaced, never altered
}

// New returns the fleet of the renderer with an id. It is served from a feed.
func New(id string, maxStreamAge time.Duration, from *feed.Feed, log *slog.Logger) *Fleet {
	f := &Fleet{
		id: id, maxStreamAge: maxStreamAge, feed: from, log: log, sessions: map[string]*session{}, changed: make(chan struct{}),
		others: roster.NewBook("the registry, through which renderers hear of each other, has not answered yet"),
	}
	f.questions.Store(&openQuestions{outdated: make(chan struct{})})
	return f
}

// update alters the fleet's state, and wakes those who wait for it.
func (f *Fleet) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *Fleet) join(s *session) {
	f.update(func() {
		if old := f.sessions[s.key()]; old != nil {
			old.end(errReplaced)
			if old.forget != nil {
				old.forget.Stop()
			}
		}
		f.sessions[s.key()] = s
	})
}

// leave notes the end of a stream. An agent that is moving is expected back, here or elsewhere.
func (f *Fleet) leave(s *session, moving bool) {
	f.update(func() {
		if f.sessions[s.key()] != s {
			return
		}
		if moving {
			s.moving = timestamppb.Now()
			time.AfterFunc(moveTime, func() { f.update(func() { s.moving = nil }) })
		}
		s.forget = time.AfterFunc(roster.Remembered, func() {
			f.update(func() {
				if f.sessions[s.key()] == s {
					delete(f.sessions, s.key())
				}
			})
		})
	})
}

// member is an agent, wherever it is connected.
type member interface {
	identity() (target, id string)
	describe(*feed.State) *rendererv1.Agent
	inspections() []*rendererv1.Inspection
	answer(question) rendererv1.Agent_State
}

// members yields each agent once, by its key, as the renderer that it came to last knows it. The
// caller holds mu.
func (f *Fleet) members(others map[string]*fleetv1.AgentReport) iter.Seq2[string, member] {
	ours := func(s *session, other *fleetv1.AgentReport) bool {
		return other == nil || s != nil && !roster.ClaimOf(other.GetAgent()).Beats(roster.Claim{Connected: s.forget == nil, Since: s.connectTime})
	}
	return func(yield func(string, member) bool) {
		for key, s := range f.sessions {
			if ours(s, others[key]) && !yield(key, s) {
				return
			}
		}
		for key, other := range others {
			if !ours(f.sessions[key], other) && !yield(key, remote{other}) {
				return
			}
		}
	}
}

// Agents yields the agents of a target, or of all, in the order of their keys and from one on.
func (f *Fleet) Agents(state *feed.State, target, from string) iter.Seq2[string, *rendererv1.Agent] {
	return func(yield func(string, *rendererv1.Agent) bool) {
		others := f.others.View().Agents()
		f.mu.Lock()
		defer f.mu.Unlock()
		members := maps.Collect(f.members(others))
		for _, key := range slices.Sorted(maps.Keys(members)) {
			if key < from {
				continue
			}
			if agent := members[key].describe(state); (target == "" || target == agent.GetTarget()) && !yield(key, agent) {
				return
			}
		}
	}
}

// Renderers returns this renderer and those that are in touch, and why others may be missing.
func (f *Fleet) Renderers(state *feed.State) (renderers []*rendererv1.Renderer, incomplete string) {
	others := f.others.View()
	renderers = append(renderers, f.describe(state))
	for _, r := range others.Rosters {
		if r.GetLoseTime() == nil {
			renderers = append(renderers, r.GetRenderer())
		}
	}
	slices.SortFunc(renderers, func(a, b *rendererv1.Renderer) int { return cmp.Compare(a.GetId(), b.GetId()) })
	return renderers, others.Incomplete
}

func (f *Fleet) hasAgent(target string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.sessions {
		if s.forget == nil && s.hello.GetTarget() == target {
			return true
		}
	}
	return false
}
