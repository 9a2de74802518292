package server

import (
	"context"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// PutBambooService implements RegistryService.
func (s *Server) PutBambooService(ctx context.Context, r *registryv1.PutBambooServiceRequest) (*registryv1.PutBambooServiceResponse, error) {
	response, err := s.Services.Put(ctx, r)
	return response, toStatus(err)
}

// DeleteBambooService implements RegistryService.
func (s *Server) DeleteBambooService(ctx context.Context, r *registryv1.DeleteBambooServiceRequest) (*registryv1.DeleteBambooServiceResponse, error) {
	return &registryv1.DeleteBambooServiceResponse{}, toStatus(s.Services.Delete(ctx, r.GetId(), r.GetEtag()))
}
