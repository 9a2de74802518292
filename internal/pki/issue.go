package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

const (
	authorityLife = 10 * 365 * 24 * time.Hour
	// skew lets a machine whose clock is behind take a new certificate.
	skew = time.Hour
)

// Authority issues certificates.
type Authority struct {
	certificate *x509.Certificate
	key         crypto.PrivateKey
}

// NewAuthority makes a CA, and returns it with its certificate and its key as PEM.
func NewAuthority() (_ *Authority, certificate, key []byte, err error) {
	now := time.Now()
	template := &x509.Certificate{
		// Two CAs are trusted side by side while one replaces the other, so their names differ.
		Subject: pkix.Name{CommonName: "Rattan CA " + rand.Text()[:8]}, NotBefore: now.Add(-skew), NotAfter: now.Add(authorityLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	if certificate, key, err = sign(template, nil); err != nil {
		return nil, nil, nil, err
	}
	a, err := parseAuthority(certificate, key)
	return a, certificate, key, err
}

// OpenAuthority reads a CA. The file may hold other CAs after it.
func OpenAuthority(certificatePath, keyPath string) (*Authority, error) {
	certificate, err := ReadPEM(certificatePath)
	if err != nil {
		return nil, err
	}
	key, err := ReadPEM(keyPath)
	if err != nil {
		return nil, err
	}
	a, err := parseAuthority(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("%s with the key %s: %w", certificatePath, keyPath, err)
	}
	return a, nil
}

func parseAuthority(certificate, key []byte) (*Authority, error) {
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, err
	}
	if !pair.Leaf.IsCA {
		return nil, fmt.Errorf("%q is not a CA", pair.Leaf.Subject.CommonName)
	}
	return &Authority{certificate: pair.Leaf, key: pair.PrivateKey}, nil
}

// Request describes a certificate.
type Request struct {
	Name string
	// URI says what it allows.
	URI *url.URL
	// Addresses are the host names and IP addresses of a server. Without any, it is for a client alone.
	Addresses []string
	Life      time.Duration
}

// Issue returns a certificate and its key as one PEM file, so that both are replaced at once.
func (a *Authority) Issue(r Request) ([]byte, error) {
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: r.Name}, URIs: []*url.URL{r.URI}, NotBefore: now.Add(-skew), NotAfter: now.Add(r.Life),
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if template.NotAfter.After(a.certificate.NotAfter) {
		return nil, fmt.Errorf("the certificate would outlive its CA, which ends at %s", a.certificate.NotAfter.Format(time.RFC3339))
	}
	if len(r.Addresses) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, address := range r.Addresses {
		if ip, err := netip.ParseAddr(address); err == nil {
			template.IPAddresses = append(template.IPAddresses, ip.AsSlice())
		} else {
			template.DNSNames = append(template.DNSNames, strings.TrimSuffix(strings.ToLower(address), "."))
		}
	}
	certificate, key, err := sign(template, a)
	return append(certificate, key...), err
}

// sign makes a key and its certificate, which without an authority signs itself.
func sign(template *x509.Certificate, by *Authority) (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if by == nil {
		by = &Authority{certificate: template, key: private}
	}
	if certificate, err = x509.CreateCertificate(rand.Reader, template, by.certificate, private.Public(), by.key); err != nil {
		return nil, nil, err
	}
	if key, err = x509.MarshalPKCS8PrivateKey(private); err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: keyBlock, Bytes: key}), nil
}
