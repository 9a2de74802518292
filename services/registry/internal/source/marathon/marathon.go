// Package marathon follows Marathon 1.4 and later.
//
// Events only say which apps to read again; every record comes from a read.
package marathon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rattan-dev/rattan/services/registry/internal/source"
)

const (
	sourceID              = "marathon"
	defaultResyncInterval = 30 * time.Second
	defaultTimeout        = 15 * time.Second
)

// Config says how to reach Marathon.
type Config struct {
	// Endpoints are the URLs of one Marathon cluster. One may carry its own user and password.
	Endpoints      []string
	User, Password string
	// CAFile replaces the system's roots. CertFile and KeyFile are a client certificate.
	CAFile, CertFile, KeyFile string
	SkipVerify                bool
	// ResyncInterval is the time between full reads, and Timeout the most that one request may
	// take. Zero means the default.
	ResyncInterval, Timeout time.Duration
	// CallbackURL, if set, is where Marathon 1.4 is asked to post its events, in place of the
	// event stream. Whoever serves it calls Refresh.
	CallbackURL string
	// OnEvent, if set, is called for each event of the stream, and must not block.
	OnEvent func()
	Log     *slog.Logger
}

// Source is a source.Source for one Marathon cluster.
type Source struct {
	client *client
	log    *slog.Logger
	pace   pace

	callbackURL string
	onEvent     func()
	refresh     chan struct{}
}

// pace holds the source's intervals.
type pace struct {
	resync time.Duration
	// readiness is the time between reads of an app that waits for a readiness check.
	readiness time.Duration
	// idle is how long the stream may carry no byte. Marathon sends a blank line every 10 s.
	idle time.Duration
	// firstRetry and lastRetry bound the wait after a failure.
	firstRetry, lastRetry time.Duration
}

func (p pace) backoff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: p.firstRetry, MaxInterval: p.lastRetry, Multiplier: 2, RandomizationFactor: 0.3,
	}
}

// New checks the configuration and reads its files. It does not call Marathon.
func New(cfg Config) (*Source, error) {
	if cfg.ResyncInterval < 0 || cfg.Timeout < 0 {
		return nil, errors.New("marathon: neither the resync interval nor the timeout may be negative")
	}
	client, err := newClient(cfg)
	if err != nil {
		return nil, fmt.Errorf("marathon: %w", err)
	}
	return &Source{
		client: client, callbackURL: cfg.CallbackURL, onEvent: cfg.OnEvent, refresh: make(chan struct{}, 1),
		log: cmp.Or(cfg.Log, slog.Default()).With("source", sourceID),
		pace: pace{
			resync: cmp.Or(cfg.ResyncInterval, defaultResyncInterval), readiness: time.Second, idle: 35 * time.Second,
			firstRetry: 100 * time.Millisecond, lastRetry: 5 * time.Second,
		},
	}, nil
}

// ID returns "marathon".
func (*Source) ID() string { return sourceID }

// Endpoints implements source.Source.
func (s *Source) Endpoints() (all []source.Endpoint) {
	for _, e := range s.client.endpoints {
		endpoint := source.Endpoint{URL: e.url}
		if e.login != nil {
			endpoint.Credential = "password"
		}
		all = append(all, endpoint)
	}
	return all
}

// Run feeds the sink until ctx ends, and returns once its goroutines have stopped.
func (s *Source) Run(ctx context.Context, sink source.Sink) {
	defer s.client.http.CloseIdleConnections()
	events := newEventStream(s.client, s.log, s.pace)
	var streaming sync.WaitGroup
	defer streaming.Wait()
	events.onEvent = s.onEvent
	streaming.Go(func() { s.relayRefreshes(ctx, events) })
	if s.callbackURL != "" {
		streaming.Go(func() { s.subscribe(ctx) })
	} else {
		streaming.Go(func() { events.run(ctx) })
	}
	newFollower(s, events, sink).run(ctx)
}
