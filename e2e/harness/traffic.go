package harness

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"
)

// StartOrigin starts a task that answers every request with its name, and returns its port.
func StartOrigin(t T, name string) int {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) }))
	t.Cleanup(server.Close)
	address, _ := server.Listener.Addr().(*net.TCPAddr)
	return address.Port
}

// Browser sends requests on one kept connection. Unlike net/http it never repeats a request, which
// would hide a dropped one.
type Browser struct {
	Proxy string

	conn   net.Conn
	reader *bufio.Reader
}

// Get returns the body of a 200, or else the status code.
func (b *Browser) Get(host, path string, headers ...string) (answer string, err error) {
	if b.conn == nil {
		if b.conn, err = net.Dial("tcp", b.Proxy); err != nil {
			return "", err
		}
		b.reader = bufio.NewReader(b.conn)
	}
	request := "GET " + path + " HTTP/1.1\r\nHost: " + host + "\r\n"
	for _, header := range headers {
		request += header + "\r\n"
	}
	_ = b.conn.SetDeadline(time.Now().Add(patience))
	_, writeErr := io.WriteString(b.conn, request+"\r\n")
	response, err := http.ReadResponse(b.reader, nil)
	if err != nil {
		b.Close()
		return "", errors.Join(writeErr, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.Close {
		b.Close()
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Sprint(response.StatusCode), err
	}
	return string(body), err
}

// Close closes the connection. The next Get opens another.
func (b *Browser) Close() {
	if b.conn != nil {
		b.conn.Close()
		b.conn = nil
	}
}

// Answers says how a request on a new connection is answered, if not as wanted.
func (c *Cluster) Answers(want, host, path string, headers ...string) error {
	browser := Browser{Proxy: c.Proxy}
	defer browser.Close()
	got, err := browser.Get(host, path, headers...)
	if err == nil && got != want {
		err = fmt.Errorf("%s%s is answered by %q, not %q", host, path, got, want)
	}
	return err
}

// Load sends steady requests for some hosts, for five minutes at most. The function that it
// returns ends them, and fails unless there were some and a task answered each.
func (c *Cluster) Load(hosts ...string) (stop func()) {
	return c.LoadFor(5*time.Minute, 4*time.Millisecond, hosts...)
}

// LoadFor is Load with another limit, and another pause between a client's requests.
func (c *Cluster) LoadFor(limit, pause time.Duration, hosts ...string) (stop func()) {
	const clients = 4
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	c.t.Cleanup(cancel)
	var running sync.WaitGroup
	var answered atomic.Int64
	failures := make([]error, clients)
	for client := range clients {
		running.Go(func() {
			browser := Browser{Proxy: c.Proxy}
			defer browser.Close()
			for i := 0; ctx.Err() == nil; i++ {
				host := hosts[i%len(hosts)]
				answer, err := browser.Get(host, "/")
				if err != nil || answer == "" || answer[0] <= '9' {
					failures[client] = errors.Join(err, fmt.Errorf("at %s a request for %s failed: %q", time.Now().Format(time.StampMilli), host, answer))
					return
				}
				answered.Add(1)
				if client == 0 {
					browser.Close()
				}
				time.Sleep(pause)
			}
		})
	}
	return func() {
		c.t.Helper()
		cancel()
		running.Wait()
		Check(c.t, errors.Join(failures...))
		if answered.Load() == 0 {
			c.t.Fatalf("no request was sent")
		}
		c.t.Logf("%d requests, none failed", answered.Load())
	}
}
