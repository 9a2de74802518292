package registry_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/registrytest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

func TestOrchestratorsAppWaitsForATCPPortAndTakesItOver(t *testing.T) {
	f, marathon := followMarathon(t, "")
	const db = `{kind: App, id: /db, env: {SUBDOMAIN: db, BAMBOO_TCP_PORT: "5432"}}`
	f.Put(db)
	marathon.SetApp(marathonApp("/late", `, "env": {"SUBDOMAIN": "late", "BAMBOO_TCP_PORT": "5432"}`))
	f.awaitSource(registryv1.Source_STATE_CURRENT, 6, 0)
	equal(t, "findings of the later app", f.appCodes("/late"), []string{"TCP_PORT_YIELDED"})

	revision := f.Revision()
	awaitFullReads(t, marathon)
	f.restart()
	f.Put(db)
	equal(t, "what it yields", f.App("/late").GetYieldedPorts(), []*registryv1.YieldedPort{{Group: "default", Bind: "127.0.0.1:5432"}})
	equal(t, "revision while nothing changes", f.Revision(), revision)

	f.Remove("apps/db")
	equal(t, "its findings once the port is free", f.appCodes("/late"), nil)
	_, err := f.Try(db)
	refused(t, err, codes.AlreadyExists, finding.TCPPortConflict, "apps/db and apps/late", "127.0.0.1:5432")
}

func TestSettingsThatComeToNothingAreReported(t *testing.T) {
	f := start(t, edge, `{kind: ProxyGroup, id: own, template: "global\n", apps: {idPrefixes: [/own]}}`,
		`{kind: App, id: /nowhere, ports: [{tcp: {port: 1, groups: [own]}}]}`,
		`{kind: App, id: /own, retries: 1}`, `{kind: App, id: /own/b, balance: source}`,
		`{kind: App, id: /typo, ports: [{tcp: {port: 2, groups: [edge, egde]}}]}`,
		`{kind: App, id: /e, sticky: {}}`, `{kind: App, id: /f, sticky: {}}`, `{kind: App, id: /g, sticky: {}}`,
		`{kind: Acl, id: e, hosts: [e.test], split: [{app: /e, weight: 1}, {app: /f, weight: 1}]}`,
		`{kind: Acl, id: f, hosts: [f.test], split: [{app: /e, weight: 1}, {app: /f, weight: 1}], splitByClient: true}`,
		`{kind: Acl, id: g, app: /g, hosts: [f.test], paths: [/g]}`,
		`{kind: App, id: /a, sticky: {}}`, `{kind: Acl, id: a, app: /a, hosts: [shop.test]}`,
		`{kind: App, id: /b, sticky: {}}`, `{kind: Acl, id: b, app: /b, hosts: [shop.test], paths: [/b]}`,
		`{kind: App, id: /c, sticky: {cookie: C}}`, `{kind: Acl, id: c, app: /c, hosts: [shop.test], paths: [/c]}`,
		`{kind: App, id: /d, sticky: {}}`, `{kind: Acl, id: d, app: /d, hosts: [blog.test]}`)
	for app, want := range map[string]string{
		"/nowhere": "TCP_PORT_UNUSED", "/typo": "TCP_PORT_UNUSED", "/own": "TEMPLATE_OVERRIDES", "/own/b": "TEMPLATE_OVERRIDES",
		"/a": "COOKIE_SHARED", "/b": "COOKIE_SHARED", "/c": "", "/d": "", "/g": "COOKIE_SHARED",
	} {
		equal(t, "findings of "+app, strings.Join(f.appCodes(app), " "), want)
	}
	equal(t, "findings of a split of sticky apps", registrytest.Codes(f.Acl("e").GetStatus().GetFindings()), []string{"POLICY_DOUBTFUL"})
	equal(t, "the same by client", registrytest.Codes(f.Acl("f").GetStatus().GetFindings()), nil)
}

func TestFlowsOfTCPPortsAreJudged(t *testing.T) {
	f := start(t, edge, web, webTask, wall(onEdge, openWeb, "db Inbound Allow Internet * 5432", "no Inbound Deny * 10.0.2.0/24 9002"))
	app := func(ports string) string { return `{kind: App, id: /web, ports: [` + ports + `]}` }
	for name, c := range map[string]struct {
		records       []string
		want, mention string
	}{
		"an open port":          {[]string{app("{tcp: {port: 5432}}, {}")}, "passes", ""},
		"a closed port":         {[]string{app("{tcp: {port: 5433}}, {}")}, "refused", "clients in Internet from the TCP port 0.0.0.0:5433"},
		"for inner clients":     {[]string{app("{tcp: {port: 5433, allowSources: [10.0.9.0/24]}}, {}")}, "passes", ""},
		"a task's closed port":  {[]string{app("{}, {tcp: {port: 5432}}")}, "refused", "10.0.2.4:9002"},
		"clients by its number": {[]string{app("{tcp: {port: 5433}}, {}"), wall(onEdge+`, listenerClients: {"5433": VirtualNetwork}`, openWeb)}, "passes", ""},
	} {
		if got, text := f.judge(c.records...); got != c.want || !strings.Contains(text, c.mention) {
			t.Errorf("%s: got %s, want %s with %q\n%s", name, got, c.want, c.mention, text)
		}
	}
	f.Put(app("{tcp: {port: 5432}}, {}"))
	if got, text := f.judge(wall(onEdge, openWeb)); got != "refused" || !strings.Contains(text, "TCP port 0.0.0.0:5432") {
		t.Errorf("closing a port in use: %s\n%s", got, text)
	}
}
