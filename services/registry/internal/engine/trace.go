package engine

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/rattan-dev/rattan/internal/telemetry"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

// withTrace notes the trace of a write in its revision, where the watches of every replica find it.
func withTrace(ctx context.Context, txn store.Txn) store.Txn {
	if parent := telemetry.Parent(ctx); parent != "" && len(txn.Changes) > 0 {
		at, _ := slices.BinarySearchFunc(txn.Changes, state.TraceKey, func(c store.Change, key string) int { return strings.Compare(c.Key, key) })
		txn.Changes = slices.Insert(txn.Changes, at, store.Change{Key: state.TraceKey, Value: []byte(parent)})
	}
	return txn
}

// endTrace ends the span of a write that has been answered.
func (e *Engine) endTrace(ctx context.Context, span trace.Span, w *write, err error) {
	defer span.End()
	if err != nil {
		// Not its words, which may quote a record.
		span.SetAttributes(attribute.Bool("rattan.refused", true))
		return
	}
	if changes := len(w.result.Changes); changes > 0 && !w.validateOnly {
		revision := int64(w.result.State.Head.Revision)
		span.SetAttributes(telemetry.RevisionKey.Int64(revision), attribute.Int("rattan.records", changes))
		e.log.DebugContext(ctx, "stored a revision", "revision", revision, "records", changes)
	}
}

// clock remembers when this replica came to know its newest revisions.
type clock struct {
	mu     sync.Mutex
	newest store.Revision
	times  [4096]time.Time
}

func (c *clock) advance(to store.Revision) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, size := time.Now(), store.Revision(len(c.times))
	for revision := max(c.newest, to-size) + 1; revision <= to; revision++ {
		c.times[revision%size] = now
	}
	c.newest = to
}

// Age returns the time since this replica stored a revision or heard of it; for an old one, less.
func (e *Engine) Age(revision store.Revision) time.Duration {
	c := &e.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	size := store.Revision(len(c.times))
	if known := c.times[max(revision, c.newest-size+1)%size]; !known.IsZero() {
		return time.Since(known)
	}
	return 0
}
