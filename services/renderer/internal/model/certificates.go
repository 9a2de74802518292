package model

import (
	"github.com/rattan-dev/rattan/internal/certs"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// defaultID stands, among the ids of certificates, for each group's default one.
const defaultID = ""

// certificates are the records, and the hosts that have changed hands since the last Render.
type certificates struct {
	certs.Index
	contested map[string]bool
}

func (m *Model) setCertificate(id string, c *registryv1.Certificate) {
	if m.certificates.contested == nil {
		m.certificates.contested = map[string]bool{}
	}
	before := m.certificates.Get(id)
	m.certificates.Set(id, c)
	for _, e := range []*certs.Entry{before, m.certificates.Get(id)} {
		for i := 0; e != nil && i < len(e.Hosts); i++ {
			m.certificates.contested[e.Hosts[i]] = true
		}
	}
	m.dirty[record.Certificates.Name(id)], m.dirty[record.Certificates.Name(defaultID)] = true, true
}

// touchRivals marks the certificates that may have won or lost a host.
func (m *Model) touchRivals() {
	for host := range m.certificates.contested {
		for _, id := range m.certificates.Affected(host) {
			m.dirty[record.Certificates.Name(id)] = true
		}
	}
	m.certificates.contested = nil
}

func (m *Model) certificateSections(group *registryv1.ProxyGroup, id string) []*typesv1.Section {
	if !certs.Terminates(group) {
		return nil
	}
	if id == defaultID {
		return []*typesv1.Section{haproxycfg.DefaultCertificate(group, m.certificates.Default(group))}
	}
	e := m.certificates.Get(id)
	if e == nil || !e.In(group.GetId()) {
		return nil
	}
	if names := m.certificates.Names(group.GetId(), e); len(names) > 0 {
		return []*typesv1.Section{haproxycfg.Certificate(e, names)}
	}
	return nil
}
