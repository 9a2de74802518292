package history

import (
	"bytes"
	"cmp"
	"compress/flate"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/tree"
	archivev1 "github.com/rattan-dev/rattan/proto/rattan/archive/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

// maxPartBytes is far above partBytes and one more change.
const maxPartBytes = 16 << 20

// Entry is one revision of a log, still encoded.
type Entry struct {
	Revision store.Revision
	Category Category
	parts    [][]byte
}

// Entries returns the entries of some categories that follow a revision, oldest first.
func (l *Log) Entries(after store.Revision, categories ...Category) []Entry {
	var entries []Entry
	for _, category := range categories {
		tree.Open(&l.shelf(category).entries).Ascend(after+1, func(revision store.Revision, parts [][]byte) bool {
			entries = append(entries, Entry{Revision: revision, Category: category, parts: parts})
			return true
		})
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Revision, b.Revision) })
	return entries
}

// Entry returns a revision's entry, if there is one.
func (l *Log) Entry(revision store.Revision) (Entry, bool) {
	for _, category := range []Category{Config, AppliedTasks, SingleTask} {
		if parts, ok := tree.Open(&l.shelf(category).entries).Get(revision); ok {
			return Entry{Revision: revision, Category: category, parts: parts}, true
		}
	}
	return Entry{}, false
}

// ReplacedBy returns the entry of the restore that a revision was lost in, or nil. Such a
// revision lies between the backup's and the restore's own.
func (l *Log) ReplacedBy(revision store.Revision) (restore *registryv1.HistoryEntry) {
	tree.Open(&l.config.entries).Ascend(revision+1, func(_ store.Revision, parts [][]byte) bool {
		next, _ := Entry{parts: parts}.Summary(nil) // Take has decoded it before.
		if from := next.GetRestoredFrom(); from != nil && from.GetRevision() < int64(revision) {
			restore = next
		}
		return false
	})
	return restore
}

// Filter selects records by name: each of its names, and all below it. An empty one selects all.
type Filter []string

// Selects reports whether the filter takes a record.
func (f Filter) Selects(name string) bool {
	return len(f) == 0 || slices.ContainsFunc(f, func(wanted string) bool {
		rest, ok := strings.CutPrefix(name, wanted)
		return ok && (rest == "" || rest[0] == '/')
	})
}

func (f Filter) mayHave(part *archivev1.HistoryPart) bool {
	return len(f) == 0 || slices.ContainsFunc(f, func(wanted string) bool {
		// '0' follows '/'.
		return part.GetLastRecord() >= wanted && part.GetFirstRecord() < wanted+"0"
	})
}

// Summary says who wrote the entry and when, and names the first changes that a filter selects.
func (e Entry) Summary(filter Filter) (*registryv1.HistoryEntry, error) {
	first := &archivev1.HistoryPart{}
	if err := proto.Unmarshal(e.parts[0], first); err != nil {
		return nil, e.damaged(err)
	}
	summary := first.GetEntry()
	if len(filter) == 0 {
		return summary, nil
	}
	summary.ChangeCount, summary.Changes = 0, nil
	for change, err := range e.Changes(filter, "") {
		if err != nil {
			return nil, err
		}
		if summary.ChangeCount++; summary.GetChangeCount() <= namedChanges {
			summary.Changes = append(summary.Changes, Outline(change))
		}
	}
	return summary, nil
}

// Changes yields the changes that a filter selects, in order, from a name on. An error is the last.
func (e Entry) Changes(filter Filter, from string) iter.Seq2[*archivev1.HistoryChange, error] {
	return func(yield func(*archivev1.HistoryChange, error) bool) {
		for _, encoded := range e.parts {
			changes, err := readPart(encoded, filter, from)
			if err != nil {
				yield(nil, e.damaged(err))
				return
			}
			for _, change := range changes.GetChanges() {
				if change.GetRecord() >= from && filter.Selects(change.GetRecord()) && !yield(change, nil) {
					return
				}
			}
		}
	}
}

// readPart returns nothing for a compressed part that cannot have what is looked for.
func readPart(encoded []byte, filter Filter, from string) (*archivev1.HistoryChanges, error) {
	part := &archivev1.HistoryPart{}
	if err := proto.Unmarshal(encoded, part); err != nil || len(part.GetDeflated()) == 0 || part.GetLastRecord() < from || !filter.mayHave(part) {
		return part.GetChanges(), err
	}
	plain, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(part.GetDeflated())), maxPartBytes))
	if err != nil {
		return nil, err
	}
	changes := &archivev1.HistoryChanges{}
	return changes, proto.Unmarshal(plain, changes)
}

func (e Entry) damaged(cause error) error {
	return fmt.Errorf("read the history of revision %d: %w", e.Revision, cause)
}
