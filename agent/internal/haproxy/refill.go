package haproxy

import (
	"context"
	"fmt"
	"time"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/layout"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/section"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// Changes wait while HAProxy loads: one that went to the old worker then would be undone for a
// moment by the new one. So a refill waits for a lull, though not for ever.
const (
	refillLull     = time.Second
	refillPatience = 10 * time.Second
)

// refill is a reload of what is already live, which moves backends out of their spares.
// Its "haproxy -c" runs beforehand, while changes go on. Those get no second one: HAProxy runs them already.
type refill struct {
	since time.Time
	// check is not nil while that runs.
	check            chan error
	checked, loading bool
	retry            retry
	// findings outlast the retries, until a refill works or none is needed.
	findings []*typesv1.Finding
}

func (d *driver) refillSpares(ctx context.Context) {
	r := &d.refill
	if d.worker == nil || r.check != nil {
		return
	}
	kind, used := d.worker.state.MostUsed()
	switch {
	case used < 0.5 || !d.model.bootable || d.worker.owedReload != "":
		*r = refill{}
	case !r.retry.allows(section.Digest{}):
	case !r.checked:
		done, good, options := make(chan error, 1), d.model.good.Copy(), d.layoutOptions()
		r.check, r.since = done, time.Now()
		d.background.Go(func() { done <- d.check(ctx, "refill", layout.Render(good, options)) })
	case used >= 0.9 || time.Since(d.lastDelivery) >= refillLull || time.Since(r.since) >= refillPatience:
		r.loading = true
		err := d.reload(ctx, d.model.good, fmt.Sprintf("half the spare %s backends were used", kind))
		r.checked, r.loading, r.findings, d.due = false, false, nil, true
		d.refillFailed(ctx, err)
	}
}

func (d *driver) refillChecked(ctx context.Context, err error) {
	d.refill.check, d.refill.checked = nil, err == nil
	d.refillFailed(ctx, err)
}

func (d *driver) refillFailed(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		d.Log.Error("cannot refill the spare backends", "error", err)
		d.refill.retry.failed(section.Digest{})
		d.refill.findings = []*typesv1.Finding{finding.AgentRefillFailed.Warning(finding.At{},
			fmt.Sprintf("the spare backends cannot be refilled: %.2000v", err), "remove the cause on the agent's host; the agent keeps trying")}
	}
}
