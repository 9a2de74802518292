package sealed

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

// Store seals what it writes to another, and opens what it reads. Without keys it only tells a
// sealed value from a damaged one.
type Store struct {
	store.Store
	Keys Keyring
	// DropUnreadable leaves out of the first load what no key opens, and does not refuse the store.
	DropUnreadable bool

	loaded, outdated atomic.Bool
	dropped          atomic.Int64
}

// ForEngine returns the store together with its replicas, if it has any.
func (s *Store) ForEngine() store.Store {
	if replicas, shared := s.Store.(store.Replicas); shared {
		return struct {
			store.Store
			store.Replicas
		}{s, replicas}
	}
	return s
}

// Outdated reports whether a load has found values that are not kept as the keyring would keep
// them, and how many of them it dropped.
func (s *Store) Outdated() (outdated bool, dropped int64) { return s.outdated.Load(), s.dropped.Load() }

func (s *Store) open(c store.Change) (store.Change, error) {
	c, err := s.Keys.Open(c)
	if err != nil {
		err = fmt.Errorf("%w: %w", store.ErrRefused, err)
	}
	return c, err
}

func (s *Store) seal(changes []store.Change) []store.Change {
	if !s.Keys.Seals() {
		return changes
	}
	sealed := make([]store.Change, len(changes))
	for i, c := range changes {
		sealed[i] = s.Keys.Seal(c)
	}
	return sealed
}

// Load implements store.Store.
func (s *Store) Load(ctx context.Context, visit func(key string, value []byte) error) (store.Head, error) {
	head, err := s.Store.Load(ctx, func(key string, value []byte) error {
		kept := store.Change{Key: key, Value: value}
		if !s.Keys.isCurrent(kept) {
			s.outdated.Store(true)
		}
		c, err := s.open(kept)
		if errors.Is(err, ErrNoKey) && s.DropUnreadable && !s.loaded.Load() {
			s.dropped.Add(1)
			return nil
		} else if err != nil {
			return err
		}
		return visit(c.Key, c.Value)
	})
	if err == nil {
		s.loaded.Store(true)
	}
	return head, err
}

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, txns []store.Txn) error {
	sealed := make([]store.Txn, len(txns))
	for i, txn := range txns {
		sealed[i] = store.Txn{Revision: txn.Revision, Changes: s.seal(txn.Changes)}
	}
	return s.Store.Commit(ctx, sealed)
}

// Since implements store.Store.
func (s *Store) Since(ctx context.Context, after store.Revision) ([]store.Txn, error) {
	txns, err := s.Store.Since(ctx, after)
	for _, txn := range txns {
		for i := 0; i < len(txn.Changes) && err == nil; i++ {
			txn.Changes[i], err = s.open(txn.Changes[i])
		}
	}
	if err != nil {
		return nil, err
	}
	return txns, nil
}

// Replace implements store.Store.
func (s *Store) Replace(ctx context.Context, at store.Revision, to store.Head, records []store.Change) error {
	return s.Store.Replace(ctx, at, to, s.seal(records))
}
