package haproxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/cli"
	"github.com/rattan-dev/rattan/agent/internal/haproxy/layout"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/haproxyexec"
	"github.com/rattan-dev/rattan/internal/section"
)

// absencePatience is how long a master may be silent, as it is during a reload, before that is reported.
const absencePatience = 5 * time.Second

// find picks up the running HAProxy, or starts one, or prepares the files for whatever will.
func (d *driver) find(ctx context.Context) {
	processes, err := d.master.Processes(ctx)
	answers := err == nil
	if answers && processes.Worker == 0 {
		err = errors.New("it has no worker")
	} else if answers {
		if err = d.pickUp(ctx, processes); err == nil {
			d.Log.Info("picked up a running HAProxy", "pid", processes.Master, "worker", processes.Worker)
			d.trusted = d.trusted || d.runsWhatIsStored()
			return
		}
	}
	if d.absentSince.IsZero() {
		d.absentSince = time.Now()
	}
	switch {
	case ctx.Err() != nil:
		return
	case answers:
	case d.own == nil:
		if !d.prepare(ctx) {
			return
		}
	case !d.own.running():
		d.start(ctx)
		return
	}
	if time.Since(d.absentSince) > absencePatience {
		d.answer(fmt.Errorf("waiting for HAProxy to run %s with its master socket at %s: %w", d.configPath(), d.master, bare(err)))
	}
}

// runsWhatIsStored reports whether HAProxy is provably not ahead of the stored state.
func (d *driver) runsWhatIsStored() bool {
	if d.model.received == nil || d.worker.state == nil || !d.frameIsLive() {
		return false
	}
	_, p := d.plan()
	return p.Len() == 0 && len(p.Blocked) == 0
}

// bare leaves out a socket's path, which for a long one differs from try to try.
func bare(err error) error {
	if failure, ok := errors.AsType[*net.OpError](err); ok && !errors.Is(err, os.ErrPermission) {
		return failure.Err
	}
	return err
}

func (d *driver) configPath() string { return filepath.Join(d.Dir, haproxycfg.ConfigFile) }

// prepare writes checked files for an HAProxy that something else will start. It returns false
// if they are rejected.
func (d *driver) prepare(ctx context.Context) bool {
	if d.model.received == nil || len(d.model.pending) == 0 && d.disk.exists() {
		d.leaveOutPorts(ctx)
		return true
	}
	what := d.model.sections.Digest()
	if !d.retry.allows(what) {
		return false
	}
	listeners, tcpPorts := binds(d.model.good)
	tcpPorts = slices.DeleteFunc(tcpPorts, func(address netip.AddrPort) bool { return d.ports.busy[address] != "" })
	err := d.load(ctx, d.model.sections, holding(append(listeners, tcpPorts...)), func(context.Context) error { return nil })
	if err != nil {
		d.retry.failed(what)
		d.answer(err)
	}
	return err == nil
}

// start runs HAProxy from the received sections, or else from the last that it accepted.
func (d *driver) start(ctx context.Context) {
	what := d.model.sections.Digest()
	if !d.retry.allows(what) {
		return
	}
	launch := func(ctx context.Context) error {
		exited, err := d.own.start()
		if err != nil {
			return err
		}
		return d.await(ctx, cli.Processes{}, exited, "")
	}
	var err error
	switch {
	case d.model.received != nil:
		err = d.load(ctx, d.model.sections, holdings{}, launch)
		if err != nil && d.model.bootable && len(d.model.pending) > 0 {
			err = d.load(ctx, d.model.good, holdings{}, launch)
		}
		if errors.Is(err, layout.ErrNotWritten) && d.disk.exists() {
			// They were accepted once, and the runtime API brings them up to date.
			err = launch(context.WithoutCancel(ctx))
		}
	case d.disk.exists():
		// The state is lost, but the files are the last good ones.
		err = launch(context.WithoutCancel(ctx))
	default:
		return
	}
	if err == nil {
		d.Log.Info("started HAProxy", "pid", d.worker.master)
		d.trusted, d.retry = d.model.received != nil, retry{}
	} else if ctx.Err() == nil {
		d.retry.failed(what)
		d.answer(err)
	}
}

// reload has the running HAProxy load some sections, and confirms that it has.
func (d *driver) reload(ctx context.Context, sections *section.Set, reason string) error {
	foreign := fmt.Errorf("the HAProxy at %s does not run %s; start it with -f and that file", d.master, d.configPath())
	if d.worker.master == d.foreignMaster {
		return foreign
	}
	if d.masterSilent {
		return errSilentMaster
	}
	// It may fail for this reload alone.
	d.census = nil
	kind := d.reloadKind(sections)
	ctx, span := traceReload(ctx, kind)
	defer span.End()
	// The renderer merges what comes meanwhile into one update.
	if err := d.reloads.Wait(ctx); err != nil {
		return err
	}
	held := holding(d.worker.binds)
	held.unknown = d.worker.state == nil || layout.IsWhole(d.model.good)
	err := d.load(ctx, sections, held, func(ctx context.Context) error {
		before, err := d.master.Processes(ctx)
		if d.noteSilence(ctx, err) {
			return errSilentMaster
		} else if err != nil {
			return fmt.Errorf("reach HAProxy's master: %w", err)
		}
		d.Log.InfoContext(ctx, "reloading HAProxy", "reason", reason)
		keepDown := d.recallHealth(ctx)
		d.worker.hangUp()
		d.own.markLog()
		// The master may hang up without a word whether or not the reload works.
		refused, logged, err := d.master.Reload(ctx)
		switch {
		case refused:
			return d.loadFailure(logged)
		case errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, os.ErrNotExist):
			return fmt.Errorf("reach HAProxy's master: %w", err)
		}
		if err = d.await(ctx, before, nil, logged); err == nil {
			keepDown()
		}
		return err
	})
	if err != nil {
		return err
	}
	d.status.CountReload(kind)
	d.status.ReloadReason = reason
	if d.own == nil && d.worker.frame == "" {
		d.foreignMaster = d.worker.master
		return foreign
	}
	return nil
}

// loadWithout checks sections, puts their files in place and activates them. If that fails, the
// files are put back.
func (d *driver) loadWithout(ctx context.Context, sections *section.Set, busy layout.Busy, activate func(context.Context) error) error {
	d.awaitSave()
	options := d.layoutOptions()
	options.Busy = busy
	files := layout.Render(sections, options)
	if !d.refill.loading {
		if err := d.check(ctx, "check", files); err != nil {
			return err
		}
	}
	var previous layout.Files
	if !d.model.bootable {
		previous = d.disk.read(files)
	}
	// What was checked is what must load, whatever somebody has done to the files since the last audit.
	d.disk.writer.Altered()
	err := d.disk.writer.Write(files)
	if err == nil {
		// Stopping the agent now would leave it unknown whether these files are good.
		err = activate(context.WithoutCancel(ctx))
	}
	switch {
	case err == nil:
		d.model.setGood(sections)
		d.disk.unsaved, d.ports.busy = true, busy
		return nil
	case d.model.bootable:
		return errors.Join(err, d.disk.writer.Write(layout.Render(d.model.good, d.layoutOptions())))
	case previous[haproxycfg.ConfigFile].Text != nil:
		return errors.Join(err, d.disk.writer.Write(previous))
	}
	return errors.Join(err, d.disk.writer.Clear())
}

// check runs "haproxy -c" on a copy of some files. Checks with different names can run at once.
func (d *driver) check(ctx context.Context, name string, files layout.Files) error {
	dir, err := layout.Stage(d.Dir, name, files)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	output, err := haproxyexec.Check(ctx, d.Program, filepath.Join(dir, haproxycfg.ConfigFile))
	if _, refused := errors.AsType[*haproxyexec.RefusedError](err); refused {
		return fmt.Errorf("haproxy -c refused the config: %s", alerts(strings.ReplaceAll(output, dir+"/", "")))
	}
	return err
}

// await waits for the outcome of a start or a reload, and picks up the new worker.
func (d *driver) await(ctx context.Context, before cli.Processes, exited <-chan struct{}, logged string) error {
	var unread error
	for start := time.Now(); time.Since(start) < cli.ReloadTimeout; {
		now, err := d.master.Processes(ctx)
		switch {
		case err == nil && now.Worker != 0 && now.Worker != before.Worker:
			if unread = d.pickUp(ctx, now); unread == nil {
				return nil
			}
		case err == nil && now.Reloads > before.Reloads && now.Failed > 0:
			return d.loadFailure(logged)
		case err != nil && d.own != nil && !d.own.running(),
			err != nil && before.Master != 0 && errors.Is(syscall.Kill(before.Master, 0), syscall.ESRCH):
			d.forgetWorker()
			return d.loadFailure(logged)
		}
		select {
		case <-exited:
			return d.loadFailure(logged)
		case <-time.After(min(2*time.Millisecond+time.Since(start)/20, 50*time.Millisecond)):
		}
	}
	d.forgetWorker()
	return errors.Join(fmt.Errorf("HAProxy did not finish loading the config in %s", cli.ReloadTimeout), unread)
}

func (d *driver) loadFailure(logged string) error {
	if d.own != nil {
		logged = d.own.logSinceMark()
	}
	if strings.TrimSpace(logged) == "" {
		return errors.New("HAProxy failed to load the config; its own log says why")
	}
	return fmt.Errorf("HAProxy failed to load the config: %s", alerts(logged))
}

// alerts picks the errors out of HAProxy's output.
func alerts(output string) string {
	var found []string
	for _, remark := range haproxyexec.Remarks(output) {
		if remark.Alert {
			found = append(found, remark.Text)
		}
	}
	if len(found) == 0 {
		return strings.TrimSpace(output)
	}
	return strings.Join(found, "\n")
}
