package cli

import (
	"context"
	"errors"
	"net"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/client"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/roles"
	"github.com/rattan-dev/rattan/internal/auth"
)

const (
	defaultGRPC      = client.DefaultServer
	defaultHTTP      = "127.0.0.1:7401"
	defaultRenderer  = "127.0.0.1:7402"
	defaultValidator = "127.0.0.1:7403"
)

func serveCommand() *cobra.Command {
	d := newServer("serve {--data DIR | --store zk://HOST,HOST/PATH}", "Run the registry, renderer, validator and gateway in one process", auth.Service)
	d.cmd.Example = examples(
		"rattan serve --data ./data",
		"rattan serve --data ./data --marathon http://marathon.example.com:8080",
		"rattan serve --store zk://zk1,zk2,zk3/rattan --grpc :7400 --http :7401 --tls-ca pki/ca.pem --tls-cert pki/server.pem",
	)
	grpcAddress, httpAddress := d.grpcFlag(defaultGRPC), d.httpFlag()
	d.addStoreFlags()
	d.addHAProxyFlag()
	d.addAllowHostFlag()
	sources := addSourceFlags(d.cmd.Flags())
	return d.command(func(ctx context.Context) (err error) {
		if err = sources.configure(&d.Config); err != nil {
			return err
		}
		grpcListener, err := d.listen(ctx, grpcAddress)
		if err != nil {
			return err
		}
		httpListener, err := d.listen(ctx, httpAddress)
		if err != nil {
			return err
		}
		return roles.All(ctx, d.Config, grpcListener, httpListener)
	})
}

// role is one service in a process of its own. It has no address for a service that it does not call.
type role struct {
	own, registry, renderer, validator *address
	run                                func(context.Context, roles.Config, net.Listener, roles.Peers) error
}

func (d *daemon) runRole(ctx context.Context, r role) error {
	registry, registryErr := d.dial(r.registry)
	renderer, rendererErr := d.dial(r.renderer)
	validator, validatorErr := d.dial(r.validator)
	if err := errors.Join(registryErr, rendererErr, validatorErr); err != nil {
		return err
	}
	listener, err := d.listen(ctx, r.own)
	if err != nil {
		return err
	}
	return r.run(ctx, d.Config, listener, roles.Peers{Registry: registry, Renderer: renderer, Validator: validator})
}

func validatorCommand() *cobra.Command {
	d := newServer("validator", "Run the validator, which checks records and rendered files", auth.Service)
	d.cmd.Example = examples("rattan validator --grpc 127.0.0.1:7403")
	r := role{run: roles.Validator, own: d.grpcFlag(defaultValidator)}
	d.addMetricsFlag()
	r.registry = d.addressFlag("registry", defaultGRPC, "with --tls-ca, the gRPC `ADDR[,ADDR]` of the registry, which has the tokens")
	d.addHAProxyFlag()
	return d.command(func(ctx context.Context) error {
		if d.Access.TLS == nil {
			r.registry = nil
		}
		return d.runRole(ctx, r)
	})
}

func registryCommand() *cobra.Command {
	d := newServer("registry {--data DIR | --store zk://HOST,HOST/PATH}", "Run the registry, which owns the records", auth.Service)
	d.cmd.Example = examples("rattan registry --data ./data --validator 127.0.0.1:7403")
	r := role{run: roles.Registry, own: d.grpcFlag(defaultGRPC), validator: d.peerFlag("validator", defaultValidator)}
	d.addMetricsFlag()
	d.addStoreFlags()
	sources := addSourceFlags(d.cmd.Flags())
	return d.command(func(ctx context.Context) (err error) {
		if err = sources.configure(&d.Config); err != nil {
			return err
		}
		return d.runRole(ctx, r)
	})
}

func rendererCommand() *cobra.Command {
	d := newServer("renderer", "Run the renderer, which makes the files and streams them to agents", auth.Service)
	d.cmd.Example = examples("rattan renderer --registry 127.0.0.1:7400 --validator 127.0.0.1:7403")
	r := role{
		run: roles.Renderer, own: d.grpcFlag(defaultRenderer),
		registry: d.peerFlag("registry", defaultGRPC), validator: d.peerFlag("validator", defaultValidator),
	}
	d.cmd.Flags().StringVar(&d.DataDir, "data", "", "a `DIR` in which to note the store's id, so that another is refused after a restart too")
	d.addRebindFlag()
	d.addMetricsFlag()
	return d.command(func(ctx context.Context) error { return d.runRole(ctx, r) })
}

func gatewayCommand() *cobra.Command {
	d := newServer("gateway", "Run the gateway, which serves the other three as REST", auth.Gateway)
	d.cmd.Example = examples("rattan gateway --registry 127.0.0.1:7400 --renderer 127.0.0.1:7402 --validator 127.0.0.1:7403")
	r := role{
		run: roles.Gateway, own: d.httpFlag(), registry: d.peerFlag("registry", defaultGRPC),
		renderer: d.peerFlag("renderer", defaultRenderer), validator: d.peerFlag("validator", defaultValidator),
	}
	d.addAllowHostFlag()
	return d.command(func(ctx context.Context) error { return d.runRole(ctx, r) })
}
