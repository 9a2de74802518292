// Package cli is the command line: the tree of commands, and how each ends.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/client"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/envflag"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/offline"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/terminal"
	"github.com/rattan-dev/rattan/internal/version"
)

const exitUsage = 2

// Process is what a command gets from the operating system.
type Process struct {
	Args           []string
	Getenv         func(string) string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Run runs a command line until it is done or ctx ends, and returns the exit code.
func Run(ctx context.Context, p Process) int {
	stdout, stderr := terminal.Attach(p.Stdout, p.Stderr, p.Getenv)
	root := newRoot(p.Getenv, stdout)
	// Only a shell's request pays for reading every flag's help.
	if len(p.Args) > 0 && strings.HasPrefix(p.Args[0], cobra.ShellCompRequestCmd) {
		completeFromHelp(root)
	}
	root.SetArgs(doubleDashes(root, p.Args))
	root.SetIn(p.Stdin)
	root.SetErr(stderr)
	// Whatever fails before a command's own work starts is a mistake in the command line.
	understood := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := envflag.Apply(cmd.Flags(), p.Getenv)
		if err == nil {
			err = cmd.ValidateRequiredFlags()
		}
		understood = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(envflag.With(ctx, p.Getenv))
	if err == nil {
		return 0
	}
	code := 1
	if exit, ok := errors.AsType[*client.ExitError](err); ok {
		code, err = exit.Code, exit.Err
	}
	if err != nil {
		_ = terminal.Print(stderr, "rattan: "+output.Paragraph(err.Error())+"\n") // There is nowhere else to say it.
	}
	if !understood {
		fmt.Fprintf(stderr, "See \"%s --help\".\n", cmd.CommandPath())
		return exitUsage
	}
	return code
}

// Tree returns all the commands, to be described and not run.
func Tree() *cobra.Command { return newRoot(func(string) string { return "" }, io.Discard) }

func newRoot(getenv func(string) string, stdout io.Writer) *cobra.Command {
	root := &cobra.Command{
		Use:   "rattan",
		Short: "A control plane for HAProxy fleets and ZooKeeper ensembles",
		Long:  "Rattan is a control plane for HAProxy fleets and ZooKeeper ensembles.",
		Example: examples(
			"rattan dev                                    # start all of it, with demo apps",
			"rattan apply -f examples/shop.yaml --wait     # change records, and wait until that is live",
			"rattan status",
		),
		Version:       fmt.Sprintf("%s %s %s/%s", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH),
		Args:          onlySubcommands,
		RunE:          func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(stdout) // The completion command keeps the writer that it finds when it is made.
	root.SetVersionTemplate("rattan {{.Version}}\n")
	root.SetFlagErrorFunc(suggestFlag)
	addGroup(root, "Clients", append(client.Commands(), offline.ImportCommand(client.ImportBambooCommand(getenv), client.ImportCertificateCommand()))...)
	addGroup(root, "Credentials", accessCommands()...)
	addGroup(root, "Files, with no server", offline.Commands(getenv)...)
	addGroup(root, "Servers", serveCommand(), devCommand(getenv), agentCommand(), bambooCommand(getenv))
	addGroup(root, "One service to a process", validatorCommand(), registryCommand(), rendererCommand(), gatewayCommand())
	root.AddCommand(&cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: examples("rattan version"),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "rattan %s\n", root.Version)
			return err
		},
	})
	addCompletionCommand(root)
	envflag.Document(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}
