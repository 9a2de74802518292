package e2e_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/marathontest"
	"github.com/rattan-dev/rattan/internal/zktest"
)

const (
	servicesPath = "/marathon-haproxy/state"

	// routingTemplate is a template as Bamboo's users write them. PROXY stands for its address.
	routingTemplate = `defaults
  mode http
  timeout connect 5s
  timeout client 30s
  timeout server 30s
frontend edge
  bind PROXY
{{- $services := .Services }}
{{- range .Apps }}
{{- if hasKey $services .Id }}
  acl is{{ .EscapedId }} {{ (getService $services .Id).Acl }}
{{- else }}
  acl is{{ .EscapedId }} hdr(host) -i {{ .Env.SUBDOMAIN }}.example.com
{{- end }}
  use_backend pool{{ .EscapedId }} if is{{ .EscapedId }}
{{- end }}
{{ range .Apps }}
backend pool{{ .EscapedId }}
{{- range .Tasks }}
  server {{ .Id }} {{ .Host }}:{{ .Port }}
{{- end }}
{{ end }}`
)

// standIn is "rattan bamboo" with a Marathon and a ZooKeeper of its own.
type standIn struct {
	*harness.Process
	t                *testing.T
	marathon         *marathontest.Server
	zookeeper        *zktest.Server
	dir              string
	bind, grpc, edge string
	config           map[string]map[string]any
}

// newStandIn prepares one whose commands check with HAProxy, and note each reload in a file.
func newStandIn(t *testing.T) *standIn {
	t.Parallel()
	ip := harness.OwnIP()
	s := &standIn{t: t, marathon: marathontest.Start(t), zookeeper: zktest.Start(t), dir: t.TempDir(), bind: ip + ":8000", grpc: ip + ":7400", edge: ip + ":8080"}
	s.config = map[string]map[string]any{
		"Marathon": {"Endpoint": s.marathon.URL, "UseEventStream": true},
		"Bamboo":   {"Endpoint": "http://" + s.bind, "Zookeeper": map[string]any{"Host": s.zookeeper.Address, "Path": servicesPath, "ReportingDelay": 5}},
		"HAProxy": {
			"TemplatePath": "template", "OutputPath": "haproxy.cfg",
			"ReloadCommand": "echo >> reloads", "ReloadValidationCommand": "haproxy -c -f {{.}}",
		},
	}
	s.write("template", strings.ReplaceAll(routingTemplate, "PROXY", s.edge))
	return s
}

// runHAProxy makes the reload command Bamboo's usual one.
func (s *standIn) runHAProxy() {
	s.config["HAProxy"]["ReloadCommand"] = "haproxy -f haproxy.cfg -p haproxy.pid -D -sf $(cat haproxy.pid) && echo >> reloads"
	s.t.Cleanup(func() {
		if pid, _ := strconv.Atoi(strings.TrimSpace(s.read("haproxy.pid"))); pid > 0 {
			_ = syscall.Kill(pid, syscall.SIGTERM)
		}
	})
}

// start starts it in its folder. Arguments of the form NAME=VALUE that come first are variables.
func (s *standIn) start(args ...string) {
	config, err := json.Marshal(s.config)
	harness.Check(s.t, err)
	s.write("config.json", string(config))
	harness.Check(s.t, os.MkdirAll(filepath.Join(s.dir, "tmp"), 0o700))
	argv := []string{"env", "-C", s.dir, "TMPDIR=" + filepath.Join(s.dir, "tmp"), "PATH=" + os.Getenv("PATH") + ":/usr/sbin"}
	for len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		argv, args = append(argv, args[0]), args[1:]
	}
	argv = append(argv, binary, "bamboo", "-config", "config.json", "-bind="+s.bind, "-grpc", s.grpc)
	s.Process = harness.Start(s.t, "rattan bamboo", append(argv, args...)...)
	s.awaitReply("GET /status", "200 OK")
}

func (s *standIn) setApp(name string, env ...string) {
	s.marathon.SetApp(fmt.Sprintf(`{"id": "/%s", "ports": [10000], "env": {%s"SUBDOMAIN": %[1]q}, "tasks": [
		{"id": "%[1]s.1", "appId": "/%[1]s", "host": "127.0.0.1", "ports": [%[3]d], "state": "TASK_RUNNING"}]}`,
		name, strings.Join(append(env, ""), ","), harness.StartOrigin(s.t, name)))
}

func (s *standIn) write(name, text string) {
	harness.Check(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

// read returns "" for a file that does not exist.
func (s *standIn) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(text)
}

// call sends "METHOD PATH", and returns the status and the body with a space between them.
func (s *standIn) call(request, body string, headers ...string) string {
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.bind+path, strings.NewReader(body))
	harness.Check(s.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	r.Close = true
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	harness.Check(s.t, err)
	return fmt.Sprintf("%d %s", response.StatusCode, reply)
}

func (s *standIn) post(id, rule string) string {
	body, err := json.Marshal(map[string]string{"id": id, "acl": rule})
	harness.Check(s.t, err)
	return s.call("POST /api/services", string(body))
}

func (s *standIn) cli(args ...string) string {
	cmd := exec.CommandContext(s.t.Context(), binary, append(args, "--server", s.grpc)...)
	output, _ := cmd.CombinedOutput()
	return string(output)
}

func (s *standIn) awaitReply(request, want string) {
	s.t.Helper()
	awaitText(s.t, func() string { return s.call(request, "") }, want)
}

func (s *standIn) awaitOutput(parts ...string) {
	s.t.Helper()
	awaitParts(s.t, func() string { return s.read("haproxy.cfg") }, parts...)
}

func (s *standIn) awaitStatus(parts ...string) {
	s.t.Helper()
	awaitParts(s.t, func() string { return s.cli("status") }, parts...)
}

func (s *standIn) awaitAnswer(want, host string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error { return (&harness.Cluster{Proxy: s.edge}).Answers(want, host, "/") })
}

func awaitText(t *testing.T, get func() string, want string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := get(); got != want {
			return fmt.Errorf("got:\n%s\nwant:\n%s", got, want)
		}
		return nil
	})
}

func awaitParts(t *testing.T, get func() string, parts ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		text := get()
		for _, part := range parts {
			if !strings.Contains(text, part) {
				return fmt.Errorf("%q is not in:\n%s", part, text)
			}
		}
		return nil
	})
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}
