package layout

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/rattan-dev/rattan/agent/internal/stream"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
)

const (
	fileMode       = 0o640
	secretFileMode = 0o600
)

// ErrNotWritten means that the directory is at fault, and not the files.
var ErrNotWritten = errors.New("cannot write HAProxy's files")

type checksum struct {
	text   [sha256.Size]byte
	secret bool
}

// Writer keeps the files of a directory. It is for one goroutine at a time.
type Writer struct {
	dir     string
	written map[string]checksum
}

// NewWriter returns a writer for a directory that stream.Open has prepared.
func NewWriter(dir string) *Writer { return &Writer{dir: dir, written: map[string]checksum{}} }

// Write replaces each file that has changed, and removes those that it wrote before and that are
// gone. It replaces none until all are written, so a full disk leaves files that belong together.
func (w *Writer) Write(files Files) error {
	changed, sums := Files{}, map[string]checksum{}
	for name, file := range files {
		if sums[name] = (checksum{sha256.Sum256(file.Text), file.Secret}); sums[name] != w.written[name] {
			changed[name] = file
		}
	}
	staged, err := Stage(w.dir, "staged", changed)
	if err != nil {
		return err
	}
	defer os.RemoveAll(staged)
	names := slices.Sorted(maps.Keys(changed))
	if i := slices.Index(names, haproxycfg.ConfigFile); i >= 0 {
		// The config goes last, since HAProxy does not start without the maps that it names.
		names = append(slices.Delete(names, i, i+1), haproxycfg.ConfigFile)
	}
	for _, name := range names {
		path := filepath.Join(w.dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.Rename(filepath.Join(staged, name), path)); err != nil {
			return fmt.Errorf("%w: %w", ErrNotWritten, err)
		}
		w.written[name] = sums[name]
	}
	// Only now, so that readers do not wait for the disk. The next agent rewrites what a power cut tears.
	for _, name := range names {
		if err := syncFile(filepath.Join(w.dir, name)); err != nil {
			w.written[name] = checksum{}
			return fmt.Errorf("%w: %w", ErrNotWritten, err)
		}
	}
	return w.removeOthers(files)
}

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Clear removes all that has been written.
func (w *Writer) Clear() error { return w.removeOthers(nil) }

func (w *Writer) removeOthers(files Files) error {
	for name := range w.written {
		if _, kept := files[name]; !kept {
			if err := os.Remove(filepath.Join(w.dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			delete(w.written, name)
		}
	}
	return nil
}

// Altered returns the files that are no longer as they were written. The next Write replaces them.
func (w *Writer) Altered() []string {
	var names []string
	for name, sum := range w.written {
		if found, err := sumFile(filepath.Join(w.dir, name)); err != nil || found.text != sum.text || sum.secret && !found.secret {
			names = append(names, name)
			w.written[name] = checksum{}
		}
	}
	slices.Sort(names)
	return names
}

func sumFile(path string) (checksum, error) {
	file, err := os.Open(path)
	if err != nil {
		return checksum{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return checksum{}, err
	}
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return checksum{[sha256.Size]byte(hash.Sum(nil)), info.Mode().Perm()&^secretFileMode == 0}, err
}

// Stage writes files to a temporary folder of an agent's directory, and returns its path for the caller to remove.
func Stage(agentDir, folder string, files Files) (string, error) {
	dir := filepath.Join(agentDir, stream.TempDir, folder)
	// In order, so that the same failure reads the same each time.
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o750)
		mode := fs.FileMode(fileMode)
		if files[name].Secret {
			mode = secretFileMode
		}
		if err == nil {
			err = os.WriteFile(path, files[name].Text, mode)
		}
		if err != nil {
			_ = os.RemoveAll(dir) // The next start of an agent clears what this cannot.
			return "", fmt.Errorf("%w: %w", ErrNotWritten, err)
		}
	}
	return dir, nil
}
