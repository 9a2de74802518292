package haproxy

import (
	"context"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/cli"
	"github.com/rattan-dev/rattan/agent/internal/haproxy/layout"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/section"
	"github.com/rattan-dev/rattan/internal/telemetry"
)

// traffic reads HAProxy's figures under the names of apps. It has a connection of its own and
// shares no state with the driver, so no change waits for it.
type traffic struct {
	target, dir string
	master      cli.Master
	log         *slog.Logger
	// sections, which are never altered, say which app each backend is for.
	sections atomic.Pointer[section.Set]

	// worker is the pid that was last read, and started is when it did start.
	worker  int
	started time.Time
}

func (t *traffic) readMetrics(ctx context.Context, r *telemetry.Reading) {
	err := t.read(ctx, r)
	if err != nil {
		t.log.Debug("cannot read HAProxy's figures", "error", err)
	}
	r.PutBool(telemetry.HAProxyUp, err == nil, t.target)
}

func (t *traffic) read(ctx context.Context, r *telemetry.Reading) error {
	var w cli.Worker
	if session, err := cli.Open(ctx, filepath.Join(t.dir, layout.AdminSocket)); err == nil {
		defer session.Close()
		w = session
	} else {
		processes, err := t.master.Processes(ctx)
		if err != nil {
			return err
		}
		w = t.master.Through(processes.Worker)
	}
	replies, err := cli.Replies(ctx, w, cli.ShowInfo, "show map "+haproxycfg.MovedMap)
	if err != nil {
		return err
	}
	if info := cli.ParseInfo(replies[0]); info.PID != t.worker {
		t.worker, t.started = info.PID, time.Now().Add(-info.Uptime)
	}
	r.Since[telemetry.HAProxy] = t.started
	// "0x55d0c0 app:shop:web spare:3"
	tenants, moved := map[string]string{}, map[string]bool{}
	for line := range strings.Lines(replies[1]) {
		if words := strings.Fields(line); len(words) == 3 && strings.HasPrefix(line, "0x") {
			tenants[words[2]], moved[words[1]] = words[1], true
		}
	}

	sections, apps := t.sections.Load(), map[string]*appTraffic{}
	err = cli.ReadStats(ctx, w, func(name string, frontend bool, stats cli.Stats) {
		if frontend {
			if listener, ours := strings.CutPrefix(name, haproxycfg.FrontendName("")); ours {
				listener = strings.Clone(listener)
				r.Put(telemetry.ListenerOpenSessions, stats.Open, listener)
				putResponses(r, telemetry.ListenerResponses, stats, listener)
			}
			return
		}
		serving := !moved[name]
		if tenant, isSpare := tenants[name]; isSpare {
			name = tenant
		}
		// An idle spare, or the backend of a deleted app, is no app's.
		if id := haproxycfg.AppOfBackend(sections, name); id != "" {
			if apps[id] == nil {
				apps[id] = &appTraffic{}
			}
			apps[id].add(stats, serving)
		}
	})
	if err != nil {
		return err
	}
	for id, app := range apps {
		app.put(r, id)
	}
	return nil
}

// appTraffic is the sum of an app's backends.
type appTraffic struct {
	cli.Stats
	served bool
}

func (a *appTraffic) add(s cli.Stats, serving bool) {
	a.Sessions, a.Open, a.Queued, a.Received, a.Sent = a.Sessions+s.Sessions, a.Open+s.Open, a.Queued+s.Queued, a.Received+s.Received, a.Sent+s.Sent
	for i, count := range s.Responses {
		a.Responses[i] += count
	}
	if serving && (!a.served || s.ServersUp < a.ServersUp) {
		a.ServersUp, a.served = s.ServersUp, true
	}
}

// put gives an app that has had no traffic one series.
func (a *appTraffic) put(r *telemetry.Reading, id string) {
	r.Put(telemetry.AppTasksUp, a.ServersUp, id)
	if a.Sessions == 0 {
		return
	}
	r.Put(telemetry.AppSessions, a.Sessions, id)
	r.Put(telemetry.AppOpenSessions, a.Open, id)
	r.Put(telemetry.AppQueued, a.Queued, id)
	r.Put(telemetry.AppReceived, a.Received, id)
	r.Put(telemetry.AppSent, a.Sent, id)
	putResponses(r, telemetry.AppResponses, a.Stats, id)
}

func putResponses(r *telemetry.Reading, m telemetry.Metric, stats cli.Stats, of string) {
	for i, class := range cli.ResponseClasses {
		// A rate would miss the first errors of a series that began with them.
		if stats.Responses[i] > 0 || class == "5xx" {
			r.Put(m, stats.Responses[i], of, class)
		}
	}
}
