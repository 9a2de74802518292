package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// clientFlags are those that every command which calls a server has, and that are listed once.
var clientFlags = []string{"server", "renderer", "insecure", "tls-ca", "tls-cert", "tls-key", "token", "token-file", "timeout", "output"}

const clientHeading = "Flags of every client"

func commandsPage(root *cobra.Command) *page {
	p := newPage("the commands in cmd/rattan", "Commands",
		"This is what `rattan COMMAND --help` prints. [cli.md](../cli.md) is the guide. A flag wins over its variable.")
	commands, index := below(root), [][]string{{"Command", "Does"}}
	for _, cmd := range commands {
		index = append(index, []string{link(cmd.CommandPath(), "", cmd.CommandPath()), prose(cmd.Short)})
	}
	p.table(index)
	p.block("## " + clientHeading)
	p.table(flagRows(commands[slices.IndexFunc(commands, isClient)], func(name string) bool { return slices.Contains(clientFlags, name) }))
	for _, cmd := range commands {
		p.block("## " + cmd.CommandPath())
		p.block(code(cmd.Parent().CommandPath() + " " + cmd.Use))
		if cmd.Long == "" {
			cmd.Long = cmd.Short + "."
		}
		p.block(prose(cmd.Long))
		p.block("```sh" + strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n") + "\n```")
		p.table(flagRows(cmd, func(name string) bool { return !isClient(cmd) || !slices.Contains(clientFlags, name) }))
		if isClient(cmd) {
			p.block("It has the " + link("flags of every client", "", clientHeading) + ".")
		}
	}
	return p
}

func below(parent *cobra.Command) (all []*cobra.Command) {
	for _, cmd := range parent.Commands() {
		all = append(append(all, cmd), below(cmd)...)
	}
	return all
}

func isClient(cmd *cobra.Command) bool {
	return !slices.ContainsFunc(clientFlags, func(name string) bool { return cmd.Flags().Lookup(name) == nil })
}

func flagRows(cmd *cobra.Command, wanted func(name string) bool) [][]string {
	rows := [][]string{{"Flag", "Meaning", "Variable"}}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || !wanted(flag.Name) {
			return
		}
		placeholder, usage := pflag.UnquoteUsage(flag)
		usage, variable, _ := strings.Cut(strings.TrimSuffix(usage, "]"), " [$")
		name := strings.TrimSpace("--" + flag.Name + " " + strings.ToUpper(placeholder))
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		if usage = prose(usage); !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
			usage += " (default " + code(flag.DefValue) + ")"
		}
		rows = append(rows, []string{code(name), usage, code(variable)})
	})
	return rows
}
