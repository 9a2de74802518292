package registry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/rattan-dev/rattan/services/registry/internal/archive"
	"github.com/rattan-dev/rattan/services/registry/internal/engine"
	"github.com/rattan-dev/rattan/services/registry/internal/sealed"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
	"github.com/rattan-dev/rattan/services/registry/internal/store/bolt"
)

// EncryptionConfig says how certificates' keys are kept in the store and in backups.
type EncryptionConfig struct {
	// KeyFile, if set, has one key to a line. The first encrypts, and each decrypts.
	KeyFile string
	// KeyLost deletes what no key of the file decrypts, where the registry would refuse to start.
	KeyLost bool
}

// startEncryption brings the store in line with the key file: at once if it is on disk, and
// otherwise once it has been read.
func (s *Service) startEncryption(e *engine.Engine, kept *sealed.Store, log *slog.Logger) error {
	if _, shared := kept.Store.(store.Replicas); shared {
		s.feeds = append(s.feeds, func(ctx context.Context) error { return resealOnceRead(ctx, e, kept, log) })
		return nil
	}
	if err := reseal(context.Background(), e, kept, log); err != nil {
		return err
	}
	// At each start, since the last may have been killed just here.
	if file, onDisk := kept.Store.(*bolt.Store); onDisk && kept.Keys.Seals() {
		return file.Scrub()
	}
	return nil
}

func resealOnceRead(ctx context.Context, e *engine.Engine, kept *sealed.Store, log *slog.Logger) error {
	for {
		view := e.View()
		if view.Err == nil {
			if err := reseal(ctx, e, kept, log); ctx.Err() == nil && !errors.Is(err, store.ErrUnavailable) {
				return err
			}
		}
		select {
		case <-view.Outdated:
		case <-ctx.Done():
			return nil
		}
	}
}

// reseal writes the whole store again if any of it is kept otherwise than the key file says. That
// also ends its log, which has the old forms.
func reseal(ctx context.Context, e *engine.Engine, kept *sealed.Store, log *slog.Logger) error {
	outdated, dropped := kept.Outdated()
	if !outdated {
		return nil
	}
	_, err := e.Replace(ctx, e.View().Head, func(current *state.State, to store.Head) ([]store.Change, error) {
		if dropped > 0 {
			current = current.Copy()
			if err := current.History.Forget(to.Revision); err != nil {
				return nil, err
			}
		}
		return archive.Keys(current)
	})
	if err != nil {
		return fmt.Errorf("write the store again as the encryption key file says: %w", err)
	}
	if dropped > 0 {
		log.Warn("the certificates that a lost key had encrypted are deleted, and so is the history; apply them again")
	}
	log.Info("the store has been written again as the encryption key file says", "encrypted", kept.Keys.Seals())
	return nil
}
