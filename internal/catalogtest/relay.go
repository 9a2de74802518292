package catalogtest

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"
)

// Relay stands between the registry and a server. It counts what passes, and can fail.
type Relay struct {
	URL    string
	server *httptest.Server

	mu          sync.Mutex
	requests    []string
	connections int
	fault       http.HandlerFunc
	before      map[string]func()
}

// StartRelay starts a relay to a URL.
func StartRelay(t testing.TB, target string) *Relay {
	to, err := url.Parse(target)
	check(t, err)
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(to) }, FlushInterval: -1,
		Transport: &http.Transport{MaxIdleConnsPerHost: 32}, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	r := &Relay{before: map[string]func(){}}
	r.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		r.requests = append(r.requests, request.URL.Path)
		fault, before := r.fault, r.before[request.URL.Path]
		r.mu.Unlock()
		if before != nil {
			before()
		}
		if fault == nil {
			fault = proxy.ServeHTTP
		}
		fault(w, request)
	}))
	r.server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if state == http.StateNew {
			r.connections++
		}
	}
	r.server.Start()
	r.URL = r.server.URL
	t.Cleanup(func() {
		r.Fail(http.NotFound)
		r.server.Close()
	})
	return r
}

// Fail cuts every connection, and has a handler answer in the server's place; nil ends that.
func (r *Relay) Fail(handler http.HandlerFunc) {
	r.mu.Lock()
	r.fault = handler
	r.mu.Unlock()
	r.server.CloseClientConnections()
}

// Before has each request for a path wait for an action.
func (r *Relay) Before(path string, action func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.before[path] = action
}

// Take returns the paths that were asked for since the last call, and how many connections were opened.
func (r *Relay) Take() (requests []string, connections int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests, connections, r.requests, r.connections = r.requests, r.connections, nil, 0
	return requests, connections
}
