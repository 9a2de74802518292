package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

const (
	// A commit takes no further write once it has this many, or this many changes.
	maxSharedWrites  = 1024
	maxSharedChanges = 10_000
	// largeWrite is the number of records from which judging a write twice costs more than waiting for a turn.
	largeWrite = 256
)

// errOutrun means that writes were judged against a state that was not the newest.
var errOutrun = errors.New("another replica wrote first")

type write struct {
	ctx          context.Context
	plan         func(*state.State) (admit.Batch, error)
	large        bool
	validateOnly bool
	result       Result
	err          error
	done         chan struct{}
}

// commit is writes that share one commit of the store.
type commit struct {
	*Engine
	writes []*write
	// fresh means that the view has all that was written before the last of the writes arrived.
	fresh bool
}

// run stores the first write and those that have queued up behind it, and answers them.
func (c *commit) run(ctx context.Context) {
	err := c.inTurn(ctx, c.writes[0].large)
	if errors.Is(err, errOutrun) {
		err = c.inTurn(ctx, true)
	}
	// Refusals and dry runs wait too, since they were judged against writes that might fail.
	for _, w := range c.writes {
		if err != nil {
			w.result, w.err = Result{}, failure(err)
		}
		close(w.done)
	}
}

func (c *commit) inTurn(ctx context.Context, insist bool) error {
	done, err := c.replicas.Turn(ctx, insist)
	if err != nil {
		return err
	}
	defer done()
	for {
		// A commit that was under way when the turn began may still come first.
		if err := c.attempt(context.WithoutCancel(ctx)); !insist || !errors.Is(err, errOutrun) {
			return err
		}
		if ctx.Err() != nil {
			return ErrStopped
		}
	}
}

func (c *commit) attempt(ctx context.Context) error {
	base, stored, err := c.decideAndStore(ctx)
	if err != nil || stored || c.fresh {
		return err
	}
	// With nothing to store, nothing has shown that the state was the newest.
	view, err := c.Fresh(ctx)
	if c.fresh = err == nil; c.fresh && view.Head != base.Head {
		return c.attempt(ctx)
	}
	return err
}

func (c *commit) decideAndStore(ctx context.Context) (base *state.State, stored bool, err error) {
	c.advancing.Lock()
	defer c.advancing.Unlock()
	if err := c.catchUp(ctx); err != nil {
		return nil, false, err
	}
	base = c.View().State
	txns, after, authors := c.decide(base)
	if len(txns) == 0 {
		return base, false, nil
	}
	err = c.store.Commit(store.WithFence(ctx, func() error {
		if slices.ContainsFunc(authors, func(w *write) bool { return store.CheckFence(w.ctx) != nil }) {
			return store.ErrDeposed
		}
		return nil
	}), txns)
	switch {
	case err == nil:
		c.publish(after, nil)
	case errors.Is(err, store.ErrConflict), errors.Is(err, store.ErrDeposed):
		err = errOutrun
	case !errors.Is(err, store.ErrUnavailable):
		// It may have been stored all the same.
		c.log.Error("a commit failed", "error", errors.Join(err, c.catchUp(ctx)))
	}
	return base, true, err
}

// decide judges the writes in order, taking on those that wait. Authors are the ones that change something.
func (c *commit) decide(current *state.State) (txns []store.Txn, after *state.State, authors []*write) {
	changes := 0
	for i := 0; i < len(c.writes); i++ {
		w := c.writes[i]
		if txn := w.decide(current); len(txn.Changes) > 0 {
			txns, current, authors = append(txns, txn), w.result.State, append(authors, w)
		}
		changes += len(w.result.Changes)
		if i == len(c.writes)-1 && !c.fresh && len(c.writes) < maxSharedWrites && changes < maxSharedChanges {
			select {
			case next := <-c.queue:
				c.writes = append(c.writes, next)
			default:
			}
		}
	}
	return txns, current, authors
}

// decide fills in the write's result, and returns what is to be stored.
func (w *write) decide(current *state.State) store.Txn {
	w.result = Result{}
	if w.err = errors.Join(store.CheckFence(w.ctx), w.ctx.Err()); w.err != nil {
		return store.Txn{}
	}
	var batch admit.Batch
	if batch, w.err = w.plan(current); w.err != nil {
		return store.Txn{}
	}
	// Here, so that no way of writing can forget it.
	if caller := auth.From(w.ctx); caller.Role != auth.Admin && caller.Role != auth.Service {
		batch.Editor = &caller.Grant
	}
	w.result.State, w.result.Changes, w.err = admit.Apply(current, batch, time.Now())
	if w.err != nil || w.validateOnly {
		return store.Txn{}
	}
	var txn store.Txn
	txn, w.err = journal(w.ctx, batch, w.result)
	return withTrace(w.ctx, txn)
}

// failure names the store as the cause of an error, unless the error says more.
func failure(err error) error {
	switch {
	case errors.Is(err, context.Canceled):
		return ErrStopped
	case errors.Is(err, store.ErrUnavailable), errors.Is(err, store.ErrRefused), errors.Is(err, ErrStore), errors.Is(err, ErrStopped):
		return err
	}
	return fmt.Errorf("%w: %w", ErrStore, err)
}
