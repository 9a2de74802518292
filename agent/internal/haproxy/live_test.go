package haproxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/haproxyexec"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

func TestChangesUnderLoadNeedNoReloadAndFailNoRequest(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	at := []netip.AddrPort{origin(t, "0"), origin(t, "1")}
	finish := r.load("web.test")
	forms := []*registryv1.App{plain("/web"), checked("/web", "/health"), checked("/web", "/"), {Id: "/web", Balance: registryv1.Balance_BALANCE_URI}}
	for i := range 24 {
		r.app(forms[i/3%len(forms)], task(fmt.Sprint("t", i/2), at[i%2]))
		r.live()
		r.want("web.test", fmt.Sprint(i%2))
	}
	for i := range 4 {
		// The route goes to a new app in the update that deletes the old one.
		id := fmt.Sprint("/next", i)
		r.put("/web", append(route("web.test", id), haproxycfg.Backend(checked(id, "/health"), 0, []*registryv1.Task{task("t", at[i%2])}))...)
		r.live()
		r.want("web.test", fmt.Sprint(i%2))
	}
	finish()
	r.wantReloads(0)

	r.eventually("the file has the last app", func() bool { return strings.Contains(r.file("haproxy.cfg"), "backend app:next3\n") })
	if output, err := haproxyexec.Check(t.Context(), r.cfg.Program, r.path("haproxy.cfg")); err != nil || strings.Contains(output, "WARNING") {
		t.Errorf("haproxy -c: %v\n%s", err, output)
	}
}

func TestDeletedAppAnswers503AndRemovedRoute404(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	b := origin(t, "b")
	for _, name := range []string{"web", "spared"} {
		for range 2 {
			r.app(plain("/"+name), task("t1", b))
			r.live()
			r.want(name+".test", "b")
			r.put("/"+name, route(name+".test", "/"+name)...)
			r.live()
			r.want(name+".test", "503")
			r.put("/" + name)
			r.live()
			r.want(name+".test", "404")
		}
	}
	r.wantReloads(0)
}

func TestRemovedServersAreDeletedAndSparesReused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.Spares = 3
	r.startWeb()
	for i := range 5 {
		id := fmt.Sprint("/app", i)
		r.app(plain(id), task("doomed", netip.MustParseAddrPort(freeAddress(t))))
		r.live()
		r.put(id)
		r.live()
		r.eventually("the server is deleted", func() bool { return !strings.Contains(r.admin("show servers state"), "doomed") })
	}
	r.wantReloads(0)
}

func TestEveryKindOfAppHasSpares(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	b := origin(t, "b")
	for i := range r.cfg.Spares/2 - 1 {
		r.app(&registryv1.App{Id: fmt.Sprint("/app", i), Balance: registryv1.Balance_BALANCE_LEASTCONN}, task("t", b))
		r.live()
	}
	r.wantReloads(0)
}

func TestMoreNewChecksThanHAProxyHasSocketsForReload(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	r.app(checked("/new", "/health"), tasks(201, origin(t, "b"))...) // The rig's group has 200 connections.
	if reason := r.live().GetReloadReason(); !strings.Contains(reason, "201 health checks") {
		t.Errorf("reason = %q", reason)
	}
}

func TestWithoutSparesANewAppReloads(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.Spares = 0
	r.startWeb().app(plain("/new"), task("t", origin(t, "b")))
	if reason := r.live().GetReloadReason(); !strings.Contains(reason, "no spare") {
		t.Errorf("reason = %q", reason)
	}
	r.want("new.test", "b")
}

func TestSickTaskIsOutLongBeforeItsIntervalAndBackWhenItMoves(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	app := checked("/new", "/sick")
	app.HealthCheck.Interval = durationpb.New(time.Hour)
	r.app(app, task("t", origin(t, "b")))
	r.live()
	start := time.Now()
	r.eventually("the task is down", func() bool { return r.get("new.test") == "503" })
	t.Log("out after", time.Since(start))

	app.HealthCheck.Path = "/health"
	r.app(app, task("t", origin(t, "c")))
	r.live()
	r.want("new.test", "c")
	r.wantReloads(0)
}

func TestDeadTasksNeverTakeARequest(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	tasks := []*registryv1.Task{task("alive", origin(t, "a"))}
	r.app(plain("/shop"), tasks...)
	r.live()
	finish := r.load("shop.test")
	for i, path := range []string{"/", "/", "/health", "/health", "/"} {
		for j := range 8 {
			tasks = append(tasks, task(fmt.Sprint("dead", i, "-", j), netip.MustParseAddrPort(freeAddress(t))))
		}
		r.app(checked("/shop", path), tasks...)
		r.live()
		r.want("shop.test", "a")
	}
	finish()

	// Its checks bring one in once it listens.
	late := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "late") }))
	defer late.Close()
	address, app := freeAddress(t), checked("/shop", "/")
	app.HealthCheck.Interval = durationpb.New(100 * time.Millisecond)
	r.app(app, tasks[0], task("late", netip.MustParseAddrPort(address)))
	r.live()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	late.Listener.Close()
	late.Listener = listener
	late.Start()
	r.eventually("the late task is used", func() bool { return r.get("shop.test") == "late" })
}

func TestIdleConnectionOfAnOldWorkerSeesLaterChanges(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	clients := []*http.Client{{Transport: &http.Transport{}}, {Transport: &http.Transport{}}}
	for _, client := range clients {
		defer client.CloseIdleConnections()
		fetch(client, r.address, "web.test")
	}
	r.put("rule", rule("hdr(x-beta) -m found", "/web")...)
	r.live()
	if old := r.processes().Old; len(old) != 1 {
		t.Fatalf("old workers = %v, want one", old)
	}
	r.app(plain("/web"), task("t2", origin(t, "b")))
	r.live()
	if got := fetch(clients[0], r.address, "web.test"); got != "b" {
		t.Errorf("after the task moved: %q, want b", got)
	}
	r.put("/web")
	r.live()
	if got := fetch(clients[1], r.address, "web.test"); got != "404" {
		t.Errorf("after the route went: %q, want 404", got)
	}
	r.eventually("the old worker exits", func() bool { return len(r.processes().Old) == 0 })
}

func TestHostNames(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var answer atomic.Value
	answer.Store("127.0.0.1")
	r.cfg.Lookup = func(ctx context.Context, name string) ([]netip.Addr, error) {
		if name == "slow.test" {
			<-ctx.Done()
		} else if addr, err := netip.ParseAddr(answer.Load().(string)); err == nil {
			return []netip.Addr{netip.IPv6Loopback(), addr}, nil
		}
		return nil, errors.New("no such host")
	}
	r.startWeb()
	named := func(id, host string) *registryv1.Task {
		named := task(id, origin(t, id))
		named.Host = host
		return named
	}
	hasFinding := func(words string) {
		t.Helper()
		r.await("a finding with "+words, func(report *rendererv1.Report, _ string) bool {
			for _, f := range report.GetFindings() {
				if f.GetCode() == string(finding.TaskHostUnresolved) && f.GetRecord() == "apps/web" && strings.Contains(f.GetMessage(), words) {
					return true
				}
			}
			return false
		})
	}
	r.app(plain("/web"), named("quick", "quick.test"), named("slow", "slow.test"))
	r.live()
	r.eventually("the name is live", func() bool { return r.get("web.test") == "quick" })
	hasFinding("slow.test")

	answer.Store("")
	hasFinding("stay at 127.0.0.1")
	r.stop()
	r.start()
	hasFinding("stay at 127.0.0.1")
	r.put("rule", rule("hdr(x-beta) -m found", "/web")...)
	r.live()
	r.want("web.test", "quick")
	if config := r.file("haproxy.cfg"); !strings.Contains(config, "init-addr 127.0.0.1\n") || !strings.Contains(config, "init-addr none\n") {
		t.Errorf("the config leaves names to HAProxy:\n%.2500s", config)
	}

	answer.Store("127.0.0.2")
	r.eventually("the new address is live", func() bool { return strings.Contains(r.running(), "quick 127.0.0.2:") })
	r.app(plain("/web"))
	r.await("no findings", func(report *rendererv1.Report, _ string) bool { return len(report.GetFindings()) == 0 })
	r.wantReloads(1)
}

func TestEveryKindOfCheckGoesLiveWithNoReload(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	at := origin(t, "b")
	for i, check := range []*registryv1.HealthCheck{
		{Protocol: registryv1.HealthCheck_PROTOCOL_TCP, Rise: 1, Fall: 9},
		{Path: "/health?a=%20&b[]=$c*", PortNumber: uint32(at.Port())},
		{Protocol: registryv1.HealthCheck_PROTOCOL_HTTPS},
		{Port: "1"},
	} {
		two := task("t", at)
		two.Ports, two.PortHosts = append(two.Ports, uint32(at.Port())), map[uint32]string{1: "::1"}
		r.app(&registryv1.App{Id: fmt.Sprint("/c", i), Ports: []*registryv1.Port{{}, {}}, HealthCheck: check}, two)
		r.live()
		if want := fmt.Sprintf("app:c%d t %s weight 100 checked true", i, at); !strings.Contains(r.running(), want) {
			t.Errorf("no %q in\n%s", want, r.running())
		}
	}
	r.wantReloads(0)
}

func TestChangesGoLiveWhileFilesCannotBeWritten(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	unblock := r.blockWrites()
	r.app(plain("/new"), task("t", origin(t, "b")))
	r.live()
	r.want("new.test", "b")
	r.await("a finding", func(report *rendererv1.Report, _ string) bool {
		return len(report.GetFindings()) == 1 && report.GetFindings()[0].GetCode() == string(finding.AgentFilesNotWritten)
	})
	unblock()
	r.await("no finding", func(report *rendererv1.Report, _ string) bool { return len(report.GetFindings()) == 0 })
	if !strings.Contains(r.file("haproxy.cfg"), "backend app:new") {
		t.Error("the file was not written once it could be")
	}
}
