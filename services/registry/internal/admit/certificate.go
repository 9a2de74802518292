package admit

import (
	"cmp"

	"github.com/rattan-dev/rattan/internal/certs"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/describe"
)

// normalizeCertificate parts the key from the chain. What cannot be read stays for the validator to refuse.
func normalizeCertificate(c *registryv1.Certificate) {
	c.Status = nil
	if chain, key, fault := certs.Settle(c); fault == nil {
		c.Pem, c.Key = chain, key
	}
}

// wholeCertificate fills in the stored chain or key where a write has none. Only then can it be
// known that the two belong together.
func (t *txn) wholeCertificate(name record.Name, c *registryv1.Certificate) *registryv1.Certificate {
	if c.GetPem() != "" && c.GetKey() != "" {
		return c
	}
	stored, _ := t.Get(name).(*registryv1.Certificate)
	whole := record.Shallow(c)
	whole.Pem, whole.Key = cmp.Or(c.GetPem(), stored.GetPem()), cmp.Or(c.GetKey(), stored.GetKey())
	if whole.GetPem() == stored.GetPem() && whole.GetKey() == stored.GetKey() && stored != nil {
		return whole
	}
	const fix = "put the certificate, its intermediates and its key in pem"
	switch chain, key, fault := certs.Settle(whole); {
	case fault != nil:
		t.refusals = append(t.refusals, fault)
	case chain == "":
		t.refuse(finding.CertificateInvalid, name, "pem", "there is no certificate, and none is stored to keep", fix)
	case key == "":
		t.refuse(finding.CertificateInvalid, name, "pem", "there is no key, and none is stored to keep", fix)
	default:
		whole.Pem, whole.Key = chain, key
	}
	return whole
}

func (t *txn) checkCertificateGroups() {
	for _, name := range t.touchedNames(record.Certificates) {
		if c, ok := t.Get(name).(*registryv1.Certificate); ok {
			t.refusals = append(t.refusals, describe.MissingGroups(t.State, name, c.GetGroups())...)
		}
	}
}
