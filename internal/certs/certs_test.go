package certs_test

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/certs"
	"github.com/rattan-dev/rattan/internal/certs/certstest"
	"github.com/rattan-dev/rattan/internal/finding"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

type spec = certstest.Spec

func block(kind string, content []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}))
}

func TestEveryWayToWriteAChainAndItsKeySettlesAlike(t *testing.T) {
	root := certstest.Issue(spec{Name: "root", IsCA: true})
	upper := certstest.Issue(spec{Name: "upper", IsCA: true, Issuer: root})
	lower := certstest.Issue(spec{Name: "lower", IsCA: true, Issuer: upper})
	curve, _ := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	sec1, _ := x509.MarshalECPrivateKey(curve)
	for name, form := range map[string]struct {
		spec  spec
		older string
	}{
		"RSA":     {spec{Key: certstest.RSAKey()}, block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(certstest.RSAKey()))},
		"ECDSA":   {spec{Key: curve}, block("EC PARAMETERS", []byte{6, 0}) + block("EC PRIVATE KEY", sec1)},
		"Ed25519": {spec: spec{Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))}},
	} {
		form.spec.Hosts, form.spec.Issuer = []string{"a.test"}, lower
		leaf := certstest.Issue(form.spec)
		chain, key := leaf.Chain(), leaf.KeyPEM()
		records := map[string]*registryv1.Certificate{
			"plain":       {Pem: chain + key},
			"key first":   {Pem: key + chain},
			"key apart":   {Pem: chain, Key: key},
			"over a mask": {Pem: chain + key, Key: "********"},
			"shuffled":    {Pem: upper.PEM() + key + leaf.PEM() + lower.PEM()},
			"repeated":    {Pem: leaf.PEM() + chain + key},
			"Windows":     {Pem: strings.ReplaceAll("\uFEFF"+chain+"\uFEFF"+key, "\n", "\r\n")},
			"indented":    {Pem: strings.ReplaceAll(chain+key, "\n", " \n\n\t")},
			"joined":      {Pem: strings.TrimSpace(chain) + strings.TrimSpace(key)},
			"with notes":  {Pem: "Bag Attributes\n  localKeyID: 01\n" + chain + "# the key\n" + key},
		}
		if form.older != "" {
			records["an older form"] = &registryv1.Certificate{Pem: chain + form.older}
		}
		for how, record := range records {
			if gotChain, gotKey, fault := certs.Settle(record); fault != nil || gotChain != chain || gotKey != key {
				t.Errorf("%s, %s: %v\n%s", name, how, fault, gotChain)
			}
		}
		if got, _, fault := certs.Settle(&registryv1.Certificate{Pem: upper.PEM() + lower.PEM() + leaf.PEM()}); got != chain {
			t.Errorf("%s without its key: %v\n%s", name, fault, got)
		}
	}
}

func TestWhatCannotBeServedIsRefusedByItsCause(t *testing.T) {
	root := certstest.Issue(spec{Name: "root", IsCA: true, Key: certstest.RSAKey()})
	good, other := certstest.Issue(spec{Hosts: []string{"a.test"}, Issuer: root}), certstest.For("other")
	whole := func(s spec) string { issued := certstest.Issue(s); return issued.Chain() + issued.KeyPEM() }
	short, _ := rsa.GenerateKey(rand.Reader, 1024)
	small, _ := ecdsa.GenerateKey(elliptic.P224(), rand.Reader)
	var many []string
	for i := range 1001 {
		many = append(many, fmt.Sprintf("h%d.test", i))
	}
	for _, test := range []struct {
		pem   string
		code  finding.Code
		words string
	}{
		{good.PEM() + other.KeyPEM(), finding.CertificateKeyMismatch, `does not match the certificate of "a.test"`},
		{good.PEM() + root.PEM() + root.KeyPEM(), finding.CertificateKeyMismatch, "a.test"},
		{good.PEM() + good.KeyPEM() + other.KeyPEM(), finding.CertificateInvalid, "block 3: it is a second key"},
		{"/etc/ssl/shop.pem", finding.CertificateInvalid, "no PEM block"},
		{good.PEM() + root.PEM()[:200] + good.KeyPEM(), finding.CertificateInvalid, "cut short"},
		{strings.ReplaceAll(good.PEM()+good.KeyPEM(), "\n", " "), finding.CertificateInvalid, "line breaks"},
		{good.PEM() + block("ENCRYPTED PRIVATE KEY", []byte{1}), finding.CertificateInvalid, "passphrase"},
		{good.PEM() + strings.Replace(block("RSA PRIVATE KEY", []byte{1}), "\n", "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n", 1), finding.CertificateInvalid, "passphrase"},
		{good.PEM() + strings.ReplaceAll(good.KeyPEM(), "PRIVATE", "RSA PRIVATE"), finding.CertificateInvalid, "the key is damaged"},
		{good.PEM() + block("OPENSSH PRIVATE KEY", []byte{1}), finding.CertificateInvalid, "is not RSA"},
		{block("CERTIFICATE REQUEST", []byte{1}) + good.KeyPEM(), finding.CertificateInvalid, "certificate request"},
		{strings.Repeat(good.PEM(), 257), finding.CertificateInvalid, "257 PEM blocks"},
		{block("PRIVATE KEY", make([]byte, 5001)), finding.CertificateInvalid, "larger than"},
		{whole(spec{Key: short}), finding.CertificateWeak, "1024 bits"},
		{whole(spec{Key: small}), finding.CertificateWeak, "P-224"},
		{whole(spec{Name: "old", Issuer: root, Signature: x509.SHA1WithRSA}), finding.CertificateWeak, "SHA1"},
		{whole(spec{Hosts: many}), finding.LimitExceeded, "1001 hosts"},
	} {
		_, _, fault := certs.Settle(&registryv1.Certificate{Id: "a", Pem: test.pem})
		if fault.GetCode() != string(test.code) || !strings.Contains(fault.GetMessage(), test.words) || strings.Contains(fault.String(), good.Secret()) {
			t.Errorf("got %v, want %s with %q", fault, test.code, test.words)
		}
	}
}

func TestEachHostHasOneCertificateForEachTypeOfKey(t *testing.T) {
	var index certs.Index
	tests := []struct {
		id     string
		spec   spec
		groups []string
		want   string
	}{
		{"a-old", spec{Hosts: []string{"a.test"}, Life: certstest.Day}, nil, ""},
		{"b-new", spec{Hosts: []string{"A.test.", "b.test", "no host"}}, nil, "a.test b.test"},
		{"c-tie", spec{Hosts: []string{"b.test", "c.test"}}, nil, "c.test"},
		{"d-rsa", spec{Hosts: []string{"a.test", "r.test"}, Key: certstest.RSAKey()}, nil, "a.test r.test"},
		{"e-wild", spec{Hosts: []string{"*.test"}}, nil, "*.test !r.test"},
		{"f-elsewhere", spec{Hosts: []string{"c.test", "r.test", "x.other"}, Life: 999 * certstest.Day}, []string{"inner"}, ""},
		{"g-common", spec{Name: "common.example"}, nil, "common.example"},
	}
	for _, test := range tests {
		test.spec.Start = -certstest.Day
		index.Set(test.id, &registryv1.Certificate{Id: test.id, Pem: certstest.Issue(test.spec).PEM(), Groups: test.groups})
	}
	for _, test := range tests {
		if got := strings.Join(index.Names("edge", index.Get(test.id)), " "); got != test.want {
			t.Errorf("%s is served for %q, not %q", test.id, got, test.want)
		}
	}
	for host, want := range map[string]bool{"a.test": true, "any.test": true, "*.test": true, "test": false, "a.b.test": false, "*.a.test": false, "x.other": false} {
		if index.Covers("edge", host) != want {
			t.Errorf("%s is covered: %v", host, !want)
		}
	}
	for named, want := range map[string]string{"": "b-new", "e-wild": "e-wild", "f-elsewhere": "b-new", "gone": "b-new"} {
		if got := index.Default(&registryv1.ProxyGroup{Id: "edge", DefaultCertificate: named}).GetId(); got != want {
			t.Errorf("with %q named, the default is %s, not %s", named, got, want)
		}
	}
}

func FuzzWhatHasSettledStaysAndHasNoKeyInItsChain(f *testing.F) {
	leaf := certstest.Issue(spec{Hosts: []string{"a.test"}, Issuer: certstest.Issue(spec{Name: "root", IsCA: true})})
	f.Add(leaf.Issuer.PEM()+leaf.KeyPEM()+leaf.PEM(), "")
	f.Add(leaf.PEM(), leaf.KeyPEM())
	f.Fuzz(func(t *testing.T, text, keyText string) {
		chain, key, fault := certs.Settle(&registryv1.Certificate{Pem: text, Key: keyText})
		if fault != nil {
			return
		}
		again, keyAgain, fault := certs.Settle(&registryv1.Certificate{Pem: chain, Key: key})
		if again != chain || keyAgain != key || fault != nil || strings.Contains(chain, "PRIVATE KEY") {
			t.Errorf("%v\n%s\n%s", fault, chain, again)
		}
	})
}
