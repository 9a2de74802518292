// Package history keeps what was written through the API: who, when, and each record before and
// after. Entries are keys of the store, written in the revision that they describe, and they stay
// encoded in memory.
package history

import (
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/tree"
	archivev1 "github.com/rattan-dev/rattan/proto/rattan/archive/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

// Category is a kind of entry, with room of its own.
type Category = registryv1.HistoryEntry_Category

// The categories.
const (
	Config       = registryv1.HistoryEntry_CATEGORY_CONFIG
	AppliedTasks = registryv1.HistoryEntry_CATEGORY_APPLIED_TASKS
	SingleTask   = registryv1.HistoryEntry_CATEGORY_SINGLE_TASK
)

const keyPrefix = "history/"

var configPrefix = fmt.Sprintf("%s%d/", keyPrefix, Config)

// Log is the history of one state. Like a state, it is altered only in a Copy.
type Log struct{ config, appliedTasks, singleTask shelf }

// shelf holds the entries of one category.
type shelf struct {
	// entries has the encoded parts of each revision's entry.
	entries        tree.Map[store.Revision, [][]byte]
	bytes          int
	droppedThrough store.Revision
}

// Copy returns an independent log in constant time.
func (l *Log) Copy() Log {
	return Log{config: l.config.copy(), appliedTasks: l.appliedTasks.copy(), singleTask: l.singleTask.copy()}
}

func (s *shelf) copy() shelf {
	return shelf{entries: tree.Copy(&s.entries), bytes: s.bytes, droppedThrough: s.droppedThrough}
}

func (s *shelf) set(revision store.Revision, parts [][]byte) {
	if tree.Open(&s.entries).Len() == 0 {
		// Small nodes, since each revision copies those at both ends.
		s.entries = tree.New[store.Revision, [][]byte](4)
	}
	tree.Open(&s.entries).Set(revision, parts)
}

func (l *Log) shelf(category Category) *shelf {
	switch category {
	case AppliedTasks:
		return &l.appliedTasks
	case SingleTask:
		return &l.singleTask
	default:
		return &l.config
	}
}

// Reach returns the oldest revision after which a category has every entry.
func (l *Log) Reach(category Category) store.Revision { return l.shelf(category).droppedThrough }

// Owns reports whether a key of the store is history's, and no record's.
func Owns(key string) bool { return strings.HasPrefix(key, keyPrefix) }

// OwnsConfig reports whether a key is of an entry that may have any kind of record.
func OwnsConfig(key string) bool { return strings.HasPrefix(key, configPrefix) }

// Forget drops the entries of the category Config, so that no rollback reaches before a revision.
func (l *Log) Forget(revision store.Revision) error {
	l.config = shelf{droppedThrough: revision}
	// Only an entry can store how far the log reaches.
	_, err := l.Append(&registryv1.HistoryEntry{Revision: int64(revision), Category: Config}, &Draft{})
	return err
}

// partKey has numbers of fixed width, so that keys sort as they do.
func partKey(category Category, revision store.Revision, part int) string {
	return fmt.Sprintf("%s%d/%016d/%06d", keyPrefix, category, revision, part)
}

func parseKey(key string) (category Category, revision store.Revision, part int, err error) {
	if fields := strings.Split(strings.TrimPrefix(key, keyPrefix), "/"); len(fields) == 3 {
		// A number that does not parse is 0, and then does not spell the key.
		c, _ := strconv.ParseInt(fields[0], 10, 32)
		r, _ := strconv.ParseInt(fields[1], 10, 64)
		part, _ = strconv.Atoi(fields[2])
		category, revision = Category(c), store.Revision(r)
	}
	if category < Config || category > SingleTask || key != partKey(category, revision, part) {
		return 0, 0, 0, fmt.Errorf("%.100q is not a key of history", key)
	}
	return category, revision, part, nil
}

// Take alters a log as one change altered its store. The parts of an entry must come in order, as
// they do from a store. The log keeps the value.
func (l *Log) Take(change store.Change) error {
	category, revision, index, err := parseKey(change.Key)
	if err != nil {
		return err
	}
	s := l.shelf(category)
	if len(change.Value) == 0 {
		s.drop(revision)
		return nil
	}
	part := &archivev1.HistoryPart{}
	if err := proto.Unmarshal(change.Value, part); err != nil {
		return fmt.Errorf("decode %s: %w", change.Key, err)
	}
	parts, _ := tree.Open(&s.entries).Get(revision)
	if index != len(parts) || index == 0 && part.GetEntry().GetRevision() != int64(revision) {
		return fmt.Errorf("decode %s: it is not the next part of its entry", change.Key)
	}
	s.set(revision, append(parts[:index:index], change.Value))
	s.bytes += len(change.Value)
	s.droppedThrough = max(s.droppedThrough, store.Revision(part.GetDroppedThrough()))
	return nil
}

// drop forgets an entry, and returns how many parts it had.
func (s *shelf) drop(revision store.Revision) int {
	parts, _ := tree.Open(&s.entries).Delete(revision)
	s.bytes -= totalSize(parts)
	return len(parts)
}

func totalSize(parts [][]byte) (size int) {
	for _, part := range parts {
		size += len(part)
	}
	return size
}

// Stored yields the log as a store has it. The values are the log's own.
func (l *Log) Stored(yield func(store.Change) bool) {
	for _, entry := range l.Entries(0, Config, AppliedTasks, SingleTask) {
		for index, part := range entry.parts {
			if !yield(store.Change{Key: partKey(entry.Category, entry.Revision, index), Value: part}) {
				return
			}
		}
	}
}
