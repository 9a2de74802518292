package haproxy

import (
	"context"
	"runtime/debug"
	"slices"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/cli"
	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
)

// audit is a comparison of the worker with what is wanted, made in the background so that changes
// do not wait for it. Only if it finds something is the comparison made again, and acted on.
type audit struct {
	done chan differences
	// idle is the worker, until the agent changes something in it.
	idle *worker
	// What has changed since the audit began may differ for that reason alone.
	changedBackends map[string]bool
	changedEntries  map[plan.EntryID]bool
}

type differences struct {
	commands []plan.Command
	read     *cli.Transcript
	// unreadable says that the worker was not found in a state that can be compared.
	unreadable bool
}

// collectGarbage goes around each step that holds a copy of everything. Left to itself, the
// collector would take that copy for the usual size of the heap, and let the heap grow to twice that.
func collectGarbage() { debug.FreeOSMemory() }

func (a *audit) result() <-chan differences {
	if a == nil {
		return nil
	}
	return a.done
}

func (a *audit) overlook(p plan.Plan) {
	if a == nil {
		return
	}
	a.idle = nil
	for _, c := range slices.Concat(p.Phases()...) {
		if c.Entry != (plan.EntryID{}) {
			a.changedEntries[c.Entry] = true
		} else {
			a.changedBackends[c.For], a.changedBackends[c.ID.Backend] = true, true
		}
	}
}

func (d *driver) startAudit(ctx context.Context) {
	if !d.trusted || d.audit != nil {
		return
	}
	d.disk.verify = true
	if d.worker == nil || d.worker.state == nil {
		return
	}
	a := &audit{done: make(chan differences, 1), idle: d.worker, changedBackends: map[string]bool{}, changedEntries: map[plan.EntryID]bool{}}
	d.audit = a
	probe := &worker{pid: d.worker.pid, socket: d.worker.socket, relay: d.worker.relay, place: d.worker.place, sslTurn: d.worker.sslTurn}
	good, managed, sound := d.model.good.Copy(), d.model.managedMaps(), d.worker.sound
	d.background.Go(func() {
		if sound != nil && sound.Holds(ctx, probe) {
			probe.hangUp()
			a.done <- differences{read: sound}
			return
		}
		defer collectGarbage()
		recorded, read := cli.Record(probe)
		err := probe.readThrough(ctx, recorded)
		probe.hangUp()
		if err != nil || probe.state == nil {
			a.done <- differences{unreadable: true}
			return
		}
		wanted := wantAll(good, managed)
		wanted.Resolve = d.names.resolve
		a.done <- differences{read: read, commands: slices.Concat(append(plan.Make(probe.state, wanted).Phases(), probe.duplicates)...)}
	})
}

func (d *driver) audited(found differences) {
	a := d.audit
	d.audit = nil
	if a.idle != nil && len(found.commands) == 0 {
		a.idle.sound = found.read
	}
	drift := slices.ContainsFunc(found.commands, func(c plan.Command) bool { return !a.changedBackends[c.For] && !a.changedEntries[c.Entry] })
	if drift || found.unreadable {
		d.suspect, d.due = true, true
	}
}
