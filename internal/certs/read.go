// Package certs says what a Certificate record means: whether it can be served, for which hosts,
// and which of several a host gets. The registry, the renderer and the validator must agree on these.
package certs

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/pki"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const (
	// OpenSSL refuses less at its usual security level, and Go's clients more.
	leastRSABits, mostRSABits = 2048, 8192
	leastCurveBits            = 256
	// mostHosts leaves half of a line of HAProxy's list for exceptions.
	mostHosts = 1000
)

// Settle returns a record's chain and key in the one form that is stored, or else what is wrong
// with them. Either is empty if the record leaves it out.
func Settle(c *registryv1.Certificate) (chain, key string, fault *typesv1.Finding) {
	fail := func(code finding.Code, field, message, fix string) (string, string, *typesv1.Finding) {
		return "", "", code.Error(finding.At{Record: fmt.Sprintf("%.300s", record.NameOf(c)), Field: field}, message, fix)
	}
	field := "pem"
	bundle, err := pki.ParseBundle(c.GetPem())
	if err == nil && bundle.Key == nil && c.GetKey() != "" && c.GetKey() != routing.Mask {
		var apart pki.Bundle
		if apart, err = pki.ParseBundle(c.GetKey()); err == nil && apart.Key == nil {
			err = errors.New("it has no key")
		}
		field, bundle.Key = "key", apart.Key
	}
	if err == nil && bundle.Key != nil {
		key, err = pki.KeyPEM(bundle.Key)
	}
	switch {
	case errors.Is(err, pki.ErrEncryptedKey):
		return fail(finding.CertificateInvalid, field, err.Error(), `take the passphrase off with "openssl pkey -in FILE"`)
	case err != nil:
		return fail(finding.CertificateInvalid, field, err.Error(), `give the text of the PEM files, not their names; in YAML, under "`+field+`: |"`)
	case len(bundle.Certificates) == 0:
		return "", key, nil
	}
	ordered := order(bundle)
	if leaf := ordered[0]; bundle.Key != nil && !bundle.Matches(leaf) {
		return fail(finding.CertificateKeyMismatch, field, fmt.Sprintf("the key does not match the certificate of %s", Subject(leaf)), "give the key that the certificate was issued for")
	} else if n := len(Hosts(leaf)); n > mostHosts {
		return fail(finding.LimitExceeded, "pem", fmt.Sprintf("the certificate has %d hosts; the limit is %d", n, mostHosts), "split it")
	}
	for _, link := range ordered {
		if err := checkStrength(link); err != nil {
			return fail(finding.CertificateWeak, "pem", fmt.Sprintf("the certificate of %s %v", Subject(link), err),
				"have it issued again, with RSA of 2048 bits or ECDSA P-256, and SHA-256")
		}
	}
	return pki.CertificatesPEM(ordered...), key, nil
}

// order puts the leaf first and each issuer after what it signed. Others, such as cross-signed
// roots, follow as they came.
func order(bundle pki.Bundle) []*x509.Certificate {
	rest := slices.Clone(bundle.Certificates)
	issued := func(issuer, c *x509.Certificate) bool {
		return issuer != c && bytes.Equal(c.RawIssuer, issuer.RawSubject)
	}
	issuesNone := func(issuer *x509.Certificate) bool {
		return !slices.ContainsFunc(rest, func(c *x509.Certificate) bool { return issued(issuer, c) && !bytes.Equal(c.RawSubject, c.RawIssuer) })
	}
	next := -1
	for _, isLeaf := range []func(*x509.Certificate) bool{
		// An issuer's key, given by mistake, must not make it the leaf.
		func(c *x509.Certificate) bool { return bundle.Key != nil && bundle.Matches(c) && issuesNone(c) },
		func(c *x509.Certificate) bool { return !c.IsCA && issuesNone(c) },
		issuesNone,
		func(*x509.Certificate) bool { return true },
	} {
		if next < 0 {
			next = slices.IndexFunc(rest, isLeaf)
		}
	}
	var ordered []*x509.Certificate
	for next >= 0 {
		last := rest[next]
		ordered, rest = append(ordered, last), slices.Delete(rest, next, next+1)
		next = slices.IndexFunc(rest, func(c *x509.Certificate) bool { return issued(c, last) })
	}
	return append(ordered, rest...)
}

func checkStrength(c *x509.Certificate) error {
	switch key := c.PublicKey.(type) {
	case *rsa.PublicKey:
		if bits := key.N.BitLen(); bits < leastRSABits || bits > mostRSABits {
			return fmt.Errorf("has an RSA key of %d bits, and it must have from %d to %d", bits, leastRSABits, mostRSABits)
		}
	case *ecdsa.PublicKey:
		if key.Params().BitSize < leastCurveBits {
			return fmt.Errorf("has a key on the curve %s, which clients do not take", key.Params().Name)
		}
	case ed25519.PublicKey:
	default:
		return errors.New("has a key that is not RSA, ECDSA or Ed25519")
	}
	broken := []x509.SignatureAlgorithm{x509.MD5WithRSA, x509.SHA1WithRSA, x509.ECDSAWithSHA1, x509.DSAWithSHA1}
	// Nobody checks a root's own signature.
	if slices.Contains(broken, c.SignatureAlgorithm) && !bytes.Equal(c.RawIssuer, c.RawSubject) {
		return fmt.Errorf("is signed with %s, which HAProxy does not load", c.SignatureAlgorithm)
	}
	return nil
}

// Hosts returns the names that a certificate is for, sorted, without those that no route could have.
// The common name counts only where there are no others.
func Hosts(leaf *x509.Certificate) []string {
	names := leaf.DNSNames
	if len(names) == 0 && len(leaf.IPAddresses) == 0 {
		names = []string{leaf.Subject.CommonName}
	}
	var hosts []string
	for _, name := range names {
		if routing.CheckHost(name) == nil {
			hosts = append(hosts, routing.NormalHost(name))
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// Subject names a certificate in a message.
func Subject(c *x509.Certificate) string {
	if len(c.DNSNames) > 0 {
		return fmt.Sprintf("%.100q", c.DNSNames[0])
	}
	return fmt.Sprintf("%.100q", c.Subject.String())
}

// Authorities returns the certificates that a port's tasks are verified by, in one spelling.
func Authorities(text string) (string, error) {
	bundle, err := pki.ParseBundle(text)
	switch {
	case err != nil:
		return "", err
	case bundle.Key != nil:
		return "", errors.New("it has a key, which every reader of the app would see")
	case len(bundle.Certificates) == 0:
		return "", errors.New("it has no certificate")
	}
	return pki.CertificatesPEM(bundle.Certificates...), nil
}
