package stream

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/rattan-dev/rattan/internal/telemetry"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	zookeeperv1 "github.com/rattan-dev/rattan/proto/rattan/zookeeper/v1"
)

// errRejected leaves out the program's words, which may quote a credential. The renderer masks them for status.
var errRejected = errors.New("rejected; \"rattan status\" has the cause")

// applying is a traced change between its arrival and the driver's answer.
type applying struct {
	serial int64 // of the delivery that brings it
	ctx    context.Context
	span   trace.Span
}

// CountReload counts a reload, for one of telemetry.ReloadReasons.
func (s *Status) CountReload(reason string) {
	// Reports that are on their way share the old map.
	counts := map[string]int64{}
	maps.Copy(counts, s.reloadsByReason)
	counts[reason]++
	s.Reloads, s.reloadsByReason = s.Reloads+1, counts
}

// beginTraces continues the traces of an update that is about to be delivered.
func (c *Client) beginTraces(update *rendererv1.Update) {
	parents := update.GetTraceparents()
	if len(parents) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, parent := range parents[:min(len(parents), telemetry.MaxTraces)] {
		options := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
			telemetry.AgentKey.String(c.cfg.AgentID), telemetry.TargetKey.String(c.cfg.Target), telemetry.RevisionKey.Int64(update.GetVersion().GetPosition().GetRevision()))}
		if len(c.applying) > 0 {
			options = append(options, trace.WithLinks(trace.LinkFromContext(c.applying[0].ctx)))
		}
		ctx, span := c.telemetry.Continue(telemetry.WithParent(context.Background(), parent), "apply", options...)
		c.applying = append(c.applying, applying{c.serial + 1, ctx, span})
	}
}

// endTraces ends the traces that a status answers. The caller holds mu.
func (c *Client) endTraces(status Status) {
	for len(c.applying) > 0 && c.applying[0].serial <= status.Serial {
		a := c.applying[0]
		c.applying = c.applying[1:]
		a.span.SetAttributes(attribute.Bool("rattan.reloaded", status.Reloads > c.status.Reloads), attribute.Bool("rattan.live", status.Rejection == ""))
		if status.Rejection != "" {
			telemetry.End(a.span, errRejected)
			continue
		}
		a.span.End()
		c.cfg.Log.DebugContext(a.ctx, "live", "revision", status.Live.GetPosition().GetRevision())
	}
}

// Traced puts work on the last delivery in the trace of its first change, if that has one.
func (c *Client) Traced(ctx context.Context) context.Context {
	if c == nil {
		return ctx
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.applying) == 0 {
		return ctx
	}
	return trace.ContextWithSpanContext(ctx, trace.SpanContextFromContext(c.applying[0].ctx))
}

func (c *Client) readMetrics(_ context.Context, r *telemetry.Reading) {
	report, _ := c.report()
	target := c.cfg.Target
	r.PutBool(telemetry.AgentConnected, c.connected.Load(), target)
	r.PutBool(telemetry.AgentRejected, report.GetRejection() != "", target)
	r.Put(telemetry.AgentRevision, float64(report.GetLive().GetPosition().GetRevision()), target)
	r.Put(telemetry.AgentRepairs, float64(report.GetRepairs()), target)
	findings := map[telemetry.Labels]float64{}
	for _, f := range report.GetFindings() {
		findings[telemetry.Labels{target, f.GetCode(), telemetry.EnumLabel(f.GetSeverity())}]++
	}
	r.PutAll(telemetry.AgentFindings, findings)
	if member := report.GetMember(); member != nil {
		for number := range zookeeperv1.Mode_name {
			if mode := zookeeperv1.Mode(number); number != 0 {
				r.PutBool(telemetry.ZooKeeperMode, mode == cmp.Or(member.GetMode(), zookeeperv1.Mode_MODE_DOWN), target, telemetry.EnumLabel(mode))
			}
		}
		return
	}
	for _, reason := range telemetry.ReloadReasons {
		r.Put(telemetry.AgentReloads, float64(report.GetReloadsByReason()[reason]), target, reason)
	}
}
