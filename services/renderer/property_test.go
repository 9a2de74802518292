package renderer_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// changes draws from few ids and hosts, so that records collide, move and take each other's routes.
type changes struct{ *rand.Rand }

func (c changes) pick(options ...string) string { return options[c.IntN(len(options))] }

func (c changes) app() string   { return c.pick("/a", "/a/x", "/b", "/c") }
func (c changes) group() string { return c.pick("default", "default", "edge") }

func (c changes) manifest() string {
	switch c.IntN(10) {
	case 0:
		return fmt.Sprintf(`{kind: ProxyGroup, id: %s, listeners: [{name: http, bind: ":80"}%s], apps: %s, defaultAcl: %s}`, c.group(),
			c.pick(``, `, {name: inner, bind: ":81"}`), c.pick(`null`, `null`, `{idPrefixes: [/a]}`, `{labels: {tier: web}}`),
			c.pick(`null`, `{hosts: ["{{.Env.SUB}}.test"]}`, `{hosts: ["{{.Env.SUB}}.test", "{{.Name}}.test"], listeners: [http]}`,
				`{hosts: ["{{.Env.SUB}}.test"], port: admin, policy: {allowSources: [10.0.0.0/9]}}`, `{hosts: ["{{.Env.SUB}}.test"], expression: "hdr(x-beta) -m found"}`))
	case 1, 2, 3:
		return fmt.Sprintf(`{kind: App, id: %s, env: {SUB: %q}, labels: {tier: %s}, ports: %s, healthCheck: %s, balance: %s}`, c.app(),
			c.pick("", "a", "a", "b"), c.pick("web", "db"), c.pick(`[]`, `[{name: web}, {name: admin}]`, `[{name: admin}, {name: web}]`),
			c.pick(`null`, `{path: /up}`), c.pick("roundrobin", "uri"))
	case 4, 5, 6:
		return fmt.Sprintf(`{kind: Task, id: t%d, app: %s, host: %s, ports: %s, state: %s}`, c.IntN(6), c.app(),
			c.pick("127.0.0.1", "localhost"), c.pick("[1]", "[2, 3]"), c.pick("running", "running", "stopping"))
	default:
		return fmt.Sprintf(`{kind: Acl, id: r%d, %s, %s%s%s%s}`, c.IntN(4),
			c.pick("app: "+c.app(), "app: "+c.app(), fmt.Sprintf(`split: [{app: %s, weight: 1}, {app: %s, weight: %d}]`, c.app(), c.app(), c.IntN(3))),
			c.pick(`hosts: [a.test]`, `hosts: [b.test, "*.test"]`, `hosts: [a.test], paths: [/api]`, `expression: "hdr(host) -i b.test"`,
				`hosts: [a.test], expression: "hdr(x-beta) -m found"`, `expression: "hdr(x-beta) -m found", priority: 5`),
			c.pick(``, ``, `, groups: [default]`, `, listeners: [inner]`), c.pick(``, ``, `, port: admin`),
			c.pick(``, ``, `, policy: {allowSources: [10.0.0.0/9]}`, `, policy: {allowSources: [10.0.0.0/9], requestHeaders: {set: {x-a: b}}}`,
				`, policy: {rateLimit: {requests: 1}, requestHeaders: {remove: [x-a]}, rewrite: {to: /v1}}`))
	}
}

func (c changes) request(t *testing.T) *registryv1.ApplyRequest {
	request := &registryv1.ApplyRequest{}
	for range 1 + c.IntN(3) {
		if c.IntN(5) > 0 {
			request.Records = append(request.Records, registrytest.Records(t, c.manifest())...)
			continue
		}
		acl := fmt.Sprint("acls/r", c.IntN(4))
		name := c.pick("apps"+c.app(), fmt.Sprint("tasks/t", c.IntN(6)), acl, acl, "groups/"+c.group())
		request.Deletes = append(request.Deletes, &registryv1.Deletion{Record: name, Force: c.IntN(2) == 0})
	}
	return request
}

func TestIncrementalOutputEqualsAFreshRender(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c, p := changes{rand.New(rand.NewPCG(seed, 0))}, startPlane(t)
			incremental := p.startRenderer()
			agent := incremental.subscribe("a", nil)
			for step := range 250 {
				if _, err := p.Apply(t.Context(), c.request(t)); finding.FromStatus(err) == nil && status.Code(err) != codes.OK {
					t.Fatal(err)
				}
				// Several revisions between two looks are merged, in whatever way they happen to be.
				if c.IntN(4) > 0 {
					continue
				}
				fresh := p.startRenderer()
				for _, group := range []string{"default", "edge"} {
					want := fresh.files(group)
					if diff := cmp.Diff(want, incremental.files(group)); diff != "" {
						t.Fatalf("step %d, group %s (-fresh +incremental):\n%s", step, group, diff)
					}
					p.checkRoutesAreRecords(group, want)
				}
				fresh.stop()
				if want := incremental.files("default"); want != nil {
					for agent.sections.Digest().String() != want[""] {
						agent.take()
					}
					if delete(want, ""); !maps.Equal(agent.sections.Files(), want) {
						t.Fatalf("step %d: the agent has other files", step)
					}
				}
			}
			if n := p.Revision(); n < 60 {
				t.Errorf("only %d writes were accepted", n)
			}
		})
	}
}

// checkRoutesAreRecords works out by brute force which ACLs a group must have and which of them
// may be live, and holds the registry and the maps to that.
func (p *plane) checkRoutesAreRecords(id string, files map[string]string) {
	t := p.t
	t.Helper()
	group, _ := p.GetProxyGroup(t.Context(), &registryv1.GetProxyGroupRequest{Id: id})
	acls := registrytest.Must(p.ListAcls(t.Context(), &registryv1.ListAclsRequest{}))(t).GetAcls()
	apps := map[string]*registryv1.App{}
	var due, derived []string
	for _, app := range registrytest.Must(p.ListApps(t.Context(), &registryv1.ListAppsRequest{}))(t).GetApps() {
		apps[app.GetId()] = app
		_, hasPort := routing.PortIndex(app, group.GetDefaultAcl().GetPort())
		if group.GetDefaultAcl() != nil && hasPort && app.GetEnv()["SUB"] != "" && routing.Serves(group, app.GetId(), app) &&
			!slices.ContainsFunc(acls, func(acl *registryv1.Acl) bool {
				return !routing.IsDerived(acl) && slices.Contains(routing.Apps(acl), app.GetId()) && routing.Covers(acl.GetGroups(), id)
			}) {
			due = append(due, record.DefaultAclID(id, app.GetId()))
		}
	}
	type slot struct {
		listener string
		route    routing.Route
	}
	live := map[slot][]string{}
	for _, acl := range acls {
		if strings.HasPrefix(acl.GetId(), record.DefaultAclID(id, "/")) {
			derived = append(derived, acl.GetId())
		}
		for _, listener := range routing.ListenersOf(group, acl, func(id string) *registryv1.App { return apps[id] }) {
			for _, route := range routing.Routes(acl) {
				s := slot{listener, route}
				if live[s] = slices.Clone(live[s]); slices.Contains(routing.LiveRoutes(acl, listener), route) {
					live[s] = append(live[s], acl.GetId())
				}
			}
		}
	}
	if !slices.Equal(derived, due) {
		t.Fatalf("group %s has the derived ACLs %v, want %v", id, derived, due)
	}
	entries := 0
	for s, ids := range live {
		if len(ids) != 1 {
			t.Fatalf("in %v of group %s these ACLs are live: %v", s, id, ids)
		}
		if s.route.Expression == "" {
			entries++
			contains(t, files["routes/"+s.listener+".map"], "# acls/"+ids[0]+"\n"+s.route.Host+s.route.Path+"/ ")
		}
	}
	for name, text := range files {
		if strings.HasSuffix(name, ".map") && name != "policies.map" {
			entries -= strings.Count(text, "# acls/")
		}
	}
	if entries != 0 {
		t.Fatalf("the maps of group %s have routes that no record has: %v", id, files)
	}
}
