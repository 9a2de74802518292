package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/agent"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/client"
	"github.com/rattan-dev/rattan/internal/record"
)

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "agent",
		Short:   "Run the sidecar that keeps a program in step with the records",
		Example: examples("rattan agent haproxy --group default --dir ./edge", "rattan agent zookeeper --ensemble main --id 1 --dir ./zk"),
		Args:    onlySubcommands,
		RunE: func(*cobra.Command, []string) error {
			return &client.ExitError{Code: exitUsage, Err: errors.New("name the program, as in: rattan agent haproxy --dir DIR")}
		},
	}
	cmd.AddCommand(haproxyAgentCommand(), zookeeperAgentCommand())
	return cmd
}

func haproxyAgentCommand() *cobra.Command {
	d := newAgent("haproxy --dir DIR", "Run HAProxy for a proxy group. HAProxy keeps running when the agent stops")
	d.cmd.Example = examples(
		"rattan agent haproxy --group default --dir ./edge",
		"rattan agent haproxy --dir ./edge --server rattan-1:7400,rattan-2:7400 --tls-ca pki/ca.pem --tls-cert pki/agent.pem",
	)
	server := d.addressFlag("server", defaultGRPC, "the gRPC `ADDR[,ADDR]` of the server, or of the renderer where it runs alone")
	d.addHAProxyFlag()
	d.addRebindFlag()
	var cfg agent.HAProxyConfig
	d.requiredFlag(&cfg.Dir, "dir", "the `DIR` for haproxy.cfg, its maps, haproxy.pid and master.sock")
	flags := d.cmd.Flags()
	flags.StringVar(&cfg.Group, "group", "default", "the `ID` of the proxy group")
	flags.StringVar(&cfg.ID, "id", "", "the agent's `ID`, unique in its group (default the host's name and a hash of DIR)")
	flags.StringVar(&cfg.MasterSocket, "master-socket", "", "attach to the HAProxy whose master socket is at `PATH`, and never start one")
	flags.IntVar(&cfg.Spares, "spares", 100, "keep `N` spare backends, or more in a large group, which new apps take without a reload; 0 for none")
	flags.DurationVar(&cfg.AuditInterval, "audit-interval", 0, "the time between comparisons of HAProxy's state with the desired one (default 30s)")
	flags.DurationVar(&cfg.ReloadInterval, "reload-interval", 0, "the least time between reloads, after a burst of five (default 1s)")
	return d.command(func(ctx context.Context) error {
		if err := record.CheckID(record.Groups, cfg.Group); err != nil {
			return fmt.Errorf("--group is not the id of a group: %w", err)
		}
		if cfg.Spares < 0 || cfg.AuditInterval < 0 || cfg.ReloadInterval < 0 {
			return errors.New("--spares, --audit-interval and --reload-interval cannot be negative")
		}
		if cfg.Spares == 0 {
			cfg.Spares = -1 // To the agent, 0 means the default.
		}
		renderer, err := d.dial(server)
		if err != nil {
			return err
		}
		cfg.Program, cfg.Rebind, cfg.Log = d.HAProxy, d.Rebind, d.Log
		return agent.RunHAProxy(ctx, cfg, renderer)
	})
}
