package cli

import (
	"context"
	"errors"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/demo"
)

func devCommand(getenv func(string) string) *cobra.Command {
	d := newDaemon("dev", "Run a server, an agent, HAProxy and demo apps, and print what to try")
	d.cmd.Example = examples(
		"rattan dev",
		"rattan dev --data ./demo --proxy 127.0.0.1:8000",
	)
	grpcAddress, httpAddress := d.grpcFlag(defaultGRPC), d.httpFlag()
	proxyAddress := d.addressFlag("proxy", "127.0.0.1:8080", "the `ADDR` on which HAProxy takes requests")
	d.cmd.Flags().StringVar(&d.DataDir, "data", "", "keep the records and HAProxy's files under `DIR` (default a temporary folder)")
	d.addHAProxyFlag()
	d.addAllowHostFlag()
	return d.command(func(ctx context.Context) (err error) {
		// Otherwise a reader that leaves, as head does, would end the process with HAProxy running.
		brokenPipes := make(chan os.Signal, 1)
		signal.Notify(brokenPipes, syscall.SIGPIPE)
		defer signal.Stop(brokenPipes)

		cfg := demo.Config{
			Config: d.Config, Out: d.cmd.OutOrStdout(), Program: os.Args[0],
			CurlHasProxy: getenv("http_proxy")+getenv("all_proxy")+getenv("ALL_PROXY") != "",
		}
		if cfg.GRPC, err = d.listenOrMove(ctx, grpcAddress); err != nil {
			return err
		}
		if cfg.HTTP, err = d.listenOrMove(ctx, httpAddress); err != nil {
			return err
		}
		if cfg.Proxy, err = d.listenOrMove(ctx, proxyAddress); err != nil {
			return err
		}
		return demo.Run(ctx, cfg)
	})
}

// listenOrMove takes a free port in place of a default one that is busy.
func (d *daemon) listenOrMove(ctx context.Context, a *address) (net.Listener, error) {
	listener, err := d.listen(ctx, a)
	if errors.Is(err, syscall.EADDRINUSE) && !d.cmd.Flags().Changed(a.flag) {
		d.Log.Info("the default address is busy, so a free port is used", "flag", "--"+a.flag, "busy", a.value)
		return d.listen(ctx, &address{flag: a.flag, value: "127.0.0.1:0"})
	}
	return listener, err
}
