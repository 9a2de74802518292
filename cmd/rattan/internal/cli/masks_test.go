package cli_test

import (
	"net/http"
	"testing"
)

func TestAMaskGetsAnEditorNoHeaderOfAnother(t *testing.T) {
	t.Parallel()
	const (
		secret = `policy: {requestHeaders: {set: {Authorization: hunter2}}}`
		masked = `policy: {requestHeaders: {set: {Authorization: "********"}}}`
	)
	s := secureServer(t)
	admin, shop := s.admin(), s.withToken("shop", "--role", "editor", "--prefix", "/shop")
	admin.run(`{kind: ProxyGroup, id: default, listeners: [{name: http, bind: "127.0.0.1:8080"}], defaultAcl: {hosts: ["{{.Env.SUB}}.test"], `+secret+`}}
---
{kind: App, id: /blog}
---
{kind: App, id: /shop, env: {SUB: shop}}
---
{kind: Acl, id: blog, app: /blog, hosts: [blog.test], `+secret+`}`, "apply", "-f", "-").expect(t, 0)
	shop.expect("GET /v1/acls/blog", http.StatusOK, `"Authorization":"********"`)

	for manifest, code := range map[string]string{
		`{kind: Acl, id: blog, app: /shop, hosts: [blog.test], ` + masked + `}`:                                     "RECORD_FORBIDDEN",
		`{kind: Acl, id: blog, split: [{app: /blog}, {app: /shop, weight: 1}], hosts: [blog.test], ` + masked + `}`: "RECORD_FORBIDDEN",
		// A right guess is refused like a wrong one.
		`{kind: Acl, id: blog, app: /blog, hosts: [blog.test], ` + secret + `}`: "RECORD_FORBIDDEN",
		// Neither another ACL nor the default one that this replaces has a value for it.
		`{kind: Acl, id: copy, app: /shop, hosts: [shop.test], ` + masked + `}`:                  "MASKED_VALUE_NOT_STORED",
		`{kind: Acl, id: _default/default/shop, app: /shop, hosts: [mine.test], ` + masked + `}`: "RECORD_DERIVED",
	} {
		shop.run(manifest, "apply", "-f", "-").expect(t, 1, code)
	}

	// Nor does an id bring back what it once held.
	admin.run("", "delete", "acl", "blog").expect(t, 0)
	shop.run(`{kind: Acl, id: blog, app: /shop, hosts: [shop.test], `+masked+`}`, "apply", "-f", "-").expect(t, 1, "MASKED_VALUE_NOT_STORED")
	shop.run(`{kind: Acl, id: blog, app: /shop, hosts: [shop.test]}`, "apply", "-f", "-").expect(t, 0)
	shop.run("", "rollback", "2", "--record", "acls/blog").expect(t, 1, "RECORD_FORBIDDEN")
}
