package haproxycfg_test

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/haproxyexec"
	"github.com/rattan-dev/rattan/internal/routing"
	"github.com/rattan-dev/rattan/internal/section"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// fleet is the records of one group.
type fleet struct {
	group *registryv1.ProxyGroup
	apps  map[string]*registryv1.App
	tasks map[string][]*registryv1.Task
	acls  []*registryv1.Acl
}

func newFleet(listeners ...*registryv1.Listener) *fleet {
	return &fleet{
		group: &registryv1.ProxyGroup{Id: "edge", Listeners: listeners, MaxConnections: 100},
		apps:  map[string]*registryv1.App{}, tasks: map[string][]*registryv1.Task{},
	}
}

func (f *fleet) add(app *registryv1.App, tasks ...*registryv1.Task) {
	f.apps[app.GetId()], f.tasks[app.GetId()] = app, tasks
}

func (f *fleet) files() map[string]string {
	sections := haproxycfg.Frame(f.group)
	for id, app := range f.apps {
		for port := range max(1, len(app.GetPorts())) {
			sections = append(sections, haproxycfg.Backend(app, port, f.tasks[id]))
		}
	}
	for _, acl := range f.acls {
		lookup := func(id string) *registryv1.App { return f.apps[id] }
		listeners := routing.ListenersOf(f.group, acl, lookup)
		for _, listener := range listeners {
			sections = append(sections, haproxycfg.AclRoutes(acl, lookup, listener)...)
		}
		own, shared := haproxycfg.PolicyParts(acl, lookup, listeners)
		sections = append(sections, own...)
		for _, set := range shared {
			sections = append(sections, set.Render()...)
		}
	}
	var set section.Set
	for _, s := range sections {
		set.Put(s)
	}
	return set.Files()
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func findHAProxy(t *testing.T) string {
	t.Helper()
	program, err := haproxyexec.Find("")
	if err != nil {
		t.Fatal(err)
	}
	return program
}

func goldenFleet() *fleet {
	f := newFleet(&registryv1.Listener{Name: "http", Bind: "*:8080"}, &registryv1.Listener{Name: "http-6", Bind: "[::]:8080"})
	f.group.Timeouts = &registryv1.Timeouts{Connect: durationpb.New(1500 * time.Millisecond), Server: durationpb.New(10 * time.Minute)}
	f.add(&registryv1.App{
		Id: "/shop/web", Ports: []*registryv1.Port{{Name: "web"}, {Name: "admin"}}, Balance: registryv1.Balance_BALANCE_SOURCE,
		HealthCheck: &registryv1.HealthCheck{Path: "/status?deep=1", Port: "admin", Rise: 1, Fall: 5},
	},
		&registryv1.Task{Id: "web/2", Host: "0::1", Ports: []uint32{9001, 9002}, PortHosts: map[uint32]string{1: "::ffff:127.0.0.2"}},
		&registryv1.Task{Id: "web/1", Host: "localhost", Ports: []uint32{9003, 9004}, Weight: proto.Uint32(0)},
		&registryv1.Task{Id: "web/one-port", Host: "127.0.0.1", Ports: []uint32{9005}},
		&registryv1.Task{Id: "web/starting", Host: "127.0.0.1", Ports: []uint32{9006}, State: registryv1.Task_STATE_STARTING},
	)
	f.add(&registryv1.App{Id: "/idle"})
	f.acls = []*registryv1.Acl{
		{Id: "shop", App: "/shop/web", Hosts: []string{"Shop.example.test", "*.shop.test"}, Paths: []string{"/", "/api/"}},
		{Id: "admin", App: "/shop/web", Port: "admin", Expression: "hdr(host) -i admin.test", Listeners: []string{"http"}},
		{Id: "beta", App: "/idle", Expression: "hdr(x-beta) -m found", Priority: -1, Listeners: []string{"http"}},
		{Id: "office", App: "/idle", Hosts: []string{"a.test", "*.b.test"}, Expression: "src 10.0.0.0/8", Priority: 7},
		{Id: "_default/edge/idle", App: "/idle", Paths: []string{"/idle"}, YieldedRoutes: []*registryv1.YieldedRoute{{Listener: "http", Path: "/idle"}}},
		{
			Id: "private", Hosts: []string{"shop.example.test"}, Paths: []string{"/Private"}, Listeners: []string{"http"},
			Split: []*registryv1.Share{{App: "/idle", Weight: 1}, {App: "/shop/web", Weight: 3}},
			Policy: &registryv1.Policy{
				AllowSources: []string{"10.0.0.0/8", "192.168.0.0/23", "fd00::/8"}, RateLimit: &registryv1.RateLimit{Requests: 10},
				Rewrite: &registryv1.Rewrite{To: "/v1"}, RequestHeaders: &registryv1.HeaderChanges{Set: map[string]string{"X-Team": "a b"}},
				BasicAuth: &registryv1.BasicAuth{Users: []*registryv1.User{{Name: "legacy", PasswordHash: md5Crypt}}},
			},
		},
	}
	return f
}

func TestGoldenConfig(t *testing.T) {
	const dir = "testdata/golden"
	files := goldenFleet().files()
	if *update {
		writeFiles(t, dir, files)
	}
	if got := slices.Sorted(maps.Keys(files)); !slices.Equal(got, []string{"haproxy.cfg", "moved.map", "policies.map", "routes/http-6.map", "routes/http.map", "users.map"}) {
		t.Errorf("got the files %q", got)
	}
	for name, got := range files {
		want, err := os.ReadFile(filepath.Join(dir, name))
		if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
			t.Errorf("%s differs; if that is meant, run with -update: %v\n%s", name, err, diff)
		}
	}
	output, err := haproxyexec.Check(t.Context(), findHAProxy(t), filepath.Join(dir, haproxycfg.ConfigFile))
	if err != nil || strings.Contains(output, haproxycfg.ConfigFile+":") {
		t.Errorf("HAProxy says: %v\n%s", err, output)
	}
}
