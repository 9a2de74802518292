// Package renderer is the service that turns the registry's records into files, streams them to
// agents, and knows what each agent runs.
package renderer

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/rattan-dev/rattan/internal/binding"
	"github.com/rattan-dev/rattan/internal/telemetry"
	fleetv1 "github.com/rattan-dev/rattan/proto/rattan/fleet/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
	"github.com/rattan-dev/rattan/services/renderer/internal/fleet"
	"github.com/rattan-dev/rattan/services/renderer/internal/journey"
	"github.com/rattan-dev/rattan/services/renderer/internal/pipeline"
	"github.com/rattan-dev/rattan/services/renderer/internal/server"
)

// Config configures a renderer.
type Config struct {
	// Rendered, if set, is called after each pass over a group that has a template. It says whether
	// the output changed, or the template failed. It must not block.
	Rendered func(changed, failed bool)
	// Replaces says that a template's first output replaces a config that works and that another
	// template made, so it may break fewer apps before the template is blamed.
	Replaces bool
	// Binding is the store that it may serve. By default that is the first which it finds in use.
	Binding *binding.Binding
	// MaxStreamAge is the longest that an agent stays before it chooses a renderer again, so that
	// one that was restarted gets its share. The default is an hour.
	MaxStreamAge time.Duration
	// Log defaults to slog.Default().
	Log *slog.Logger
}

// Service is a renderer. It stores nothing, so it can be restarted at any time.
type Service struct {
	id       string
	journeys *journey.Log
	pipeline *pipeline.Pipeline
	server   *server.Server
	peers    fleetv1.FleetServiceClient
	stop     context.CancelFunc
}

// New returns a renderer. The registry and the validator need not be up yet.
func New(cfg Config, registry, validator grpc.ClientConnInterface) *Service {
	log := cmp.Or(cfg.Log, slog.Default())
	records, files := registryv1.NewRegistryServiceClient(registry), feed.New()
	running, stop := context.WithCancel(context.Background())
	rendering := pipeline.New(records, validatorv1.NewValidatorServiceClient(validator), files, log)
	rendering.Outputs, rendering.Rendered = validatorv1.NewOutputServiceClient(validator), cfg.Rendered
	rendering.Replaces = cfg.Replaces
	rendering.Binding = cmp.Or(cfg.Binding, binding.New("renderer"))
	id, journeys := newID(), journey.NewLog(log)
	s := &Service{
		id: id, journeys: journeys,
		pipeline: rendering, peers: fleetv1.NewFleetServiceClient(registry),
		server: &server.Server{
			Registry: records, Outputs: rendering.Outputs, Feed: files, Fleet: fleet.New(id, cmp.Or(cfg.MaxStreamAge, time.Hour), files, log),
			Previewing: make(chan struct{}, 1), Running: running,
		},
		stop: stop,
	}
	rendering.Journeys, s.server.Fleet.Journeys = journeys, journeys
	return s
}

var notInID = regexp.MustCompile(`^[^A-Za-z0-9]+|[^A-Za-z0-9._-]`)

func newID() string {
	host, _ := os.Hostname() // The suffix alone tells renderers apart.
	return fmt.Sprintf("%.100s-%s", cmp.Or(notInID.ReplaceAllString(host, ""), "renderer"), strings.ToLower(rand.Text()[:6]))
}

// Register adds the service to a gRPC server.
func (s *Service) Register(registrar grpc.ServiceRegistrar) {
	rendererv1.RegisterRendererServiceServer(registrar, s.server)
}

// Trouble implements serving.Troubled.
func (s *Service) Trouble() error { return s.server.Fleet.Trouble() }

// Run follows the registry until ctx ends. It calls ready once it has read the registry whole,
// even if that is empty.
func (s *Service) Run(ctx context.Context, ready func()) error {
	s.journeys.ReportTo(telemetry.From(ctx))
	telemetry.From(ctx).Collect(telemetry.Renderer, s.readMetrics)
	var sharing sync.WaitGroup
	defer sharing.Wait()
	defer s.stop()
	sharing.Go(func() { s.server.Fleet.Share(ctx, s.peers) })
	s.pipeline.Run(ctx, ready)
	return nil
}
