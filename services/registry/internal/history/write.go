package history

import (
	"bytes"
	"compress/flate"
	"errors"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/tree"
	archivev1 "github.com/rattan-dev/rattan/proto/rattan/archive/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

const (
	// partBytes is the size, before compression, past which a part takes no further change.
	partBytes = 256 << 10
	// deflateBytes is the size from which compressing a part is worth its time.
	deflateBytes = 4 << 10
	// namedChanges is how many changes an entry names by itself.
	namedChanges = 5
)

// room says how much a category keeps. Its newest entry stays whatever its size.
func room(category Category) (entries, size int) {
	if category == Config {
		return 10_000, 16 << 20
	}
	return 1000, 4 << 20
}

// A compressor is a megabyte of tables, too much to make for each entry or to keep for good.
var compressors sync.Pool

// Draft gathers the changes of one entry, and holds them compressed. The zero value is ready.
type Draft struct {
	count     int32
	named     []*registryv1.RecordChange
	parts     []*archivev1.HistoryPart
	open      []*archivev1.HistoryChange
	openBytes int
}

// Empty reports whether no change was added.
func (d *Draft) Empty() bool { return d.count == 0 }

// Add takes the next change, in the order of names.
func (d *Draft) Add(change *archivev1.HistoryChange) error {
	if d.count++; d.count <= namedChanges {
		d.named = append(d.named, Outline(change))
	}
	d.open = append(d.open, change)
	if d.openBytes += len(change.GetRecord()) + len(change.GetBefore()) + len(change.GetAfter()); d.openBytes >= partBytes {
		return d.closePart()
	}
	return nil
}

func (d *Draft) closePart() error {
	changes, size := d.open, d.openBytes
	d.open, d.openBytes = nil, 0
	switch {
	case len(changes) == 0:
		return nil
	case size < deflateBytes:
		d.parts = append(d.parts, &archivev1.HistoryPart{Changes: &archivev1.HistoryChanges{Changes: changes}})
		return nil
	}
	deflated, err := deflate(&archivev1.HistoryChanges{Changes: changes})
	d.parts = append(d.parts, &archivev1.HistoryPart{Deflated: deflated, FirstRecord: changes[0].GetRecord(), LastRecord: changes[len(changes)-1].GetRecord()})
	return err
}

func deflate(changes *archivev1.HistoryChanges) ([]byte, error) {
	plain, err := proto.Marshal(changes)
	if err != nil {
		return nil, err
	}
	compressor, ok := compressors.Get().(*flate.Writer)
	if !ok {
		compressor, _ = flate.NewWriter(nil, flate.BestSpeed) // It fails only for a level that does not exist.
	}
	defer compressors.Put(compressor)
	var deflated bytes.Buffer
	compressor.Reset(&deflated)
	_, err = compressor.Write(plain)
	err = errors.Join(err, compressor.Close())
	return deflated.Bytes(), err
}

// Outline says what a change did, without the record.
func Outline(change *archivev1.HistoryChange) *registryv1.RecordChange {
	action := registryv1.RecordChange_ACTION_UPDATED
	if len(change.GetBefore()) == 0 {
		action = registryv1.RecordChange_ACTION_CREATED
	} else if len(change.GetAfter()) == 0 {
		action = registryv1.RecordChange_ACTION_DELETED
	}
	return &registryv1.RecordChange{Record: change.GetRecord(), Action: action}
}

// Append makes a draft the newest entry, and drops those for which that leaves
// no room. It returns the same as changes to the store, sorted by key.
func (l *Log) Append(entry *registryv1.HistoryEntry, d *Draft) ([]store.Change, error) {
	if err := d.closePart(); err != nil {
		return nil, err
	}
	if d.Empty() {
		d.parts = []*archivev1.HistoryPart{{}}
	}
	entry.ChangeCount, entry.Changes, d.parts[0].Entry = d.count, d.named, entry
	category, revision := entry.GetCategory(), store.Revision(entry.GetRevision())
	s, size := l.shelf(category), 0
	for _, part := range d.parts {
		size += proto.Size(part)
	}

	var changes []store.Change
	entries := tree.Open(&s.entries)
	for most, mostBytes := room(category); entries.Len() > 0 && (entries.Len() >= most || s.bytes+size > mostBytes); {
		s.droppedThrough, _, _ = entries.Min()
		for index := range s.drop(s.droppedThrough) {
			changes = append(changes, store.Change{Key: partKey(category, s.droppedThrough, index)})
		}
	}
	d.parts[0].DroppedThrough = int64(s.droppedThrough)

	parts := make([][]byte, len(d.parts))
	for index, part := range d.parts {
		var err error
		if parts[index], err = proto.Marshal(part); err != nil {
			return nil, err
		}
		changes = append(changes, store.Change{Key: partKey(category, revision, index), Value: parts[index]})
	}
	s.set(revision, parts)
	s.bytes += totalSize(parts)
	return changes, nil
}
