package cli

import (
	"context"
	"strings"
	"sync"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/envflag"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/otlp"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/roles"
	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/telemetry"
)

// observed runs a daemon's body with the telemetry that its environment asks for.
func (d *daemon) observed(ctx context.Context, run func(context.Context) error) error {
	t, flush, err := otlp.Start(ctx, strings.ReplaceAll(d.cmd.CommandPath(), " ", "-"), envflag.Getenv(ctx), d.Log)
	if err != nil {
		return err
	}
	defer flush()
	if files := d.client.TLS; files != nil && files.Own() != nil {
		t.Collect(telemetry.Process, func(_ context.Context, r *telemetry.Reading) {
			r.Put(telemetry.LoginExpiry, float64(files.Own().NotAfter.Unix()))
		})
	}
	if d.metrics != nil && d.metrics.value != "" {
		if d.Metrics, err = d.listen(ctx, d.metrics); err != nil {
			return err
		}
	}
	ctx = telemetry.With(ctx, t)
	if d.Metrics == nil || d.role != "" {
		return run(ctx) // A server puts its own guard before the metrics.
	}
	guard, err := auth.NewAgentGuard(d.client.TLS, d.Log)
	if err != nil {
		return err
	}
	var guarding sync.WaitGroup
	defer guarding.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	guarding.Go(func() { guard.Run(ctx) })
	return roles.BesideMetrics(ctx, d.Config, guard, run)
}

// addMetricsFlag is for the commands that have no gateway to serve /metrics.
func (d *daemon) addMetricsFlag() {
	d.metrics = d.addressFlag("metrics", "", "serve /metrics on this `ADDR`")
}
