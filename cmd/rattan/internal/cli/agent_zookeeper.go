package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/agent"
)

func zookeeperAgentCommand() *cobra.Command {
	d := newAgent("zookeeper --ensemble ID --id N --dir DIR", "Run one member of an ensemble. ZooKeeper keeps running when the agent stops")
	d.cmd.Example = examples("rattan agent zookeeper --ensemble main --id 1 --dir ./zk --jvm-flags=-Xmx4g")
	server := d.addressFlag("server", defaultGRPC, "the gRPC `ADDR[,ADDR]` of the server, or of the renderer where it runs alone")
	d.addRebindFlag()
	var cfg agent.ZooKeeperConfig
	d.requiredFlag(&cfg.Ensemble, "ensemble", "the `ID` of the ensemble")
	d.requiredFlag(&cfg.Dir, "dir", "the `DIR` for zoo.cfg, java.env, zookeeper.pid, zookeeper.log and by default the data")
	flags := d.cmd.Flags()
	flags.Uint32Var(&cfg.ID, "id", 0, "the member's id `N`, which is its myid (required)")
	_ = d.cmd.MarkFlagRequired("id") // It fails only for a flag that does not exist.
	flags.StringVar(&cfg.DataDir, "data-dir", "", "the `DIR` of the snapshots and myid (default what zoo.cfg in --dir says, else its folder data)")
	flags.StringVar(&cfg.DataLogDir, "data-log-dir", "", "the `DIR` of the transaction logs (default what zoo.cfg in --dir says, else --data-dir)")
	flags.StringVar(&cfg.Java, "java", "", "the Java `PROGRAM` (default java on PATH)")
	flags.StringVar(&cfg.Classpath, "classpath", "", "the class `PATH` of ZooKeeper (default Debian's)")
	flags.StringVar(&cfg.JVMFlags, "jvm-flags", "", "further `FLAGS` for the JVM, such as \"-Xmx4g\"")
	flags.StringVar(&cfg.RestartCommand, "restart-command", "", "run no JVM, and have this shell `COMMAND` start and restart the server")
	flags.StringVar(&cfg.StopCommand, "stop-command", "", "with --restart-command, the shell `COMMAND` that stops the server")
	flags.DurationVar(&cfg.StartTimeout, "start-timeout", 0, "how long the server may take to serve, and a command to end (default 2m)")
	return d.command(func(ctx context.Context) error {
		renderer, err := d.dial(server)
		if err != nil {
			return err
		}
		cfg.Rebind, cfg.Log = d.Rebind, d.Log
		return agent.RunZooKeeper(ctx, cfg, renderer)
	})
}
