// Package archive turns a state into a backup, and a backup into what a store is filled with.
package archive

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/internal/backup"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/version"
	archivev1 "github.com/rattan-dev/rattan/proto/rattan/archive/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/history"
	"github.com/rattan-dev/rattan/services/registry/internal/sealed"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

// ErrNotEmpty means that a restore would lose records, and was not told to.
var ErrNotEmpty = errors.New("the store is not empty")

// Write writes a backup of a state. States never change, so a slow reader holds up no write.
func Write(to io.Writer, s *state.State, keys sealed.Keyring) error {
	file, err := backup.NewWriter(to, &archivev1.BackupHeader{Position: s.Position(), Time: timestamppb.Now(), Release: version.String()})
	if err != nil {
		return err
	}
	if err := eachKey(s, func(change store.Change) error { return file.Add(change.Key, keys.Seal(change).Value) }); err != nil {
		return err
	}
	return file.Close()
}

// eachKey visits all that a store holds of a state.
func eachKey(s *state.State, visit func(store.Change) error) error {
	for _, kind := range state.StoredKinds() {
		for m := range s.From(kind, "") {
			change, err := state.Encode(record.NameOf(m), m)
			if err == nil {
				err = visit(change)
			}
			if err != nil {
				return err
			}
		}
	}
	for change := range s.History.Stored {
		if err := visit(change); err != nil {
			return err
		}
	}
	return nil
}

// Backup is one that was read whole, and that a registry can start from.
type Backup struct {
	header *archivev1.BackupHeader
	state  *state.State
}

// Read reads a backup. A fault of the file is a backup.ErrRefused.
func Read(from io.Reader, keys sealed.Keyring) (*Backup, error) {
	var changes []store.Change
	header, err := backup.Read(from, func(key string, value []byte) { changes = append(changes, store.Change{Key: key, Value: value}) })
	if err != nil {
		return nil, err
	}
	at := header.GetPosition()
	b := &Backup{header: header, state: &state.State{Head: store.Head{ID: at.GetStoreId(), Epoch: at.GetEpoch(), Revision: store.Revision(at.GetRevision())}}}
	if err := store.CheckReplace(0, 0, b.Successor()); err != nil {
		return nil, fmt.Errorf("%w: %w", backup.ErrRefused, err)
	}
	slices.SortFunc(changes, byKey)
	for i, change := range changes {
		if i > 0 && change.Key == changes[i-1].Key {
			return nil, fmt.Errorf("%w: it has %.100q twice", backup.ErrRefused, change.Key)
		}
		if change, err = keys.Open(change); err != nil {
			return nil, fmt.Errorf("%w: %w", backup.ErrRefused, err)
		}
		if err := b.state.Take(change); err != nil {
			return nil, fmt.Errorf("%w: release %.40q wrote it, and this one cannot read all of it: %w", backup.ErrRefused, header.GetRelease(), err)
		}
	}
	return b, nil
}

func byKey(a, b store.Change) int { return strings.Compare(a.Key, b.Key) }

// Successor is the least head that a store can have once the backup is restored into it, but for
// the new epoch. The restore is a revision of its own.
func (b *Backup) Successor() store.Head {
	head := b.state.Head
	head.Revision++
	return head
}

// Onto says what restoring the backup onto a store does, or why it must not be done.
func (b *Backup) Onto(current *state.State, replace bool) (*registryv1.RestoreResponse, error) {
	var records int32
	for _, count := range current.Counts() {
		records += count
	}
	if records > 0 && !replace {
		return nil, fmt.Errorf("%w: it has %d records at revision %d, and was left as it is; restore with --replace to lose them",
			ErrNotEmpty, records, current.Head.Revision)
	}
	return &registryv1.RestoreResponse{
		BackupPosition: b.header.GetPosition(), BackupTime: b.header.GetTime(), Records: b.state.Counts(),
		ReplacedPosition: current.Position(), ReplacedRecords: records, RevivedTokens: revivedTokens(b.state, current, time.Now()),
	}, nil
}

// Keys returns what a store holds after the restore, sorted: the backup, and an entry in its
// history that says who restored it.
func (b *Backup) Keys(replaced *state.State, revision store.Revision, author string) ([]store.Change, error) {
	restored := b.state.Copy()
	keepAccess(restored, replaced)
	if _, err := restored.History.Append(&registryv1.HistoryEntry{
		Revision: int64(revision), Time: timestamppb.Now(), Author: author, Category: history.Config, RestoredFrom: b.header.GetPosition(),
	}, &history.Draft{}); err != nil {
		return nil, err
	}
	return Keys(restored)
}

// Keys returns all that a store holds of a state, sorted.
func Keys(s *state.State) ([]store.Change, error) {
	var changes []store.Change
	err := eachKey(s, func(change store.Change) error {
		changes = append(changes, change)
		return nil
	})
	slices.SortFunc(changes, byKey)
	return changes, err
}
