package haproxy

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/layout"
	"github.com/rattan-dev/rattan/internal/certs"
	"github.com/rattan-dev/rattan/internal/certs/certstest"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

func (r *rig) startTLS() *rig {
	group := &registryv1.ProxyGroup{Id: "default", MaxConnections: 200, Listeners: []*registryv1.Listener{{Name: "https", Bind: r.address, Tls: true}}}
	r.put("group", append(haproxycfg.Frame(group), haproxycfg.DefaultCertificate(group, nil))...)
	r.start()
	r.live()
	return r
}

// certificate is for ID.test, and has the common name of what was issued.
func certificate(id string, issued *certstest.Issued, key string) *typesv1.Section {
	stored := &registryv1.Certificate{Id: id, Pem: issued.PEM(), Key: key}
	return haproxycfg.Certificate(&certs.Entry{Certificate: stored, Leaf: issued.Certificate}, []string{id + ".test"})
}

func (r *rig) certify(id, name string) {
	issued := certstest.For(name)
	r.put(id, certificate(id, issued, issued.KeyPEM()))
}

func (r *rig) wantCertificate(id, name string) {
	r.Helper()
	conn, err := tls.Dial("tcp", r.address, &tls.Config{ServerName: id + ".test", InsecureSkipVerify: true})
	if err != nil {
		r.Fatal(err)
	}
	defer conn.Close()
	if got := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; got != name {
		r.Fatalf("%s.test gets %q, want %q", id, got, name)
	}
}

func TestTheLongestLiveCertificateFitsThroughEitherSocket(t *testing.T) {
	t.Parallel()
	r := newRig(t).startTLS()
	longest := func(name string) {
		id, issued := name+strings.Repeat("x", 55), certstest.For(name)
		s := certificate(id, issued, issued.KeyPEM())
		s.Text = strings.Repeat("#", 14_800-len(s.GetText())-1) + "\n" + s.GetText()
		r.put(id, s)
		r.live()
		r.wantCertificate(id, name)
	}
	longest("admin")
	r.stop()
	if err := os.Remove(r.path(layout.AdminSocket)); err != nil {
		t.Fatal(err)
	}
	r.start()
	longest("master")
	r.wantReloads(0)
}

func TestACertificateThatHAProxyRefusesHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	r := newRig(t).startTLS()
	r.certify("a", "good")
	r.live()
	// As an agent leaves it that is killed in the middle of a change.
	r.admin("new ssl cert rattan-certs/left.pem", "set ssl cert rattan-certs/left.pem <<\n"+certstest.For("left").PEM())
	r.certify("b", "first")
	r.live()

	wrong := certstest.For("wrong")
	r.put("a", certificate("a", certstest.For("bad"), wrong.KeyPEM()))
	r.rejected("haproxy -c refused")
	r.certify("b", "second")
	r.rejected("haproxy -c refused")
	r.wantCertificate("a", "good")
	r.wantCertificate("b", "second")
	if report := r.await("any report", func(*rendererv1.Report, string) bool { return true }); strings.Contains(fmt.Sprint(report), wrong.Secret()) {
		t.Errorf("the report has the key: %v", report)
	}
	r.certify("a", "mended")
	r.live()
	r.wantCertificate("a", "mended")
	r.wantReloads(0)
}

func TestCertificatesStayWhileTheReloadThatEndsTLSIsRejected(t *testing.T) {
	t.Parallel()
	r := newRig(t).startTLS()
	r.certify("a", "good")
	r.live()
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer busy.Close()
	r.published["group"] = append(r.published["group"], r.published["a"]...)
	r.put("group", frame(busy.Addr().String())...)
	r.rejected("cannot listen")
	r.wantCertificate("a", "good")
	r.stop()
	r.stopHAProxy()
	r.start()
	r.rejected("cannot listen")
	r.wantCertificate("a", "good")
}
