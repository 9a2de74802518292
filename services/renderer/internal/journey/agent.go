package journey

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/section"
	"github.com/rattan-dev/rattan/internal/telemetry"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

var (
	errLeft     = errors.New("the agent's stream ended before it answered")
	errRejected = errors.New("the agent rejected the update")
)

// Agent follows the changes that are sent on one stream.
type Agent struct {
	log        *Log
	id, target string
	connected  time.Time

	// mu is never held while Log.mu is taken.
	mu sync.Mutex
	// known says that the target exists. Until then its name is only the agent's word, and no label.
	known    bool
	position *typesv1.Position
	sequence int64
	// owed is the time of the oldest change that was sent and is not live. Timed is the same among
	// those that were made while the agent was connected.
	owed, timed time.Time
	spans       []trace.Span
	reloads     map[string]int64
	counting    bool
}

// Follow begins to follow an agent's stream. Close ends that.
func (l *Log) Follow(hello *rendererv1.Hello, targetExists bool) *Agent {
	report := hello.GetReport()
	a := &Agent{
		log: l, id: hello.GetAgentId(), target: hello.GetTarget(), connected: time.Now(), known: targetExists,
		position: report.GetReceived().GetPosition(), reloads: report.GetReloadsByReason(),
	}
	if report.GetRejection() != "" {
		a.owed = a.connected
	}
	a.countReloads(a.reloads)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.agents[a] = true
	return a
}

// Close notes the end of the stream.
func (a *Agent) Close() {
	a.log.mu.Lock()
	delete(a.log.agents, a)
	a.log.mu.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.endSpans(errLeft)
}

// Current notes that the agent has been sent all that it needs up to a position, as when changes undid each other.
func (a *Agent) Current(at *typesv1.Position) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.position = at
}

// Send notes an update that is about to go out, of one of the feed's targets. It returns the
// parts, with the traces of their changes in the last.
func (a *Agent) Send(of string, parts []*rendererv1.Update) []*rendererv1.Update {
	last, all := parts[len(parts)-1], a.log.of(of)
	to := last.GetVersion().GetPosition()
	a.mu.Lock()
	defer a.mu.Unlock()
	carried := all.between(a.position.GetRevision(), to.GetRevision())
	if !section.SameHistory(a.position, to) {
		carried = all.between(0, to.GetRevision()).since(a.connected)
	}
	a.known, a.position, a.sequence = true, to, last.GetSequence()
	a.countReloads(a.reloads)
	if a.owed.IsZero() {
		if a.owed = time.Now(); len(carried) > 0 {
			a.owed = carried[0].stored
		}
	}
	if witnessed := carried.since(a.connected); a.timed.IsZero() && len(witnessed) > 0 {
		a.timed = witnessed[0].stored
	}
	for _, c := range carried {
		if c.trace != nil && len(last.Traceparents) < telemetry.MaxTraces {
			last.Traceparents = append(last.Traceparents, telemetry.Parent(a.startSpan(c, len(carried))))
		}
	}
	return parts
}

func (a *Agent) startSpan(c *change, merged int) context.Context {
	ctx, span := a.log.telemetry.Load().Continue(c.trace, "deliver", trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(
		telemetry.AgentKey.String(a.id), telemetry.TargetKey.String(a.target), telemetry.RevisionKey.Int64(c.revision), telemetry.MergedKey.Int(merged)))
	a.spans = append(a.spans, span)
	return ctx
}

// Report notes what the agent says.
func (a *Agent) Report(report *rendererv1.Report) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.countReloads(report.GetReloadsByReason())
	switch {
	case report.GetSequence() < a.sequence:
	case report.GetRejection() != "":
		a.endSpans(errRejected)
	case report.GetLive().GetDigest() == report.GetReceived().GetDigest():
		if !a.timed.IsZero() {
			a.log.telemetry.Load().Observe(telemetry.Propagation, time.Since(a.timed), a.target)
		}
		a.owed, a.timed = time.Time{}, time.Time{}
		a.endSpans(nil)
	}
}

func (a *Agent) endSpans(err error) {
	for _, span := range a.spans {
		telemetry.End(span, err)
	}
	a.spans = nil
}

// countReloads counts those since the last report. The first count is of none, which makes the
// series, so that a rate shows the first reload too.
func (a *Agent) countReloads(total map[string]int64) {
	if !a.known || !strings.HasPrefix(a.target, string(record.Groups)+"/") {
		return
	}
	for _, reason := range telemetry.ReloadReasons {
		if more := total[reason] - a.reloads[reason]; more > 0 || !a.counting {
			a.log.telemetry.Load().Add(telemetry.Reloads, float64(max(0, more)), a.target, reason)
		}
	}
	a.reloads, a.counting = total, true
}

func (a *Agent) lag() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.owed.IsZero() {
		return 0
	}
	return time.Since(a.owed)
}
