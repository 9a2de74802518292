package nomad

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/source/catalog"
)

// Each of the two rounds of polls has these limits to itself.
const (
	pollsPerSecond = 100
	pollsAtOnce    = 4
)

const (
	waitingPause = 500 * time.Millisecond
	passingPause = 2 * time.Second
)

// pollWaiting polls the allocations that are new or failing.
func (s *session) pollWaiting(ctx context.Context) error {
	return s.poll(ctx, s.allocations.waitingIDs, waitingPause, s.allocations.unread)
}

// pollPassing polls the others that have checks.
func (s *session) pollPassing(ctx context.Context) error {
	return s.poll(ctx, s.allocations.checkedIDs, passingPause, nil)
}

func (s *session) poll(ctx context.Context, due func() []string, pause time.Duration, sooner <-chan struct{}) error {
	limiter := rate.NewLimiter(pollsPerSecond, pollsPerSecond)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-sooner:
		case <-time.After(pause):
		}
		var round errgroup.Group
		round.SetLimit(pollsAtOnce)
		for _, id := range due() {
			round.Go(func() error {
				if err := limiter.Wait(ctx); err != nil {
					return err
				}
				s.readChecks(ctx, id)
				return nil
			})
		}
		if err := round.Wait(); err != nil {
			return err
		}
	}
}

// readChecks takes a failure for the client's. If it is the servers', the stream ends as well.
func (s *session) readChecks(ctx context.Context, id string) {
	checks, err := s.client.Allocations().Checks(id, in(ctx, catalog.DefaultNamespace))
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		s.allocations.setResults(id, nil)
		return
	}
	states := map[string]registryv1.Task_State{}
	for _, check := range checks {
		state := registryv1.Task_STATE_UNHEALTHY
		switch check.Status {
		case "success":
			state = registryv1.Task_STATE_RUNNING
		case "pending":
			state = registryv1.Task_STATE_STARTING
		}
		// The enum goes from running through starting to unhealthy.
		states[check.Service] = max(states[check.Service], state)
	}
	s.allocations.setResults(id, states)
}
