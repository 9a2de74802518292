package registry_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/registrytest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
	"github.com/rattan-dev/rattan/services/registry/internal/store/bolt"
)

func TestRefusedApplyNamesTheCauseAndStoresNothing(t *testing.T) {
	f := start(t, defaultGroup, blog, `{kind: App, id: /shop, ports: [{name: web}, {name: admin}]}`,
		`{kind: Acl, id: shop, app: /shop, hosts: [shop.example.com], port: admin}`)
	before := f.Store()
	for name, c := range map[string]struct {
		manifest string
		code     codes.Code
		cause    finding.Code
		mentions []string
	}{
		"mistyped fetch":     {`{kind: Acl, id: x, app: /blog, expression: "hrd(host) -i a"}`, codes.InvalidArgument, finding.ExpressionInvalid, []string{"acls/x", "expression", "hrd"}},
		"semicolon in host":  {`{kind: Acl, id: x, app: /blog, hosts: [a.test, "b;c"]}`, codes.InvalidArgument, finding.HostInvalid, []string{"hosts[1]", "';'"}},
		"ACL without app":    {`{kind: Acl, id: x, app: /nope, hosts: [a.test]}`, codes.InvalidArgument, finding.AppMissing, []string{"app", "/nope"}},
		"task without app":   {`{kind: Task, id: x, app: /nope, host: 127.0.0.1, ports: [1]}`, codes.InvalidArgument, finding.AppMissing, []string{"tasks/x"}},
		"unknown port":       {`{kind: Acl, id: x, app: /shop, hosts: [a.test], port: http}`, codes.InvalidArgument, finding.PortMissing, []string{"http"}},
		"unknown group":      {`{kind: Acl, id: x, app: /blog, hosts: [a.test], groups: [edge]}`, codes.InvalidArgument, finding.GroupMissing, []string{"groups[0]"}},
		"unknown listener":   {`{kind: Acl, id: x, app: /blog, hosts: [a.test], listeners: [htp]}`, codes.InvalidArgument, finding.ListenerMissing, []string{"listeners[0]"}},
		"route taken":        {`{kind: Acl, id: x, app: /blog, hosts: [SHOP.example.com.], paths: [/]}`, codes.AlreadyExists, finding.RouteConflict, []string{"acls/x", "acls/shop"}},
		"taken by hdr(host)": {`{kind: Acl, id: x, app: /blog, expression: "hdr(host) -i shop.example.com"}`, codes.AlreadyExists, finding.RouteConflict, []string{"acls/shop"}},
		"taken on one":       {`{kind: Acl, id: x, app: /blog, hosts: [shop.example.com], listeners: [inner]}`, codes.AlreadyExists, finding.RouteConflict, nil},
		"port in use":        {`{kind: App, id: /shop, ports: [{name: web}]}`, codes.FailedPrecondition, finding.RecordInUse, []string{"acls/shop"}},
		"named twice":        {`{kind: App, id: new}`, codes.InvalidArgument, finding.RecordRepeated, []string{"apps/new"}},
		"derived changed":    {`{kind: Acl, id: _default/default/blog, app: /blog, hosts: [a.test]}`, codes.FailedPrecondition, finding.RecordDerived, nil},
		"stale etag":         {`{kind: App, id: /blog, etag: old}`, codes.Aborted, finding.EtagStale, nil},
		"etag, no record":    {`{kind: App, id: /gone, etag: old}`, codes.Aborted, finding.EtagStale, nil},
		"mask, no value":     {`{kind: App, id: /blog, env: {TOKEN: "********"}}`, codes.InvalidArgument, finding.MaskedValueNotStored, []string{"env.TOKEN"}},
		"masked selector":    {`{kind: ProxyGroup, id: g, listeners: [{name: a, bind: "127.0.0.1:1"}], apps: {labels: {token: x}}}`, codes.InvalidArgument, finding.SelectorMasked, nil},
		"default ACL too wide": {`{kind: ProxyGroup, id: g, listeners: [{name: a, bind: "127.0.0.1:1"}], defaultAcl: {hosts: [` + strings.Repeat("a, ", 17) + `], paths: [` + strings.Repeat("/a, ", 17) + `]}}`,
			codes.InvalidArgument, finding.LimitExceeded, []string{"defaultAcl", "256"}},
		"too large": {`{kind: App, id: /big, env: {A: ` + strings.Repeat("x", record.MaxSize) + `}}`, codes.InvalidArgument, finding.LimitExceeded, nil},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := f.Try(`{kind: App, id: /new}`, c.manifest)
			refused(t, err, c.code, c.cause, c.mentions...)
			equal(t, "store", f.Store(), before)
		})
	}
}

func TestApplyIsOneRevisionInAnyOrder(t *testing.T) {
	f := start(t, `{kind: Acl, id: a, app: shop, hosts: [a.test], groups: [default]}`, `{kind: Acl, id: b, app: blog, hosts: [b.test]}`,
		`{kind: Task, id: t, app: shop, host: 127.0.0.1, ports: [1]}`, shop, blog, defaultGroup)
	equal(t, "revision", f.Revision(), 1)
	f.Put(`{kind: Acl, id: a, app: shop, hosts: [b.test]}`, `{kind: Acl, id: b, app: blog, hosts: [a.test]}`)
	equal(t, "revision after two ACLs swap hosts", f.Revision(), 2)
}

func TestOneHostMayBeSharedByPathListenerOrExpression(t *testing.T) {
	f := start(t, defaultGroup, shop,
		`{kind: Acl, id: a, app: /shop, hosts: [a.test], listeners: [http]}`, `{kind: Acl, id: b, app: /shop, hosts: [a.test], listeners: [inner]}`,
		`{kind: Acl, id: c, app: /shop, hosts: [a.test], paths: [/api]}`, `{kind: Acl, id: d, app: /shop, hosts: [a.test], expression: "hdr(x-beta) -m found"}`,
		`{kind: Acl, id: e, app: /shop, expression: "hdr(host) -i B.test"}`)
	equal(t, "routing of an expression", f.Acl("d").GetStatus().GetRouting(), registryv1.AclStatus_ROUTING_EXPRESSION)
	equal(t, "hdr(host)", f.Acl("e").GetExpression(), "hdr(host) -i B.test")
	equal(t, "its status", f.Acl("e").GetStatus(), &registryv1.AclStatus{
		Routing: registryv1.AclStatus_ROUTING_HOSTS_AND_PATHS, Hosts: []string{"b.test"}, Groups: []string{"default"},
	})
}

func TestEtagMovesOnlyWithTheRecord(t *testing.T) {
	f := start(t, shop)
	first := f.App("shop")
	f.Put(shop)
	equal(t, "revision after writing what is there", f.Revision(), 1)
	f.Put(defaultGroup, `{kind: Task, id: t, app: /shop, host: 127.0.0.1, ports: [1]}`)
	equal(t, "etag after its status changed", f.App("/shop").GetEtag(), first.GetEtag())

	first.Env["A"] = "1"
	second := registrytest.Must(f.PutApp(t.Context(), &registryv1.PutAppRequest{App: first}))(t)
	if second.GetEtag() == first.GetEtag() || second.GetRevision() != 3 {
		t.Errorf("the changed app is %v", second)
	}
	equal(t, "create time", second.GetCreateTime(), first.GetCreateTime())
	_, err := f.PutApp(t.Context(), &registryv1.PutAppRequest{App: first})
	refused(t, err, codes.Aborted, finding.EtagStale)
	_, err = f.DeleteApp(t.Context(), &registryv1.DeleteAppRequest{Id: "shop", Etag: first.GetEtag()})
	refused(t, err, codes.Aborted, finding.EtagStale)
}

func TestOneOfRacingWritersWithOneEtagWins(t *testing.T) {
	f := start(t, shop)
	etag := f.App("/shop").GetEtag()
	var writers sync.WaitGroup
	for i := range 16 {
		writers.Go(func() {
			app := &registryv1.App{Id: "/shop", Etag: etag, Env: map[string]string{"N": fmt.Sprint(i)}}
			if _, err := f.PutApp(t.Context(), &registryv1.PutAppRequest{App: app}); err != nil && status.Code(err) != codes.Aborted {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	equal(t, "revision", f.Revision(), 2)
}

func TestPutChecksItsID(t *testing.T) {
	f := start(t, shop)
	_, err := f.PutApp(t.Context(), &registryv1.PutAppRequest{Id: "blog", App: &registryv1.App{Id: "/shop"}})
	refused(t, err, codes.InvalidArgument, finding.RecordUnnamed, "/blog", "/shop")
	_, err = f.PutApp(t.Context(), &registryv1.PutAppRequest{Id: "blog"})
	refused(t, err, codes.InvalidArgument, finding.RecordUnnamed)
	_, err = f.PutApp(t.Context(), &registryv1.PutAppRequest{Id: "shop", App: &registryv1.App{}, CreateOnly: true})
	refused(t, err, codes.AlreadyExists, finding.RecordExists)
}

func TestValidateOnlyShowsAllAndStoresNothing(t *testing.T) {
	f := start(t, defaultGroup)
	response := registrytest.Must(f.Apply(t.Context(), &registryv1.ApplyRequest{
		Records: registrytest.Records(t, shop, defaultGroup, `{kind: App, id: /bare}`), ValidateOnly: true, ReturnRecords: true,
	}))(t)
	var results []string
	for _, result := range response.GetResults() {
		results = append(results, fmt.Sprint(result.GetRecord(), " ", result.GetAction(), " ", result.GetAfter().GetAcl().GetHosts()))
	}
	equal(t, "results", results, []string{
		"acls/_default/default/shop ACTION_CREATED [shop.example.com]", "apps/bare ACTION_CREATED []", "apps/shop ACTION_CREATED []", "groups/default ACTION_UNCHANGED []",
	})
	equal(t, "warnings", registrytest.Codes(response.GetFindings()), []string{"DEFAULT_ACL_VALUE_MISSING"})
	equal(t, "revisions", []int64{response.GetRevision(), f.Revision()}, []int64{1, 1})
	equal(t, "ACLs", f.aclIDs(), nil)
}

func TestUpdateChangesOnlyWhatIsMasked(t *testing.T) {
	f := start(t, `{kind: App, id: /shop, env: {TOKEN: s3cret}, labels: {a: b}, healthCheck: {path: /old, fall: 5}}`)
	update := func(values *registryv1.App, paths ...string) (*registryv1.App, error) {
		return f.UpdateApp(t.Context(), &registryv1.UpdateAppRequest{Id: "shop", App: values, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}})
	}
	var writers sync.WaitGroup
	for _, change := range []func() (*registryv1.App, error){
		func() (*registryv1.App, error) {
			return update(&registryv1.App{HealthCheck: &registryv1.HealthCheck{Path: "/new"}}, "health_check.path", "labels")
		},
		func() (*registryv1.App, error) {
			return update(&registryv1.App{Balance: registryv1.Balance_BALANCE_LEASTCONN})
		},
	} {
		writers.Go(func() {
			if _, err := change(); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	equal(t, "app", record.Spec(f.App("/shop")), registrytest.Records(t,
		`{kind: App, id: /shop, env: {TOKEN: "********"}, healthCheck: {path: /new, fall: 5}, balance: leastconn}`)[0].GetApp())
	_, err := update(&registryv1.App{}, "lables")
	refused(t, err, codes.InvalidArgument, finding.UpdateMaskInvalid, "lables")
	_, err = update(&registryv1.App{Etag: "old"}, "labels")
	refused(t, err, codes.Aborted, finding.EtagStale)
	equal(t, "app after *", record.Spec(registrytest.Must(update(&registryv1.App{}, "*"))(t)), &registryv1.App{Id: "/shop"})
}

func TestDeletingAnAppTakesWhatDependsOnIt(t *testing.T) {
	f := start(t, defaultGroup, shop, blog, `{kind: Acl, id: custom, app: /blog, hosts: [a.test]}`, `{kind: Task, id: t, app: /shop, host: 127.0.0.1, ports: [1]}`)
	deleted := registrytest.Must(f.DeleteApp(t.Context(), &registryv1.DeleteAppRequest{Id: "shop"}))(t)
	equal(t, "deleted", deleted.GetDeleted(), []string{"apps/shop", "acls/_default/default/shop", "tasks/t"})
	_, err := f.DeleteApp(t.Context(), &registryv1.DeleteAppRequest{Id: "shop"})
	equal(t, "second delete", status.Code(err), codes.NotFound)

	_, err = f.DeleteApp(t.Context(), &registryv1.DeleteAppRequest{Id: "blog"})
	refused(t, err, codes.FailedPrecondition, finding.RecordInUse, "acls/custom")
	_, err = f.Apply(t.Context(), &registryv1.ApplyRequest{Deletes: []*registryv1.Deletion{{Record: "apps/blog", Etag: "old", Force: true}}})
	refused(t, err, codes.Aborted, finding.EtagStale)
	forced := []*registryv1.Deletion{{Record: "apps/blog", Force: true}}
	_, err = f.Apply(t.Context(), &registryv1.ApplyRequest{Deletes: forced, Records: registrytest.Records(t, `{kind: Acl, id: new, app: /blog, hosts: [b.test]}`)})
	refused(t, err, codes.FailedPrecondition, finding.RecordInUse, "acls/new")
	registrytest.Must(f.Apply(t.Context(), &registryv1.ApplyRequest{Deletes: forced}))(t)
	equal(t, "ACLs", f.aclIDs(), nil)
}

func TestCredentialsAreMaskedAndWritingTheMaskKeepsThem(t *testing.T) {
	const unmasked = `{kind: App, id: /shop, labels: {PROXY_AUTH: "realm:user:hash", author: me},
  env: {DB_PASSWORD: a, apiKey: b, DB: "postgres://u:c@db/x", OPTS: "-Dpassword=d", SUBDOMAIN: shop, KEYBOARD: us, URL: "http://a:80/b"}}`
	f := start(t, defaultGroup, unmasked)
	app := f.App("/shop")
	equal(t, "env", app.GetEnv(), map[string]string{
		"DB_PASSWORD": "********", "apiKey": "********", "DB": "********", "OPTS": "********", "SUBDOMAIN": "shop", "KEYBOARD": "us", "URL": "http://a:80/b",
	})
	equal(t, "labels", app.GetLabels(), map[string]string{"PROXY_AUTH": "********", "author": "me"})
	found := registrytest.Must(f.ListApps(t.Context(), &registryv1.ListAppsRequest{Labels: []string{"PROXY_AUTH=realm:user:hash"}}))(t)
	equal(t, "apps found by a masked value", found.GetApps(), nil)

	listed := []*registryv1.Record{record.Wrap(app), record.Wrap(f.Acl("_default/default/shop"))}
	registrytest.Must(f.Apply(t.Context(), &registryv1.ApplyRequest{Records: listed}))(t)
	f.Put(unmasked)
	equal(t, "revision", f.Revision(), 1)
}

func TestNothingIsWrittenWithoutTheValidator(t *testing.T) {
	f := start(t, shop)
	f.stopValidator()
	_, err := f.Try(blog)
	equal(t, "code", status.Code(err), codes.Unavailable)
	equal(t, "revision", f.Revision(), 1)
}

func TestUnknownFieldsAreKeptIfStoredAndRefusedIfNew(t *testing.T) {
	future := protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 7)
	app := &registryv1.App{Id: "/shop", Source: "api", CreateTime: timestamppb.Now(), Ports: []*registryv1.Port{{Name: "web"}}}
	app.ProtoReflect().SetUnknown(future)
	app.GetPorts()[0].ProtoReflect().SetUnknown(future)

	f := start(t)
	_, err := f.PutApp(t.Context(), &registryv1.PutAppRequest{App: app})
	refused(t, err, codes.InvalidArgument, finding.FieldUnknown)

	f.stop()
	s := registrytest.Must(bolt.Open(f.config.DataDir, bolt.Options{}))(t)
	change := registrytest.Must(state.Encode(record.NameOf(app), app))(t)
	registrytest.Must(s, s.Commit(t.Context(), []store.Txn{{Revision: 1, Changes: []store.Change{change}}}))(t).Close()
	f.restart()
	f.Put(`{kind: App, id: /shop, ports: [{name: admin}, {name: web}]}`)
	f.restart()
	got := f.App("/shop")
	equal(t, "unknown fields", [][]byte{got.ProtoReflect().GetUnknown(), got.GetPorts()[0].ProtoReflect().GetUnknown(), got.GetPorts()[1].ProtoReflect().GetUnknown()},
		[][]byte{future, nil, future})
}
