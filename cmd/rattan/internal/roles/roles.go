// Package roles wires the services into processes: all in one, or one each.
package roles

import (
	"context"
	"fmt"
	"log/slog"
	"net"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/rattan-dev/rattan/gateway"
	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/binding"
	"github.com/rattan-dev/rattan/internal/haproxyexec"
	"github.com/rattan-dev/rattan/internal/serving"
	"github.com/rattan-dev/rattan/internal/version"
	"github.com/rattan-dev/rattan/services/registry"
	"github.com/rattan-dev/rattan/services/renderer"
	"github.com/rattan-dev/rattan/services/validator"
)

// Config is the settings of all the services. Each role reads those that concern it.
type Config struct {
	DataDir      string
	ZooKeeper    *registry.ZooKeeperConfig
	Encryption   registry.EncryptionConfig
	NewEpoch     bool
	Rebind       string
	Marathon     *registry.MarathonConfig
	Nomad        *registry.NomadConfig
	Consul       *registry.ConsulConfig
	HAProxy      string
	AllowedHosts []string
	Insecure     bool
	Access       auth.Config
	Log          *slog.Logger
	// Metrics, if set, is where a role without a gateway serves /metrics.
	Metrics net.Listener
}

// Peers are the connections to the services that run elsewhere.
type Peers struct {
	Registry, Renderer, Validator grpc.ClientConnInterface
}

func (c Config) logFor(service string) *slog.Logger { return c.Log.With("service", service) }

func (c Config) newValidator() (*validator.Service, error) {
	// The validator can do without HAProxy, but a program that was named and is not there is a slip.
	if c.HAProxy != "" {
		if _, err := haproxyexec.Find(c.HAProxy); err != nil {
			return nil, fmt.Errorf("--haproxy: %w", err)
		}
	}
	return validator.New(validator.Config{HAProxy: c.HAProxy, Log: c.logFor("validator")})
}

func (c Config) newRegistry(peers Peers) (*registry.Service, error) {
	return registry.New(registry.Config{
		DataDir: c.DataDir, ZooKeeper: c.ZooKeeper, Encryption: c.Encryption, NewEpoch: c.NewEpoch, Rebind: c.Rebind,
		Marathon: c.Marathon, Nomad: c.Nomad, Consul: c.Consul, Log: c.logFor("registry"),
	}, peers.Validator)
}

func (c Config) newRenderer(peers Peers, bound *binding.Binding) *renderer.Service {
	return renderer.New(renderer.Config{Binding: bound, Log: c.logFor("renderer")}, peers.Registry, peers.Validator)
}

func (c Config) newGateway(peers Peers) (*gateway.Gateway, error) {
	return gateway.New(gateway.Config{Access: c.Access, Insecure: c.Insecure, AllowedHosts: c.AllowedHosts, Log: c.logFor("gateway")}, peers.Registry, peers.Renderer, peers.Validator)
}

// announce logs the addresses that were really bound, as pairs of protocol and address.
func (c Config) announce(addresses ...any) {
	c.Log.Info("listening", append(addresses, "logins", c.Access.TLS != nil, "version", version.String())...)
}

func (c Config) serveAlone(ctx context.Context, listener net.Listener, peers Peers, service serving.Service, inside ...net.Listener) error {
	c.announce("grpc", listener.Addr().String())
	guard := auth.NewGuard(c.Access, peers.Registry, c.Log)
	return BesideMetrics(ctx, c, guard, func(ctx context.Context) error {
		return serving.ServeGated(ctx, c.Log, guard, append(inside, listener), service)
	})
}

// inside is a way into the process's own server, for a part of it that has a role.
type inside struct {
	listener net.Listener
	conn     *grpc.ClientConn
}

func newInside(role auth.Role) (inside, error) {
	listener, conn, err := serving.InProcess()
	if err != nil {
		return inside{}, fmt.Errorf("connect the services: %w", err)
	}
	return inside{auth.Inside(listener, role), conn}, nil
}

func (i inside) peers() Peers { return Peers{Registry: i.conn, Renderer: i.conn, Validator: i.conn} }

func (i inside) close() { _, _ = i.conn.Close(), i.listener.Close() }

// Validator runs the validator until ctx ends.
func Validator(ctx context.Context, c Config, listener net.Listener, peers Peers) error {
	service, err := c.newValidator()
	if err != nil {
		return err
	}
	return c.serveAlone(ctx, listener, peers, service)
}

// Registry runs the registry until ctx ends.
func Registry(ctx context.Context, c Config, listener net.Listener, peers Peers) error {
	self, err := newInside(auth.Service)
	if err != nil {
		return err
	}
	defer self.close()
	service, err := c.newRegistry(peers)
	if err != nil {
		return err
	}
	return c.serveAlone(ctx, listener, self.peers(), service, self.listener)
}

// Renderer runs the renderer until ctx ends.
func Renderer(ctx context.Context, c Config, listener net.Listener, peers Peers) error {
	bound, err := binding.Open("renderer", c.DataDir, c.Rebind)
	if err != nil {
		return err
	}
	return c.serveAlone(ctx, listener, peers, c.newRenderer(peers, bound))
}

// Gateway runs the gateway until ctx ends.
func Gateway(ctx context.Context, c Config, listener net.Listener, peers Peers) error {
	rest, err := c.newGateway(peers)
	if err != nil {
		return err
	}
	c.announce("http", listener.Addr().String())
	return rest.Serve(ctx, listener)
}

// All runs the four services until ctx ends. They still call each other through gRPC, but in memory.
func All(ctx context.Context, c Config, grpcListener, httpListener net.Listener) error {
	services, err := newInside(auth.Service)
	if err != nil {
		return err
	}
	defer services.close()
	// The gateway has a way in of its own, on which it has only the rights of its clients.
	front, err := newInside(auth.Gateway)
	if err != nil {
		return err
	}
	defer front.close()
	peers := services.peers()
	checker, err := c.newValidator()
	if err != nil {
		return err
	}
	rest, err := c.newGateway(front.peers())
	if err != nil {
		return err
	}
	// The store is opened last, since only a registry that has run closes it.
	records, err := c.newRegistry(peers)
	if err != nil {
		return err
	}
	c.announce("grpc", grpcListener.Addr().String(), "http", httpListener.Addr().String())
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		listeners := []net.Listener{grpcListener, services.listener, front.listener}
		return serving.ServeGated(ctx, c.Log, auth.NewGuard(c.Access, peers.Registry, c.Log), listeners, checker, records, c.newRenderer(peers, records.Binding()))
	})
	group.Go(func() error { return rest.Serve(ctx, httpListener) })
	return group.Wait()
}
