package catalog

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"github.com/rattan-dev/rattan/services/registry/internal/source"
)

// Source is a source.Source that runs one session after another.
type Source struct {
	id      string
	link    *Link
	open    func(*Changes) Session
	refresh chan struct{}
}

// NewSource returns a source whose sessions come from open.
func NewSource(id string, link *Link, open func(*Changes) Session) *Source {
	return &Source{id: id, link: link, open: open, refresh: make(chan struct{}, 1)}
}

// ID implements source.Source.
func (s *Source) ID() string { return s.id }

// Endpoints implements source.Source.
func (s *Source) Endpoints() (all []source.Endpoint) {
	credential := ""
	if s.link.Token != "" || s.link.TokenFile != "" {
		credential = "token"
	}
	for _, u := range s.link.endpoints {
		all = append(all, source.Endpoint{URL: u, Credential: credential})
	}
	return all
}

// Refresh implements source.Source.
func (s *Source) Refresh() { Signal(s.refresh) }

// Run implements source.Source.
func (s *Source) Run(ctx context.Context, sink source.Sink) {
	defer s.link.transport.CloseIdleConnections()
	retry := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, MaxInterval: 5 * time.Second, Multiplier: 2, RandomizationFactor: 0.3}
	for {
		began := time.Now()
		err := s.runSession(ctx, sink)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, ErrStartOver) {
			s.link.Log.Info("reading everything again", "source", s.id, "reason", err)
		} else if !errors.Is(err, errNotStored) {
			sink.Stale(s.link.failOver(err))
		}
		// A session that fails at once after its first read must not read everything in a loop.
		if time.Since(began) > 2*retry.MaxInterval {
			retry.Reset()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(retry.NextBackOff()):
		}
	}
}

func (s *Source) runSession(ctx context.Context, sink source.Sink) error {
	changes := newChanges()
	f := &follower{source: s, session: s.open(changes), changes: changes, sink: sink, known: map[Name]*known{}}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return f.session.Watch(ctx) })
	group.Go(func() error { return f.run(ctx) })
	return group.Wait()
}
