package describe

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/internal/certs"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// expiryNotice starts just after the 30 days at which ACME clients renew.
const expiryNotice = 28 * 24 * time.Hour

func certificateStatus(s *state.State, id string, findings []*typesv1.Finding) *registryv1.CertificateStatus {
	e := s.Certificates.Get(id)
	if e == nil {
		return &registryv1.CertificateStatus{Findings: findings}
	}
	return &registryv1.CertificateStatus{
		Findings: findings, Hosts: e.Hosts, Groups: groupsServing(s, e),
		StartTime: timestamppb.New(e.Leaf.NotBefore), ExpireTime: timestamppb.New(e.Leaf.NotAfter),
		Issuer: strings.ToValidUTF8(e.Leaf.Issuer.String(), "?"), KeyType: e.Leaf.PublicKeyAlgorithm.String(),
		Fingerprint: fmt.Sprintf("%x", sha256.Sum256(e.Leaf.Raw)),
	}
}

func groupsServing(s *state.State, e *certs.Entry) (ids []string) {
	for group := range s.Groups() {
		if certs.Terminates(group) && e.In(group.GetId()) {
			ids = append(ids, group.GetId())
		}
	}
	return ids
}

// tlsFindings returns what is wrong between a record and the certificates.
func tlsFindings(s *state.State, m record.Message) []*typesv1.Finding {
	switch m := m.(type) {
	case *registryv1.Certificate:
		if e := s.Certificates.Get(m.GetId()); e != nil {
			return slices.Concat(MissingGroups(s, record.NameOf(m), m.GetGroups()), leafFindings(e, time.Now()), useFindings(s, e))
		}
	case *registryv1.ProxyGroup:
		return missingCertificate(s, m)
	case *registryv1.Acl:
		return uncoveredHosts(s, m)
	}
	return nil
}

func leafFindings(e *certs.Entry, now time.Time) (findings []*typesv1.Finding) {
	at := finding.At{Record: record.NameOf(e.Certificate).String(), Field: "pem"}
	const renew = "write a renewed certificate under the same id"
	switch start, end := e.Leaf.NotBefore.Format(time.RFC3339), e.Leaf.NotAfter.Format(time.RFC3339); {
	case now.After(e.Leaf.NotAfter):
		findings = append(findings, finding.CertificateExpired.Warning(at, "the certificate expired at "+end+", and clients refuse it", renew))
	case now.Before(e.Leaf.NotBefore):
		findings = append(findings, finding.CertificateNotYetValid.Warning(at, "the certificate is valid only from "+start+", and until then clients refuse it", "keep the old one until then"))
	case e.Leaf.NotAfter.Sub(now) < expiryNotice:
		findings = append(findings, finding.CertificateExpiring.Warning(at, "the certificate expires at "+end, renew))
	}
	if len(e.Leaf.DNSNames)+len(e.Leaf.IPAddresses) == 0 {
		findings = append(findings, finding.CertificateNoHosts.Warning(at, "the certificate has no subject alternative name, and clients do not look at its common name",
			"have it issued again with its hosts as subjectAltName"))
	}
	return findings
}

func useFindings(s *state.State, e *certs.Entry) (findings []*typesv1.Finding) {
	at := finding.At{Record: record.NameOf(e.Certificate).String()}
	groups := groupsServing(s, e)
	if len(groups) == 0 {
		return []*typesv1.Finding{finding.CertificateUnused.Warning(at, "the certificate is not served: no group that may use it has a TLS listener and no template",
			"give a group's listener tls: true")}
	}
	told := map[*certs.Entry]bool{e: true}
	for _, group := range groups {
		for _, host := range e.Hosts {
			if holder := s.Certificates.Holder(group, host, e); !told[holder] {
				rival := record.NameOf(holder.Certificate).String()
				f := finding.CertificateShadowed.Warning(at, fmt.Sprintf("in group %s, %s is served from %s, which expires no sooner", group, host, rival),
					"delete the one that is no longer needed")
				f.RelatedRecords = []string{rival}
				findings, told[holder] = append(findings, f), true
			}
		}
	}
	return findings
}

func missingCertificate(s *state.State, group *registryv1.ProxyGroup) []*typesv1.Finding {
	id := group.GetDefaultCertificate()
	at := finding.At{Record: record.NameOf(group).String(), Field: "defaultCertificate"}
	var message string
	switch terminates := certs.Terminates(group); {
	case !terminates && id != "" && group.GetTemplate() == "":
		return []*typesv1.Finding{finding.CertificateUnused.Warning(at, "the group has no TLS listener, so this has no effect", "give a listener tls: true")}
	case !terminates:
		return nil
	case s.Certificates.Default(group) == nil:
		at.Field, message = "listeners", "the group has a TLS listener and no certificate, so clients get a placeholder that they refuse"
	case id != "" && s.Certificates.Default(group).GetId() != id:
		message = fmt.Sprintf("the certificate %s does not exist or is not for this group, so %s is the default", id, s.Certificates.Default(group).GetId())
	default:
		return nil
	}
	return []*typesv1.Finding{finding.CertificateMissing.Warning(at, message, "apply a Certificate that the group may use")}
}

func uncoveredHosts(s *state.State, acl *registryv1.Acl) (findings []*typesv1.Finding) {
	for group := range s.Groups() {
		if !certs.Terminates(group) {
			continue
		}
		live := s.Listeners(group, acl)
		if !slices.ContainsFunc(group.GetListeners(), func(l *registryv1.Listener) bool { return l.GetTls() && slices.Contains(live, l.GetName()) }) {
			continue
		}
		hosts, _ := routing.Match(acl)
		for _, host := range hosts {
			if !s.Certificates.Covers(group.GetId(), host) && len(findings) < maxFindings {
				findings = append(findings, finding.HostWithoutCertificate.Warning(finding.At{Record: record.NameOf(acl).String(), Field: "hosts"},
					fmt.Sprintf("no certificate in group %s covers %s, so its TLS clients get one that they refuse", group.GetId(), host),
					"apply a Certificate for the host, or limit the ACL to listeners without TLS"))
			}
		}
	}
	return findings
}
