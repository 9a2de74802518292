package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// typos is how many letters a word may be off, and still be guessed.
const typos = 2

// suggestFlag adds the nearest flag to the complaint about an unknown one.
func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	// The flag may be right, and the command before it mistyped.
	if words := cmd.Flags().Args(); cmd.HasSubCommands() && cmd.Use == cmd.Name() && len(words) > 0 {
		return onlySubcommands(cmd, words)
	}
	// Cobra guesses only commands, so the flags pose as some.
	flags := &cobra.Command{}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		flags.AddCommand(&cobra.Command{Use: flag.Name, Run: func(*cobra.Command, []string) {}})
	})
	return fmt.Errorf("%w%s", err, guess(flags, "--", unknown.GetSpecifiedName()))
}

// onlySubcommands is the Args of a command that has nothing but others below it.
func onlySubcommands(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return fmt.Errorf("unknown command %q for %q%s", args[0], cmd.CommandPath(), guess(cmd, "", args[0]))
}

func guess(parent *cobra.Command, dashes, typed string) string {
	for distance := 1; distance <= typos; distance++ {
		parent.SuggestionsMinimumDistance = distance
		if names := parent.SuggestionsFor(typed); len(names) > 0 {
			return "; did you mean " + dashes + strings.Join(names, " or "+dashes) + "?"
		}
	}
	return ""
}

// examples is the Example of a command.
func examples(lines ...string) string { return "  " + strings.Join(lines, "\n  ") }
