package haproxy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

func TestOpenFiles(t *testing.T) {
	for files, want := range map[openFiles]typesv1.Severity{
		{limit: 20_000, checks: 30_000}:                    typesv1.Severity_SEVERITY_ERROR,
		{limit: 20_000, checks: 15_000}:                    typesv1.Severity_SEVERITY_WARNING,
		{limit: 20_000, checks: 15_000, connections: 1000}: typesv1.Severity_SEVERITY_UNSPECIFIED,
		{limit: 20_000, checks: 100, connections: 9500}:    typesv1.Severity_SEVERITY_WARNING,
		{limit: 20_000, connections: 10_000}:               typesv1.Severity_SEVERITY_ERROR,
		{limit: 1024, checks: 100}:                         typesv1.Severity_SEVERITY_UNSPECIFIED,
		{checks: 30_000}:                                   typesv1.Severity_SEVERITY_UNSPECIFIED,
	} {
		var got *typesv1.Finding
		if found := files.findings(); len(found) > 0 {
			got = found[0]
		}
		if got.GetSeverity() != want {
			t.Errorf("%+v: got %v, want %v", files, got, want)
		}
	}
}

func TestChecksPastTheOpenFilesAreRejectedAndTheFilesStillLoad(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.runThrough("ulimit -n 600") // With the rig's 200 connections, that leaves 100 for checks.
	if found := r.startWeb().live().GetFindings(); len(found) > 0 {
		t.Fatalf("findings = %v", found)
	}
	b, c := origin(t, "b"), origin(t, "c")
	r.app(checked("/grown", "/health"), tasks(10, b)...)
	r.live()

	r.app(checked("/new", "/health"), tasks(400, b)...)
	r.rejected("410 health checks and 200 connections, and may have 600")
	r.app(checked("/grown", "/health"), tasks(150, c)...)
	r.app(checked("/small", "/health"), tasks(2, b)...)
	r.rejected("app:grown gets no further health checks")
	r.want("new.test", "404")
	r.want("small.test", "b")
	r.want("grown.test", "c")
	r.wantReloads(0)
	checks := 0
	for _, server := range r.dump().Servers {
		if server.Checking && !server.Maint {
			checks++
		}
	}
	if checks != 12 {
		t.Errorf("%d servers are checked, want 12", checks)
	}

	r.stopHAProxy()
	r.eventually("HAProxy serves again", func() bool { return r.get("grown.test") == "c" })
	r.want("small.test", "b")

	r.app(checked("/new", "/health"), tasks(5, b)...)
	r.app(checked("/grown", "/health"), tasks(20, c)...)
	if found := r.live().GetFindings(); len(found) > 0 {
		t.Errorf("findings = %v", found)
	}
	r.want("new.test", "b")
}

func TestALargeChangeWhoseReloadFailedStaysOutOfTheFiles(t *testing.T) {
	t.Parallel()
	r, refusal := newRig(t), filepath.Join(t.TempDir(), "refusal")
	r.runThrough(fmt.Sprintf(`[ "$1" = -c ] && [ -e %q ] && exit 1`, refusal))
	r.startWeb()
	if err := os.WriteFile(refusal, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	r.app(checked("/new", "/health"), tasks(201, origin(t, "b"))...)
	r.rejected("refused the config")
	c := origin(t, "c")
	r.app(plain("/web"), task("t1", c))
	r.rejected("refused the config")
	r.want("web.test", "c")
	r.eventually("the change has been saved", func() bool { return strings.Contains(r.file("agent/state"), fmt.Sprint(c.Port())) })
	if strings.Contains(r.file(haproxycfg.ConfigFile), "app:new") {
		t.Error("the files hold what was refused")
	}

	if err := os.Remove(refusal); err != nil {
		t.Fatal(err)
	}
	r.live()
	r.wantReloads(1)
	r.want("new.test", "b")
}

func TestAStormOfReloadsIsSpacedOutAndMerged(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.ReloadInterval = 2 * time.Second
	r.startWeb()
	start, last := time.Now(), 0
	for ; time.Since(start) < 2*r.cfg.ReloadInterval; last++ {
		r.put("rule", rule(fmt.Sprintf("hdr(host) -m beg r%d.", last), "/web")...)
		time.Sleep(20 * time.Millisecond)
	}
	if reloads := r.live().GetReloads(); reloads > reloadBurst+int64(time.Since(start)/r.cfg.ReloadInterval) {
		t.Errorf("%d changes in %s made %d reloads", last, time.Since(start), reloads)
	}
	r.want(fmt.Sprintf("r%d.test", last-1), "a")
}
