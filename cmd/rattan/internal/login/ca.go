package login

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/pki"
	"github.com/rattan-dev/rattan/internal/routing"
)

const (
	caFile, caKeyFile = "ca.pem", "ca.key"
	defaultLife       = Life(365 * day)
)

// CACommands returns the commands that make a CA and certificates. They need no server.
func CACommands() []*cobra.Command { return []*cobra.Command{initCommand(), issueCommand()} }

// issuing is what both commands are told of the certificates to make.
type issuing struct {
	addresses []string
	life      Life
	// agentsServe says that the addresses are those of an agent, and not of the servers beside it.
	agentsServe bool
}

func (i *issuing) addFlags(cmd *cobra.Command) {
	i.life = defaultLife
	cmd.Flags().StringSliceVar(&i.addresses, "addresses", nil, "the `HOST[,HOST]` names and IP addresses by which servers are reached, besides localhost")
	cmd.Flags().Var(&i.life, "ttl", "how long a certificate lasts")
}

func (i *issuing) issue(ca *pki.Authority, name string, grant auth.Grant) ([]byte, error) {
	request := pki.Request{Name: name, URI: grant.URI(name), Life: time.Duration(i.life)}
	for _, address := range i.addresses {
		if err := routing.CheckAddress(strings.TrimPrefix(address, "*.")); err != nil {
			return nil, fmt.Errorf("--addresses has %.255q: %w", address, err)
		}
	}
	if grant.Role.IsServer() {
		request.Addresses = append(slices.Clone(i.addresses), "localhost", "127.0.0.1", "::1")
	} else if i.agentsServe {
		request.Addresses = i.addresses
	}
	return ca.Issue(request)
}

func initCommand() *cobra.Command {
	var i issuing
	cmd := &cobra.Command{
		Use:     "init DIR",
		Short:   "Make a CA and the first certificates: for servers, a gateway, an admin and agents",
		Example: "  rattan ca init pki --addresses rattan.example.com,10.0.0.5",
		Args:    exactArgs(1),
	}
	i.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ca, certificate, key, err := pki.NewAuthority()
		if err != nil {
			return err
		}
		files := []file{{caKeyFile, key, "the CA's key, which issues anything; no server needs it"}, {caFile, certificate, "--tls-ca, everywhere"}}
		for _, first := range []struct {
			name, use string
			grant     auth.Grant
		}{
			{"server", "serve, registry, renderer and validator", auth.Grant{Role: auth.Service}},
			{"gateway", "a gateway that runs alone", auth.Grant{Role: auth.Gateway}},
			{"admin", "an admin", auth.Grant{Role: auth.Admin}},
			{"agent", "the agents of the group default", auth.Grant{Role: auth.Agent, Target: "groups/default"}},
		} {
			text, err := i.issue(ca, first.name, first.grant)
			if err != nil {
				return err
			}
			files = append(files, file{first.name + ".pem", text, "--tls-cert of " + first.use})
		}
		return save(cmd, args[0], files, false)
	}
	return cmd
}

func issueCommand() *cobra.Command {
	var (
		i       issuing
		allowed GrantFlags
		renew   bool
	)
	cmd := &cobra.Command{
		Use:     "issue DIR NAME --role ROLE",
		Short:   "Issue a certificate from the CA in DIR, as DIR/NAME.pem",
		Example: "  rattan ca issue pki shop-team --role editor --prefix /shop\n  rattan ca issue pki registry-2 --role service --addresses 10.0.0.6",
		Args:    exactArgs(2),
	}
	i.addFlags(cmd)
	allowed.Add(cmd, "viewer, editor, agent, admin, service or gateway")
	cmd.Flags().BoolVar(&renew, "renew", false, "write over DIR/NAME.pem; the old certificate works until it expires")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir, name := args[0], args[1]
		grant, err := allowed.Grant(cmd)
		switch err = errors.Join(err, auth.CheckName(name)); {
		case err != nil:
			return err
		case strings.EqualFold(name+".pem", caFile):
			return fmt.Errorf("%s is the CA's own file; choose another name", caFile)
		case len(i.addresses) > 0 && !grant.Role.IsServer() && grant.Role != auth.Agent:
			return errors.New("--addresses is for the roles service and gateway, and for an agent that serves --metrics")
		}
		ca, err := pki.OpenAuthority(filepath.Join(dir, caFile), filepath.Join(dir, caKeyFile))
		if err != nil {
			return fmt.Errorf("read the CA that \"rattan ca init\" makes: %w", err)
		}
		i.agentsServe = true
		text, err := i.issue(ca, name, grant)
		if err != nil {
			return err
		}
		return save(cmd, dir, []file{{name + ".pem", text, fmt.Sprintf("--tls-cert of certificate:%s, %s", name, grant)}}, renew)
	}
	return cmd
}

type file struct {
	name string
	text []byte
	use  string
}

func save(cmd *cobra.Command, dir string, files []file, overwrite bool) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, f := range files {
		if _, err := os.Lstat(filepath.Join(dir, f.name)); !overwrite && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s exists, so nothing was written; to replace a certificate, use \"rattan ca issue --renew\"", filepath.Join(dir, f.name))
		}
	}
	rows := [][]string{{"FILE", "USE"}}
	for _, f := range files {
		path, mode := filepath.Join(dir, f.name), fs.FileMode(0o600)
		if f.name == caFile {
			mode = 0o644
		}
		if err := renameio.WriteFile(path, f.text, mode); err != nil {
			return err
		}
		rows = append(rows, []string{path, f.use})
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), output.Table(rows))
	return err
}

func exactArgs(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return fmt.Errorf("expected %s %s", cmd.Parent().CommandPath(), cmd.Use)
		}
		return nil
	}
}
