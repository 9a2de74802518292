package pki

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	mostBlocks = 256
	// mostKeyBytes has room for RSA of 8192 bits. Checking a key takes time that grows with its cube.
	mostKeyBytes = 5000
)

// ErrEncryptedKey means that a key needs a passphrase.
var ErrEncryptedKey = errors.New("the key is encrypted with a passphrase")

// Bundle is what a PEM text holds.
type Bundle struct {
	// Certificates are in the order of the text, each once.
	Certificates []*x509.Certificate
	Key          crypto.Signer
}

// ParseBundle reads certificates and at most one key. No error quotes the text.
func ParseBundle(text string) (Bundle, error) {
	var b Bundle
	rest := tidy(text)
	// The decoder passes over a damaged block without a word.
	unread := bytes.Count(rest, []byte(blockStart))
	if unread == 0 && len(rest) > 0 {
		return Bundle{}, errors.New("it has no PEM block, which starts with a line of five hyphens and BEGIN")
	}
	if unread > mostBlocks {
		return Bundle{}, fmt.Errorf("it has %d PEM blocks; the limit is %d", unread, mostBlocks)
	}
	for number := 1; ; number++ {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			break
		}
		if err := b.add(block); err != nil {
			return Bundle{}, fmt.Errorf("block %d: %w", number, err)
		}
		unread--
	}
	if unread > 0 {
		return Bundle{}, errors.New("a PEM block is cut short or damaged, or has lost its line breaks")
	}
	return b, nil
}

func (b *Bundle) add(block *pem.Block) error {
	switch {
	case block.Type == certificateBlock:
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err == nil && !slices.ContainsFunc(b.Certificates, certificate.Equal) {
			b.Certificates = append(b.Certificates, certificate)
		}
		return err
	case strings.HasSuffix(block.Type, " PARAMETERS"):
		return nil // OpenSSL writes these before an EC key, and HAProxy's old files have them for DH.
	case !strings.HasSuffix(block.Type, keyBlock):
		return fmt.Errorf("it is of the type %.40q, which is neither a certificate nor a key", strings.ToLower(block.Type))
	case b.Key != nil:
		return errors.New("it is a second key")
	}
	var err error
	b.Key, err = parseKey(block)
	return err
}

func parseKey(block *pem.Block) (crypto.Signer, error) {
	var key crypto.PrivateKey
	var err error
	switch form := strings.TrimSuffix(block.Type, keyBlock); {
	case form == "ENCRYPTED " || block.Headers["DEK-Info"] != "":
		return nil, ErrEncryptedKey
	case len(block.Bytes) > mostKeyBytes:
		return nil, errors.New("the key is larger than one of RSA with 8192 bits")
	case form == "":
		key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	case form == "RSA ":
		key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
	case form == "EC ":
		key, err = x509.ParseECPrivateKey(block.Bytes)
	}
	signer, ok := key.(crypto.Signer)
	if err != nil || !ok {
		// The parser's own words may have bytes of the key.
		return nil, errors.New("the key is damaged, or is not RSA, ECDSA or Ed25519 as PKCS #1, PKCS #8 or SEC 1")
	}
	return signer, nil
}

// Matches reports whether the bundle's key is that of a certificate.
func (b Bundle) Matches(certificate *x509.Certificate) bool {
	public, ok := b.Key.Public().(interface{ Equal(crypto.PublicKey) bool })
	return ok && public.Equal(certificate.PublicKey)
}

// CertificatesPEM spells certificates.
func CertificatesPEM(certificates ...*x509.Certificate) string {
	var text []byte
	for _, certificate := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: certificate.Raw})...)
	}
	return string(text)
}

// KeyPEM spells a key as PKCS #8.
func KeyPEM(key crypto.Signer) (string, error) {
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	return string(pem.EncodeToMemory(&pem.Block{Type: keyBlock, Bytes: encoded})), err
}
