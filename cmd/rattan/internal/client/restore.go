package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/envflag"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

func restoreCommand() *cobra.Command {
	var (
		write   writeFlags
		replace bool
	)
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace the whole store with a backup, while the server runs",
		Long: "Replace the whole store with a backup from a file, or with - from standard input.\n" +
			"Nothing changes unless all of the file is sound. Renderers and agents follow by themselves.",
		Example: "  rattan restore rattan.backup --dry-run --replace\n  rattan restore rattan.backup --replace --wait",
		Args:    expectArgs(1, 1),
	}
	write.addFlags(cmd)
	cmd.Flags().BoolVar(&replace, "replace", false, "restore even though the store has records, which are lost")
	envflag.Scope(cmd, "replace")
	return connected(cmd, func(ctx context.Context, s *session, args []string) error {
		from := s.stdin
		if args[0] != "-" {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			from = file
		}
		if err := s.prepareToWait(ctx, write); err != nil {
			return err
		}
		response, err := s.restore(ctx, from, &registryv1.RestoreRequest{Replace: replace, ValidateOnly: write.dryRun})
		if err != nil {
			return fmt.Errorf("restore %s: %w", args[0], err)
		}
		text, err := describeRestore(response), error(nil)
		if s.format != output.Tabular {
			text, err = s.format.Message(response)
		}
		if err := s.print(text, err); err != nil {
			return err
		}
		if old, id := response.GetReplacedPosition().GetStoreId(), response.GetBackupPosition().GetStoreId(); old != id && response.GetReplacedRecords() > 0 {
			s.note("the backup is of another store than %s; renderers and agents that are bound to that one keep what they have until they are started with --rebind %s", old, id)
		}
		if len(response.GetRevivedTokens()) > 0 {
			s.note("%s", describeRevived(response))
		}
		if !write.wait || write.dryRun {
			return nil
		}
		if err := s.waitForAllRolls(ctx, response.GetPosition().GetRevision()); err != nil {
			return err
		}
		return s.waitForAgents(ctx, response.GetPosition().GetRevision())
	})
}

func (s *session) restore(ctx context.Context, from io.Reader, options *registryv1.RestoreRequest) (*registryv1.RestoreResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	from, done := s.busyReading("restoring", from)
	defer done()
	stream, err := s.registry.Restore(ctx)
	if err != nil {
		return nil, err
	}
	if err = stream.Send(options); err == nil {
		_, err = io.Copy(serving.PieceWriter(func(data []byte) error { return stream.Send(&registryv1.RestoreRequest{Data: data}) }), from)
	}
	// EOF means that the server has ended the call, and its answer will say why.
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	response, err := stream.CloseAndRecv()
	if err != nil && !options.GetValidateOnly() {
		return nil, withOutcome(err, `all of the backup or none of it was restored; "rattan history" says which`)
	}
	return response, err
}

func describeRestore(response *registryv1.RestoreResponse) string {
	var counts []string
	for _, kind := range slices.Sorted(maps.Keys(response.GetRecords())) {
		if count := response.GetRecords()[kind]; count > 0 {
			counts = append(counts, output.Count(count, output.Line(strings.TrimSuffix(kind, "s"))))
		}
	}
	if len(counts) == 0 {
		counts = []string{"no records"}
	}
	from, replaced := response.GetBackupPosition(), output.Count(response.GetReplacedRecords(), "record")
	text := fmt.Sprintf("the backup is of store %s at revision %d, was taken at %s, and has %s\n",
		output.Line(from.GetStoreId()), from.GetRevision(), response.GetBackupTime().AsTime().Format(time.RFC3339), strings.Join(counts, ", "))
	if now := response.GetPosition(); now != nil {
		return text + fmt.Sprintf("restored it as revision %d, in place of %s\n", now.GetRevision(), replaced)
	}
	return text + fmt.Sprintf("it would replace %s (dry run)\n", replaced)
}

// maxRevivedNames keeps the warning short. With -o json, the reply has them all.
const maxRevivedNames = 10

func describeRevived(response *registryv1.RestoreResponse) string {
	ids, verb := response.GetRevivedTokens(), "brought"
	names := strings.Join(ids[:min(len(ids), maxRevivedNames)], ", ")
	if more := len(ids) - maxRevivedNames; more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	if response.GetPosition() == nil {
		verb = "would bring"
	}
	return fmt.Sprintf(`warning: the restore %s back %s (%s), and this store cannot know what was revoked after the backup; `+
		`read "rattan token list", and repeat each "rattan token revoke NAME" and "rattan ca revoke NAME" since %s`,
		verb, output.Count(len(ids), "token"), names, response.GetBackupTime().AsTime().Format(time.RFC3339))
}
