package server

import (
	"context"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
)

// GetCertificate implements RegistryService.
func (s *Server) GetCertificate(_ context.Context, r *registryv1.GetCertificateRequest) (*registryv1.Certificate, error) {
	return get[*registryv1.Certificate](s, record.Certificates.Name(r.GetId()))
}

// PutCertificate implements RegistryService.
func (s *Server) PutCertificate(ctx context.Context, r *registryv1.PutCertificateRequest) (*registryv1.Certificate, error) {
	return put(ctx, s, r, r.GetCertificate())
}

// UpdateCertificate implements RegistryService.
func (s *Server) UpdateCertificate(ctx context.Context, r *registryv1.UpdateCertificateRequest) (*registryv1.Certificate, error) {
	return update(ctx, s, r, r.GetCertificate())
}

// DeleteCertificate implements RegistryService.
func (s *Server) DeleteCertificate(ctx context.Context, r *registryv1.DeleteCertificateRequest) (*registryv1.DeleteResponse, error) {
	return s.delete(ctx, admit.Delete{Name: record.Certificates.Name(r.GetId()), Etag: r.GetEtag()}, r.GetValidateOnly())
}

// ListCertificates implements RegistryService.
func (s *Server) ListCertificates(_ context.Context, r *registryv1.ListCertificatesRequest) (*registryv1.ListCertificatesResponse, error) {
	in := s.Engine.View().State
	all := func(*registryv1.Certificate) bool { return true }
	page, next, err := listing[*registryv1.Certificate]{kind: record.Certificates, request: r, matches: all}.page(s, in)
	return &registryv1.ListCertificatesResponse{Certificates: page, NextPageToken: next, Revision: int64(in.Head.Revision)}, err
}
