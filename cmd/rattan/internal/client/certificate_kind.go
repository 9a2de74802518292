package client

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

func certificateKind() kind {
	return kind{
		collection: string(record.Certificates), alias: "cert",
		filters: []string{"id-prefix", "with-findings"},
		heading: []string{"CERTIFICATE", "HOSTS", "KEY", "EXPIRES", "GROUPS", "FINDINGS"},
		page: func(ctx context.Context, s *session, f *filters, token string) ([]proto.Message, string, error) {
			page, err := s.registry.ListCertificates(ctx, &registryv1.ListCertificatesRequest{PageToken: token, IdPrefix: f.idPrefix, WithFindings: f.withFindings})
			return messages(page.GetCertificates()), page.GetNextPageToken(), err
		},
		get: func(ctx context.Context, s *session, id string) (proto.Message, error) {
			return s.registry.GetCertificate(ctx, &registryv1.GetCertificateRequest{Id: id})
		},
		remove: func(ctx context.Context, s *session, id string, d *deletion) (*registryv1.DeleteResponse, error) {
			return s.registry.DeleteCertificate(ctx, &registryv1.DeleteCertificateRequest{Id: id, Etag: d.etag, ValidateOnly: d.dryRun})
		},
	}
}

func certificateCells(c *registryv1.Certificate) []string {
	status := c.GetStatus()
	return []string{c.GetId(), listCell(status.GetHosts()), status.GetKeyType(), status.GetExpireTime().AsTime().Format(time.DateOnly), listCell(status.GetGroups())}
}
