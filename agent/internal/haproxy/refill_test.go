package haproxy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/layout"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/section"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

func TestSparesAreRefilledOnceHalfAreUsed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.Spares = 4
	r.startWeb()
	b := origin(t, "b")
	r.app(plain("/one"), task("t", b))
	r.app(plain("/two"), task("t", b))
	if report := r.live(); report.GetSequence() < 2 {
		t.Fatalf("report = %v", report)
	}
	report := r.await("a refill", func(report *rendererv1.Report, _ string) bool { return report.GetReloads() == 1 })
	if !strings.Contains(report.GetReloadReason(), "half the spare") {
		t.Errorf("reason = %q", report.GetReloadReason())
	}
	if moved := r.admin("show map moved.map"); moved != "" {
		t.Errorf("still moved: %s", moved)
	}
	r.want("two.test", "b")
}

func TestChangesGoOnWhileARefillIsCheckedAndARefusedOneIsNotLoaded(t *testing.T) {
	t.Parallel()
	r, dir := newRig(t), t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	checks := func() int {
		text, _ := os.ReadFile(filepath.Join(dir, "checks"))
		return len(text)
	}
	// Check number N waits for the file N, and passes unless that has words in it.
	r.runThrough(fmt.Sprintf(`if [ "$1" = -c ]; then
	echo >>%[1]q/checks
	verdict=%[1]q/$(wc -l <%[1]q/checks)
	until [ -e "$verdict" ]; do sleep 0.02; done
	[ -s "$verdict" ] && exit 1
fi`, dir))
	write("1", "")
	r.cfg.Spares = 2
	r.startWeb()
	r.app(plain("/one"), task("t", origin(t, "b")))
	r.eventually("the refill is being checked", func() bool { return checks() == 2 })
	r.app(plain("/web"), task("t1", origin(t, "c")))
	r.live()
	r.want("web.test", "c")

	write("refusal", "no")
	if err := os.Rename(filepath.Join(dir, "refusal"), filepath.Join(dir, "2")); err != nil {
		t.Fatal(err)
	}
	r.eventually("it is checked again", func() bool { return checks() == 3 })
	r.wantReloads(0)
	r.app(plain("/web"), task("t1", origin(t, "d")))
	if findings := fmt.Sprint(r.live().GetFindings()); !strings.Contains(findings, "AGENT_REFILL_FAILED") || !strings.Contains(findings, "haproxy -c refused") {
		t.Errorf("findings = %s", findings)
	}

	write("3", "")
	refilled := r.await("a refill", func(report *rendererv1.Report, _ string) bool { return report.GetReloads() == 1 })
	if findings := fmt.Sprint(refilled.GetFindings()); strings.Contains(findings, "AGENT_REFILL_FAILED") {
		t.Errorf("after the refill, findings = %s", findings)
	}
	r.want("web.test", "d")
	r.want("one.test", "b")
	if report := r.live(); report.GetRepairs() != 0 {
		t.Errorf("the refill loaded an earlier state: %v", report)
	}
}

func TestPoolsGrowWithTheConfig(t *testing.T) {
	t.Parallel()
	var sections section.Set
	for _, s := range frame("127.0.0.1:1") {
		sections.Put(s)
	}
	for i := range 300 {
		sections.Put(haproxycfg.Backend(plain(fmt.Sprint("/app", i)), 0, nil))
	}
	for spares, want := range map[int]int{0: 0, 4: 15, 20: 20} {
		config := layout.Render(&sections, layout.Options{Spares: spares})[haproxycfg.ConfigFile].Text
		if got := strings.Count(string(config), "\nbackend spare:roundrobin:0"); got != want {
			t.Errorf("with Spares = %d the pool has %d backends, want %d", spares, got, want)
		}
	}
}
