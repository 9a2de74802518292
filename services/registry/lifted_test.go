package registry_test

import (
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/registrytest"
)

func TestACustomAclThatLiftsARestrictionIsAFinding(t *testing.T) {
	t.Parallel()
	const (
		byDefault, byLabel = "DEFAULT_ACL_REPLACED", "LABEL_REPLACED"

		plain   = `env: {SUBDOMAIN: shop}`
		allowed = `env: {SUBDOMAIN: shop}, labels: {rattan.host: shop.test, rattan.allow: 192.168.0.0/16}`
		login   = `labels: {HAPROXY_0_VHOST: shop.test, HAPROXY_0_AUTH: "realm:ops:$1$saltsalt$qjXMvbEw8oaL.CzflDtaK/"}`
		users   = `basicAuth: {users: [{name: ann, password: hunter2}]}`
	)
	f := start(t, groupWithPolicy(`allowSources: [10.0.0.0/9, 10.128.0.0/9]`))
	for _, c := range []struct{ app, policy, code, lifted string }{
		{plain, ``, byDefault, "allowSources"},
		{plain, `rateLimit: {requests: 1}`, byDefault, "allowSources"},
		{plain, users, byDefault, "allowSources"},
		{plain, `allowSources: [10.0.0.0/7]`, byDefault, "allowSources"},
		{plain, `allowSources: [10.0.0.1, "::1"]`, byDefault, "allowSources"},
		{app: plain, policy: `allowSources: [10.0.0.0/8]`},
		{app: plain, policy: `allowSources: [10.1.0.0/16, "::ffff:10.2.0.1"]`},
		// These two would not have the default ACL.
		{app: `env: {}`},
		{app: `env: {SUBDOMAIN: shop}, labels: {rattan.host: shop.test}`},
		{allowed, ``, byLabel, "allowSources"},
		{allowed, `allowSources: [0.0.0.0/0]`, byLabel, "allowSources"},
		{app: allowed, policy: `allowSources: [192.168.1.0/24]`},
		{login, `allowSources: [10.0.0.1]`, byLabel, "basicAuth"},
		{app: login, policy: users},
	} {
		f.Put(`{kind: App, id: /shop, ` + c.app + `}`)
		written, status := f.Put(aclWithPolicy(c.policy)).GetFindings(), f.Acl("api").GetStatus().GetFindings()
		equal(t, "the findings of the write", written, status)
		equal(t, c.app+" with "+c.policy, strings.Join(registrytest.Codes(status), " "), c.code)
		if len(status) > 0 && !strings.HasSuffix(status[0].GetMessage(), c.lifted) {
			t.Errorf("%q does not name %s", status[0].GetMessage(), c.lifted)
		}
	}
}

func TestADefaultAclThatAdmitsEveryoneHasNothingToLift(t *testing.T) {
	t.Parallel()
	f := start(t, defaultGroup, shop, aclWithPolicy(""))
	for sources, want := range map[string]string{
		`0.0.0.0/0, "::/0"`:              "",
		`0.0.0.0/1, 128.0.0.0/1, "::/0"`: "",
		// Each keeps out the other family.
		`0.0.0.0/0`: "DEFAULT_ACL_REPLACED",
		`"::/0"`:    "DEFAULT_ACL_REPLACED",
	} {
		f.Put(groupWithPolicy(`allowSources: [` + sources + `]`))
		equal(t, sources, strings.Join(registrytest.Codes(f.Acl("api").GetStatus().GetFindings()), " "), want)
	}
}

func TestALiftedRestrictionFollowsTheGroupsThatUseTheAcl(t *testing.T) {
	t.Parallel()
	f := start(t, defaultGroup, shop, `{kind: ProxyGroup, id: outer, listeners: [{name: http, bind: ":81"}]}`, aclWithPolicy(""),
		`{kind: Acl, id: outer, app: /shop, hosts: [b.test], groups: [outer]}`)
	found := func(id string) []string { return registrytest.Codes(f.Acl(id).GetStatus().GetFindings()) }
	equal(t, "while the default ACL is open", found("api"), nil)
	f.Put(groupWithPolicy(`allowSources: [10.0.0.0/8]`))
	equal(t, "once it is restricted", found("api"), []string{"DEFAULT_ACL_REPLACED"})
	equal(t, "in another group", found("outer"), nil)
}
