package registry_test

import (
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/registrytest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

func TestASplitCountsForEachOfItsApps(t *testing.T) {
	t.Parallel()
	f := start(t, defaultGroup, shop, blog, `{kind: App, id: /next, ports: [{name: a}, {name: web}]}`, `{kind: App, id: /idle}`)
	const split = `{kind: Acl, id: www, hosts: [www.test], split: [{app: shop, weight: 9}, {app: /next, port: web, weight: 1}, {app: /blog}, {app: /idle}]}`
	f.Put(split)
	equal(t, "the ACLs, once the split has replaced the default ones", f.aclIDs(), []string{"www"})
	equal(t, "the ACLs of an app of weight 0", f.App("/blog").GetStatus().GetAcls(), []string{"www"})

	_, err := f.Try(`{kind: Acl, id: www, hosts: [www.test], split: [{app: /shop, weight: 1}, {app: /typo, weight: 1}]}`)
	refused(t, err, codes.InvalidArgument, finding.AppMissing, "split[1].app")
	_, err = f.Try(`{kind: App, id: /next, ports: [{name: a}]}`)
	refused(t, err, codes.FailedPrecondition, finding.RecordInUse, "acls/www")
	remove := func(force bool, apps ...string) error {
		request := &registryv1.ApplyRequest{}
		for _, app := range apps {
			request.Deletes = append(request.Deletes, &registryv1.Deletion{Record: "apps" + app, Force: force})
		}
		_, err := f.Apply(t.Context(), request)
		return err
	}
	refused(t, remove(false, "/next"), codes.FailedPrecondition, finding.RecordInUse, "acls/www")

	equal(t, "forcing two apps out", remove(true, "/next", "/idle"), nil)
	equal(t, "the shares that are left", f.Acl("www").GetSplit(), []*registryv1.Share{{App: "/shop", Weight: 9}, {App: "/blog"}})
	equal(t, "forcing the last with a weight out", remove(true, "/shop"), nil)
	equal(t, "the ACLs then", f.aclIDs(), []string{"_default/default/blog"})
}

func TestPasswordsAreKeptAndNeverShown(t *testing.T) {
	t.Parallel()
	acl := func(users string) string {
		return fmt.Sprintf(`{kind: Acl, id: admin, app: /shop, hosts: [a.test], policy: {basicAuth: {users: [%s]}}}`, users)
	}
	f := start(t, defaultGroup, shop, acl(`{name: ops, password: hunter2}`))
	equal(t, "the user", f.Acl("admin").GetPolicy().GetBasicAuth().GetUsers(), []*registryv1.User{{Name: "ops", PasswordHash: "********"}})
	revision := f.Revision()
	for _, same := range []string{`{name: ops, password: hunter2}`, `{name: ops}`, `{name: ops, passwordHash: "********"}`, `{name: ops, password: "********"}`} {
		f.Put(acl(same))
		equal(t, "the revision after "+same, f.Revision(), revision)
	}
	_, err := f.Try(acl(`{name: ops}, {name: new, passwordHash: "********"}`))
	refused(t, err, codes.InvalidArgument, finding.MaskedValueNotStored, "users[1].password")
	f.Put(acl(`{name: ops, password: other}`))
	equal(t, "the revision after a new password", f.Revision(), revision+1)
}

func TestAWayRoundARestrictionIsAFinding(t *testing.T) {
	t.Parallel()
	const private = `policy: {allowSources: [10.0.0.0/8]}`
	f := start(t, defaultGroup, shop, blog, `{kind: Acl, id: admin, app: /shop, hosts: [a.test], paths: [/admin], listeners: [http], `+private+`}`)
	for other, bypasses := range map[string]bool{
		`app: /shop, hosts: [a.test], paths: [/, /admin/public]`:             false,
		`app: /shop, hosts: [b.test]`:                                        true,
		`app: /shop, hosts: [b.test], ` + private:                            false,
		`app: /shop, hosts: [b.test], listeners: [inner]`:                    false,
		`app: /shop, hosts: [b.test], paths: [/api], policy: {rewrite: {}}`:  false,
		`app: /blog, hosts: [b.test]`:                                        false,
		`app: /blog, hosts: [a.test], expression: "hdr(x-beta) -m found"`:    true,
		`app: /blog, expression: "hdr(x-beta) -m found"`:                     true,
		`app: /blog, paths: [/articles], expression: "hdr(x-beta) -m found"`: false,
	} {
		f.Put(`{kind: Acl, id: other, ` + other + `}`)
		var want []string
		if bypasses {
			want = []string{string(finding.RestrictionBypassed)}
		}
		equal(t, other, registrytest.Codes(f.Acl("admin").GetStatus().GetFindings()), want)
	}
}

func TestPoliciesAreJudgedByListenersAndTCPPorts(t *testing.T) {
	t.Parallel()
	const (
		private = `paths: [/admin], policy: {allowSources: [10.0.0.0/8]}`
		secure  = `{name: https, bind: ":443", tls: true}`
		bypass  = "RESTRICTION_BYPASSED policy"
	)
	f := start(t)
	for _, c := range []struct{ listener, app, site, acl, want string }{
		{listener: secure, acl: private},
		{listener: secure, acl: private + `, listeners: [https]`, want: bypass},
		{listener: secure, acl: private + `, listeners: [http]`, want: bypass},
		{listener: secure, acl: private + `, listeners: [https]`, site: `policy: {redirectToHttps: true}`},
		{listener: secure, acl: private + `, listeners: [https]`, site: `listeners: [https]`},
		{app: `env: {BAMBOO_TCP_PORT: "5000"}`, acl: private, want: bypass},
		{app: `ports: [{tcp: {port: 5000, allowSources: [10.0.0.1]}}]`, acl: private},
		{app: `ports: [{}, {tcp: {port: 5000}}]`, acl: private},
		{acl: `paths: [/a], policy: {redirectToHttps: true}`, want: "POLICY_DOUBTFUL policy.redirectToHttps"},
		{listener: `{name: lb, bind: ":81", trustedProxies: [10.0.0.1]}`, acl: `paths: [/a], policy: {redirectToHttps: true, hsts: {}}`},
		{listener: secure, acl: `paths: [/a], listeners: [http], policy: {redirectToHttps: true}`},
		{listener: secure, acl: `paths: [/a], listeners: [http], policy: {redirectToHttps: true}`, site: `listeners: [http]`, want: "POLICY_DOUBTFUL policy.redirectToHttps"},
		{listener: secure, acl: `paths: [/a], listeners: [http], policy: {hsts: {}}`, want: "POLICY_DOUBTFUL policy.hsts"},
		{listener: secure, acl: `paths: [/a], policy: {hsts: {preload: true}}`, want: "POLICY_DOUBTFUL policy.hsts.preload"},
		{listener: secure, acl: `paths: [/a], policy: {hsts: {preload: true, includeSubdomains: true}}`},
	} {
		f.Put(`{kind: ProxyGroup, id: default, listeners: [{name: http, bind: ":80"}, `+c.listener+`]}`, `{kind: App, id: /shop, `+c.app+`}`,
			`{kind: Acl, id: site, app: /shop, hosts: [a.test], `+c.site+`}`, `{kind: Acl, id: part, app: /shop, hosts: [a.test], `+c.acl+`}`)
		got := ""
		for _, found := range f.Acl("part").GetStatus().GetFindings() {
			if found.GetCode() != string(finding.HostWithoutCertificate) {
				got += found.GetCode() + " " + found.GetField()
			}
		}
		equal(t, fmt.Sprintf("%+v", c), got, c.want)
	}
}

func TestASplitOrAPolicyCannotEnterAGroupWithATemplate(t *testing.T) {
	t.Parallel()
	const own = `{kind: ProxyGroup, id: own, template: "global\n", apps: {labels: {old: "yes"}}}`
	f := start(t, defaultGroup, own, shop, `{kind: App, id: /old, labels: {old: "yes"}}`,
		`{kind: Acl, id: shop, app: /shop, hosts: [a.test], policy: {allowSources: [10.0.0.1]}}`,
		`{kind: Acl, id: old, app: /old, hosts: [b.test], groups: [default], policy: {allowSources: [10.0.0.1]}}`)
	for _, write := range []string{
		`{kind: Acl, id: old, app: /old, hosts: [b.test], policy: {rateLimit: {requests: 1}}}`,
		`{kind: Acl, id: old, hosts: [b.test], split: [{app: /old, weight: 1}, {app: /shop, weight: 1}]}`,
		`{kind: App, id: /shop, labels: {old: "yes"}}`,
		`{kind: ProxyGroup, id: own, template: "global\n"}`,
		`{kind: ProxyGroup, id: default, template: "global\n"}`,
	} {
		_, err := f.Try(write)
		refused(t, err, codes.InvalidArgument, finding.TemplateAclUnused, "cannot carry out")
	}
}

func TestBamboosAPIKeepsAPolicyAndRefusesARuleThatBreaksIt(t *testing.T) {
	t.Parallel()
	f := start(t, defaultGroup, shop, `{kind: Acl, id: admin, app: /shop, hosts: [a.test], policy: {allowSources: [10.0.0.1]}}`)
	put := func(rule string) error {
		service := &registryv1.BambooService{Id: "/shop", Config: map[string]string{"Acl": rule}}
		_, err := f.PutBambooService(t.Context(), &registryv1.PutBambooServiceRequest{Service: service})
		return err
	}
	refused(t, put("path_beg /admin"), codes.InvalidArgument, finding.PolicyInvalid, "another spelling")
	equal(t, "another host", put("hdr(host) -i b.test"), nil)
	equal(t, "the sources", f.Acl("admin").GetPolicy().GetAllowSources(), []string{"10.0.0.1"})
}
