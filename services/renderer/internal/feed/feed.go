// Package feed hands the newest files of each target to any number of readers. The publisher
// never waits for them: they wake up and take what is newest.
package feed

import (
	"context"
	"maps"
	"sync/atomic"

	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// State is all that the renderer has made of the registry. It is never altered.
type State struct {
	// Position is nil until the registry has been read whole. Not knowing is not being empty.
	Position *typesv1.Position
	Targets  map[string]*Version
	// Behind has the revision of each target whose files are older than Position. A template is
	// rendered at its own pace.
	Behind map[string]int64
	// Stalled says why newer revisions are not being rendered; it is empty if they are.
	Stalled string
	// Outdated is closed when there is a newer state.
	Outdated chan struct{}
}

// PositionOf returns the position that a target's files are from.
func (s *State) PositionOf(target string) *typesv1.Position {
	revision, behind := s.Behind[target]
	if !behind {
		return s.Position
	}
	return &typesv1.Position{StoreId: s.Position.GetStoreId(), Epoch: s.Position.GetEpoch(), Revision: revision}
}

func (s *State) has(revision int64, matters func(target string) bool) bool {
	for target, rendered := range s.Behind {
		if rendered < revision && matters(Newest(target)) {
			return false
		}
	}
	return s.Position != nil && s.Position.GetRevision() >= revision
}

// Feed holds the newest state. Only one goroutine may publish.
type Feed struct {
	state atomic.Pointer[State]
}

// New returns a feed that knows nothing yet.
func New() *Feed {
	f := &Feed{}
	f.state.Store(&State{Targets: map[string]*Version{}, Stalled: "the registry has not been read yet", Outdated: make(chan struct{})})
	return f
}

// State returns the newest state.
func (f *Feed) State() *State { return f.state.Load() }

// Await returns the first state in which the targets that matter have reached a position, or the
// newest with an error when ctx ends. A position without a store is one of whichever is rendered.
func (f *Feed) Await(ctx context.Context, at *typesv1.Position, matters func(target string) bool) (*State, error) {
	for {
		state := f.State()
		sameStore := at.GetStoreId() == "" || at.GetStoreId() == state.Position.GetStoreId() && at.GetEpoch() <= state.Position.GetEpoch()
		if sameStore && state.has(at.GetRevision(), matters) {
			return state, nil
		}
		select {
		case <-state.Outdated:
		case <-ctx.Done():
			return state, ctx.Err()
		}
	}
}

// Publish moves the feed to a position, with new versions of some targets; nil for one that is gone.
func (f *Feed) Publish(position *typesv1.Position, versions map[string]*Version, behind map[string]int64) {
	old := f.State()
	targets := old.Targets
	if len(versions) > 0 {
		targets = maps.Clone(targets)
		maps.Copy(targets, versions)
		maps.DeleteFunc(targets, func(_ string, v *Version) bool { return v == nil })
	}
	f.replace(&State{Position: position, Targets: targets, Behind: behind})
	for target := range versions {
		if replaced := old.Targets[target]; replaced != nil {
			close(replaced.Outdated)
		}
	}
}

// Stall says why the feed will not move. The next Publish ends that.
func (f *Feed) Stall(reason string) {
	old := f.State()
	f.replace(&State{Position: old.Position, Targets: old.Targets, Behind: old.Behind, Stalled: reason})
}

func (f *Feed) replace(next *State) {
	next.Outdated = make(chan struct{})
	close(f.state.Swap(next).Outdated)
}
