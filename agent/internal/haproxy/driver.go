// Package haproxy drives one HAProxy from the sections of a group.
//
// One goroutine owns all state. It hands the slow work, which is writing files, auditing, asking
// the master and resolving names, to others, and gives them copies.
package haproxy

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/cli"
	"github.com/rattan-dev/rattan/agent/internal/haproxy/layout"
	"github.com/rattan-dev/rattan/agent/internal/resolve"
	"github.com/rattan-dev/rattan/agent/internal/stream"
	"github.com/rattan-dev/rattan/internal/section"
	"github.com/rattan-dev/rattan/internal/telemetry"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

const (
	// pollInterval is how often the master is asked for its workers. No change waits for it.
	pollInterval = 250 * time.Millisecond
	// reloadBurst is how many reloads may follow each other before they are spaced out.
	reloadBurst = 5
)

// Config is agent.HAProxyConfig with its defaults filled in and its paths made absolute.
type Config struct {
	ID, Target, Dir, Program, MasterSocket string
	Rebind                                 string
	Spares                                 int
	StopOnExit                             bool
	AuditInterval, ResolveInterval         time.Duration
	// ReloadInterval is the time between reloads once a burst of them is over.
	ReloadInterval time.Duration
	// DeleteDelay is how long a removed server stays in maintenance. Before 2.9, HAProxy can
	// crash if a server is deleted while a request still points at it.
	DeleteDelay time.Duration
	// ProbeTimeout is how long a change waits to learn whether its new servers refuse connections.
	ProbeTimeout time.Duration
	Lookup       resolve.Lookup
	Log          *slog.Logger
}

type driver struct {
	Config
	client  *stream.Client
	model   *model
	names   *names
	disk    *disk
	ports   ports
	master  cli.Master
	traffic *traffic
	own     *process // nil if something else runs HAProxy

	// worker is nil while HAProxy is down, loading or not yet read.
	worker      *worker
	oldWorkers  map[int]*oldWorker
	absentSince time.Time
	// census is nil unless the master is being asked for its workers.
	census       chan census
	masterSilent bool
	// foreignMaster is the pid of a master that turned out to load some other config.
	foreignMaster int
	reloads       *rate.Limiter
	fileLimit     int

	// trusted is false while HAProxy may be ahead of the stored state, as after kill -9 of the
	// agent. Nothing is changed then.
	trusted bool
	// due says that there may be something to do.
	due bool
	// suspect says that an audit has found the worker altered.
	suspect bool
	// serial is that of the last delivery, answered or not.
	serial       int64
	lastDelivery time.Time
	status       stream.Status

	retry      retry
	refill     refill
	audit      *audit // nil unless one is under way
	background sync.WaitGroup
}

// retry spaces out the attempts at one thing. Another thing is tried at once.
type retry struct {
	what  section.Digest
	at    time.Time
	delay *backoff.ExponentialBackOff
}

func (r *retry) allows(what section.Digest) bool { return what != r.what || !time.Now().Before(r.at) }

func (r *retry) failed(what section.Digest) {
	if r.delay == nil || what != r.what {
		r.delay = &backoff.ExponentialBackOff{InitialInterval: 500 * time.Millisecond, MaxInterval: 30 * time.Second, Multiplier: 1.6, RandomizationFactor: 0.2}
	}
	r.what, r.at = what, time.Now().Add(r.delay.NextBackOff())
}

// Run drives HAProxy until ctx ends.
func Run(ctx context.Context, cfg Config, renderer grpc.ClientConnInterface) error {
	store, state, err := stream.Open(cfg.Dir, cfg.Target, cfg.Log)
	if err != nil {
		return err
	}
	names := newNames(cfg)
	d := &driver{
		Config: cfg, model: newModel(state, names.tracker(ctx)), names: names, disk: newDisk(cfg.Dir, store),
		master:     cli.Master(cfg.MasterSocket),
		oldWorkers: map[int]*oldWorker{}, status: stream.Status{Live: state.Live},
		reloads: rate.NewLimiter(rate.Every(cfg.ReloadInterval), reloadBurst),
	}
	if cfg.MasterSocket == "" {
		d.master, d.own = cli.Master(filepath.Join(cfg.Dir, layout.MasterSocket)), &process{dir: cfg.Dir, program: cfg.Program}
		d.fileLimit = openFilesLimit("self")
	}
	d.traffic = &traffic{target: cfg.Target, dir: cfg.Dir, master: d.master, log: cfg.Log}
	d.traffic.sections.Store(state.Sections)
	telemetry.From(ctx).Collect(telemetry.HAProxy, d.traffic.readMetrics)
	cfg.Log.Info("the agent is starting", "id", cfg.ID, "target", cfg.Target, "dir", cfg.Dir)
	// The first look at HAProxy comes before the hello, which must claim only what is live.
	d.step(ctx)
	if !d.trusted && state.Received != nil {
		// Without the digest the renderer answers at once, and with the position never with an older version.
		state.Received, d.status.Live = &rendererv1.Version{Position: state.Received.GetPosition()}, nil
	}
	d.client = stream.NewClient(stream.Config{AgentID: cfg.ID, Target: cfg.Target, Rebind: cfg.Rebind, CheckFile: layout.CheckFile, Inspect: d.inspect, Log: cfg.Log}, renderer, state)
	d.report()
	d.background.Go(func() { d.client.Run(ctx) })
	d.loop(ctx)

	d.worker.hangUp()
	d.background.Wait()
	d.names.cache.Wait()
	err = d.flush()
	if d.StopOnExit && d.own != nil {
		err = errors.Join(err, d.own.stop(context.WithoutCancel(ctx), d.master))
	}
	return errors.Join(err, store.Close())
}

func (d *driver) loop(ctx context.Context) {
	poll, audits := time.NewTicker(pollInterval), time.NewTicker(d.AuditInterval)
	defer poll.Stop()
	defer audits.Stop()
	for ctx.Err() == nil {
		if d.due {
			d.step(d.client.Traced(ctx))
			d.due = false
		}
		d.report()
		d.startSave()

		select {
		case <-ctx.Done():
		case <-d.client.Arrived():
			d.take(ctx)
		case <-d.names.cache.Changed():
			d.due = true
		case result := <-d.disk.done:
			d.saved(result)
		case <-d.disk.rested:
			d.endRest()
		case <-audits.C:
			d.startAudit(ctx)
		case differences := <-d.audit.result():
			d.audited(differences)
		case found := <-d.census:
			d.counted(ctx, found)
		case err := <-d.refill.check:
			d.refillChecked(ctx, err)
		case <-poll.C:
			d.poll(ctx)
		}
	}
}

func (d *driver) take(ctx context.Context) {
	delivery, ok := d.client.Take()
	if !ok {
		return
	}
	d.model.take(delivery, d.names.tracker(ctx))
	d.traffic.sections.Store(delivery.Sections)
	d.serial, d.lastDelivery = delivery.Serial, time.Now()
	d.trusted, d.due, d.disk.unsaved = true, true, true
}

// step does what can be done now to make the received version live.
func (d *driver) step(ctx context.Context) {
	d.names.awaitNew(ctx)
	for _, key := range d.names.takeChanged() {
		d.model.pending[key] = true
	}
	// A worker that is replaced or dies under a change is found again, and the change made anew.
	for range 3 {
		if d.worker == nil {
			d.find(ctx)
		}
		if d.worker == nil || !d.trusted || d.model.received == nil {
			return
		}
		err := d.converge(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		d.Log.Warn("lost touch with HAProxy", "error", err)
		d.forgetWorker()
	}
}

func (d *driver) poll(ctx context.Context) {
	// An open session would keep a replaced worker alive.
	d.worker.hangUp()
	if d.own != nil {
		if err := d.own.trimLog(); err != nil {
			d.Log.Debug("cannot trim HAProxy's log", "error", err)
		}
	}
	d.startCensus(ctx)
	d.due = d.due || d.worker == nil || d.status.Rejection != "" && d.retry.allows(d.retry.what)
	if !d.due && d.trusted && d.worker.state != nil {
		d.sweep(ctx)
		d.refillSpares(ctx)
		d.takeUpPorts(ctx)
	}
}

// answer ends the work on the last delivery. With no error, it is live.
func (d *driver) answer(err error) {
	d.status.Serial = d.serial
	switch {
	case err == nil:
		if d.status.Rejection != "" {
			d.Log.Info("the config is live now")
		}
		d.disk.unsaved = d.disk.unsaved || d.status.Live != d.model.received
		d.status.Live, d.status.Rejection, d.retry = d.model.received, "", retry{}
	case err.Error() != d.status.Rejection:
		d.status.Rejection = err.Error()
		d.Log.ErrorContext(d.client.Traced(context.Background()), "the config is not live", "error", err)
	}
}

func (d *driver) report() {
	d.status.Findings = slices.Concat(d.disk.findings, d.openFiles().findings(), d.masterFindings(), d.refill.findings, d.portFindings(), d.names.findings())
	d.client.Report(d.status)
}
