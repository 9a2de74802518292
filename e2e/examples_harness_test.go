package e2e_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/haproxyexec"
	"github.com/rattan-dev/rattan/internal/manifest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// example is how one manifest in examples/ is run, and what it must then do.
type example struct {
	// before, if set, runs first. It may change the text, and serve tasks' ports itself.
	before func(e *exampleRun)
	check  func(e *exampleRun)
	// elsewhere is for a manifest with addresses beyond loopback. It gets no agent and no tasks.
	elsewhere bool
	// warnings is the codes that applying it may report.
	warnings []string
}

// exampleRun is one example in force. Its 127.0.0.1 is the cluster's own address, where its ports are free.
type exampleRun struct {
	*testing.T
	c      *harness.Cluster
	text   string
	served map[int]bool
}

// exampleFleet is a control plane, with an agent for each group that an example has needed.
type exampleFleet struct {
	t      *testing.T
	c      *harness.Cluster
	agents map[string]*harness.Process
}

func (f *exampleFleet) run(t *testing.T, path string, x example) {
	text, err := os.ReadFile(path)
	harness.Check(t, err)
	e := &exampleRun{T: t, c: f.c, text: strings.ReplaceAll(string(text), "127.0.0.1", f.c.IP), served: map[int]bool{}}
	if x.before != nil {
		x.before(e)
	}
	parsed, err := manifest.Parse(path, []byte(e.text))
	harness.Check(t, err)
	groups := []string{"default"}
	for _, document := range parsed.Documents {
		if group := document.Record.GetGroup(); group != nil && !x.elsewhere {
			groups = append(groups, group.GetId())
		} else if task := document.Record.GetTask(); task != nil && !x.elsewhere {
			e.serveTask(task)
		}
	}

	e.cli(fmt.Sprintf(`{kind: ProxyGroup, id: default, listeners: [{name: http, bind: %q}]}`, e.at(8080)), "apply", "-f", "-")
	for line := range strings.Lines(e.notes(e.text, "apply", "-f", "-")) {
		if !slices.ContainsFunc(x.warnings, func(code string) bool { return strings.Contains(line, code) }) {
			t.Errorf("it applies with a warning: %s", line)
		}
	}
	t.Cleanup(func() { e.cli(e.text, "delete", "-f", "-", "--force") })
	for _, group := range groups {
		f.awaitAgent(e, group)
	}
	x.check(e)
}

// awaitAgent returns once the group's agent runs the newest revision.
func (f *exampleFleet) awaitAgent(e *exampleRun, group string) {
	if f.agents[group] == nil {
		f.agents[group] = harness.Start(f.t, "agent of "+group, binary, "agent", "haproxy", "--server", f.c.Renderer, "--group", group,
			"--id", group, "--dir", harness.WatchHAProxy(f.t).Dir, "--spares", "8", "--reload-interval", "1ms")
	}
	awaitCLI(e.T, f.c, "groups/"+group, "get", "agents", "-o", "json")
	harness.Eventually(e, func() error {
		_, err := f.c.TryCLI(e.text, "apply", "-f", "-", "--wait")
		return err
	})
}

func (e *exampleRun) cli(input string, args ...string) string {
	e.Helper()
	output, err := e.c.TryCLI(input, args...)
	harness.Check(e, err)
	return output
}

// notes is cli for the standard error.
func (e *exampleRun) notes(input string, args ...string) string {
	e.Helper()
	_, notes, err := e.c.TryCLINotes(input, args...)
	harness.Check(e, err)
	return notes
}

// at returns where the example's 127.0.0.1:PORT is.
func (e *exampleRun) at(port int) string { return net.JoinHostPort(e.c.IP, strconv.Itoa(port)) }

// listen takes one of the tasks' ports until the example ends.
func (e *exampleRun) listen(port int) net.Listener {
	listener, err := net.Listen("tcp", e.at(port))
	harness.Check(e, err)
	e.Cleanup(func() { listener.Close() })
	e.served[port] = true
	return listener
}

// serveTask answers with the task's id, and on each port but the first with "ID:INDEX". The
// request comes back in headers: Seen-Path, and Seen-NAME for each of its own.
func (e *exampleRun) serveTask(task *registryv1.Task) {
	for i, port := range task.GetPorts() {
		if e.served[int(port)] {
			continue
		}
		server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for name, values := range r.Header {
				w.Header()["Seen-"+name] = values
			}
			w.Header().Set("Seen-Path", r.RequestURI)
			_, _ = io.WriteString(w, strings.TrimSuffix(fmt.Sprint(task.GetId(), ":", i), ":0"))
		})}
		listener := e.listen(int(port))
		e.Cleanup(func() { server.Close() })
		go func() { _ = server.Serve(listener) }()
	}
}

// request sends "METHOD HOST/PATH" to a port, with headers as "Name: value". It returns the body
// of a 200 or else the status code, and the response's headers.
func (e *exampleRun) request(port int, line string, headers ...string) (string, http.Header) {
	e.Helper()
	method, target, _ := strings.Cut(line, " ")
	host, path, _ := strings.Cut(target, "/")
	request, err := http.NewRequestWithContext(e.Context(), method, "http://"+e.at(port)+"/"+path, nil)
	harness.Check(e, err)
	request.Host, request.Close = host, true
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	response, err := new(http.Transport).RoundTrip(request)
	harness.Check(e, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	harness.Check(e, err)
	if response.StatusCode != http.StatusOK {
		return strconv.Itoa(response.StatusCode), response.Header
	}
	return string(body), response.Header
}

// want fails unless a request has an answer. "web-" stands for any of the tasks web-1, web-2 and so on.
func (e *exampleRun) want(answer string, port int, line string, headers ...string) http.Header {
	e.Helper()
	got, header := e.request(port, line, headers...)
	if got != answer && strings.TrimRight(got, "0123456789") != answer {
		e.Errorf("%s on port %d is answered by %q, not %q", line, port, got, answer)
	}
	return header
}

// wantLoadable has HAProxy check a group's files, without running them.
func (e *exampleRun) wantLoadable(group string) {
	e.Helper()
	dir := e.TempDir()
	e.cli("", "render", "group", group, "--out", dir)
	program, err := haproxyexec.Find("")
	harness.Check(e, err)
	if output, err := exec.CommandContext(e.Context(), program, "-c", "-f", filepath.Join(dir, "haproxy.cfg")).CombinedOutput(); err != nil {
		e.Errorf("haproxy -c: %v\n%s", err, output)
	}
}
