package catalogtest

import (
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/internal/pki"
)

// Certificates are PEM files. The server's, which is for 127.0.0.1, and the client's have their keys.
type Certificates struct{ CA, Server, Client string }

// NewCertificates makes an authority and two certificates.
func NewCertificates(t *testing.T) Certificates {
	dir := t.TempDir()
	save := func(name string, text []byte, err error) string {
		check(t, err)
		check(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
		return filepath.Join(dir, name)
	}
	authority, certificate, _, err := pki.NewAuthority()
	ca := save("ca", certificate, err)
	issue := func(name string, addresses ...string) string {
		text, err := authority.Issue(pki.Request{Name: name, URI: &url.URL{Scheme: "test", Host: name}, Addresses: addresses, Life: time.Hour})
		return save(name, text, err)
	}
	return Certificates{CA: ca, Server: issue("server", "127.0.0.1"), Client: issue("client")}
}
