package marathon

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rattan-dev/rattan/services/registry/internal/source"
)

// sweepStep is how many apps of a routine read may stand before an event.
const sweepStep = 32

// prepareSweep does, beside the follower, the part of a sweep that takes as long as there are apps.
func (read *fullRead) prepareSweep(sink source.Sink) {
	if !read.routine || read.err != nil || read.list.nameless > 0 || len(read.list.apps) <= sweepStep {
		return
	}
	read.unswept = slices.Collect(maps.Keys(read.list.apps))
	for id := range sink.Stored() {
		if read.list.apps[id] == nil {
			read.unlisted = append(read.unlisted, id)
		}
	}
}

// canSweep reports whether a full read may go to the sink in steps, between events. It may not if
// it removes an app, since the sink judges a loss as a whole.
func (f *follower) canSweep(read *fullRead) bool {
	if len(read.unswept) == 0 || !f.current {
		return false
	}
	for id := range f.known {
		if read.list.apps[id] == nil && !f.hasNewer(read, id) {
			return false
		}
	}
	return !slices.ContainsFunc(read.unlisted, func(id string) bool { return !f.hasNewer(read, id) })
}

// hasNewer reports whether an app has had a read of its own since a full one began, or is about to.
func (f *follower) hasNewer(read *fullRead, id string) bool {
	_, wasRead := read.meanwhile[id]
	return wasRead || f.dirty[id] || f.reading[id] != nil
}

// sweepDue is ready while there is a sweep.
func (f *follower) sweepDue() <-chan struct{} {
	if f.sweep == nil {
		return nil
	}
	now := make(chan struct{})
	close(now)
	return now
}

func (f *follower) stepSweep(ctx context.Context) {
	f.takeNews()
	read := f.sweep
	ids := read.unswept[:min(len(read.unswept), sweepStep)]
	if read.unswept = read.unswept[len(ids):]; len(read.unswept) == 0 {
		f.sweep = nil
		f.nextFull.Reset(f.pace.resync)
	}
	var apps []source.App
	for _, id := range ids {
		if !f.hasNewer(read, id) {
			before := f.known[id]
			apps = append(apps, f.remember(read.list.apps[id]))
			read.unannounced = read.unannounced || f.known[id].digest != before.digest && !before.waiting
		}
	}
	if err := f.sink.Update(ctx, apps, nil); err != nil {
		f.fail(ctx, fmt.Errorf("store what was read: %w", err))
	} else if f.sweep == nil && read.unannounced && !f.wantFull {
		f.events.reconnect(errSilent)
	}
}
