package server

import (
	"context"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// PromoteProxyGroup implements RegistryService.
func (s *Server) PromoteProxyGroup(ctx context.Context, r *registryv1.PromoteProxyGroupRequest) (*registryv1.PromoteProxyGroupResponse, error) {
	result, err := s.Rolls.Promote(ctx, r.GetId())
	if err != nil {
		return nil, toStatus(err)
	}
	if result.State.Group(r.GetId()) == nil {
		return nil, notFound(record.Groups.Name(r.GetId()))
	}
	response := &registryv1.PromoteProxyGroupResponse{Revision: int64(result.State.Head.Revision)}
	for _, change := range result.Changes {
		if change.Name.Kind == record.Baselines {
			response.Promoted++
		}
	}
	return response, nil
}

// wrapBaseline shows the record in a baseline as it would be shown by itself.
func wrapBaseline(baseline *registryv1.Baseline, wrap func(record.Message) *registryv1.Record) *registryv1.Record {
	if before := record.Unwrap(baseline.GetBefore()); before != nil {
		baseline = record.Shallow(baseline)
		baseline.Before = wrap(before)
	}
	return record.Wrap(baseline)
}
