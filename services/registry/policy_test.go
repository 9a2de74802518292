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
	refused(t, err, codes.FailedPrecondition, finding.AppMissing, "split[1].app")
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
