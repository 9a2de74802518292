package bolt

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

// FileName is the store's file within the data folder.
const FileName = "rattan.db"

const (
	defaultLogBytes = 32 << 20
	// Each time the map must grow, bbolt copies all that the transaction holds. This is only address space.
	initialMapBytes = 1 << 30
	growBytes       = 1 << 20
	// Long enough for a process that was just killed to let go.
	lockWait = time.Second
)

var (
	// ErrLocked means that another process has the store open.
	ErrLocked = errors.New("locked by another process")
	// ErrDamaged means that the file cannot be read whole.
	ErrDamaged = errors.New("damaged")
)

// FormatError says that a store was written in a format that this release does not know.
type FormatError struct{ Found string }

func (e *FormatError) Error() string {
	return fmt.Sprintf("it has format %.20q, and this release reads format %s; run the release that wrote it", e.Found, format)
}

// Options tune a store.
type Options struct {
	// LogBytes is about how much of the latest changes is kept for Since. The default is 32 MiB.
	LogBytes int64
	// NewEpoch starts a new epoch, as a store that was put back from a copy needs.
	NewEpoch bool
}

// Open opens the store in a folder, or creates both. It writes nothing to a file before it has
// read it whole and found it sound.
func Open(dir string, options Options) (*Store, error) {
	path := filepath.Join(dir, FileName)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(path); err != nil {
			return nil, fmt.Errorf("create the store in %s: %w", dir, err)
		}
	}
	db, err := openVerified(path)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("the data folder %s is %w; stop that process, or choose another folder", dir, ErrLocked)
	case errors.Is(err, ErrDamaged):
		return nil, fmt.Errorf("the store %s is %w. It was left as it is; put a copy back and start once with --new-epoch, or move it away to start empty", path, err)
	case err != nil:
		return nil, fmt.Errorf("open the store %s: %w", path, err)
	}
	if options.NewEpoch {
		if err := db.Update(startEpoch); err != nil {
			return nil, errors.Join(fmt.Errorf("start a new epoch in %s: %w", path, err), db.Close())
		}
	}
	if options.LogBytes == 0 {
		options.LogBytes = defaultLogBytes
	}
	return &Store{db: db, maxLogBytes: options.LogBytes}, nil
}

func openVerified(path string) (*bbolt.DB, error) {
	if err := inspect(path); err != nil {
		return nil, err
	}
	// NoFreelistSync would save a page per commit, but bbolt then rebuilds that list in a goroutine
	// of its own, which a damaged page crashes.
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockWait, InitialMmapSize: initialMapBytes})
	if err == nil {
		db.AllocSize = growBytes
	}
	return db, err
}

func inspect(path string) (err error) {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		return fmt.Errorf("%w: the file is empty", ErrDamaged)
	}
	// bbolt trusts the offsets in its pages, so damage shows as a panic or a memory fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", ErrDamaged, cause)
		}
	}()
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockWait, ReadOnly: true, PreLoadFreelist: true})
	if err == nil {
		defer db.Close()
		err = db.View(func(tx *bbolt.Tx) error { return verify(tx, info.Size()) })
	}
	_, unreadable := errors.AsType[*fs.PathError](err)
	_, newer := errors.AsType[*FormatError](err)
	if err == nil || unreadable || newer || errors.Is(err, bolterrors.ErrTimeout) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrDamaged, err)
}

// create builds the store under another name, so that a crash never leaves half of one.
func create(path string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft := path + ".new-" + rand.Text()
	defer os.Remove(draft)
	db, err := bbolt.Open(draft, 0o600, nil)
	if err != nil {
		return err
	}
	if err := errors.Join(db.Update(initialize), db.Close()); err != nil {
		return err
	}
	// Unlike a rename, a link cannot replace a store that another process made meanwhile.
	if err := os.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func initialize(tx *bbolt.Tx) error {
	for _, name := range []string{metaBucket, recordsBucket, logBucket} {
		if _, err := tx.CreateBucket([]byte(name)); err != nil {
			return err
		}
	}
	if err := tx.Bucket([]byte(metaBucket)).Put([]byte(formatKey), []byte(format)); err != nil {
		return err
	}
	h := head{Epoch: 1}
	rand.Read(h.ID[:])
	return writeHead(tx, h)
}

func startEpoch(tx *bbolt.Tx) error {
	h, err := readHead(tx)
	if err != nil {
		return err
	}
	h.Epoch = store.NextEpoch(h.Epoch)
	return writeHead(tx, h)
}
