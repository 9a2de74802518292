package cli

import (
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addCompletionCommand adds cobra's, with examples in place of its long instructions.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	cmd, _, _ := root.Find([]string{"completion"}) // It was just added.
	cmd.Short = "Print the script by which a shell completes commands, flags, kinds and ids"
	cmd.Long = cmd.Short + ".\nIds come from the server that the flags typed so far, or their variables, name."
	cmd.Example = examples("source <(rattan completion bash)")
	load := map[string]string{
		"bash":       "source <(rattan completion bash)     # needs the package bash-completion",
		"zsh":        `rattan completion zsh > "${fpath[1]}/_rattan"`,
		"fish":       "rattan completion fish > ~/.config/fish/completions/rattan.fish",
		"powershell": "rattan completion powershell | Out-String | Invoke-Expression",
	}
	for _, shell := range cmd.Commands() {
		shell.Short, shell.Long, shell.Example = "Print the completion script for "+shell.Name(), "", examples(load[shell.Name()])
	}
}

var (
	takesPath = regexp.MustCompile(`\b(FILE|DIR|ZOO_CFG|PROGRAM|PATH)\b`)
	// choices finds the list before the variable in a flag's help, as in "the format: text or json".
	choices = regexp.MustCompile(`(?:^|: | are | is )((?:[a-z]+, )*[a-z]+ or [a-z]+)(?: \(required\))? \[\$`)
)

// completeFromHelp completes what has no completion of its own by what its help says: the values
// that it lists, or folders, or files, or nothing.
func completeFromHelp(cmd *cobra.Command) {
	if cmd.ValidArgsFunction == nil && !takesPath.MatchString(strings.Split(cmd.Use, " -")[0]) {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		placeholder, usage := pflag.UnquoteUsage(flag)
		complete := cobra.NoFileCompletions
		switch listed := choices.FindStringSubmatch(usage); {
		case placeholder == "DIR":
			complete = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
		case placeholder == "", takesPath.MatchString(placeholder):
			return
		case listed != nil:
			complete = cobra.FixedCompletions(strings.Split(strings.Replace(listed[1], " or ", ", ", 1), ", "), cobra.ShellCompDirectiveNoFileComp)
		}
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // It fails for a flag that has its own.
	})
	for _, child := range cmd.Commands() {
		completeFromHelp(child)
	}
}
