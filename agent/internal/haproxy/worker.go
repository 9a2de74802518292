package haproxy

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/cli"
	"github.com/rattan-dev/rattan/agent/internal/haproxy/layout"
	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
)

const (
	// handoverTime is how long after a reload the admin socket may still lead to the old worker.
	handoverTime = 3 * time.Second
	// maxSweep bounds how long deleting servers can hold up a change.
	maxSweep = 250
)

var errOtherWorker = errors.New("the admin socket leads to another worker")

// worker is the HAProxy process that takes new connections.
type worker struct {
	pid, master int
	socket      string
	session     *cli.Session
	// relay, if set, is used because the admin socket cannot be. It is slower.
	relay cli.Worker
	// sslTurn is shared with the audit. HAProxy refuses a command about certificates while another session has one under way.
	sslTurn *sync.Mutex
	// place is what the description of a config from this directory has.
	place, version string
	maxConnections int

	// state is nil if the worker cannot be changed at run time, and unusable then says why.
	state    *plan.State
	unusable string
	// frame is the digest of the frame that it loaded.
	frame string
	// edited says that it may have loaded a config that somebody had edited.
	edited     bool
	binds      []netip.AddrPort
	busy       layout.Busy
	duplicates []plan.Command
	// unaudited says that state has not been compared as a whole with what is wanted.
	unaudited bool
	// owedReload is the reason for a reload that failed, and whose changes were then made at run time.
	// They stay out of the files until a reload has shown that HAProxy loads them.
	owedReload string
	// sound, if set, is the state that the last audit found right. Nothing has been changed since.
	sound *cli.Transcript
	// retired holds when each server went into maintenance.
	retired map[plan.ServerID]time.Time
}

func (w *worker) connect(ctx context.Context) error {
	if w.session != nil {
		return nil
	}
	session, err := cli.Open(ctx, w.socket)
	if err != nil {
		return err
	}
	if session.Info.PID != w.pid {
		session.Close()
		return errOtherWorker
	}
	w.session = session
	return nil
}

// Do implements cli.Worker.
func (w *worker) Do(ctx context.Context, commands []string, line func(int, string)) error {
	if w.sslTurn != nil && slices.ContainsFunc(commands, func(command string) bool { return strings.Contains(command, " ssl ") }) {
		w.sslTurn.Lock()
		defer w.sslTurn.Unlock()
	}
	if w.relay != nil {
		return w.relay.Do(ctx, commands, line)
	}
	err := w.connect(ctx)
	if err == nil {
		err = w.session.Do(ctx, commands, line)
	}
	if err != nil {
		w.hangUp()
	}
	return err
}

func (w *worker) hangUp() {
	if w != nil && w.session != nil {
		w.session.Close()
		w.session = nil
	}
}

// info fails unless the worker still takes new connections.
func (w *worker) info(ctx context.Context) (cli.Info, error) {
	replies, err := cli.Replies(ctx, w, cli.ShowInfo)
	if err != nil {
		return cli.Info{}, err
	}
	info := cli.ParseInfo(replies[0])
	if info.PID != w.pid || info.Stopping {
		return info, errors.New("the worker has been replaced")
	}
	return info, nil
}

// read finds out what the worker runs, from the worker alone.
func (w *worker) read(ctx context.Context) error { return w.readThrough(ctx, w) }

func (w *worker) readThrough(ctx context.Context, via cli.Worker) error {
	info, err := w.info(ctx)
	if err != nil {
		return err
	}
	frame, stamp, ours := layout.ParseDescription(info.Description, w.place)
	w.state, w.frame, w.version, w.binds, w.unaudited = nil, frame, info.Version, nil, true
	w.maxConnections = info.MaxConnections
	if !ours {
		w.unusable = "HAProxy was running a config that this agent did not write"
		return nil
	}
	collectGarbage()
	dump, err := cli.Read(ctx, via)
	if err != nil {
		return err
	}
	w.binds, w.busy = layout.ReadBinds(dump.Maps[plan.NotesMap])
	if dump.Maps[plan.NotesMap][layout.StampNote] != stamp {
		w.unusable = plan.NotesMap + " did not match the config that HAProxy had loaded"
		return nil
	}
	tls, repeated, err := cli.ReadTLS(ctx, via)
	if err != nil {
		return err
	}
	w.state, w.duplicates = plan.NewState(dump.Maps, dump.Servers), slices.Concat(dump.Duplicates, repeated)
	w.state.TLS = tls
	retired := map[plan.ServerID]time.Time{}
	for id, server := range dump.Servers {
		if server.Maint && w.state.Backends[id.Backend] != nil {
			if retired[id] = w.retired[id]; retired[id].IsZero() {
				retired[id] = time.Now()
			}
		}
	}
	w.retired = retired
	collectGarbage()
	return nil
}

// pickUp makes the master's current worker the one that is driven.
func (d *driver) pickUp(ctx context.Context, processes cli.Processes) error {
	d.forgetWorker()
	w := &worker{pid: processes.Worker, master: processes.Master, socket: filepath.Join(d.Dir, layout.AdminSocket), place: d.layoutOptions().Place(), sslTurn: &sync.Mutex{}}
	// Once the worker answers through the master, it has bound all that it will.
	w.relay = d.master.Through(w.pid)
	if _, err := w.info(ctx); err != nil {
		return fmt.Errorf("reach HAProxy's worker: %w", err)
	}
	err := w.connect(ctx)
	for start := time.Now(); errors.Is(err, errOtherWorker) && time.Since(start) < handoverTime; err = w.connect(ctx) {
		time.Sleep(2 * time.Millisecond)
	}
	if err == nil {
		w.relay = nil
	} else {
		d.Log.Info("using the master socket for commands, which is slower than the admin socket", "error", err)
	}
	if err := w.read(ctx); err != nil {
		w.hangUp()
		return fmt.Errorf("read HAProxy's state: %w", err)
	}
	d.awaitSave()
	if w.edited = slices.Contains(d.disk.writer.Altered(), haproxycfg.ConfigFile); w.edited {
		d.status.Repairs++
	}
	d.status.Program = "HAProxy " + w.version
	d.worker, d.absentSince, d.fileLimit = w, time.Time{}, openFilesLimit(strconv.Itoa(w.master))
	d.ports.busy, d.masterSilent = w.busy, false
	d.noteOldWorkers(processes)
	if w.state != nil {
		d.names.assume(w.state, d.model.good)
	}
	return nil
}

func (d *driver) forgetWorker() {
	if w := d.worker; w != nil {
		w.hangUp()
		// If it turns out not to have been replaced, noteOldWorkers drops this.
		d.oldWorkers[w.pid] = &oldWorker{state: w.state, since: time.Now()}
	}
	d.worker, d.census, d.due = nil, nil, true
}

// sweep deletes servers that have been in maintenance for a while. HAProxy refuses while one
// has connections, and it is then tried again later.
func (d *driver) sweep(ctx context.Context) {
	w := d.worker
	if d.audit != nil {
		return // A dump of the servers keeps a pointer to the one that it has got to.
	}
	var deletions []plan.Command
	for id, since := range w.retired {
		if !w.state.Backends[id.Backend].Servers[id.Name].Maint {
			delete(w.retired, id)
		} else if time.Since(since) >= d.DeleteDelay && len(deletions) < maxSweep {
			deletions, w.retired[id] = append(deletions, plan.Command{Op: plan.DeleteServer, ID: id}), time.Now()
		}
	}
	_, err := execute(ctx, w, w.state, plan.Plan{Drain: deletions})
	var notes []plan.Command
	for _, c := range deletions {
		_, remains := w.state.Backends[c.ID.Backend].Servers[c.ID.Name]
		if _, noted := w.state.Maps[plan.NotesMap][c.ID.String()]; noted && !remains {
			notes = append(notes, plan.Command{Op: plan.DeleteEntry, Entry: plan.EntryID{Map: plan.NotesMap, Key: c.ID.String()}})
		}
	}
	if err == nil {
		_, err = execute(ctx, w, w.state, plan.Plan{Drain: notes})
	}
	if err != nil {
		d.forgetWorker()
	}
}
