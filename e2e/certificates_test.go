package e2e_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/certs/certstest"
)

const placeholderName = "Rattan has no certificate for this listener"

// tlsEdge is a cluster whose group has a TLS listener beside its plain one.
type tlsEdge struct {
	*harness.Cluster
	t      *testing.T
	secure string
	// root has signed issuer, which signs the edge's certificates.
	root, issuer *certstest.Issued
}

func startTLSEdge(t *testing.T, options harness.Options) *tlsEdge {
	e := &tlsEdge{Cluster: harness.StartCluster(t, options), t: t, root: certstest.Issue(certstest.Spec{Name: "root", IsCA: true})}
	e.secure, e.issuer = e.IP+":18443", certstest.Issue(certstest.Spec{Name: "issuer", IsCA: true, Issuer: e.root})
	return e
}

func (e *tlsEdge) group(listeners string, fields ...string) string {
	return strings.Replace(e.Group(fields...), "}]", fmt.Sprintf("}, {name: https, bind: %q, tls: true}, %s]", e.secure, listeners), 1)
}

func (e *tlsEdge) issue(name string, hosts ...string) *certstest.Issued {
	return certstest.Issue(certstest.Spec{Name: name, Hosts: hosts, Issuer: e.issuer})
}

func (e *tlsEdge) verifying(host string) *tls.Config {
	config := &tls.Config{ServerName: host, RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(e.root.Certificate)
	return config
}

// presents says how the certificate that a client gets differs from the one with a common name.
func (e *tlsEdge) presents(want string, config *tls.Config) error {
	conn, err := tls.Dial("tcp", e.secure, config)
	if err != nil {
		return err
	}
	defer conn.Close()
	if got := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; got != want && want != "" {
		return fmt.Errorf("%q gets the certificate %q, not %q", config.ServerName, got, want)
	}
	return nil
}

func (e *tlsEdge) serves(want, host string) {
	e.t.Helper()
	harness.Check(e.t, e.presents(want, e.verifying(host)))
}

func (e *tlsEdge) fallsBackTo(want string, hosts ...string) {
	e.t.Helper()
	for _, host := range append(hosts, "") {
		harness.Check(e.t, e.presents(want, &tls.Config{ServerName: host, InsecureSkipVerify: true}))
	}
}

// get returns the protocol, and the body of a 200 or else the status code.
func (e *tlsEdge) get(host string, http2 bool) string {
	e.t.Helper()
	transport := &http.Transport{TLSClientConfig: e.verifying(host), ForceAttemptHTTP2: http2, DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, e.secure)
	}}
	defer transport.CloseIdleConnections()
	response, err := (&http.Client{Transport: transport}).Get("https://" + host + ":18443/")
	harness.Check(e.t, err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		body = fmt.Append(nil, response.StatusCode)
	}
	return response.Proto + " " + string(body)
}

// keysOnDisk waits until the agent's files have some keys and lack others, and only their owner can read a key.
func (e *tlsEdge) keysOnDisk(want map[*certstest.Issued]bool) {
	e.t.Helper()
	harness.Eventually(e.t, func() error {
		var all []byte
		err := filepath.WalkDir(e.HAProxy.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			info, statErr := entry.Info()
			text, readErr := os.ReadFile(path)
			if all = append(all, text...); statErr == nil && bytes.Contains(text, []byte("PRIVATE KEY")) && info.Mode().Perm() != 0o600 {
				return fmt.Errorf("%s has a key and the mode %v", path, info.Mode())
			}
			return errors.Join(statErr, readErr)
		})
		for certificate, kept := range want {
			if bytes.Contains(all, []byte(certificate.Secret())) != kept {
				err = errors.Join(err, fmt.Errorf("the key of %s is on disk: %v", certificate.Subject, !kept))
			}
		}
		return err
	})
}

func (e *tlsEdge) remove(id string) {
	e.t.Helper()
	e.CLI("", "delete", "certificate", id)
	e.AwaitLive()
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, not %v", what, got, want)
	}
}

func TestCertificatesAreChosenBySNIAndChangeWithoutAReload(t *testing.T) {
	t.Parallel()
	e := startTLSEdge(t, harness.Options{Binary: binary})
	e.Apply(e.group(""), app("shop"), task("shop-0", "shop", harness.StartOrigin(t, "a")))
	e.AwaitLive()
	harness.Check(t, e.Answers("a", "shop.example.com", "/"))
	e.fallsBackTo(placeholderName, "shop.example.com")
	worker := e.HAProxy.Worker()

	first := e.issue("first", "shop.example.com")
	e.Apply(first.Manifest("shop"))
	same(t, "the answer", e.get("shop.example.com", true), "HTTP/2.0 a")
	same(t, "the answer", e.get("shop.example.com", false), "HTTP/1.1 a")
	e.fallsBackTo("first", "other.test")
	old := e.verifying("shop.example.com")
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	same(t, "whether TLS 1.1 is refused", e.presents("first", old) != nil, true)

	t.Log("replacing it fails no handshake")
	failure, done := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(failure)
		for range 20_000 {
			if err := e.presents("", e.verifying("shop.example.com")); err != nil {
				failure <- err
				return
			}
			select {
			case <-done:
				return
			case <-time.After(time.Millisecond):
			}
		}
	}()
	var second *certstest.Issued
	for i := range 6 {
		second = e.issue(fmt.Sprint("second-", i), "shop.example.com", fmt.Sprintf("h%d.test", i))
		e.Put("certificates/shop", fmt.Sprintf(`{"pem": %q}`, second.Chain()+second.KeyPEM()))
		e.AwaitLive()
		e.serves(second.Subject.CommonName, fmt.Sprintf("h%d.test", i))
	}
	close(done)
	harness.Check(t, <-failure)

	t.Log("an exact host beats a wildcard, whatever their keys")
	_, edwardsKey, _ := ed25519.GenerateKey(rand.Reader)
	wild := e.issue("wild", "*.example.com")
	rsa := certstest.Issue(certstest.Spec{Name: "rsa", Hosts: []string{"rsa.example.com", "shop.example.com"}, Key: certstest.RSAKey(), Issuer: e.issuer})
	edwards := certstest.Issue(certstest.Spec{Name: "edwards", Hosts: []string{"ed.example.com"}, Key: edwardsKey, Issuer: e.issuer})
	chainFile, keyFile := filepath.Join(t.TempDir(), "fullchain.pem"), filepath.Join(t.TempDir(), "privkey.pem")
	harness.Check(t, errors.Join(os.WriteFile(chainFile, []byte(wild.Chain()), 0o600), os.WriteFile(keyFile, []byte(wild.KeyPEM()), 0o600)))
	e.CLI("", "import", "certificate", "wild", chainFile, keyFile, "--groups", "default", "--wait")
	contains(t, e.CLI("", "import", "certificate", "wild", keyFile, chainFile), "unchanged")
	e.serves("wild", "rsa.example.com")
	e.Apply(rsa.Manifest("team/rsa"), edwards.Manifest("team/ed"), e.group("", "defaultCertificate: team/ed"))
	choices := func() {
		t.Helper()
		for host, want := range map[string]string{"SHOP.example.com": "second-5", "rsa.example.com": "rsa", "ed.example.com": "edwards", "any.example.com": "wild"} {
			e.serves(want, host)
		}
		onlyRSA := e.verifying("shop.example.com")
		onlyRSA.MaxVersion, onlyRSA.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256}
		harness.Check(t, e.presents("rsa", onlyRSA))
		e.fallsBackTo("edwards", "h0.test", "a.b.example.com")
	}
	choices()

	t.Log("of two for a host, the one that lasts longer")
	longer := certstest.Issue(certstest.Spec{Name: "longer", Hosts: []string{"shop.example.com"}, Life: 400 * certstest.Day, Issuer: e.issuer})
	e.Apply(longer.Manifest("z"))
	e.serves("longer", "shop.example.com")
	e.serves("second-5", "h5.test")
	e.keysOnDisk(map[*certstest.Issued]bool{longer: true, second: true, first: false})

	t.Log("a deletion while no agent runs")
	// The next agent would take an unsaved z for a change by hand.
	harness.Eventually(t, func() error {
		state, err := os.ReadFile(filepath.Join(e.HAProxy.Dir, "agent", "state"))
		if err == nil && !bytes.Contains(state, []byte(longer.Secret())) {
			return errors.New("the agent has not saved z")
		}
		return err
	})
	e.Agent.Kill()
	e.CLI("", "delete", "certificate", "z")
	e.Agent.Restart("--audit-interval", "100ms")
	e.AwaitLive()
	choices()
	e.keysOnDisk(map[*certstest.Issued]bool{longer: false, rsa: true})

	t.Log("changes by hand do not last")
	same(t, "whether the agent has found something to repair", strings.Contains(e.Agent.Output(), "repairing"), false)
	files, _ := filepath.Glob(filepath.Join(e.HAProxy.Dir, "rattan-certs", "wild.*.pem"))
	file := "rattan-certs/" + filepath.Base(files[0])
	harness.Check(t, os.Chmod(files[0], 0o644))
	for _, command := range []string{"del ssl crt-list sni.list " + file, "add ssl crt-list sni.list " + file, "new ssl cert rattan-certs/stray.pem"} {
		e.HAProxy.Ask(command)
	}
	harness.Eventually(t, func() error {
		if state := e.HAProxy.Ask("show ssl crt-list sni.list") + e.HAProxy.Ask("show ssl cert"); strings.Count(state, file) != 2 || !strings.Contains(state, "!rsa.") || strings.Contains(state, "stray") {
			return errors.New(state)
		}
		return nil
	})
	choices()
	e.keysOnDisk(nil)
	same(t, "the worker", e.HAProxy.Worker(), worker)

	t.Log("a chain too long for the runtime API reloads, and the rest stay as they were")
	var many []string
	for i := range 700 {
		many = append(many, fmt.Sprintf("host-%d.many.test", i))
	}
	e.Apply(e.issue("long", many...).Manifest("long"))
	e.serves("long", many[699])
	choices()
	same(t, "whether the worker is new", e.HAProxy.Worker() != worker, true)
	worker = e.HAProxy.Worker()

	replies := e.CLI("", "get", "certificates", "-o", "yaml")
	contains(t, e.CLI(replies, "apply", "-f", "-"), "unchanged")
	diff, _ := e.TryCLI(first.Manifest("shop"), "diff", "-f", "-")
	replies += diff + e.CLI("", "render", "group", "default") + e.CLI("", "history", "-o", "json") + e.CLI("", "get", "certificates")
	contains(t, replies, "+++ new/certificates/shop", "pem: |\n", "# certificates/wild: *.example.com", "Ed25519")
	for _, process := range append(e.Servers, e.Agent) {
		replies += process.Output()
	}
	for _, secret := range []string{"PRIVATE KEY", first.Secret(), second.Secret(), wild.Secret()} {
		same(t, "whether a reply or a log has a key", strings.Contains(replies, secret), false)
	}

	for _, id := range []string{"long", "team/ed", "team/rsa", "shop"} {
		e.remove(id)
	}
	e.serves("wild", "rsa.example.com")
	e.remove("wild")
	e.fallsBackTo(placeholderName, "shop.example.com")
	e.keysOnDisk(map[*certstest.Issued]bool{second: false, wild: false, rsa: false})
	same(t, "the worker", e.HAProxy.Worker(), worker)
}
