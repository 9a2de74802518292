package haproxy

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

// overwrite edits a file once the agent has saved it with some words, and so has no save to come.
func (r *rig) overwrite(name, saved string, edit func(string) string) {
	r.Helper()
	r.eventually("the state is saved", func() bool { return strings.Contains(r.file("agent/state"), saved) })
	if err := os.WriteFile(r.path(name), []byte(edit(r.file(name))), 0o600); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) killMaster() {
	r.Helper()
	before := r.processes().Master
	if err := syscall.Kill(before, syscall.SIGKILL); err != nil {
		r.Fatal(err)
	}
	r.eventually("another HAProxy runs", func() bool { return r.processes().Master != before })
	// From 3.1, the master lists a worker that is still loading.
	r.admin("show version")
}

// blockWrites stands in for a full disk, with a file where the agent's temporary folder should be.
func (r *rig) blockWrites() (unblock func()) {
	r.Helper()
	temp := r.path("agent/tmp")
	r.eventually("writes are blocked", func() bool { return os.Remove(temp) == nil && os.WriteFile(temp, nil, 0o600) == nil })
	return func() {
		if err := errors.Join(os.Remove(temp), os.MkdirAll(temp, 0o700)); err != nil {
			r.Error(err)
		}
	}
}

func denyAll(config string) string {
	return strings.Replace(config, "  acl routed ", "  http-request deny\n  acl routed ", 1)
}

func TestFilesAlteredByHandAreNotLoaded(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	r.overwrite("haproxy.cfg", "app:web", denyAll)
	r.killMaster()
	r.want("web.test", "a")

	if err := os.Remove(r.path("routes/http.map")); err != nil {
		t.Fatal(err)
	}
	r.put("rule", rule("hdr(x-beta) -m found", "/web")...)
	r.live()
	r.want("web.test", "a")
}

func TestConfigEditedAndReloadedByHandDoesNotLast(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	r.overwrite("haproxy.cfg", "app:web", denyAll)
	_, _, _ = r.master().Reload(t.Context())
	r.await("a repair", func(report *rendererv1.Report, _ string) bool {
		return report.GetRepairs() == 1 && strings.Contains(report.GetReloadReason(), "edited")
	})
	r.want("web.test", "a")
}

func TestDeadHAProxyIsStartedWhileFilesCannotBeWritten(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	defer r.blockWrites()()
	r.app(plain("/web"), task("t1", origin(t, "b")))
	r.live()
	r.killMaster()
	r.eventually("the last change is live again", func() bool { return r.get("web.test") == "b" })
}

func TestAgentThatFindsHAProxyAheadOfItsStateClaimsNothingAndCatchesUp(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	r.stop()
	// As if a change had gone live unsaved, and had been undone while no agent ran.
	r.admin("del map routes/http.map web.test/")
	r.put("nothing")

	r.renderer.Withhold("the registry is down")
	r.start()
	report := r.await("the pick-up", func(report *rendererv1.Report, _ string) bool { return report.GetProgram() != "" })
	if report.GetLive() != nil {
		t.Errorf("reported as live: %v", report.GetLive())
	}
	r.renderer.Withhold("")
	r.live()
	r.want("web.test", "a")
	r.wantReloads(0)
}

func TestUncheckedServerMarkedDownByHandIsBroughtBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.AuditInterval = 30 * time.Millisecond
	r.startWeb()
	for i, health := range []string{"down", "stopping"} {
		r.admin("set server app:web/t1 health " + health)
		r.await("a repair", func(report *rendererv1.Report, _ string) bool { return report.GetRepairs() == int64(i+1) })
		r.want("web.test", "a")
	}
}
