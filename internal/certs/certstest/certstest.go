// Package certstest makes certificates for tests.
package certstest

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/rattan-dev/rattan/internal/pki"
)

// Day is 24 hours.
const Day = 24 * time.Hour

// RSAKey returns one key to all callers, since making it is slow.
var RSAKey = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })

// Spec describes a certificate. By default it has a new P-256 key, lasts a year and signs itself.
type Spec struct {
	Name  string
	Hosts []string
	Key   crypto.Signer
	// Life is how long from now it ends, and Start how long from now it begins.
	Life, Start time.Duration
	IsCA        bool
	Issuer      *Issued
	Signature   x509.SignatureAlgorithm
}

// Issued is a certificate and its key.
type Issued struct {
	*x509.Certificate
	Key    crypto.Signer
	Issuer *Issued
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Issue makes a certificate.
func Issue(spec Spec) *Issued {
	now := time.Now().Truncate(time.Hour)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: spec.Name}, DNSNames: spec.Hosts, SignatureAlgorithm: spec.Signature,
		NotBefore: now.Add(cmp.Or(spec.Start, -100*Day)), NotAfter: now.Add(cmp.Or(spec.Life, 365*Day)),
		IsCA: spec.IsCA, BasicConstraintsValid: true,
	}
	if spec.Key == nil {
		spec.Key = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	}
	by := cmp.Or(spec.Issuer, &Issued{Certificate: template, Key: spec.Key})
	signed := must(x509.CreateCertificate(rand.Reader, template, by.Certificate, spec.Key.Public(), by.Key))
	return &Issued{Certificate: must(x509.ParseCertificate(signed)), Key: spec.Key, Issuer: spec.Issuer}
}

// For makes a certificate that signs itself.
func For(name string, hosts ...string) *Issued { return Issue(Spec{Name: name, Hosts: hosts}) }

// PEM spells the certificate alone.
func (i *Issued) PEM() string { return pki.CertificatesPEM(i.Certificate) }

// Chain spells the certificate and its issuers, but for the root.
func (i *Issued) Chain() string {
	if i.Issuer == nil || i.Issuer.Issuer == nil {
		return i.PEM()
	}
	return i.PEM() + i.Issuer.Chain()
}

// KeyPEM spells the key as PKCS #8.
func (i *Issued) KeyPEM() string { return must(pki.KeyPEM(i.Key)) }

// Secret is a line of KeyPEM that no other text has.
func (i *Issued) Secret() string { return strings.Split(i.KeyPEM(), "\n")[1] }

// Pair is the certificate as a server takes it.
func (i *Issued) Pair() tls.Certificate {
	return must(tls.X509KeyPair([]byte(i.Chain()), []byte(i.KeyPEM())))
}

// Manifest is a Certificate with the chain and the key, and with any further fields.
func (i *Issued) Manifest(id string, fields ...string) string {
	return Manifest(id, i.Chain()+i.KeyPEM(), fields...)
}

// Manifest is a Certificate with a text as its pem.
func Manifest(id, pem string, fields ...string) string {
	return fmt.Sprintf(`{kind: Certificate, id: %s, pem: %q, %s}`, id, pem, strings.Join(fields, ", "))
}
