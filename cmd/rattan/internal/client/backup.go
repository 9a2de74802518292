package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/internal/backup"
	"github.com/rattan-dev/rattan/internal/serving"
	archivev1 "github.com/rattan-dev/rattan/proto/rattan/archive/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "backup FILE",
		Short:   "Write the whole store to a file, while the server runs",
		Long:    "Write the whole store at one revision to a file, or with - to standard output.\nThe file holds the history and all secrets.",
		Example: "  rattan backup /var/backups/rattan.backup",
		Args:    expectArgs(1, 1),
	}
	return connected(cmd, func(ctx context.Context, s *session, args []string) error {
		if args[0] == "-" {
			_, err := s.copyBackup(ctx, s.stdout)
			return err
		}
		header, err := s.saveBackup(ctx, args[0])
		if err != nil {
			return fmt.Errorf("back up to %s: %w", args[0], err)
		}
		if s.format != output.Tabular {
			return s.print(s.format.Message(header))
		}
		at := header.GetPosition()
		return s.print(fmt.Sprintf("wrote revision %d of store %s to %s\n", at.GetRevision(), output.Line(at.GetStoreId()), output.Line(args[0])), nil)
	})
}

// saveBackup gives the file its name only once it is whole and on the disk.
func (s *session) saveBackup(ctx context.Context, path string) (*archivev1.BackupHeader, error) {
	// A rename would replace a link, and a device too.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("that is not a plain file; name one, or - for standard output")
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir.Name()), renameio.WithStaticPermissions(fs.FileMode(0o600)))
	if err != nil {
		return nil, err
	}
	defer file.Cleanup() //nolint:errcheck // After a failure, that is the error to tell.
	header, err := s.copyBackup(ctx, file)
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return nil, err
	}
	return header, dir.Sync()
}

// copyBackup checks the backup as it passes.
func (s *session) copyBackup(ctx context.Context, to io.Writer) (*archivev1.BackupHeader, error) {
	stream, err := s.registry.Backup(ctx, &registryv1.BackupRequest{})
	if err != nil {
		return nil, err
	}
	pieces := &serving.PieceReader{Receive: func() ([]byte, error) {
		piece, err := stream.Recv()
		return piece.GetData(), err
	}}
	counted, done := s.busyReading("backing up", pieces)
	defer done()
	return backup.Read(io.TeeReader(counted, to), func(string, []byte) {})
}
