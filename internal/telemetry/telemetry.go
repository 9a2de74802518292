// Package telemetry is how Rattan's parts measure and trace their work. It exports nothing by
// itself, and keeps no globals: a process's Telemetry travels in its context.
package telemetry

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// Telemetry is the metrics and the tracer of one process. A nil one measures nothing.
type Telemetry struct {
	// Started is when the counters were zero.
	Started time.Time
	tracer  trace.Tracer // nil unless traces are exported

	mu         sync.Mutex
	recorded   map[seriesKey]*Point
	collectors []collector
	// reading lets one reader at a time do the work that grows with the apps.
	reading chan struct{}
}

// New returns the telemetry of a process. With a nil provider it starts no span, and only passes
// on the traces of others.
func New(provider trace.TracerProvider) *Telemetry {
	t := &Telemetry{Started: time.Now(), recorded: map[seriesKey]*Point{}, reading: make(chan struct{}, 1)}
	if provider != nil {
		t.tracer = provider.Tracer(Scope)
	}
	t.Collect(Process, t.readProcess)
	return t
}

// Scope names the source of Rattan's spans and metrics.
const Scope = "github.com/rattan-dev/rattan"

type contextKey struct{}

// With returns a context in which work is measured by t.
func With(ctx context.Context, t *Telemetry) context.Context {
	return context.WithValue(ctx, contextKey{}, t)
}

// From returns the telemetry of a context, or nil.
func From(ctx context.Context) *Telemetry {
	t, _ := ctx.Value(contextKey{}).(*Telemetry)
	return t
}
