// Package envflag gives every flag an environment variable.
package envflag

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const scopeAnnotation = "rattan-scope"

type getenvKey struct{}

// With gives a command line its environment.
func With(ctx context.Context, getenv func(string) string) context.Context {
	return context.WithValue(ctx, getenvKey{}, getenv)
}

// Getenv is the reverse of With.
func Getenv(ctx context.Context) func(string) string {
	getenv, _ := ctx.Value(getenvKey{}).(func(string) string)
	return getenv
}

// Scope puts the command's name into the variables of some of its flags. It is for flags whose
// name means something else on another command: RATTAN_GROUP is for an agent, and must not hide
// records from "rattan get" on the same machine.
func Scope(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cmd.Flags().Lookup(name).Annotations = map[string][]string{scopeAnnotation: {cmd.Name()}}
	}
}

func variable(flag *pflag.Flag) string {
	name := flag.Name
	if scope := flag.Annotations[scopeAnnotation]; len(scope) > 0 {
		name = scope[0] + "-" + name
	}
	return "RATTAN_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// Document names each variable in the help of a command and of those below it.
func Document(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { flag.Usage += " [$" + variable(flag) + "]" })
	for _, child := range cmd.Commands() {
		Document(child)
	}
}

// Apply sets the flags that the command line left alone from the variables that are not empty.
func Apply(flags *pflag.FlagSet, getenv func(string) string) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		if value := getenv(variable(flag)); value != "" && !flag.Changed && flag.Name != "help" && flag.Name != "version" {
			if err := flags.Set(flag.Name, value); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", variable(flag), err))
			}
		}
	})
	return errors.Join(errs...)
}
