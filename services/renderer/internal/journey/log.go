// Package journey follows each change from the registry to the agents that it reaches: how long
// that takes, and in which trace. Changes are merged on the way, and each keeps its own trace.
package journey

import (
	"context"
	"log/slog"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/rattan-dev/rattan/internal/section"
	"github.com/rattan-dev/rattan/internal/telemetry"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
)

// remembered is how many changes a target keeps for its slower agents.
const remembered = 4096

// change is one revision. It is not altered once it has been published.
type change struct {
	revision int64
	// stored is by this process's clock, so that no two clocks are compared.
	stored time.Time
	// trace is nil unless the change is traced. It then has the last span of the change.
	trace context.Context
}

// changes are sorted by revision.
type changes []*change

func (cs changes) with(more ...*change) changes {
	cs = append(cs, more...)
	return cs[max(0, len(cs)-remembered):]
}

// between returns those after one revision, up to another.
func (cs changes) between(after, upTo int64) changes {
	cs = cs[sort.Search(len(cs), func(i int) bool { return cs[i].revision > after }):]
	return cs[:sort.Search(len(cs), func(i int) bool { return cs[i].revision > upTo })]
}

func (cs changes) since(t time.Time) changes {
	return cs[sort.Search(len(cs), func(i int) bool { return !cs[i].stored.Before(t) }):]
}

// Log has the newest changes of each target, and the agents that they are on their way to.
type Log struct {
	log       *slog.Logger
	telemetry atomic.Pointer[telemetry.Telemetry]

	// These belong to the pipeline's goroutine.
	position *typesv1.Position
	recent   changes
	waiting  changes // for a pass
	merged   int     // in the pass that has yet to succeed
	lead     context.Context
	spans    []trace.Span

	mu       sync.RWMutex
	byTarget map[string]changes
	agents   map[*Agent]bool
}

// NewLog returns an empty log.
func NewLog(log *slog.Logger) *Log {
	return &Log{log: log, byTarget: map[string]changes{}, agents: map[*Agent]bool{}}
}

// ReportTo says where measurements go.
func (l *Log) ReportTo(t *telemetry.Telemetry) { l.telemetry.Store(t) }

// Arrived notes the last part of a snapshot or a revision.
func (l *Log) Arrived(part *registryv1.WatchResponse) {
	before := l.position
	if l.position = part.GetPosition(); !section.SameHistory(before, l.position) || section.Older(l.position, before) {
		l.recent, l.waiting = nil, nil
		l.mu.Lock()
		defer l.mu.Unlock()
		clear(l.byTarget)
		return
	}
	if part.GetSnapshot() || l.position.GetRevision() == before.GetRevision() {
		return
	}
	c := &change{revision: l.position.GetRevision(), stored: time.Now().Add(-part.GetAge().AsDuration())}
	if parent := part.GetTraceparent(); parent != "" {
		c.trace = telemetry.WithParent(context.Background(), parent)
	}
	l.recent, l.waiting = l.recent.with(c), l.waiting.with(c)
}

// Render runs a pass over the changes that have arrived, within a span in the trace of each. The
// calls of the pass are in the first trace, to which the others link. The spans of a pass that
// fails stay open for the next.
func (l *Log) Render(ctx context.Context, pass func(context.Context) error) error {
	t := l.telemetry.Load()
	for _, c := range l.waiting {
		if c.trace == nil || len(l.spans) >= remembered {
			continue
		}
		options := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(telemetry.RevisionKey.Int64(c.revision))}
		if l.lead != nil {
			options = append(options, trace.WithLinks(trace.LinkFromContext(l.lead)))
		}
		var span trace.Span
		if c.trace, span = t.Continue(c.trace, "render", options...); l.lead == nil {
			l.lead = c.trace
		}
		l.spans = append(l.spans, span)
	}
	l.merged, l.waiting = l.merged+len(l.waiting), nil
	if l.lead != nil {
		ctx = trace.ContextWithSpanContext(ctx, trace.SpanContextFromContext(l.lead))
	}
	start := time.Now()
	if err := pass(ctx); err != nil {
		for _, span := range l.spans {
			span.SetAttributes(attribute.String("rattan.stalled", err.Error()))
		}
		return err
	}
	if l.merged > 0 {
		t.Observe(telemetry.RenderDuration, time.Since(start))
		l.log.DebugContext(ctx, "rendered", "revision", l.position.GetRevision(), "changes", l.merged)
	}
	for _, span := range l.spans {
		span.SetAttributes(telemetry.MergedKey.Int(l.merged))
		span.End()
	}
	l.merged, l.lead, l.spans = 0, nil, nil
	return nil
}

// Publish takes the arguments of the feed's Publish, just before it does. Each target that has a
// new version is taken to owe it to all the changes since it was last rendered.
func (l *Log) Publish(before *feed.State, versions map[string]*feed.Version, behind map[string]int64) {
	if len(versions) == 0 {
		return
	}
	after := feed.State{Position: l.position, Behind: behind}
	l.mu.Lock()
	defer l.mu.Unlock()
	for target, version := range versions {
		if version == nil {
			delete(l.byTarget, target)
			continue
		}
		if old := before.Targets[target]; old != nil && old.Digest == version.Digest {
			continue
		}
		known, from := l.byTarget[target], before.PositionOf(target).GetRevision()
		if len(known) > 0 {
			from = max(from, known[len(known)-1].revision)
		}
		l.byTarget[target] = known.with(l.recent.between(from, after.PositionOf(target).GetRevision())...)
	}
}

// of returns a target's changes, which the caller may keep.
func (l *Log) of(target string) changes {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Clip(l.byTarget[target])
}

// Lags returns, for each target, the age of the oldest change that one of its agents has yet to make live.
func (l *Log) Lags() map[string]time.Duration {
	l.mu.RLock()
	defer l.mu.RUnlock()
	lags := map[string]time.Duration{}
	for a := range l.agents {
		lags[a.target] = max(lags[a.target], a.lag())
	}
	return lags
}
