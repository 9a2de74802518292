package e2e_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/e2e/harness"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

func TestTCPPortsAndSnippetsWithLogins(t *testing.T) {
	t.Parallel()
	c, ports := startShop(t, harness.Options{Binary: binary, TLS: true})

	t.Run("a busy port is reported, and taken up once it is free", func(t *testing.T) {
		busy, err := net.Listen("tcp", c.IP+":15432")
		harness.Check(t, err)
		defer busy.Close()
		stop := c.Load("shop.example.com")
		c.Apply(`{kind: App, id: /db, env: {BAMBOO_TCP_PORT: "15432"}}`, task("db-0", "db", ports[1]))
		contains(t, awaitCLI(t, c, "TCP_PORT_BUSY", "status"), "apps/db", busy.Addr().String())
		busy.Close()
		harness.Eventually(t, func() error {
			return (&harness.Cluster{Proxy: busy.Addr().String()}).Answers("b", "any", "/")
		})
		stop()
		if rendered := c.CLI("", "render", "group", "default"); strings.Contains(rendered, "backend app:db") {
			t.Errorf("a port that no ACL names has an HTTP backend:\n%s", rendered)
		}
		c.Apply(`{kind: Acl, id: db, app: /db, hosts: [db.example.com]}`)
		harness.Check(t, c.Answers("b", "db.example.com", "/"))
	})

	t.Run("an editor's snippet never reaches HAProxy, and an admin's stays", func(t *testing.T) {
		dir := t.TempDir()
		token, script, proof := filepath.Join(dir, "token"), filepath.Join(dir, "script.lua"), filepath.Join(dir, "proof")
		harness.Check(t, os.WriteFile(token, []byte(c.CLI("", "token", "create", "team", "--role", "editor")), 0o600))
		harness.Check(t, os.WriteFile(script, fmt.Appendf(nil, "io.open(%q, 'w'):close()", proof), 0o600))
		group := c.Group(fmt.Sprintf("snippet: %q", "lua-load "+script))
		fails(t, c, group, "RECORD_FORBIDDEN", "apply", "-f", "-", "--token-file", token)
		if _, err := os.Stat(proof); err == nil {
			t.Fatal("an editor's snippet was run")
		}
		c.CLI(group, "apply", "-f", "-", "--dry-run")
		if _, err := os.Stat(proof); err != nil {
			t.Fatalf("an admin's snippet was not run either, so the test shows nothing: %v", err)
		}

		store := &registryv1.Store{}
		harness.Check(t, c.REST(http.MethodGet, "/v1/store", "", store))
		before := fmt.Sprint(store.GetPosition().GetRevision())
		guarded := `{kind: App, id: /next, env: {SUBDOMAIN: next}, snippet: "http-request deny if { path /admin }"}`
		c.Apply(guarded)
		worker := c.HAProxy.Worker()
		fails(t, c, "", "only an admin can set, change or drop a snippet", "rollback", before, "--token-file", token)
		c.CLI(strings.Replace(guarded, "SUBDOMAIN: next", "SUBDOMAIN: then", 1)+"\n---\n"+task("next-0", "next", ports[0]), "apply", "-f", "-", "--wait", "--token-file", token)
		harness.Check(t, c.Answers("a", "then.example.com", "/"))
		harness.Check(t, c.Answers("403", "then.example.com", "/admin"))
		if c.HAProxy.Worker() != worker {
			t.Error("HAProxy was reloaded")
		}
	})
}
