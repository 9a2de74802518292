package haproxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/cli"
	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
)

const (
	// Idle connections do not last longer than mirrorPeriod, and busy ones take no new request.
	mirrorPeriod      = 5 * time.Minute
	maxMirrorCommands = 500
)

// oldWorker is a replaced worker. Each idle connection that it holds may bring it one more request.
type oldWorker struct {
	state   *plan.State // nil until it is needed
	since   time.Time
	givenUp bool
	// closed says that it answers every request with 503.
	closed bool
}

func (d *driver) noteOldWorkers(processes cli.Processes) {
	for pid, old := range d.oldWorkers {
		if !slices.Contains(processes.Old, pid) {
			delete(d.oldWorkers, pid)
		} else if time.Since(old.since) > mirrorPeriod {
			old.state, old.givenUp = nil, true
		}
	}
	for _, pid := range processes.Old {
		if d.oldWorkers[pid] == nil {
			d.oldWorkers[pid] = &oldWorker{since: time.Now()}
		}
	}
}

// mirror makes a change in the old workers too, as far as they allow.
func (d *driver) mirror(ctx context.Context, wanted plan.Wanted) {
	if len(wanted.Backends)+len(wanted.Entries) == 0 {
		return
	}
	wanted.Resolve = d.names.resolve
	for pid, old := range d.oldWorkers {
		if !old.givenUp {
			if err := old.mirror(ctx, d.master.Through(pid), wanted); err != nil {
				d.Log.Debug("an old worker gets no more changes", "pid", pid, "error", err)
				old.state, old.givenUp = nil, true
			}
		}
		if old.givenUp && !old.closed && wanted.Restricts() {
			// Its last requests are refused, rather than served without the restriction.
			closing := plan.Command{Op: plan.AddEntry, Entry: plan.EntryID{Map: haproxycfg.PolicyMap, Key: haproxycfg.ClosedKey}, Value: "closed"}
			_, err := send(ctx, d.master.Through(pid), []plan.Command{closing})
			// One that is stuck has the command waiting, and each further one would take up a connection of the master's.
			old.closed = err == nil || errors.Is(err, context.DeadlineExceeded)
		}
	}
}

func (o *oldWorker) mirror(ctx context.Context, w cli.Worker, wanted plan.Wanted) error {
	if o.state == nil {
		dump, err := cli.Read(ctx, w)
		if err != nil {
			return err
		}
		o.state = plan.NewState(dump.Maps, dump.Servers)
	}
	o.state.Stopping = true
	p := plan.Make(o.state, wanted)
	if p.Len() > maxMirrorCommands {
		return fmt.Errorf("the change would take %d commands", p.Len())
	}
	failed, err := execute(ctx, w, o.state, p)
	if len(failed) > 0 {
		return errors.New(first(failed))
	}
	return err
}
