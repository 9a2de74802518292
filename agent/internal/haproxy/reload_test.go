package haproxy

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rattan-dev/rattan/agent/internal/detached"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

func TestReloadsUnderLoadDropNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	r.app(plain("/other"), task("t", origin(t, "b")))
	finish := r.load("web.test")
	for i := range 8 {
		r.put("rule", rule(fmt.Sprintf("hdr(host) -m beg r%d.", i), "/other")...)
		if report := r.live(); report.GetReloads() != int64(i+1) || !strings.Contains(report.GetReloadReason(), "acls/rule") {
			t.Fatalf("report = %v", report)
		}
		r.want(fmt.Sprintf("r%d.test", i), "b")
	}
	finish()
}

func TestBusyPortIsRejectedAndThenRecovers(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	other := newRig(t).startWeb()
	r.put("group", frame(r.address, other.address)...)
	r.rejected("address already in use")

	r.app(plain("/web"), task("t1", origin(t, "b")))
	r.app(plain("/new"), task("t1", origin(t, "c")))
	r.rejected("address already in use")
	r.want("web.test", "b")
	r.want("new.test", "c")
	r.stop()
	if config := r.file("haproxy.cfg"); strings.Contains(config, other.address) || !strings.Contains(config, "backend app:new") {
		t.Errorf("the file should have the new app and not the rejected listener:\n%.2500s", config)
	}
	r.wantReloads(0)

	// With HAProxy gone too, the agent starts from what was good.
	r.stopHAProxy()
	r.start()
	r.rejected("address already in use")
	r.want("new.test", "c")

	other.stop()
	other.stopHAProxy()
	r.live()
	other.want("web.test", "404")
}

func TestRejectedConfigLeavesTheRunningOneAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	r.put("rule", rule("no_such_fetch(x) y", "/web")...)
	r.rejected("no_such_fetch")
	r.put("rule")
	r.live()

	// One section takes the place of all, so the routes and backends go only if it loads.
	r.renderer.Withhold("one update")
	r.put("/web")
	r.put("group", &typesv1.Section{Key: "all", File: haproxycfg.ConfigFile, Text: "nonsense\n"})
	r.renderer.Withhold("")
	r.rejected("nonsense")
	r.want("web.test", "a")
	r.wantReloads(0)

	r.put("group", &typesv1.Section{Key: "all", File: haproxycfg.ConfigFile, Text: fmt.Sprintf(
		"defaults\n  mode http\nlisten all\n  bind %s\n  server s %s\n", r.address, origin(t, "b"))})
	r.live()
	r.want("any.test", "b")
}

func TestFailedLoadIsQuotedUndoneAndTriedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	// Without facts the agent cannot try the port first, and "haproxy -c" does not.
	busy, err := net.Listen("tcp", freeAddress(t))
	if err != nil {
		t.Fatal(err)
	}
	defer busy.Close()
	r.put("extra", &typesv1.Section{Key: "9", File: haproxycfg.ConfigFile, Text: "frontend extra\n  bind " + busy.Addr().String() + "\n"})
	r.rejected("cannot bind socket")
	r.stop()
	if strings.Contains(r.file("haproxy.cfg"), "frontend extra") {
		t.Error("the config that failed to load is still on disk")
	}
	r.want("web.test", "a")
	busy.Close()
	r.start()
	r.live()
}

func TestBackendThatHAProxyRefusesHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	facts := &haproxyv1.Backend{Name: "app:bad", Balance: "roundrobin", Servers: []*haproxyv1.Server{{Name: "t", Host: "127.0.0.1", Port: 1, Options: []string{"no-such-option"}}}}
	packed, _ := anypb.New(facts)
	r.put("bad", append(route("web.test", "/bad"), &typesv1.Section{Key: "3-backend/app:bad", File: haproxycfg.ConfigFile, Text: haproxycfg.BackendText(facts), Facts: packed})...)
	r.rejected("no-such-option")
	r.want("web.test", "a")
	r.app(plain("/new"), task("t", origin(t, "b")))
	r.rejected("no-such-option")
	r.want("new.test", "b")
	r.app(plain("/new"), task("successor", origin(t, "b")))
	r.eventually("removed servers are still deleted", func() bool {
		servers := r.admin("show servers state")
		return strings.Contains(servers, " successor ") && !strings.Contains(servers, " t ")
	})
	r.put("bad", route("web.test", "/new")...)
	r.live()
	r.want("web.test", "b")
	r.wantReloads(0)
}

func TestRestartedAgentPicksUpWithNoReloadAndNoUpdate(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	r.app(checked("/new", "/health"), task("t", origin(t, "b")))
	r.live()
	before, updates := r.processes(), r.renderer.Updates()
	r.stop()
	r.want("new.test", "b")
	r.start()
	if r.live(); r.renderer.Updates() != updates {
		t.Error("an agent that was current was sent an update")
	}
	r.app(checked("/new", "/health"), task("t", origin(t, "c")))
	if report := r.live(); report.GetRepairs() != 0 || r.processes().Worker != before.Worker {
		t.Errorf("report = %v; workers %d and %d", report, before.Worker, r.processes().Worker)
	}
	r.want("new.test", "c")
	if pid := strings.TrimSpace(r.file("haproxy.pid")); pid != strconv.Itoa(before.Master) {
		t.Errorf("haproxy.pid = %q, want %d", pid, before.Master)
	}
}

func TestStateThatLagsOrIsDamagedRollsNothingBack(t *testing.T) {
	t.Parallel()
	for _, damaged := range []bool{false, true} {
		r := newRig(t).startWeb()
		r.stop()
		state := r.file("agent/state")
		if damaged {
			state = state[:len(state)/2]
		}
		r.start()
		r.app(plain("/web"), task("t1", origin(t, "b")))
		r.live()
		r.stop()
		if err := os.WriteFile(r.path("agent/state"), []byte(state), 0o600); err != nil {
			t.Fatal(err)
		}
		r.renderer.Withhold("the registry is down")
		r.start()
		r.await("the pick-up", func(report *rendererv1.Report, _ string) bool { return report.GetProgram() != "" })
		r.want("web.test", "b")
		r.renderer.Withhold("")
		r.live()
		r.want("web.test", "b")
		r.wantReloads(0)
	}
}

func TestStartsFromItsFilesWithoutARenderer(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	r.app(plain("/new"), task("t", origin(t, "b")))
	r.live()
	r.renderer.Withhold("the registry is down")
	r.cfg.StopOnExit = true
	for _, stateLost := range []bool{false, true} {
		r.stop()
		r.stopHAProxy()
		if stateLost {
			if err := os.Remove(r.path("agent/state")); err != nil {
				t.Fatal(err)
			}
		}
		r.start()
		r.eventually("HAProxy serves", func() bool { return r.get("new.test") == "b" })
	}
	if r.stop(); r.get("new.test") == "b" {
		t.Error("HAProxy outlived an agent with StopOnExit")
	}
}

func TestDeadHAProxyIsStartedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	for i, victim := range []func() int{func() int { return r.processes().Master }, func() int { return r.processes().Worker }} {
		before := r.processes().Master
		if err := syscall.Kill(victim(), syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		r.app(plain("/web"), task("t1", origin(t, fmt.Sprint(i))))
		r.eventually("a new HAProxy serves", func() bool { return r.processes().Master != before && r.get("web.test") == fmt.Sprint(i) })
		r.live()
	}
}

// supervise runs HAProxy as systemd would, from some other directory.
func (r *rig) supervise(config string) (stop func()) {
	command := exec.Command(r.cfg.Program, "-W", "-f", config, "-S", r.cfg.MasterSocket)
	command.Dir = "/"
	if err := command.Start(); err != nil {
		r.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		r.processes() // It ignores signals while it loads.
		_ = command.Process.Signal(syscall.SIGTERM)
		_ = command.Wait()
	})
	r.Cleanup(stop)
	return stop
}

func newAttachedRig(t *testing.T) *rig {
	dir, err := os.MkdirTemp("", "a ") //nolint:usetesting // The admin socket needs a short path.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	r := newRig(t)
	r.cfg.Dir, r.cfg.MasterSocket = dir, filepath.Join(dir, "systemd.sock")
	return r
}

func TestAttach(t *testing.T) {
	t.Parallel()
	testAttach(t, newAttachedRig(t))
}

func TestAttachInADirectoryTooLongForASocket(t *testing.T) {
	t.Parallel()
	r := newAttachedRig(t)
	r.cfg.Dir = filepath.Join(r.cfg.Dir, strings.Repeat("long", 25))
	testAttach(t, r)
}

func testAttach(t *testing.T, r *rig) {
	r.app(plain("/web"), task("t1", origin(t, "a")))
	r.start()
	r.eventually("the files are written", func() bool { return r.file("haproxy.cfg") != "" })
	stop := r.supervise(r.path("haproxy.cfg"))
	r.live()
	r.want("web.test", "a")
	r.put("rule", rule("hdr(host) -m beg rule.", "/web")...)
	r.live()
	r.want("rule.test", "a")

	for i, behindItsBack := range []func(){
		func() {
			before := r.processes().Worker
			_, _, _ = r.master().Reload(t.Context())
			r.eventually("the reload is done", func() bool { return r.processes().Worker != before })
		},
		func() {
			// A start halfway through a write would load files that do not belong together, and cost a reload.
			r.eventually("the files have the last app", func() bool { return strings.Contains(r.file("haproxy.cfg"), "app:new0") })
			stop()
			r.supervise(r.path("haproxy.cfg"))
			r.eventually("HAProxy has read its files", func() bool { return r.get("web.test") == "a" })
		},
	} {
		behindItsBack()
		r.app(&registryv1.App{Id: fmt.Sprint("/new", i)}, task("t", origin(t, "b")))
		if report := r.live(); report.GetReloads() != 1 {
			t.Errorf("report = %v", report)
		}
		r.eventually("the app is served", func() bool { return r.get(fmt.Sprintf("new%d.test", i)) == "b" })
	}
}

func TestAttachToAnotherConfigSaysSo(t *testing.T) {
	t.Parallel()
	r := newAttachedRig(t)
	if err := os.WriteFile(r.path("other.cfg"), []byte("frontend other\n  bind "+freeAddress(t)+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	r.supervise(r.path("other.cfg"))
	r.processes()
	r.start()
	r.rejected("does not run " + r.path("haproxy.cfg"))
	r.app(plain("/web"))
	r.rejected("does not run " + r.path("haproxy.cfg"))
	r.wantReloads(1)
}

func TestLostAdminSocketStopsNoChange(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	r.stop()
	if err := os.Remove(r.path("admin.sock")); err != nil {
		t.Fatal(err)
	}
	r.start()
	r.app(plain("/web"), task("t1", origin(t, "b")))
	r.live()
	r.want("web.test", "b")
	r.wantReloads(0)
}

func TestLogIsTrimmed(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	log, err := os.OpenFile(r.path("haproxy.log"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	fmt.Fprintln(log, strings.Repeat("x", detached.MaxLogSize), "the end")
	r.eventually("the log is trimmed", func() bool {
		return len(r.file("haproxy.log")) < detached.MaxLogSize && len(r.file("haproxy.log.1")) == detached.MaxLogSize
	})
}
