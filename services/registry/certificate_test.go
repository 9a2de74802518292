package registry_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/rattan-dev/rattan/internal/backup"
	"github.com/rattan-dev/rattan/internal/certs/certstest"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/registrytest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry"
)

const tlsGroup = `{kind: ProxyGroup, id: default, listeners: [{name: http, bind: "127.0.0.1:8080"}, {name: https, bind: "127.0.0.1:8443", tls: true}],
  defaultAcl: {hosts: ["{{.Env.SUBDOMAIN}}.example.com"]}}`

func (f *fixture) certificate(id string) *registryv1.Certificate {
	f.tb.Helper()
	return registrytest.Must(f.GetCertificate(f.tb.Context(), &registryv1.GetCertificateRequest{Id: id}))(f.tb)
}

// storedKey is what a renderer is told.
func (f *fixture) storedKey(id string) string {
	f.tb.Helper()
	stream := registrytest.Must(f.WatchUnmasked(f.tb.Context(), &registryv1.WatchRequest{}))(f.tb)
	for _, r := range registrytest.Must(stream.Recv())(f.tb).GetRecords() {
		if r.GetCertificate().GetId() == id {
			return r.GetCertificate().GetKey()
		}
	}
	return ""
}

func (f *fixture) rollBackTo(revision int64) error {
	_, err := registrytest.Must(f.Rollback(f.tb.Context(), &registryv1.RollbackRequest{Revision: &revision}))(f.tb).Recv()
	return err
}

func TestACertificateKeepsWhatAWriteLeavesOutAndMustStillMatch(t *testing.T) {
	t.Parallel()
	first, other := certstest.For("first", "shop.example.com"), certstest.For("other", "shop.example.com")
	f := start(t, tlsGroup, first.Manifest("shop"))
	revision, shown := f.Revision(), f.certificate("shop")
	equal(t, "a reply", []string{shown.GetPem(), shown.GetKey()}, []string{first.PEM(), "********"})
	f.Put(first.Manifest("shop"))
	f.Put(certstest.Manifest("shop", first.PEM(), `key: "********"`))
	f.Put(`{kind: Certificate, id: shop}`)
	equal(t, "the revision after writing the same", f.Revision(), revision)

	for manifest, code := range map[string]finding.Code{
		certstest.Manifest("shop", other.PEM()):                   finding.CertificateKeyMismatch,
		certstest.Manifest("shop", other.KeyPEM()):                finding.CertificateKeyMismatch,
		certstest.Manifest("new", first.PEM()+other.KeyPEM()):     finding.CertificateKeyMismatch,
		certstest.Manifest("shop", "text"):                        finding.CertificateInvalid,
		certstest.Manifest("new", first.PEM(), `key: "********"`): finding.CertificateInvalid,
		certstest.Manifest("new", first.KeyPEM()):                 finding.CertificateInvalid,
		`{kind: Certificate, id: new}`:                            finding.CertificateInvalid,
		first.Manifest("new", "groups: [gone]"):                   finding.GroupMissing,
		first.Manifest("/new"):                                    finding.IDInvalid,
	} {
		_, err := f.Try(manifest)
		refused(t, err, codes.InvalidArgument, code)
	}

	renewed := certstest.Issue(certstest.Spec{Name: "renewed", Hosts: first.DNSNames, Key: first.Key})
	f.Put(certstest.Manifest("shop", renewed.PEM()))
	equal(t, "a renewal", []string{f.certificate("shop").GetPem(), f.storedKey("shop")}, []string{renewed.PEM(), first.KeyPEM()})
	registrytest.Must(f.UpdateCertificate(t.Context(), &registryv1.UpdateCertificateRequest{
		Id: "shop", Certificate: &registryv1.Certificate{Pem: other.KeyPEM() + other.PEM()}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"pem"}},
	}))(t)
	equal(t, "the key after an update", f.storedKey("shop"), other.KeyPEM())
	f.Remove("certificates/shop")
	equal(t, "a rollback", f.rollBackTo(revision), nil)
	equal(t, "the key after it", f.storedKey("shop"), first.KeyPEM())

	watched := registrytest.Must(registrytest.Must(f.Watch(t.Context(), &registryv1.WatchRequest{}))(t).Recv())(t)
	changes := registrytest.Must(f.ListChanges(t.Context(), &registryv1.ListChangesRequest{Revision: revision}))(t)
	if replies := fmt.Sprint(watched, changes); strings.Contains(replies, "PRIVATE KEY") || strings.Count(replies, "BEGIN CERTIFICATE") != 2 {
		t.Errorf("a watch and the history have %s", replies)
	}
}

func TestDatesAndUncoveredHostsAreFindings(t *testing.T) {
	t.Parallel()
	f := start(t, tlsGroup, shop, blog, `{kind: Acl, id: plain, app: /blog, hosts: [blog.test], listeners: [http]}`)
	groupCodes := func() []string {
		return registrytest.Codes(registrytest.Must(f.GetProxyGroup(t.Context(), &registryv1.GetProxyGroupRequest{Id: "default"}))(t).GetStatus().GetFindings())
	}
	equal(t, "the group", groupCodes(), []string{"CERTIFICATE_MISSING"})
	equal(t, "the app", f.appCodes("/shop"), []string{"HOST_WITHOUT_CERTIFICATE"})
	equal(t, "an ACL without TLS", f.Acl("plain").GetStatus().GetFindings(), nil)
	f.Put(certstest.For("wild", "*.example.com").Manifest("wild"))
	equal(t, "all of them, once covered", append(groupCodes(), f.appCodes("/shop")...), nil)
	equal(t, "the groups that serve it", f.certificate("wild").GetStatus().GetGroups(), []string{"default"})

	hosts := []string{"a.test"}
	for want, spec := range map[string]certstest.Spec{
		"":                          {Hosts: hosts, Life: 30 * certstest.Day},
		"CERTIFICATE_EXPIRING":      {Hosts: hosts, Life: 27 * certstest.Day},
		"CERTIFICATE_EXPIRED":       {Hosts: hosts, Life: -certstest.Day},
		"CERTIFICATE_NOT_YET_VALID": {Hosts: hosts, Start: certstest.Day},
		"CERTIFICATE_NO_HOSTS":      {Name: "a.test"},
		"CERTIFICATE_SHADOWED":      {Hosts: []string{"*.example.com"}, Life: 99 * certstest.Day},
	} {
		equal(t, "the findings of a write", registrytest.Codes(f.Put(certstest.Issue(spec).Manifest("a")).GetFindings()), strings.Fields(want))
	}
	f.Put(strings.Replace(tlsGroup, "id: default,", "id: default, defaultCertificate: gone,", 1))
	equal(t, "a default that is gone", groupCodes(), []string{"CERTIFICATE_MISSING"})
	f.Put(strings.Replace(tlsGroup, ", tls: true", "", 1))
	equal(t, "without a TLS listener", registrytest.Codes(f.certificate("wild").GetStatus().GetFindings()), []string{"CERTIFICATE_UNUSED"})
	f.Put(`{kind: ProxyGroup, id: own, template: text}`, `{kind: App, id: /rpc, env: {SUBDOMAIN: rpc}, ports: [{protocol: grpc}]}`)
	equal(t, "a protocol that a template cannot see", f.appCodes("/rpc"), []string{"TEMPLATE_OVERRIDES"})
}

func (f *fixture) useKeys(lines ...string) {
	f.config.Encryption.KeyFile = filepath.Join(f.tb.TempDir(), "keys")
	if err := os.WriteFile(f.config.Encryption.KeyFile, []byte(strings.Join(lines, "\r\n")), 0o600); err != nil {
		f.tb.Fatal(err)
	}
}

func newKey() string { return rand.Text() + rand.Text() }

func TestAKeyFileEncryptsWhatWasStoredBeforeAndCanBeRotated(t *testing.T) {
	t.Parallel()
	first, second := certstest.For("first", "a.test"), certstest.For("second", "a.test")
	f := start(t, tlsGroup, first.Manifest("a"))
	revision, old, next := f.Revision(), newKey(), newKey()
	f.Put(second.Manifest("a"))
	inTheClear := func() bool {
		kept := registrytest.Must(os.ReadFile(filepath.Join(f.config.DataDir, "rattan.db")))(t)
		registrytest.Must(backup.Read(bytes.NewReader(f.backup()), func(_ string, value []byte) { kept = append(kept, value...) }))(t)
		return bytes.Contains(kept, []byte("PRIVATE KEY"))
	}
	doesNotStart := func(words string) {
		t.Helper()
		f.stop()
		if _, err := registry.New(f.config, f.validator); err == nil || !strings.Contains(err.Error(), words) {
			t.Fatalf("got %v, want %q", err, words)
		}
	}
	equal(t, "in the clear at first", inTheClear(), true)
	f.useKeys("\uFEFF# a comment", "", old)
	f.restart()
	f.Put(first.Manifest("b"))
	equal(t, "in the clear, and said to be encrypted", []bool{inTheClear(), f.certificate("a").GetStatus().GetKeyEncrypted()}, []bool{false, true})
	copied, epoch := f.backup(), f.Store().GetPosition().GetEpoch()

	f.config.Encryption.KeyFile = ""
	doesNotStart("has no --encryption-key-file")
	f.config.Encryption.KeyFile = filepath.Join(t.TempDir(), "gone")
	doesNotStart("no such file")
	for line, words := range map[string]string{next: "does not have", "short": "line 1 of", "": "has no key"} {
		f.useKeys(line)
		doesNotStart(words)
	}
	f.useKeys(old, next)
	f.restart()
	equal(t, "the epoch, with nothing to write again", f.Store().GetPosition().GetEpoch(), epoch)
	f.useKeys(next, old)
	f.restart()
	f.useKeys(next)
	f.restart()
	equal(t, "a rollback past both keys", f.rollBackTo(revision), nil)
	equal(t, "the key after it", f.storedKey("a"), first.KeyPEM())

	other := start(t)
	if _, err := other.tryRestore(&registryv1.RestoreRequest{Data: copied}); err == nil || !strings.Contains(err.Error(), "--encryption-key-file") {
		t.Errorf("a restore without the key: %v", err)
	}
	other.useKeys("none", old)
	other.restart()
	other.restore(copied)
	other.config.Encryption.KeyFile = ""
	other.restart()
	equal(t, "the key after a restore", other.storedKey("a"), second.KeyPEM())

	f.useKeys(newKey())
	f.config.Encryption.KeyLost = true
	f.restart()
	f.config.Encryption.KeyLost = false
	f.restart()
	equal(t, "what a lost key leaves", []int32{f.Store().GetRecords()["groups"], f.Store().GetRecords()["certificates"]}, []int32{1, 0})
	if err := f.rollBackTo(revision); err == nil || !strings.Contains(err.Error(), "too old") {
		t.Errorf("a rollback into the history that was lost: %v", err)
	}
}

func encryptTogether(t *testing.T, zk registry.ZooKeeperConfig) {
	first, second := certstest.For("first", "a.test"), certstest.For("second", "b.test")
	a, b, key := replicaOf(t, zk, nil), replicaOf(t, zk, nil), newKey()
	a.Put(tlsGroup, first.Manifest("a"))
	epoch := a.Store().GetPosition().GetEpoch()
	b.useKeys("none", key)
	b.restart()
	b.AwaitStore()
	a.useKeys(key)
	a.restart()
	a.AwaitStore()
	registrytest.Eventually(t, "a new epoch", func() bool { return b.Store().GetPosition().GetEpoch() > epoch })
	a.Put(second.Manifest("b"))
	equal(t, "the keys on the other replica", []string{b.storedKey("a"), b.storedKey("b")}, []string{first.KeyPEM(), second.KeyPEM()})

	config := a.config
	config.DataDir, config.Encryption = t.TempDir(), registry.EncryptionConfig{}
	err := registrytest.Must(registry.New(config, a.validator))(t).Run(t.Context(), func() {})
	if err == nil || !strings.Contains(err.Error(), "has no --encryption-key-file") {
		t.Errorf("a replica without the key: %v", err)
	}
}
