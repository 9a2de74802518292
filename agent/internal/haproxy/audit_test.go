package haproxy

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/cli"
	"github.com/rattan-dev/rattan/internal/registrytest"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

func TestAuditRepairsDrift(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.AuditInterval = 30 * time.Millisecond
	r.startWeb()
	r.app(checked("/new", "/health"), task("t1", origin(t, "b")))
	r.live()
	stranger, want := origin(t, "stranger"), r.running()
	for _, drift := range []string{
		"set server app:web/t1 state maint",
		"set server app:web/t1 state drain",
		"set server app:web/t1 weight 0",
		fmt.Sprintf("set server app:web/t1 addr %s port %d", stranger.Addr(), stranger.Port()),
		fmt.Sprintf("add server app:web/stranger %s\nenable server app:web/stranger", stranger),
		"disable health spare:roundrobin-httpchk:001/t1",
		"clear map routes/http.map",
		"set map routes/http.map web.test/ app:new",
		"add map routes/http.map web.test/ app:new",
		`add map routes/http.map a\;b app:web`,
		"add map moved.map app:web app:new",
		"clear map moved.map",
	} {
		before := r.live().GetRepairs()
		r.admin(strings.Split(drift, "\n")...)
		r.await("the repair of: "+drift, func(report *rendererv1.Report, _ string) bool { return report.GetRepairs() > before })
		r.eventually("the state is right after: "+drift, func() bool { return r.running() == want })
	}
	r.wantReloads(0)

	r.eventually("the file is written", func() bool { return strings.Contains(r.file("haproxy.cfg"), "backend app:new") })
	config := r.file("haproxy.cfg")
	if err := os.WriteFile(r.path("haproxy.cfg"), []byte("edited\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	r.eventually("the file is repaired", func() bool { return r.file("haproxy.cfg") == config })
}

func TestATranscriptHoldsWhileChecksRunAndUntilSomethingChanges(t *testing.T) {
	t.Parallel()
	r, app := newRig(t), checked("/new", "/sick")
	app.HealthCheck.Interval = durationpb.New(100 * time.Millisecond)
	r.app(app, task("t1", origin(t, "b")))
	r.startWeb()
	w := &worker{pid: r.processes().Worker, socket: r.path("admin.sock")}
	defer w.hangUp()
	recorded, transcript := cli.Record(w)
	registrytest.Must(cli.Read(t.Context(), recorded))(t)
	for range 2 {
		before := r.admin("show servers state")
		r.eventually("the dump reads otherwise", func() bool { return r.admin("show servers state") != before })
		if !transcript.Holds(t.Context(), w) {
			t.Error("it does not hold, though only time and health have changed")
		}
	}
	r.admin("set server app:web/t1 weight 7")
	if transcript.Holds(t.Context(), w) {
		t.Error("it holds after a weight has changed")
	}
}
