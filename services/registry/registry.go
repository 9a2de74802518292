// Package registry is the service that owns Rattan's records. It admits writes, derives default
// ACLs, follows orchestrators and feeds changes to renderers.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/rattan-dev/rattan/internal/binding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/telemetry"
	fleetv1 "github.com/rattan-dev/rattan/proto/rattan/fleet/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/agents"
	"github.com/rattan-dev/rattan/services/registry/internal/bamboo"
	"github.com/rattan-dev/rattan/services/registry/internal/check"
	"github.com/rattan-dev/rattan/services/registry/internal/engine"
	"github.com/rattan-dev/rattan/services/registry/internal/rolling"
	"github.com/rattan-dev/rattan/services/registry/internal/sealed"
	"github.com/rattan-dev/rattan/services/registry/internal/server"
	"github.com/rattan-dev/rattan/services/registry/internal/sink"
	"github.com/rattan-dev/rattan/services/registry/internal/source/marathon"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

// Config configures a registry.
type Config struct {
	// DataDir is the folder of the store. It is created if it does not exist.
	DataDir string
	// ZooKeeper, if set, holds the store. DataDir is then optional, and only notes the store's id.
	ZooKeeper *ZooKeeperConfig
	// NewEpoch says that the store was put back from a copy. Its revisions then start a new epoch,
	// so that no renderer or agent takes them for those of the history that was lost.
	NewEpoch bool
	// Rebind, if not empty, is the id of the store to use in place of the one that DataDir is bound to.
	Rebind string
	// Encryption says how certificates' keys are kept.
	Encryption EncryptionConfig
	// Marathon, Nomad and Consul, where set, are followed.
	Marathon *MarathonConfig
	Nomad    *NomadConfig
	Consul   *ConsulConfig
	// Bamboo, if set, makes the registry stand in for Bamboo. It then needs Marathon and no DataDir.
	Bamboo *BambooConfig
	// Log defaults to slog.Default().
	Log *slog.Logger
}

// MarathonConfig says how to reach a Marathon.
type MarathonConfig struct {
	// Endpoints are the URLs of its masters.
	Endpoints []string
	// User and Password are for basic auth.
	User, Password string
	// CAFile replaces the system's roots. CertFile and KeyFile are a client certificate.
	CAFile, CertFile, KeyFile string
	// SkipVerify accepts any server certificate.
	SkipVerify bool
	// ResyncInterval is the time between full reads, and Timeout the most that one request may
	// take. Zero means the default.
	ResyncInterval, Timeout time.Duration
	// IDPrefix, such as "/east", goes in front of the ids of its apps and tasks.
	IDPrefix string
}

// Service is a registry.
type Service struct {
	store   store.Store
	bound   *binding.Binding
	server  *server.Server
	agents  *agents.Hub
	sources []orchestrator
	// feeds follow what is not an orchestrator. An error of one stops the registry.
	feeds []func(context.Context) error
}

// New opens the store, and reads it whole unless it is in ZooKeeper. Run closes it.
func New(cfg Config, validator grpc.ClientConnInterface) (*Service, error) {
	log := cmp.Or(cfg.Log, slog.Default())
	if cfg.DataDir == "" && cfg.Bamboo == nil && cfg.ZooKeeper == nil {
		return nil, errors.New("no data folder is given")
	}
	s := &Service{}
	keys, err := sealed.ReadKeyring(cfg.Encryption.KeyFile)
	if err != nil {
		return nil, err
	}
	if s.sources, err = newOrchestrators(cfg, log); err != nil {
		return nil, err
	}
	if s.bound, err = binding.Open("registry", cfg.DataDir, cfg.Rebind); err != nil {
		return nil, err
	}
	if s.store, err = openStore(cfg, log); err != nil {
		return nil, err
	}
	kept := &sealed.Store{Store: s.store, Keys: keys, DropUnreadable: cfg.Encryption.KeyLost}
	e, err := engine.New(context.Background(), kept.ForEngine(), s.bound, log)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("read the store in %s, which was left as it is: %w", cfg.DataDir, err), s.store.Close())
	}
	if err := s.startEncryption(e, kept, log); err != nil {
		return nil, errors.Join(err, s.store.Close())
	}
	s.agents = agents.NewHub(e, log)
	s.server = &server.Server{Engine: e, Keys: keys, Validator: check.Sharing(validatorv1.NewValidatorServiceClient(validator)), Sinks: map[string]*sink.Sink{}}
	s.server.Rolls = &rolling.Driver{Engine: e, Agents: s.agents.View, Log: log}
	s.feeds = append(s.feeds, s.server.Rolls.Run)
	for _, o := range s.sources {
		s.server.Sinks[o.ID()] = sink.New(o.ID(), o.prefix, e, s.server.Validator, log)
		s.server.Sinks[o.ID()].WarnOfUnencrypted(o.Endpoints())
	}
	s.server.Services = &bamboo.Services{Engine: e, Judge: bamboo.Judge{Validator: s.server.Validator}}
	if cfg.Bamboo != nil {
		return s, s.standInForBamboo(cfg.Bamboo, log)
	}
	if cfg.ZooKeeper != nil {
		s.feeds = append(s.feeds, s.agents.Share)
		return s, nil
	}
	view := e.View()
	log.Info("store opened", "dir", cfg.DataDir, "id", view.Head.ID, "revision", view.Head.Revision, "apps", view.Count(record.Apps))
	return s, nil
}

func newMarathon(cfg *MarathonConfig, standIn *BambooConfig, log *slog.Logger) (*marathon.Source, error) {
	standIn = cmp.Or(standIn, &BambooConfig{})
	return marathon.New(marathon.Config{
		CallbackURL: standIn.CallbackURL, OnEvent: standIn.OnMarathonEvent,
		Endpoints: cfg.Endpoints, User: cfg.User, Password: cfg.Password,
		CAFile: cfg.CAFile, CertFile: cfg.CertFile, KeyFile: cfg.KeyFile, SkipVerify: cfg.SkipVerify,
		ResyncInterval: cfg.ResyncInterval, Timeout: cfg.Timeout, Log: log,
	})
}

// Register adds the service to a gRPC server.
func (s *Service) Register(registrar grpc.ServiceRegistrar) {
	registrar = s.server.WithFreshReads(registrar)
	registryv1.RegisterRegistryServiceServer(registrar, s.server)
	fleetv1.RegisterFleetServiceServer(registrar, s.agents)
}

// Binding returns the store that the registry is bound to, for a renderer in its process to share.
func (s *Service) Binding() *binding.Binding { return s.bound }

// Trouble implements serving.Troubled.
func (s *Service) Trouble() error { return s.server.Engine.View().Err }

// Run takes writes and follows the sources until ctx ends, and then closes the store. The
// registry is ready once it has read the store: a source that is down only makes its stored records stale.
func (s *Service) Run(ctx context.Context, ready func()) error {
	telemetry.From(ctx).Collect(telemetry.Registry, (&meter{server: s.server, started: time.Now()}).read)
	feeds, ctx := errgroup.WithContext(ctx)
	feeds.Go(func() error { return s.server.Engine.Run(ctx) })
	var followers sync.WaitGroup
	for _, follower := range s.sources {
		followers.Go(func() { s.server.Sinks[follower.ID()].Follow(ctx, follower) })
	}
	for _, feed := range s.feeds {
		feeds.Go(func() error { return feed(ctx) })
	}
	for view := s.server.Engine.View(); ctx.Err() == nil; view = s.server.Engine.View() {
		if view.Err == nil {
			ready()
			break
		}
		select {
		case <-view.Outdated:
		case <-ctx.Done():
		}
	}
	followers.Wait()
	return errors.Join(feeds.Wait(), s.store.Close())
}
