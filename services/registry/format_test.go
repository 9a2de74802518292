package registry_test

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rattan-dev/rattan/internal/backup"
	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry"
)

// In testdata/format1, rattan.* are one store, as bbolt had it and as a backup, and edge.backup is
// an encrypted one in the middle of a rollout. They are never made again.
func format1(t *testing.T, name string) []byte {
	return registrytest.Must(os.ReadFile(filepath.Join("testdata", "format1", name)))(t)
}

func keysOf(t *testing.T, file []byte) map[string][]byte {
	keys := map[string][]byte{}
	registrytest.Must(backup.Read(bytes.NewReader(file), func(key string, value []byte) { keys[key] = value }))(t)
	return keys
}

func (f *fixture) requireFormat1Records(t *testing.T) {
	records := f.everything()
	equal(t, "records", slices.Sorted(maps.Keys(records)), []string{
		"acls/_default/default/shop/web", "acls/blog", "acls/blog-beta", "acls/shop-api",
		"apps/azure/web", "apps/blog/next", "apps/blog/stable", "apps/db", "apps/shop/api", "apps/shop/web",
		"ensembles/main", "firewalls/azure", "groups/azure", "groups/default", "rolls/main",
		"tasks/api-1", "tasks/azure-web-1", "tasks/blog-next-1", "tasks/blog-stable-1", "tasks/blog-stable-2", "tasks/web-1", "tasks/web-2",
	})
	equal(t, "a secret", records["apps/db"].GetCredentials().GetEnv(), map[string]string{"DB_PASSWORD": "second"})
	equal(t, "a token's prefix", registrytest.Must(f.ListTokens(t.Context(), &registryv1.ListTokensRequest{}))(t).GetTokens()[0].GetGrant().GetPrefix(), "/shop")
	equal(t, "revocations", len(registrytest.Must(f.ListRevocations(t.Context(), &registryv1.ListRevocationsRequest{}))(t).GetRevocations()), 1)
	f.rollBack(2)
	equal(t, "a secret from history", f.everything()["apps/db"].GetCredentials().GetEnv(), map[string]string{"DB_PASSWORD": "first"})
}

func TestAStoreOfFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	f := startWith(t, registry.Config{})
	f.config.DataDir = t.TempDir()
	unpacked := registrytest.Must(gzip.NewReader(bytes.NewReader(format1(t, "rattan.db.gz"))))(t)
	registrytest.Must(0, os.WriteFile(filepath.Join(f.config.DataDir, "rattan.db"), registrytest.Must(io.ReadAll(unpacked))(t), 0o600))(t)
	f.restart()
	equal(t, "keys", slices.Sorted(maps.Keys(keysOf(t, f.backup()))), slices.Sorted(maps.Keys(keysOf(t, format1(t, "rattan.backup")))))
	f.requireFormat1Records(t)
}

func TestABackupOfFormat1IsRestoredWhole(t *testing.T) {
	t.Parallel()
	f := startWith(t, registry.Config{})
	f.restore(format1(t, "rattan.backup"))
	f.requireFormat1Records(t)
}

func TestAnEncryptedBackupOfFormat1IsRestoredWithItsRollout(t *testing.T) {
	t.Parallel()
	f := startWith(t, registry.Config{})
	f.useKeys("this-key-is-for-the-fixture-of-format-1-alone")
	f.restart()
	f.restore(format1(t, "edge.backup"))
	records := f.everything()
	equal(t, "records", slices.Sorted(maps.Keys(records)), []string{
		"acls/_label/default/old/_rattan", "acls/shop", "apps/blue", "apps/green", "apps/old", "baselines/default/acls/shop",
		"certificates/shop", "groups/default", "rollouts/default",
	})
	certificate := records["certificates/shop"].GetCertificate()
	registrytest.Must(tls.X509KeyPair([]byte(certificate.GetPem()), []byte(certificate.GetKey())))(t)
	for password, acl := range map[string]*registryv1.Acl{
		"first": records["baselines/default/acls/shop"].GetBaseline().GetBefore().GetAcl(), "second": records["acls/shop"].GetAcl(),
	} {
		hash := acl.GetPolicy().GetBasicAuth().GetUsers()[0].GetPasswordHash()
		equal(t, "the hash of the password "+password, routing.HashPassword(password, hash), hash)
	}
}
