package nomad

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/services/registry/internal/source/catalog"
)

func (s *session) Read(ctx context.Context, name catalog.Name, _ bool) (catalog.Service, error) {
	if !s.follows(name.Namespace) {
		return catalog.Service{}, nil // stored while other namespaces were followed
	}
	registrations, _, err := s.client.Services().Get(name.Service, in(ctx, name.Namespace))
	if err != nil {
		return catalog.Service{}, refusal(err)
	}
	if registrations == nil || slices.Contains(registrations, nil) {
		return catalog.Service{}, fmt.Errorf("the answer for the service %.100q is not Nomad's", name.Service)
	}
	// Without this, a registry that starts would take every task out until its poll.
	var polls errgroup.Group
	polls.SetLimit(pollsAtOnce)
	for _, r := range registrations {
		if s.allocations.needsResults(r.AllocID) {
			polls.Go(func() error {
				s.readChecks(ctx, r.AllocID)
				return ctx.Err()
			})
		}
	}
	if err := polls.Wait(); err != nil {
		return catalog.Service{}, err
	}

	var service catalog.Service
	for _, r := range registrations {
		state, checksUnknown := s.allocations.stateFor(r.AllocID, name)
		service.Instances = append(service.Instances, catalog.Instance{
			Key: []string{r.AllocID, fmt.Sprint(r.Port)}, Created: r.CreateIndex, Host: r.Address, Port: r.Port, State: state, Tags: r.Tags, Weight: 1,
		})
		if checksUnknown && len(service.Findings) == 0 {
			service.Findings = append(service.Findings, finding.NomadChecksUnknown.Unknown(finding.At{},
				fmt.Sprintf("the checks of the allocation %s cannot be read; their last results stand, or else its deployment's", r.AllocID),
				"see that Nomad's servers can reach its client: nomad alloc checks "+r.AllocID))
		}
	}
	s.allocations.setRegistered(name, registrations)
	return service, nil
}
