package haproxy

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/layout"
	"github.com/rattan-dev/rattan/internal/section"
	"github.com/rattan-dev/rattan/internal/telemetry"
)

// reloadKind sorts a reload that is about to load some sections under one of telemetry.ReloadReasons.
func (d *driver) reloadKind(sections *section.Set) string {
	switch {
	case d.ports.takingUp:
		return telemetry.ReloadConfig
	case d.refill.loading:
		return telemetry.ReloadSpares
	case d.worker.state == nil || d.worker.edited:
		return telemetry.ReloadDrift
	case layout.IsWhole(sections):
		return telemetry.ReloadTemplate
	case !d.frameIsLive():
		return telemetry.ReloadConfig
	}
	switch _, p := d.plan(); {
	case len(p.Blocked) > 0:
		return telemetry.ReloadBackend
	case d.reloadReason(p) != "":
		return telemetry.ReloadSize
	}
	return telemetry.ReloadRefused
}

func traceReload(ctx context.Context, kind string) (context.Context, trace.Span) {
	return telemetry.From(ctx).Continue(ctx, "reload", trace.WithAttributes(attribute.String("rattan.reload.reason", kind)))
}
