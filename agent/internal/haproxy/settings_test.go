package haproxy

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

// visit returns who answered a request with a cookie, and the cookie that the client has afterwards.
func (r *rig) visit(host, cookie string) (answer, kept string) {
	r.Helper()
	request, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, "http://"+r.address+"/", nil)
	request.Host, request.Close = host, true
	if cookie != "" {
		request.Header.Set("Cookie", cookie)
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		r.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	for _, set := range response.Cookies() {
		cookie = set.Name + "=" + set.Value
	}
	return string(body), cookie
}

// sessions returns the cookie of each origin that takes new clients.
func (r *rig) sessions(host string) map[string]string {
	cookies := map[string]string{}
	for range 12 {
		answer, cookie := r.visit(host, "")
		cookies[answer] = cookie
	}
	return cookies
}

func (r *rig) wantSessions(host string, cookies map[string]string) {
	r.Helper()
	for name, cookie := range cookies {
		for range 4 {
			if answer, kept := r.visit(host, cookie); answer != name || kept != cookie {
				r.Fatalf("the session %q of %s went to %q, as %q", cookie, name, answer, kept)
			}
		}
	}
}

// tally counts the answers to some requests.
func (r *rig) tally(host string, requests int) map[string]int {
	counts := map[string]int{}
	for range requests {
		counts[r.get(host)]++
	}
	return counts
}

func draining(t *registryv1.Task) *registryv1.Task {
	t = proto.CloneOf(t)
	t.Drain = true
	return t
}

func TestSessionsOutlastTaskChangesDrainingAndReloads(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	app := &registryv1.App{Id: "/cart", Sticky: &registryv1.Sticky{}, HealthCheck: &registryv1.HealthCheck{Path: "/health", Interval: durationpb.New(time.Minute)}}
	a, b, c := task("a", origin(t, "a")), task("b", origin(t, "b")), task("c", origin(t, "c"))
	r.app(app, a, b)
	r.live()
	two := r.sessions("cart.test")
	r.wantSessions("cart.test", two)

	r.stop()
	r.app(app, draining(a), b, c)
	r.start()
	r.live()
	cookies := r.sessions("cart.test")
	if len(two) != 2 || len(cookies) != 2 || cookies["a"] != "" || !strings.HasPrefix(cookies["c"], "RATTAN=") {
		t.Fatalf("new clients got %v, and then %v", two, cookies)
	}
	cookies["a"] = two["a"]
	r.wantSessions("cart.test", cookies)
	r.wantReloads(0)

	// The file's servers get the cookies that the added ones had, as they do on any other proxy.
	r.put("rule", rule("hdr(x-beta) -m found", "/web")...)
	r.live()
	r.wantSessions("cart.test", cookies)
	r.app(app, b, c)
	r.live()
	if answer, cookie := r.visit("cart.test", cookies["a"]); answer == "a" || cookie != cookies[answer] {
		t.Errorf("the client of a task that is gone got %q and the cookie %q", answer, cookie)
	}
	r.wantReloads(1)

	app.Sticky.Cookie = "cart"
	r.app(app, b)
	r.live()
	// The replaced worker may take a last connection, which it serves with no cookie.
	r.eventually("the cookie has its new name", func() bool {
		answer, cookie := r.visit("cart.test", "")
		if answer != "b" {
			t.Fatalf("the answer is %q", answer)
		}
		return strings.HasPrefix(cookie, "cart=")
	})
	r.wantReloads(2)
}

func TestWeightsShareRequestsAndChangeLive(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	a, b := task("a", origin(t, "a")), task("b", origin(t, "b"))
	for _, weights := range [][2]uint32{{30, 10}, {10, 30}, {0, 5}} {
		a.Weight, b.Weight = &weights[0], &weights[1]
		r.app(plain("/web"), a, b)
		r.live()
		// A change takes effect within one round.
		got, want := r.tally("web.test", 80)["a"], int(80*weights[0]/(weights[0]+weights[1]))
		if got < want-4 || got > want+4 || want == 0 && got > 0 {
			t.Errorf("at weights %v the first got %d of 80 requests", weights, got)
		}
	}
	r.wantReloads(0)
}

// staller is an origin that answers a request only when it is told to, and upgrades to a silent tunnel.
type staller struct {
	address          netip.AddrPort
	arrived, release chan struct{}
}

func newStaller(t *testing.T) staller {
	s := staller{arrived: make(chan struct{}, 100), release: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Upgrade") != "" {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				defer conn.Close()
				_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: silence\r\n\r\n")
				<-t.Context().Done()
			}
			return
		}
		s.arrived <- struct{}{}
		select {
		case <-s.release:
			_, _ = io.WriteString(w, "late")
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	s.address = netip.MustParseAddrPort(server.Listener.Addr().String())
	return s
}

// wantTunnelCut fails unless the proxy ends a silent tunnel, which by default would last an hour.
func (r *rig) wantTunnelCut(host string) {
	r.Helper()
	conn := r.dial(r.address, "")
	fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\nConnection: upgrade\r\nUpgrade: silence\r\n\r\n", host)
	if text, err := io.ReadAll(conn); err != nil || !strings.HasPrefix(string(text), "HTTP/1.1 101") {
		r.Fatalf("the tunnel gave %q, %v", text, err)
	}
}

func TestTimeoutsChangeLiveAndAreAudited(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.AuditInterval = 100 * time.Millisecond
	r.startWeb()
	slow, brief := newStaller(t), durationpb.New(30*time.Millisecond)
	r.app(&registryv1.App{Id: "/web", Timeouts: &registryv1.AppTimeouts{Server: brief}}, task("t", slow.address))
	r.app(&registryv1.App{Id: "/chat", Timeouts: &registryv1.AppTimeouts{Tunnel: brief}}, task("t", slow.address))
	r.live()
	r.want("web.test", "504")
	r.wantTunnelCut("chat.test")

	r.admin("clear map agent/server-timeouts.map")
	r.await("a repair", func(report *rendererv1.Report, _ string) bool { return report.GetRepairs() == 1 })
	r.want("web.test", "504")
	r.wantReloads(0)

	r.put("rule", rule("hdr(x-beta) -m found", "/web")...)
	r.live()
	r.want("web.test", "504")
	r.wantTunnelCut("chat.test")

	// A new agent must learn that the backend in the file has a timeout, which is no longer wanted.
	r.stop()
	r.app(plain("/web"), task("t", slow.address))
	r.start()
	r.live()
	if moved := r.admin("show map moved.map"); !strings.Contains(moved, "app:web spare:") || strings.TrimSpace(r.admin("show map agent/server-timeouts.map")) != "" {
		t.Errorf("the app keeps its timeout; moved.map has %q", moved)
	}
	r.wantReloads(1)
}

func TestACheckThatGetsNoAnswerEndsAtItsTimeout(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	silent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/health" {
			<-t.Context().Done()
		}
		fmt.Fprint(w, "up")
	}))
	t.Cleanup(silent.Close)
	// The first is loaded from the file, and the second takes a spare.
	for _, name := range []string{"first", "second"} {
		app := checked("/"+name, "/health")
		app.HealthCheck.Interval, app.HealthCheck.Timeout = durationpb.New(time.Hour), durationpb.New(10*time.Millisecond)
		r.app(app, task("t", netip.MustParseAddrPort(silent.Listener.Addr().String())))
		r.live()
		r.eventually("the task is taken out", func() bool { return r.get(name+".test") == "503" })
		r.wantReloads(1)
	}
}

func TestLimitQueuesRequestsForAnAddedTask(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	app := &registryv1.App{Id: "/db", Timeouts: &registryv1.AppTimeouts{Queue: durationpb.New(30 * time.Millisecond)}, MaxConnectionsPerTask: 1}
	r.app(app)
	r.startWeb()
	for _, limit := range []int{3, 2} {
		slow, answers := newStaller(t), make(chan string, limit)
		app.MaxConnectionsPerTask = uint32(limit)
		r.app(app, task("t", slow.address))
		r.live()
		for range limit {
			go func() { answers <- r.get("db.test") }()
			select {
			case <-slow.arrived:
			case answer := <-answers:
				t.Fatalf("a request within the limit of %d got %s", limit, answer)
			}
		}
		r.want("db.test", "503")
		close(slow.release)
		for range limit {
			if answer := <-answers; answer != "late" {
				t.Errorf("a request within the limit got %s", answer)
			}
		}
	}
	r.wantReloads(0)
}

func TestRetriesReloadOnlyForTheFirstAppThatHasThem(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	tasks := []*registryv1.Task{task("dead", netip.MustParseAddrPort(freeAddress(t))), task("sound", origin(t, "a"))}
	r.app(plain("/web"), tasks...)
	r.live()
	r.want("web.test", "a")
	for _, id := range []string{"/web", "/next"} {
		r.app(&registryv1.App{Id: id, Retries: proto.Uint32(0), Timeouts: &registryv1.AppTimeouts{Connect: durationpb.New(time.Minute)}}, tasks...)
		if reason := r.live().GetReloadReason(); !strings.Contains(reason, "settings of app:web") {
			t.Errorf("the reason for the reload is %q", reason)
		}
		if got := r.tally(id[1:]+".test", 8); got["503"] < 3 || got["a"] < 3 {
			t.Errorf("without retries %s answered %v", id, got)
		}
		r.wantReloads(1)
	}
}

func TestSnippetIsNotBypassedAndItsTasksChangeLive(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	app := &registryv1.App{Id: "/web", Snippet: "http-request deny if { path /admin }"}
	r.app(app, task("t1", origin(t, "a")))
	r.live()

	idle := r.dial(r.address, "")
	ask := func(path string) int {
		fmt.Fprintf(idle, "GET %s HTTP/1.1\r\nHost: web.test\r\n\r\n", path)
		response, err := http.ReadResponse(bufio.NewReader(idle), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	ask("/")
	r.put("rule", rule("hdr(x-beta) -m found", "/web")...)
	r.live()
	r.app(app, task("t3", origin(t, "b")))
	r.live()
	r.want("web.test", "b")
	if got := ask("/admin"); got != http.StatusForbidden {
		t.Errorf("the old worker answered %d", got)
	}
	r.wantReloads(2)
}

// dial connects from an address, or from any for "".
func (r *rig) dial(to, from string) net.Conn {
	r.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	conn, err := dialer.DialContext(r.Context(), "tcp", to)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return conn
}
