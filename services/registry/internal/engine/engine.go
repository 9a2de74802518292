// Package engine puts writes in one order, makes them durable, and publishes the state after them.
package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/rattan-dev/rattan/internal/binding"
	"github.com/rattan-dev/rattan/internal/telemetry"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/board"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

var (
	// ErrStopped means that the registry is shutting down. Nothing was written.
	ErrStopped = errors.New("the registry is stopping")
	// ErrStore means that the store failed. The write may have been stored all the same.
	ErrStore = errors.New("the store failed")
)

// View is a durable state, and a way to wait for the next.
type View struct {
	*state.State
	// Err says why the state is not being kept up to date. Until a shared store has been read, the
	// state is empty and has no id.
	Err      error
	Outdated <-chan struct{}
}

// Result is what a write did, or with validate-only would have done.
type Result struct {
	State   *state.State
	Changes []admit.Change
}

// Engine is one replica's writer of a store.
type Engine struct {
	store    store.Store
	replicas store.Replicas
	bound    *binding.Binding
	log      *slog.Logger
	queue    chan *write
	stopped  chan struct{}
	clock    clock

	// advancing is held to copy the published state, and to publish another.
	advancing sync.Mutex
	view      atomic.Pointer[View]
	outdated  chan struct{}
}

// New reads a store whole. One that replicas share is left to Run, which waits for it. Any store but
// the bound one is refused.
func New(ctx context.Context, s store.Store, bound *binding.Binding, log *slog.Logger) (*Engine, error) {
	e := &Engine{store: s, bound: bound, log: log, queue: make(chan *write), stopped: make(chan struct{}), outdated: make(chan struct{})}
	if replicas, shared := s.(store.Replicas); shared {
		e.replicas = replicas
		e.publish(&state.State{}, errNotRead)
		return e, nil
	}
	loaded, err := e.load(ctx)
	if err != nil {
		return nil, err
	}
	e.replicas = alone{board.New()}
	e.publish(loaded, nil)
	return e, nil
}

// View returns the newest durable state that this replica knows. It has every write that this
// replica answered; for those of the others, call Fresh.
func (e *Engine) View() *View { return e.view.Load() }

// Stopped is closed once Run has returned.
func (e *Engine) Stopped() <-chan struct{} { return e.stopped }

// Since returns revisions after one, as store.Store does.
func (e *Engine) Since(ctx context.Context, after store.Revision) ([]store.Txn, error) {
	return e.store.Since(ctx, after)
}

// Write applies a batch as one revision, and returns once that is durable. A refusal is an
// *admit.RefusedError.
func (e *Engine) Write(ctx context.Context, batch admit.Batch, validateOnly bool) (Result, error) {
	return e.submit(&write{
		ctx: ctx, validateOnly: validateOnly, large: len(batch.Puts)+len(batch.Deletes) >= largeWrite,
		plan: func(*state.State) (admit.Batch, error) { return batch, nil },
	})
}

// WritePlanned is Write for a batch that depends on the records. The plan sees the very state that
// its batch is applied to, and its error is returned as it is. It is called again if another
// replica writes first. It holds up all writes, so it must not wait for anything.
func (e *Engine) WritePlanned(ctx context.Context, plan func(*state.State) (admit.Batch, error), validateOnly bool) (Result, error) {
	return e.submit(&write{ctx: ctx, plan: plan, validateOnly: validateOnly})
}

func (e *Engine) submit(w *write) (_ Result, err error) {
	ctx, span := telemetry.From(w.ctx).Continue(w.ctx, "commit")
	defer func() { e.endTrace(ctx, span, w, err) }()
	w.ctx, w.done = ctx, make(chan struct{})
	select {
	case e.queue <- w:
		<-w.done
		return w.result, w.err
	case <-e.stopped:
		return Result{}, ErrStopped
	case <-w.ctx.Done():
		return Result{}, errors.Join(store.CheckFence(w.ctx), w.ctx.Err())
	}
}

// Replace makes the store hold what fill returns and nothing else, in a new epoch, and returns the
// head that it made. The store takes the id of from, and its epoch and revision are at least from's.
// Fill is given the state that is replaced and the new head. It must return what a state can load.
func (e *Engine) Replace(ctx context.Context, from store.Head, fill func(*state.State, store.Head) ([]store.Change, error)) (store.Head, error) {
	if _, err := e.Fresh(ctx); err != nil {
		return store.Head{}, err
	}
	done, err := e.replicas.Turn(ctx, true)
	if err != nil {
		return store.Head{}, err
	}
	defer done()
	e.advancing.Lock()
	defer e.advancing.Unlock()
	for ctx.Err() == nil {
		if err := e.catchUp(context.WithoutCancel(ctx)); err != nil {
			return store.Head{}, err
		}
		old := e.View().Head
		head := store.Head{ID: from.ID, Epoch: store.NextEpoch(max(old.Epoch, from.Epoch)), Revision: max(old.Revision+1, from.Revision)}
		records, err := fill(e.View().State, head)
		if err != nil {
			return store.Head{}, err
		}
		err = e.store.Replace(ctx, old.Revision, head, records)
		if errors.Is(err, store.ErrConflict) {
			continue
		}
		// The store may be out of reach again by now, which must not pass for the reason of a failure.
		readErr := e.catchUp(context.WithoutCancel(ctx))
		if err == nil && !errors.Is(readErr, store.ErrUnavailable) {
			err = readErr
		}
		if err != nil {
			return store.Head{}, failure(err)
		}
		return head, nil
	}
	return store.Head{}, ctx.Err()
}

// Run takes writes, and follows those of other replicas, until ctx ends or the store is refused.
// Writes that arrive during one commit share the next.
func (e *Engine) Run(ctx context.Context) error {
	defer close(e.stopped)
	following, ctx := errgroup.WithContext(ctx)
	following.Go(func() error { return e.follow(ctx) })
	for {
		select {
		case first := <-e.queue:
			(&commit{Engine: e, writes: []*write{first}}).run(ctx)
		case <-ctx.Done():
			return following.Wait()
		}
	}
}

func (e *Engine) publish(s *state.State, err error) {
	if old := e.View(); old != nil && old.State == s && old.Err == nil && err == nil {
		return
	}
	e.rebind(s.Head)
	e.clock.advance(s.Head.Revision)
	previous := e.outdated
	e.outdated = make(chan struct{})
	e.view.Store(&View{State: s, Err: err, Outdated: e.outdated})
	close(previous)
}
