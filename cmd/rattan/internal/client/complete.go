package client

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/envflag"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/internal/record"
)

// arguments says what the shell may offer for a command's KIND and ID.
type arguments struct {
	kinds []kind
	// words may stand in a kind's place, and take no id.
	words []string
	// idOnly is for a command that takes an id of its one kind, without the kind's name.
	idOnly bool
	// manyIDs is for a command that takes any number of them.
	manyIDs bool
}

// addCompletions offers kinds for arguments, and the server's ids for arguments and flags.
func (s *session) addCompletions(cmd *cobra.Command, a arguments) {
	for name, k := range map[string]kind{"group": groupKind(), "app": appKind(), "ensemble": ensembleKind(), "source": sourceKind()} {
		// It fails for a flag that the command does not have.
		_ = cmd.RegisterFlagCompletionFunc(name, func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return s.completeID(cmd, k, typed), cobra.ShellCompDirectiveNoFileComp
		})
	}
	if len(a.kinds) > 0 {
		cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			return s.completeArgument(cmd, a, args, typed), cobra.ShellCompDirectiveNoFileComp
		}
	}
}

func (s *session) completeArgument(cmd *cobra.Command, a arguments, args []string, typed string) []string {
	if a.idOnly {
		args = append([]string{a.kinds[0].collection}, args...)
	}
	if len(args) == 0 {
		names := slices.Clone(a.words)
		for _, k := range a.kinds {
			if strings.Contains(cmd.Use, "KIND") {
				names = append(names, k.collection)
			} else {
				names = append(names, k.singular()) // As the usage spells it.
			}
		}
		return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) })
	}
	k, err := findKind(args[0], a.kinds)
	if err != nil || len(args) > 1 && !a.manyIDs {
		return nil
	}
	return slices.DeleteFunc(s.completeID(cmd, k, typed), func(id string) bool { return slices.Contains(args[1:], id) })
}

// completeID offers the first page of ids. A failure offers none, as there is no place to show it.
func (s *session) completeID(cmd *cobra.Command, k kind, typed string) (ids []string) {
	ctx, cancel := context.WithTimeout(cmd.Context(), glance)
	defer cancel()
	cmd.SetContext(ctx)
	cmd.SetErr(io.Discard)
	if k.collection == routeKind().collection || envflag.Apply(cmd.Flags(), envflag.Getenv(ctx)) != nil {
		return nil
	}
	_ = s.run(cmd, func(ctx context.Context) error {
		items, _, err := k.page(ctx, s, &filters{idPrefix: typed}, "")
		for _, item := range items {
			named, _ := item.(record.Message)
			id := named.GetId()
			// An app's id may be typed without its first slash, and a shell shows only what starts as typed.
			if typed != "" && typed[0] != '/' {
				id = strings.TrimPrefix(id, "/")
			}
			if strings.HasPrefix(id, typed) {
				ids = append(ids, output.Line(id))
			}
		}
		return err
	})
	return ids
}
