package haproxycfg

import (
	"crypto/ed25519"
	"crypto/sha1" //nolint:gosec // Only to know a certificate by what HAProxy shows of it.
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/rattan-dev/rattan/internal/certs"
	"github.com/rattan-dev/rattan/internal/pki"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const (
	// CertificatesDir holds the files of certificates and of authorities, and nothing else.
	CertificatesDir = "rattan-certs"
	// CertificateList is rendered empty. The agent adds a line for each section of a certificate.
	// It sorts after the files that it names, and so is written after them.
	CertificateList = "sni.list"
	// DefaultCertificateFile is first in the list. HAProxy cannot be told at run time to use
	// another file as its default, so this one's content changes.
	DefaultCertificateFile = CertificatesDir + "/default.pem"
	// NoName is the name of a certificate that is served only as the default.
	NoName = "!*"

	certificatesKey       = "5-tls/"
	defaultCertificateKey = certificatesKey + "1-default"
	namedCertificatesKey  = certificatesKey + "2-certificate/"
)

func certificateList(group *registryv1.ProxyGroup) []*typesv1.Section {
	if !certs.Terminates(group) {
		return nil
	}
	return []*typesv1.Section{{
		Key: certificatesKey + "0-list", File: CertificateList,
		Text: "# FILE HOSTS: the agent adds a line for each file in " + CertificatesDir + "/, with the hosts that the file starts with.\n",
	}}
}

// Certificate renders a certificate for some names. The file is named after its content, so a
// replacement is loaded beside the old one, and no handshake finds neither.
func Certificate(e *certs.Entry, names []string) *typesv1.Section {
	s := certificateSection(record.NameOf(e.Certificate), e, names)
	s.Key = namedCertificatesKey + e.GetId()
	s.File = fmt.Sprintf("%s/%s.%.8x.pem", CertificatesDir, strings.ReplaceAll(e.GetId(), "/", "+"), sha256.Sum256([]byte(s.GetMaskedText())))
	return s
}

// DefaultCertificate renders what a group gives clients that no other certificate is for. With no
// entry that is a placeholder, since HAProxy does not listen without one.
func DefaultCertificate(group *registryv1.ProxyGroup, e *certs.Entry) *typesv1.Section {
	from := record.NameOf(group)
	if e == nil {
		e = placeholder()
	} else {
		from = record.NameOf(e.Certificate)
	}
	s := certificateSection(from, e, []string{NoName})
	s.Key, s.File = defaultCertificateKey, DefaultCertificateFile
	return s
}

func certificateSection(from record.Name, e *certs.Entry, names []string) *typesv1.Section {
	public := CertificateHeading(from.String(), names) + e.GetPem()
	return &typesv1.Section{
		Record: from.String(), Text: public + e.GetKey(), MaskedText: public + "# key: " + routing.Mask + "\n",
		Facts: pack(&haproxyv1.Certificate{Names: names, Fingerprint: fmt.Sprintf("%X", sha1.Sum(e.Leaf.Raw))}), //nolint:gosec // See the import.
	}
}

// CertificateHeading spells the comment that a certificate's file starts with.
func CertificateHeading(from string, names []string) string {
	return "# " + from + ": " + strings.Join(names, " ") + "\n"
}

// placeholder is the same on every renderer. Its key is no secret: it names no host, so it vouches for nothing.
func placeholder() *certs.Entry {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	leaf := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "Rattan has no certificate for this listener"},
		NotBefore: time.Unix(0, 0), NotAfter: time.Unix(0, 0),
	}
	// Ed25519 takes no randomness, and neither call can fail on these constants.
	leaf.Raw, _ = x509.CreateCertificate(nil, leaf, leaf, key.Public(), key)
	text, _ := pki.KeyPEM(key)
	return &certs.Entry{Certificate: &registryv1.Certificate{Pem: pki.CertificatesPEM(leaf), Key: text}, Leaf: leaf}
}
