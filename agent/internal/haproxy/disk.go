package haproxy

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/layout"
	"github.com/rattan-dev/rattan/agent/internal/stream"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// The pause after a save grows with the config, so that saving takes a small share of the time.
const (
	minRest        = 10 * time.Millisecond
	restPerSection = 100 * time.Microsecond
	restAfterError = time.Second
	// While changes keep coming, the pause is drawn out to this many times its length.
	busyRests = 5
)

// disk is the saving of files and state, in the background and one save at a time.
type disk struct {
	dir    string
	store  *stream.Store
	writer *layout.Writer

	unsaved bool
	// verify asks the next save to look for files that somebody has altered.
	verify bool
	// done is not nil during a save, and rested not during the pause after one.
	done     chan saveResult
	rested   <-chan time.Time
	savedAt  time.Time
	findings []*typesv1.Finding
}

type saveResult struct {
	altered []string
	err     error
}

func newDisk(dir string, store *stream.Store) *disk {
	// An agent that was killed during a reload may have left files that do not load.
	return &disk{dir: dir, store: store, writer: layout.NewWriter(dir), unsaved: true}
}

func (k *disk) exists() bool {
	_, err := os.Stat(filepath.Join(k.dir, haproxycfg.ConfigFile))
	return err == nil
}

// read returns what the directory has under the names of some files.
func (k *disk) read(names layout.Files) layout.Files {
	files := layout.Files{}
	for name, file := range names {
		if text, err := os.ReadFile(filepath.Join(k.dir, name)); err == nil {
			files[name] = layout.File{Text: text, Secret: file.Secret}
		}
	}
	return files
}

func (d *driver) layoutOptions() layout.Options {
	options := layout.Options{Spares: d.Spares, Resolve: d.names.resolve, Busy: d.ports.busy}
	if d.own == nil {
		options.SocketDir = d.Dir
	}
	return options
}

func (d *driver) startSave() {
	k := d.disk
	if !k.unsaved && !k.verify || k.done != nil || k.rested != nil || d.model.received == nil {
		return
	}
	state := stream.State{Received: d.model.received, Sections: d.model.sections.Copy(), Live: d.status.Live, Good: d.model.good.Copy()}
	unsaved, verify, bootable, options := k.unsaved, k.verify, d.model.bootable, d.layoutOptions()
	done := make(chan saveResult, 1)
	k.unsaved, k.verify, k.done = false, false, done
	go func() {
		var result saveResult
		if verify {
			result.altered = k.writer.Altered()
		}
		if bootable && (unsaved || len(result.altered) > 0) {
			if result.err = k.writer.Write(layout.Render(state.Good, options)); result.err == nil {
				result.err = k.writer.RemoveStrayKeys()
			}
		}
		if unsaved {
			result.err = errors.Join(result.err, k.store.Save(state))
		}
		done <- result
	}()
}

func (d *driver) saved(result saveResult) {
	k := d.disk
	k.done, k.rested, k.savedAt = nil, time.After(d.rest()), time.Now()
	if result.err != nil {
		if k.findings == nil {
			d.Log.Error("cannot write the agent's files; trying again", "error", result.err)
			k.findings = []*typesv1.Finding{finding.AgentFilesNotWritten.Warning(finding.At{}, result.err.Error(), "make room in the agent's directory, or fix its permissions")}
		}
		k.unsaved, k.rested = true, time.After(restAfterError)
		return
	}
	k.findings = nil
	if len(result.altered) > 0 {
		d.status.Repairs++
		d.Log.Warn("files had been altered, and have been written again", "files", result.altered)
	}
}

func (d *driver) rest() time.Duration {
	return minRest + time.Duration(d.model.good.Len())*restPerSection
}

// endRest lets the next save begin, unless that would compete with a run of changes.
func (d *driver) endRest() {
	k, lull := d.disk, d.rest()/10
	if k.rested = nil; time.Since(d.lastDelivery) < lull && time.Since(k.savedAt) < busyRests*d.rest() {
		k.rested = time.After(lull)
	}
}

// awaitSave returns once no save is under way.
func (d *driver) awaitSave() {
	if d.disk.done != nil {
		d.saved(<-d.disk.done)
	}
}

// flush saves what is unsaved, now.
func (d *driver) flush() error {
	d.awaitSave()
	d.disk.rested = nil
	if d.startSave(); d.disk.done == nil {
		return nil
	}
	return (<-d.disk.done).err
}
