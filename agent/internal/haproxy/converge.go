package haproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/cli"
	"github.com/rattan-dev/rattan/agent/internal/haproxy/layout"
	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
	"github.com/rattan-dev/rattan/internal/section"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// maxCommands is where a reload becomes quicker than the runtime API.
const maxCommands = 10_000

// converge makes the received version live or rejects it. An error means that neither is known.
func (d *driver) converge(ctx context.Context) error {
	if d.suspect {
		d.suspect = false
		if err := d.worker.read(ctx); err != nil {
			return err
		}
	}
	var rejection error
	var refused map[string]string
	mayReload := true
	// reload tries at most once, and reports whether it worked.
	reload := func(reason string, stuck map[string]string) bool {
		what := d.attempt(stuck)
		if !mayReload || !d.retry.allows(what) {
			return false
		}
		if mayReload = false; len(refused) > 0 {
			rejection = errors.New(first(refused))
			d.retry.failed(what)
			return false
		}
		// A template takes the place of all routes, which the old worker still needs.
		delta := d.model.change(newWanted(), !layout.IsWhole(d.model.sections))
		d.model.shutPendingRules(delta.Wanted)
		if rejection = d.reload(ctx, d.model.sections, reason); rejection != nil {
			d.retry.failed(what)
			return false
		}
		d.mirror(ctx, delta.Wanted)
		return true
	}

	reread := false
	for {
		if d.worker == nil {
			return errors.Join(errors.New("HAProxy went away during a reload"), rejection)
		}
		if d.worker.state == nil {
			if reload(d.worker.unusable, nil) {
				continue
			}
			break
		}
		c, p := d.plan()
		refused = c.Refused
		need, bulk := d.reloadReason(p), d.bulkReason(p)
		if reason := cmp.Or(need, bulk); reason != "" && reload(reason, p.Blocked) || d.worker == nil {
			continue
		}
		if need == "" && len(d.model.pending) > 0 {
			d.worker.owedReload = bulk
		}
		failed, err := d.apply(ctx, c, p)
		if err != nil {
			return err
		}
		if len(failed) == 0 {
			break
		}
		// The model of the worker may be wrong. If it is not, HAProxy refuses the change at run time.
		if !reread {
			reread = true
			d.Log.WarnContext(ctx, "HAProxy refused a command; reading its state again", "error", first(failed))
			if err := d.worker.read(ctx); err != nil {
				return err
			}
			continue
		}
		maps.Copy(failed, p.Blocked)
		if reload(first(failed), failed) || d.worker == nil {
			continue
		}
		if rejection == nil && d.status.Rejection == "" {
			rejection = errors.New(first(failed))
		}
		break
	}

	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case d.worker != nil && d.worker.state != nil && !d.worker.unaudited && d.frameIsLive() && len(d.model.pending) == 0:
		d.answer(nil)
	case rejection != nil:
		d.answer(rejection)
	case d.status.Rejection != "":
		// The reload is not due to be tried again, and its last failure stands.
		d.status.Serial = d.serial
	default:
		d.retry.failed(d.attempt(nil))
		d.answer(errors.New("HAProxy is not running the config that it was given"))
	}
	return nil
}

func first(reasons map[string]string) string {
	return reasons[slices.Min(slices.Collect(maps.Keys(reasons)))]
}

func (d *driver) frameIsLive() bool {
	return !d.worker.edited && d.worker.frame == d.model.frame.Digest().String()
}

// attempt identifies what a reload is for, so that other changes do not cut its backoff short.
func (d *driver) attempt(stuck map[string]string) section.Digest {
	what := d.model.frame.Digest()
	for _, reason := range stuck {
		what = what.With(&typesv1.Section{Text: reason})
	}
	return what
}

func (d *driver) plan() (change, plan.Plan) {
	wanted := newWanted()
	if d.worker.unaudited {
		wanted = wantAll(d.model.good, d.model.managedMaps())
	}
	wanted.Resolve = d.names.resolve
	c := d.model.change(wanted, d.frameIsLive())
	if !d.frameIsLive() {
		d.model.shutPendingRules(c.Wanted)
	}
	d.refuseChecks(&c)
	p := plan.Make(d.worker.state, c.Wanted)
	// First, since a later change to such a key would reach its duplicates too.
	p.Fill = slices.Concat(d.worker.duplicates, p.Fill)
	return c, p
}

func (d *driver) reloadReason(p plan.Plan) string {
	switch {
	case d.worker.edited:
		return "HAProxy had loaded a config that was edited by hand"
	case !d.frameIsLive():
		return d.model.frameChange()
	case len(p.Blocked) > 0:
		return first(p.Blocked)
	}
	return ""
}

// bulkReason says why a plan that the runtime API could carry out is left to a reload.
func (d *driver) bulkReason(p plan.Plan) string {
	switch {
	case p.Len() > maxCommands:
		return fmt.Sprintf("the change would take %d commands", p.Len())
	case p.NewChecks() > d.worker.maxConnections:
		// Only a load sets sockets aside for checks. These run together, and those that got none would fail.
		return fmt.Sprintf("the change would start %d health checks, more than HAProxy has sockets to spare for", p.NewChecks())
	}
	return d.worker.owedReload
}

// apply carries out a plan, and returns why each backend that failed did.
func (d *driver) apply(ctx context.Context, c change, p plan.Plan) (failed map[string]string, err error) {
	w := d.worker
	if w.unaudited && p.Len() > 0 && len(d.model.pending) == 0 {
		d.status.Repairs++
		d.Log.Warn("HAProxy's state is not what it should be; repairing it", "commands", p.Len(), "first", slices.Concat(p.Phases()...)[0].String())
	}
	p = p.HoldBack(w.state, refusing(ctx, p.Entering(), d.ProbeTimeout))
	d.audit.overlook(p)
	w.sound = nil
	if failed, err = execute(ctx, w, w.state, p); err != nil {
		return nil, err
	}
	// Had the worker been replaced just now, the commands would have gone to the wrong one.
	if _, err := w.info(ctx); err != nil {
		return nil, err
	}
	for _, command := range p.Drain {
		if command.Op == plan.Retire {
			w.retired[command.ID] = time.Now()
		}
	}
	if len(d.oldWorkers) > 0 {
		d.mirror(ctx, d.model.change(newWanted(), d.frameIsLive()).Wanted)
	}
	stuck := maps.Clone(p.Blocked)
	maps.Copy(stuck, failed)
	if w.owedReload == "" {
		d.model.settle(c, stuck)
	}
	d.disk.unsaved = d.disk.unsaved || len(c.keys) > 0 || w.unaudited
	if w.unaudited {
		d.background.Go(collectGarbage)
	}
	w.unaudited, w.duplicates = len(failed) > 0, nil
	return failed, nil
}

// execute sends each phase in one go, checks every reply and keeps state in step.
func execute(ctx context.Context, w cli.Worker, state *plan.State, p plan.Plan) (failed map[string]string, err error) {
	failed = map[string]string{}
	for _, phase := range p.Phases() {
		phase = slices.DeleteFunc(slices.Clone(phase), func(c plan.Command) bool { return c.For != "" && failed[c.For] != "" })
		replies, err := send(ctx, w, phase)
		if err != nil {
			return nil, err
		}
		for i, c := range phase {
			if c.Succeeded(replies[i]) {
				state.Apply(c)
			} else if failed[c.For] == "" {
				failed[c.For] = fmt.Sprintf("HAProxy answered %q with %q", c, replies[i])
			}
		}
	}
	return failed, nil
}

func send(ctx context.Context, w cli.Worker, commands []plan.Command) ([]string, error) {
	if len(commands) == 0 {
		return nil, nil
	}
	lines := make([]string, len(commands))
	for i, c := range commands {
		lines[i] = c.Line()
	}
	return cli.Replies(ctx, w, lines...)
}
