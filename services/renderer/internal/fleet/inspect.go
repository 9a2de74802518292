package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	"github.com/rattan-dev/rattan/internal/roster"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
)

// maxQuestions is the most that a roster or a report may hold.
const maxQuestions = 64

// openQuestions is what the callers of all renderers want to know of agents. It is never altered.
type openQuestions struct {
	all      []*rendererv1.Question // sorted by id
	outdated chan struct{}
}

func (o *openQuestions) about(target string) []*rendererv1.Question {
	questions := slices.DeleteFunc(slices.Clone(o.all), func(q *rendererv1.Question) bool { return q.GetTarget() != target })
	return questions[:min(len(questions), maxQuestions)]
}

func sameQuestions(a, b []*rendererv1.Question) bool {
	return slices.EqualFunc(a, b, func(a, b *rendererv1.Question) bool { return a.GetId() == b.GetId() })
}

// gatherQuestions takes in those of this renderer and of the others. The caller holds mu.
func (f *Fleet) gatherQuestions() {
	all := slices.Clone(f.asking)
	for _, r := range f.others.View().Rosters {
		if r.GetLoseTime() == nil {
			all = append(all, r.GetQuestions()...)
		}
	}
	slices.SortFunc(all, func(a, b *rendererv1.Question) int { return cmp.Compare(a.GetId(), b.GetId()) })
	if old := f.questions.Load(); !sameQuestions(all, old.all) {
		f.questions.Store(&openQuestions{all: all, outdated: make(chan struct{})})
		close(old.outdated)
	}
}

// Backend names one of a target's backends.
type Backend struct{ Target, Name string }

// Sighting is a connected agent, and what it has said of some backends.
type Sighting struct {
	Agent    *rendererv1.Agent
	Backends map[string]*rendererv1.Inspection
}

// Inspect asks the connected agents, of any renderer, how their HAProxy sees some backends. It returns all
// connected agents, sorted, once they have answered or else when ctx ends.
func (f *Fleet) Inspect(ctx context.Context, backends []Backend) []Sighting {
	var questions []*rendererv1.Question
	f.update(func() {
		for _, b := range backends[:min(len(backends), maxQuestions-len(f.asking))] {
			questions = append(questions, &rendererv1.Question{Id: rand.Text(), Target: b.Target, Backend: b.Name})
		}
		f.asking = slices.Concat(f.asking, questions)
		f.gatherQuestions()
	})
	defer f.update(func() {
		f.asking = slices.DeleteFunc(slices.Clone(f.asking), func(q *rendererv1.Question) bool { return slices.Contains(questions, q) })
		f.gatherQuestions()
	})
	for {
		others := f.others.View()
		f.mu.Lock()
		changed := f.changed
		sightings, complete := f.sightings(f.feed.State(), others, questions)
		f.mu.Unlock()
		if complete || ctx.Err() != nil {
			slices.SortFunc(sightings, func(a, b Sighting) int { return cmp.Compare(a.Agent.GetId(), b.Agent.GetId()) })
			return sightings
		}
		select {
		case <-changed:
		case <-others.Outdated:
		case <-ctx.Done():
		}
	}
}

func (f *Fleet) sightings(state *feed.State, others *roster.View, questions []*rendererv1.Question) (sightings []Sighting, complete bool) {
	complete = true
	for _, m := range f.members(others.Agents()) {
		s := Sighting{Agent: m.describe(state), Backends: map[string]*rendererv1.Inspection{}}
		if !roster.Connected(s.Agent) {
			continue
		}
		for _, q := range questions {
			answers := m.inspections()
			if i := slices.IndexFunc(answers, func(a *rendererv1.Inspection) bool { return a.GetId() == q.GetId() }); i >= 0 {
				s.Backends[q.GetBackend()] = answers[i]
			} else if q.GetTarget() == s.Agent.GetTarget() {
				complete = false
			}
		}
		sightings = append(sightings, s)
	}
	return sightings, complete
}

func (s *session) inspections() []*rendererv1.Inspection { return s.report.GetInspections() }

func (r remote) inspections() []*rendererv1.Inspection { return r.GetReport().GetInspections() }
