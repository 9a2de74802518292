package auth

import (
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/pki"
)

var errNoTokensHere = refuse("an agent knows no tokens; show it a client certificate with the role viewer")

// NewAgentGuard returns the guard of an agent's metrics, which must be readable while the control
// plane is not. So it goes by certificates alone, and knows of no revocation.
func NewAgentGuard(files *pki.Files, log *slog.Logger) (*Guard, error) {
	if files != nil && (files.Own() == nil || !slices.Contains(files.Own().ExtKeyUsage, x509.ExtKeyUsageServerAuth)) {
		return nil, errors.New(`with --tls-ca, --metrics needs a --tls-cert that has this host's address: "rattan ca issue DIR NAME --role agent --addresses HOST ..."`)
	}
	g := NewGuard(Config{TLS: files}, nil, log)
	g.certificatesOnly = true
	g.known.latest.Store(&list{})
	return g, nil
}

// HasLogins reports whether the guard asks who calls.
func (g *Guard) HasLogins() bool { return g.files != nil }

// AuthorizeMetrics refuses the metrics to an admitted caller that may not read the records.
func (g *Guard) AuthorizeMetrics(ctx context.Context) error {
	caller := From(ctx)
	if g.files == nil || slices.Contains(readers, caller.Role) {
		return nil
	}
	return g.refused(caller.Name, status.Errorf(codes.PermissionDenied, "%s has the role %q, and the metrics are for %q", caller.Name, caller.Role, readers))
}
