package marathon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/internal/marathontest"
	"github.com/rattan-dev/rattan/internal/serving/servingtest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/source"
)

// memorySink keeps apps as the registry would, and every form that each has had.
type memorySink struct {
	mu       sync.Mutex
	apps     map[string]source.App
	history  map[string][]string
	findings map[string][]string
	stale    error
	replaces int
	refusals int
	// largestUpdate is the most apps that one Update has had.
	largestUpdate int
}

func (s *memorySink) Replace(_ context.Context, apps []source.App) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	listed := map[string]bool{}
	for _, app := range apps {
		listed[app.App.GetId()] = true
	}
	var removed []string
	for id := range s.apps {
		if !listed[id] {
			removed = append(removed, id)
		}
	}
	s.replaces++
	return s.write(apps, removed)
}

func (s *memorySink) Update(_ context.Context, apps []source.App, removed []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.largestUpdate = max(s.largestUpdate, len(apps))
	return s.write(apps, removed)
}

func (s *memorySink) Stored() map[string]*registryv1.App {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored := map[string]*registryv1.App{}
	for id, app := range s.apps {
		stored[id] = app.App
	}
	return stored
}

func (s *memorySink) write(apps []source.App, removed []string) error {
	if s.refusals > 0 {
		s.refusals--
		return errors.New("the store is down")
	}
	note := func(id string) {
		if past := s.history[id]; len(past) == 0 || past[len(past)-1] != s.describe(id) {
			s.history[id] = append(past, s.describe(id))
		}
	}
	for _, app := range apps {
		id := app.App.GetId()
		if s.findings[id] = findingCodes(app); !app.Unreadable {
			s.apps[id] = app
		}
		note(id)
	}
	for _, id := range removed {
		delete(s.apps, id)
		note(id)
	}
	s.stale = nil
	return nil
}

func (s *memorySink) Stale(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stale = cause
}

func (s *memorySink) describe(id string) string {
	if app, ok := s.apps[id]; ok {
		return strings.Join(describeTasks(app.Tasks), ", ")
	}
	return "gone"
}

// harness runs a source that, unless told otherwise, reads nothing by the clock.
type harness struct {
	*memorySink
	t *testing.T
}

func follow(t *testing.T, cfg Config, adjust ...func(*pace)) *harness {
	t.Helper()
	if cfg.Log == nil {
		cfg.Log = servingtest.Logger(t)
	}
	s, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	s.pace = pace{resync: time.Hour, readiness: time.Hour, idle: time.Hour, firstRetry: 5 * time.Millisecond, lastRetry: 20 * time.Millisecond}
	for _, change := range adjust {
		change(&s.pace)
	}
	sink := &memorySink{apps: map[string]source.App{}, history: map[string][]string{}, findings: map[string][]string{}}
	var running sync.WaitGroup
	running.Go(func() { s.Run(t.Context(), sink) })
	t.Cleanup(running.Wait)
	return &harness{sink, t}
}

func at(urls ...string) Config { return Config{Endpoints: urls} }

func polling(p *pace) { p.resync = 20 * time.Millisecond }

// settled returns once the source has a stream, and has stored the full read that this calls for.
// The stream is held back until the first read, so that the two reads cannot be merged.
func settled(t *testing.T, marathon *marathontest.Server, url string, adjust ...func(*pace)) *harness {
	t.Helper()
	marathon.SetFault(marathontest.Fault{EventsStatus: http.StatusServiceUnavailable})
	h := follow(t, at(url), adjust...)
	h.until("the first read", func() bool { return h.replaces >= 1 })
	marathon.SetFault(marathontest.Fault{})
	h.until("the read after connecting", func() bool { return h.replaces >= 2 && marathon.Streams() == 1 })
	return h
}

// until waits for a condition, which it tests with the sink locked.
func (h *harness) until(what string, condition func() bool) {
	h.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(2 * time.Millisecond) {
		h.mu.Lock()
		met, state := condition(), fmt.Sprint(h.history, h.stale)
		h.mu.Unlock()
		if met {
			return
		}
		if time.Now().After(deadline) {
			h.t.Fatalf("still waiting for %s; the sink has %s", what, state)
		}
	}
}

func (h *harness) expect(id, tasks string) {
	h.t.Helper()
	h.until(id+" to be "+tasks, func() bool { return h.describe(id) == tasks && h.stale == nil })
}

func (h *harness) expectStale(cause string) {
	h.t.Helper()
	h.until("a failure with "+cause, func() bool { return h.stale != nil && strings.Contains(h.stale.Error(), cause) })
}

func (h *harness) expectHistory(id string, forms ...string) {
	h.t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	equal(h.t, "history of "+id, forms, h.history[id])
}

func (h *harness) fullReads() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.replaces
}

// appOn returns an app with one running task, which the sink describes as on(port).
func appOn(id string, port int) string {
	return fmt.Sprintf(`{"id":%q,"ports":[1],"tasks":[{"id":"t","host":"127.0.0.1","ports":[%d],"state":"TASK_RUNNING"}]}`, id, port)
}

func on(port int) string { return fmt.Sprintf("t running 127.0.0.1:%d", port) }

func startMarathon(t *testing.T, apps ...string) *marathontest.Server {
	marathon := marathontest.Start(t)
	for _, app := range apps {
		marathon.SetApp(app)
	}
	return marathon
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// delayer stands in front of Marathon, and can hold back one reply after it has been made.
type delayer struct {
	marathon http.Handler
	mu       sync.Mutex
	path     string
	made     chan struct{}
	release  chan struct{}
}

// hold holds the next reply for a path. It returns once trigger has caused that reply to be made.
func (d *delayer) hold(path string, trigger func()) (release func()) {
	made, released := make(chan struct{}), make(chan struct{})
	d.mu.Lock()
	d.path, d.made, d.release = path, made, released
	d.mu.Unlock()
	trigger()
	<-made
	return func() { close(released) }
}

func (d *delayer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.mu.Lock()
	held, made, release := d.path == r.URL.Path, d.made, d.release
	if held {
		d.path = ""
	}
	d.mu.Unlock()
	if !held {
		d.marathon.ServeHTTP(w, r)
		return
	}
	reply := httptest.NewRecorder()
	d.marathon.ServeHTTP(reply, r)
	close(made)
	select {
	case <-release:
	case <-r.Context().Done():
	}
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w)
}
