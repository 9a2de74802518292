package client

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

func confirmCommand() *cobra.Command {
	var heldApps int32
	cmd := &cobra.Command{
		Use:     "confirm SOURCE",
		Short:   "Remove the apps that were held when a source suddenly lost them",
		Example: "  rattan confirm marathon --held-apps 42",
		Args:    expectArgs(1, 1),
	}
	cmd.Flags().Int32Var(&heldApps, "held-apps", 0, "remove them only if exactly `N` are held, as status showed")
	return connectedWithIDs(cmd, arguments{kinds: []kind{sourceKind()}, idOnly: true}, func(ctx context.Context, s *session, args []string) error {
		response, err := s.registry.ConfirmRemoval(ctx, &registryv1.ConfirmRemovalRequest{Id: args[0], HeldApps: heldApps})
		if err != nil {
			return err
		}
		if s.format != output.Tabular {
			return s.print(s.format.Message(response))
		}
		return s.print(fmt.Sprintf("removed %s of %s\n", output.Count(response.GetRemovedApps(), "held app"), output.Line(args[0])), nil)
	})
}
