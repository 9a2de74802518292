package haproxy

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/cli"
	"github.com/rattan-dev/rattan/agent/internal/haproxy/layout"
	"github.com/rattan-dev/rattan/agent/internal/streamtest"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/haproxyexec"
	"github.com/rattan-dev/rattan/internal/serving/servingtest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const patience = 40 * time.Second

// rig is an agent, its HAProxy and a renderer.
type rig struct {
	testing.TB
	cfg      Config
	renderer *streamtest.Renderer
	conn     grpc.ClientConnInterface
	address  string
	stop     func()
	// published holds the sections of each thing, by a name that the test gives it.
	published map[string][]*typesv1.Section
}

func newRig(tb testing.TB) *rig {
	program, err := haproxyexec.Find("")
	if err != nil {
		tb.Fatal(err)
	}
	r := &rig{TB: tb, renderer: streamtest.New(), address: freeAddress(tb), published: map[string][]*typesv1.Section{}}
	r.cfg = Config{
		ID: "test", Target: "groups/default", Program: program, Spares: 20, Log: servingtest.Logger(tb),
		Dir:           filepath.Join(tb.TempDir(), "with space", strings.Repeat("long", 25)),
		AuditInterval: time.Hour, ResolveInterval: 20 * time.Millisecond, DeleteDelay: 100 * time.Millisecond, ProbeTimeout: patience,
		Lookup: func(context.Context, string) ([]netip.Addr, error) { return nil, errors.New("no such host") },
	}
	r.conn, _ = servingtest.Start(tb, r.renderer)
	tb.Cleanup(func() {
		if r.stop != nil {
			r.stop()
		}
		r.stopHAProxy()
	})
	r.put("group", frame(r.address)...)
	return r
}

var nextHost atomic.Uint32

// freeAddress gives each listener a loopback address of its own, so that nothing takes its port
// before HAProxy does.
func freeAddress(tb testing.TB) string {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.77.%d.%d:0", os.Getpid()%250, nextHost.Add(1)%250+1))
	if err != nil {
		tb.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func (r *rig) start() {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	r.renderer.Forget()
	go func(cfg Config) { done <- Run(ctx, cfg, r.conn) }(r.cfg)
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			r.Errorf("the agent ended with: %v", err)
		}
	})
}

// runThrough has the agent run a shell script each time before it runs HAProxy.
func (r *rig) runThrough(script string) {
	program := filepath.Join(r.TempDir(), "haproxy")
	if err := os.WriteFile(program, fmt.Appendf(nil, "#!/bin/sh\n%s\nexec %q \"$@\"\n", script, r.cfg.Program), 0o700); err != nil {
		r.Fatal(err)
	}
	r.cfg.Program = program
}

func (r *rig) path(name string) string { return filepath.Join(r.cfg.Dir, name) }

func (r *rig) file(name string) string {
	text, _ := os.ReadFile(r.path(name))
	return string(text)
}

func (r *rig) master() cli.Master {
	return cli.Master(cmp.Or(r.cfg.MasterSocket, r.path(layout.MasterSocket)))
}

func (r *rig) stopHAProxy() {
	if err := (&process{dir: r.cfg.Dir}).stop(context.Background(), r.master()); err != nil {
		r.Error(err)
	}
}

func (r *rig) processes() (p cli.Processes) {
	r.Helper()
	r.eventually("the master answers", func() bool {
		var err error
		p, err = r.master().Processes(context.Background()) // Cleanups call this too.
		return err == nil && p.Worker != 0
	})
	return p
}

func (r *rig) admin(commands ...string) string {
	r.Helper()
	var w *worker
	r.eventually("the current worker answers", func() bool {
		w = &worker{pid: r.processes().Worker, socket: r.path(layout.AdminSocket)}
		return w.connect(r.Context()) == nil
	})
	defer w.hangUp()
	replies, err := cli.Replies(r.Context(), w, commands...)
	if err != nil {
		r.Fatal(err)
	}
	return strings.Join(replies, "")
}

func (r *rig) dump() cli.Dump {
	r.Helper()
	dump, err := cli.Read(r.Context(), r.master().Through(r.processes().Worker))
	if err != nil {
		r.Fatal(err)
	}
	return dump
}

func (r *rig) eventually(what string, met func() bool) {
	r.Helper()
	for start := time.Now(); !met(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > patience {
			r.Fatalf("timed out before %s; HAProxy's log:\n%.4000s", what, r.file(layout.LogFile))
		}
	}
}

func (r *rig) put(name string, sections ...*typesv1.Section) {
	r.renderer.Publish(r.published[name], sections)
	r.published[name] = sections
}

func (r *rig) await(what string, met func(*rendererv1.Report, string) bool) *rendererv1.Report {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	report, err := r.renderer.Await(ctx, met)
	if err != nil {
		r.Fatalf("timed out before %s; the last report: %v", what, report)
	}
	return report
}

func (r *rig) live() *rendererv1.Report {
	r.Helper()
	return r.await("the config is live", func(report *rendererv1.Report, digest string) bool {
		return report.GetLive().GetDigest() == digest && report.GetReceived().GetDigest() == digest && report.GetRejection() == "" && report.GetProgram() != ""
	})
}

func (r *rig) rejected(words string) {
	r.Helper()
	r.await("a rejection with "+words, func(report *rendererv1.Report, digest string) bool {
		return report.GetReceived().GetDigest() == digest && strings.Contains(report.GetRejection(), words)
	})
}

func (r *rig) wantReloads(want int) {
	r.Helper()
	if got := r.processes().Reloads; got != want {
		r.Fatalf("HAProxy has reloaded %d times, want %d", got, want)
	}
}

// fetch returns the name of the origin that answered, or else the status or the error.
func fetch(client *http.Client, address, host string) string {
	request, _ := http.NewRequest(http.MethodGet, "http://"+address+"/", nil)
	request.Host = host
	response, err := client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return strconv.Itoa(response.StatusCode)
	}
	return string(body)
}

func (r *rig) get(host string) string {
	return fetch(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}, r.address, host)
}

func (r *rig) want(host, want string) {
	r.Helper()
	for range 3 {
		if got := r.get(host); got != want {
			r.Fatalf("%s answered %q, want %q", host, got, want)
		}
	}
}

// load sends requests over kept-alive connections until the function that it returns is called.
// It uses bare connections, since http.Client would hide a dropped one by trying again.
func (r *rig) load(host string) (finish func()) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	var clients sync.WaitGroup
	var answered atomic.Int64
	for range 4 {
		clients.Go(func() {
			for sent := 0; ctx.Err() == nil && sent < 50_000; {
				n, err := useConnection(ctx, r.address, host)
				sent += n
				answered.Add(int64(n))
				if err != nil {
					r.Errorf("a request failed under load: %v", err)
					return
				}
			}
		})
	}
	finish = sync.OnceFunc(func() {
		cancel()
		if clients.Wait(); answered.Load() == 0 {
			r.Error("the load sent no request")
		}
	})
	r.Cleanup(finish)
	return finish
}

func useConnection(ctx context.Context, address, host string) (answered int, err error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	for in := bufio.NewReader(conn); ctx.Err() == nil && answered < 10_000; time.Sleep(time.Millisecond) {
		fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", host)
		response, err := http.ReadResponse(in, nil)
		if err != nil {
			return answered, err
		}
		if err := response.Body.Close(); err != nil || response.StatusCode != http.StatusOK {
			return answered, errors.Join(errors.New(response.Status), err)
		}
		if answered++; response.Close {
			break
		}
	}
	return answered, nil
}

// origin starts a server that answers with its name, and passes health checks of /health alone.
func origin(tb testing.TB, name string) netip.AddrPort {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path != "/" && request.URL.Path != "/health" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = io.WriteString(w, name)
	}))
	tb.Cleanup(server.Close)
	return netip.MustParseAddrPort(server.Listener.Addr().String())
}

// frame has a listener called http, and one more for each further address.
func frame(addresses ...string) []*typesv1.Section {
	group := &registryv1.ProxyGroup{Id: "default", MaxConnections: 200}
	for i, address := range addresses {
		group.Listeners = append(group.Listeners, &registryv1.Listener{Name: "http" + strings.Repeat("x", i), Bind: address})
	}
	return haproxycfg.Frame(group)
}

func task(id string, at netip.AddrPort) *registryv1.Task {
	return &registryv1.Task{Id: id, Host: at.Addr().String(), Ports: []uint32{uint32(at.Port())}}
}

func tasks(count int, at netip.AddrPort) (all []*registryv1.Task) {
	for i := range count {
		all = append(all, task(fmt.Sprint("t", i), at))
	}
	return all
}

func route(host, app string) []*typesv1.Section {
	return haproxycfg.Acl(&registryv1.Acl{Id: host, App: app, Hosts: []string{host}}, &registryv1.App{Id: app}, "http")
}

func rule(expression, app string) []*typesv1.Section {
	return haproxycfg.Acl(&registryv1.Acl{Id: "rule", App: app, Expression: expression}, &registryv1.App{Id: app}, "http")
}

// app publishes an app with a route from NAME.test.
func (r *rig) app(app *registryv1.App, tasks ...*registryv1.Task) {
	r.put(app.GetId(), append(route(app.GetId()[1:]+".test", app.GetId()), haproxycfg.Backend(app, 0, tasks))...)
}

func plain(id string) *registryv1.App { return &registryv1.App{Id: id} }

func checked(id, path string) *registryv1.App {
	return &registryv1.App{Id: id, HealthCheck: &registryv1.HealthCheck{Path: path}}
}

// startWeb starts a rig in which web.test leads to an origin called a.
func (r *rig) startWeb() *rig {
	r.app(plain("/web"), task("t1", origin(r, "a")))
	r.start()
	r.live()
	r.want("web.test", "a")
	return r
}
