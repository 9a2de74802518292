package haproxy

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
)

func TestATaskThatWasDownStaysDownOverAReload(t *testing.T) {
	t.Parallel()
	// It passes the new worker's first check, so only what the agent recalls can keep it out.
	var mended atomic.Bool
	sick := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !mended.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(sick.Close)
	at := netip.MustParseAddrPort(sick.Listener.Addr().String())
	r := newRig(t).startWeb()
	mixed, lone := checked("/mixed", "/health"), checked("/lone", "/health")
	mixed.HealthCheck.Interval, mixed.HealthCheck.Rise = durationpb.New(time.Hour), 3
	lone.HealthCheck = mixed.GetHealthCheck()
	r.app(mixed, task("sick", at), task("sound", origin(t, "b")))
	r.app(lone, task("sick", at))
	r.live()
	r.eventually("both are down", func() bool { return strings.Count(r.admin("show stat"), ",DOWN,") == 3 }) // One is lone's backend.

	mended.Store(true)
	r.put("rule", rule("hdr(host) -m beg beta.", "/web")...)
	r.live()
	r.wantReloads(1)
	r.want("mixed.test", "b")
	r.want("lone.test", "")
}
