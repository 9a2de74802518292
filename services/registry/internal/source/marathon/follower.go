package marathon

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rattan-dev/rattan/services/registry/internal/source"
)

const (
	maxAppReads = 8
	// One full read replaces the reads of more dirty apps than this, if they are a tenth of all.
	manyDirtyApps = 50
)

// follower decides what to read, and is the one goroutine that calls the sink.
//
// Single apps are read while a full read is in flight, since that may take seconds. Two rules keep
// an older read from overwriting a newer one. An app that was read meanwhile keeps that result.
// And reads of single apps start over when a full read starts or ends, as their order with it
// would be unknown.
type follower struct {
	*Source
	events *eventStream
	sink   source.Sink
	reads  sync.WaitGroup

	known map[string]known
	// current means that the sink has a full read, and nothing has failed since.
	current bool

	dirty map[string]bool
	// reading holds the apps that are being read, each by one goroutine.
	reading  map[string]*appRead
	appsRead chan *appRead
	// waiting holds the apps that are polled for readiness.
	waiting map[string]bool

	wantFull bool
	full     *fullRead
	fullDone chan *fullRead
	// sweep is a full read that has ended, and goes to the sink in steps.
	sweep    *fullRead
	nextFull *time.Timer
	retry    *backoff.ExponentialBackOff
}

type appRead struct {
	id     string
	cancel context.CancelFunc
	// void means that the read was told to start over.
	void bool

	app *app // nil if it is gone
	err error
}

type fullRead struct {
	// routine means that nothing but the clock called for it, so it should find nothing new.
	routine bool
	// meanwhile holds the apps that were read singly since it began; nil for one that is gone.
	meanwhile map[string]*app

	list listing
	err  error

	// For a sweep: the apps that are left, the stored ones that the list lacks, and whether it has
	// found a change that was not expected.
	unswept, unlisted []string
	unannounced       bool
}

func newFollower(s *Source, events *eventStream, sink source.Sink) *follower {
	return &follower{
		Source: s, events: events, sink: sink,
		known: map[string]known{}, dirty: map[string]bool{}, reading: map[string]*appRead{}, waiting: map[string]bool{},
		appsRead: make(chan *appRead, maxAppReads), fullDone: make(chan *fullRead, 1),
		wantFull: true, nextFull: time.NewTimer(s.pace.resync), retry: s.pace.backoff(),
	}
}

func (f *follower) run(ctx context.Context) {
	defer f.reads.Wait()
	defer f.nextFull.Stop()
	poll := time.NewTicker(f.pace.readiness)
	defer poll.Stop()
	for ctx.Err() == nil {
		f.startReads(ctx)
		select {
		case <-ctx.Done():
		case <-f.events.wake:
			f.takeNews()
		case <-poll.C:
			maps.Copy(f.dirty, f.waiting)
		case <-f.nextFull.C:
			f.startFull(ctx, f.current)
		case read := <-f.appsRead:
			f.finishApps(ctx, read)
		case read := <-f.fullDone:
			f.finishFull(ctx, read)
		case <-f.sweepDue():
			f.stepSweep(ctx)
		}
	}
}

func (f *follower) takeNews() {
	news := f.events.take()
	maps.Copy(f.dirty, news.apps)
	// While Marathon fails, events do not cut the wait short; a new leader's stream does.
	if news.connected || (news.all && (f.current || f.full != nil)) {
		f.wantFull = true
	}
}

func (f *follower) startReads(ctx context.Context) {
	if !f.current && f.full == nil {
		clear(f.dirty) // the full read that is owed has yet to start
	} else if len(f.dirty) > max(manyDirtyApps, len(f.known)/10) {
		clear(f.dirty)
		f.wantFull = true
	}
	if f.wantFull && f.full == nil {
		f.startFull(ctx, false)
	}
	if !f.current {
		return
	}
	for id := range f.dirty {
		if len(f.reading) == maxAppReads {
			return
		}
		if f.reading[id] != nil {
			continue
		}
		delete(f.dirty, id)
		readCtx, cancel := context.WithCancel(ctx)
		read := &appRead{id: id, cancel: cancel}
		f.reading[id] = read
		f.reads.Go(func() {
			defer cancel()
			read.app, read.err = f.client.readApp(readCtx, id)
			f.appsRead <- read
		})
	}
}

func (f *follower) restartAppReads() {
	for id, read := range f.reading {
		read.cancel()
		read.void, f.dirty[id] = true, true
	}
}

func (f *follower) startFull(ctx context.Context, routine bool) {
	f.nextFull.Stop()
	f.restartAppReads()
	read := &fullRead{routine: routine, meanwhile: map[string]*app{}}
	f.full, f.sweep, f.wantFull = read, nil, false
	f.reads.Go(func() {
		read.list, read.err = f.client.readAll(ctx)
		read.prepareSweep(f.sink)
		f.fullDone <- read
	})
}

// finishApps gives the sink one read, and all others that have ended.
func (f *follower) finishApps(ctx context.Context, first *appRead) {
	reads := []*appRead{first}
	for len(f.appsRead) > 0 {
		reads = append(reads, <-f.appsRead)
	}
	var apps []source.App
	var removed []string
	for _, read := range reads {
		delete(f.reading, read.id)
		if read.void || !f.current {
			continue
		}
		if read.err != nil {
			// A full read settles whether the app is gone or Marathon is.
			f.log.Debug("an app could not be read by itself", "app", read.id, "cause", read.err)
			f.wantFull = true
			continue
		}
		if full := cmp.Or(f.full, f.sweep); full != nil {
			full.meanwhile[read.id] = read.app
		}
		if read.app != nil {
			apps = append(apps, f.remember(read.app))
		} else if _, had := f.known[read.id]; had { // events are also about pods
			f.forget(read.id)
			removed = append(removed, read.id)
		}
	}
	if len(apps)+len(removed) == 0 {
		return
	}
	if err := f.sink.Update(ctx, apps, removed); err != nil {
		f.fail(ctx, fmt.Errorf("store what was read: %w", err))
	}
}

func (f *follower) finishFull(ctx context.Context, read *fullRead) {
	f.takeNews()
	f.full = nil
	if read.err != nil {
		f.fail(ctx, read.err)
		return
	}
	f.restartAppReads()
	if f.canSweep(read) {
		f.sweep = read
		return
	}
	apps, unannounced := f.absorb(read)
	var err error
	if read.list.nameless == 0 {
		err = f.sink.Replace(ctx, apps)
	} else {
		f.log.Warn("Marathon lists apps without an id, so this read removes nothing", "apps", read.list.nameless)
		err = f.sink.Update(ctx, apps, nil)
	}
	if err != nil {
		f.fail(ctx, fmt.Errorf("store what was read: %w", err))
		return
	}
	if unannounced && read.routine && !f.wantFull {
		f.events.reconnect(errSilent)
	}
	f.current = true
	f.retry.Reset()
	f.nextFull.Reset(f.pace.resync)
}

// absorb translates a full read, and reports whether it has a change that was not expected.
func (f *follower) absorb(read *fullRead) (apps []source.App, unannounced bool) {
	found := read.list.apps
	maps.Copy(found, read.meanwhile)
	maps.DeleteFunc(found, func(_ string, a *app) bool { return a == nil })
	for id := range f.known {
		if found[id] == nil && read.list.nameless == 0 {
			unannounced = unannounced || !f.dirty[id]
			f.forget(id)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(found)) {
		before := f.known[id]
		apps = append(apps, f.remember(found[id]))
		unannounced = unannounced || (f.known[id].digest != before.digest && !f.dirty[id] && !before.waiting)
	}
	return apps, unannounced
}

func (f *follower) remember(a *app) source.App {
	result, next := f.known[a.ID].advance(a, time.Now())
	f.known[a.ID] = next
	if delete(f.waiting, a.ID); next.waiting {
		f.waiting[a.ID] = true
	}
	return result
}

func (f *follower) forget(id string) {
	delete(f.known, id)
	delete(f.waiting, id)
}

// fail marks the source stale until a full read, which is tried after a wait.
func (f *follower) fail(ctx context.Context, cause error) {
	if ctx.Err() != nil {
		return
	}
	f.sink.Stale(cause)
	f.current, f.sweep = false, nil
	f.restartAppReads()
	if f.full == nil {
		f.wantFull = false
		f.nextFull.Reset(min(f.retry.NextBackOff(), f.pace.resync))
	}
}
