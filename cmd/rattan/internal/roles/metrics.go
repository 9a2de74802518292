package roles

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/rattan-dev/rattan/gateway"
	"github.com/rattan-dev/rattan/internal/auth"
)

// BesideMetrics runs a role, and for as long serves /metrics if there is a listener for that.
func BesideMetrics(ctx context.Context, c Config, guard *auth.Guard, run func(context.Context) error) error {
	if c.Metrics == nil {
		return run(ctx)
	}
	c.Log.Info("serving /metrics", "metrics", c.Metrics.Addr().String())
	ctx, stop := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return gateway.ServeMetrics(ctx, gateway.Config{Access: c.Access, Insecure: c.Insecure, Log: c.Log}, guard, c.Metrics)
	})
	group.Go(func() error {
		defer stop()
		return run(ctx)
	})
	return group.Wait()
}
