package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/client"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/login"
	"github.com/rattan-dev/rattan/internal/auth"
)

func accessCommands() []*cobra.Command {
	return []*cobra.Command{
		parentCommand("ca", "Make a CA, and issue and revoke certificates", "rattan ca init pki --addresses rattan.example.com", append(login.CACommands(), client.RevocationCommands()...)),
		parentCommand("token", "Create, list and revoke tokens", "rattan token create dashboard --role viewer", client.TokenCommands()),
		client.WhoamiCommand(),
	}
}

func parentCommand(use, short, example string, children []*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Example: examples(example), Args: onlySubcommands, RunE: func(*cobra.Command, []string) error {
		return &client.ExitError{Code: exitUsage, Err: fmt.Errorf("name one of the commands that \"rattan %s --help\" lists", use)}
	}}
	cmd.AddCommand(children...)
	return cmd
}

// newAgent is newDaemon with the flags by which an agent logs in.
func newAgent(use, short string) *daemon {
	d := newDaemon(use, short)
	d.heapGrowth = agentHeapGrowth
	d.login.AddTLS(d.cmd.Flags())
	d.login.AddToken(d.cmd.Flags())
	d.addMetricsFlag()
	return d
}

// newServer is newDaemon with the flags for TLS and limits. Its certificate must have the role.
func newServer(use, short string, role auth.Role) *daemon {
	d := newDaemon(use, short)
	d.role = role
	d.login.AddTLS(d.cmd.Flags())
	d.cmd.Flags().IntVar(&d.Access.MaxRate, "max-rate", auth.DefaultMaxRate, "refuse one caller more than `N` calls a second")
	d.cmd.Flags().IntVar(&d.Access.MaxStreams, "max-streams", auth.DefaultMaxStreams, "refuse one caller more than `N` open calls and streams")
	return d
}

func (d *daemon) openCredentials() (err error) {
	if d.client, err = d.login.Open(d.Insecure, d.Log); err != nil || d.role == "" {
		return err
	}
	switch d.Access.TLS = d.client.TLS; {
	case d.Access.MaxRate < 1 || d.Access.MaxStreams < 1:
		return errors.New("--max-rate and --max-streams must be above 0")
	case d.Access.TLS == nil:
		return nil
	case d.Access.TLS.Own() == nil:
		return errors.New("with --tls-ca a server needs --tls-cert; \"rattan ca init\" makes both")
	}
	_, grant, err := auth.Subject(d.Access.TLS.Own())
	if err == nil && grant.Role != d.role {
		err = fmt.Errorf("the certificate has the role %s, and \"rattan %s\" needs one with the role %s", grant.Role, d.cmd.Name(), d.role)
	}
	if err != nil {
		return fmt.Errorf("--tls-cert: %w", err)
	}
	return nil
}
