package haproxy

import (
	"context"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/cli"
	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
)

// recallHealth reads which servers are down, and returns what tells the next worker so. That one
// takes each server for healthy until its first check, which comes seconds later if there are many.
func (d *driver) recallHealth(ctx context.Context) (keepDown func()) {
	before := d.worker.state
	var down []plan.ServerID
	var err error
	if before != nil && d.model.checks > 0 {
		down, err = cli.ReadDown(ctx, d.worker)
	}
	return func() {
		if w := d.worker; err == nil && len(down) > 0 && w.state != nil {
			_, err = execute(ctx, w, w.state, plan.KeepDown(before, w.state, down))
		}
		if err != nil {
			d.Log.WarnContext(ctx, "tasks that were down before the reload count as up until their first check", "error", err)
		}
	}
}
