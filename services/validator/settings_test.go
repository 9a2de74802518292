package validator_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/haproxyexec"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

func TestTCPPortsAndSettingsOfAnApp(t *testing.T) {
	c := start(t, "")
	for fields, want := range map[string]string{
		`"ports": [{"servicePort": 1, "tcp": {}}, {"tcp": {"port": 2, "address": "::", "allowSources": ["10.0.0.0/8", "::1"]}}]`: "",
		`"ports": [{"tcp": {}}]`:                                                                        "ERROR TCP_PORT_INVALID ports[0].tcp.port",
		`"ports": [{"tcp": {"port": 1, "address": "10.0.0.1:1"}}]`:                                      "ERROR TCP_PORT_INVALID ports[0].tcp.address",
		`"ports": [{"tcp": {"port": 1, "allowSources": ["::1", "10.0.0.1 }"]}}]`:                        "ERROR TCP_PORT_INVALID ports[0].tcp.allowSources[1]",
		`"ports": [{"tcp": {"port": 1, "groups": ["a b"]}}]`:                                            "ERROR ID_INVALID ports[0].tcp.groups[0]",
		`"ports": [{"tcp": {"port": 1}}, {"tcp": {"port": 1, "address": "::1"}}]`:                       "ERROR TCP_PORT_CONFLICT ports[1].tcp",
		`"ports": [{"tcp": {"port": 1, "address": "*"}}, {"tcp": {"port": 1, "address": "::"}}]`:        "",
		`"ports": [{"tcp": {"port": 1, "groups": ["a"]}}, {"tcp": {"port": 1, "groups": ["b"]}}]`:       "",
		`"env": {"BAMBOO_TCP_PORT": " 5432\r\n"}`:                                                       "",
		`"env": {"BAMBOO_TCP_PORT": "65536"}`:                                                           "WARNING TCP_PORT_INVALID env.BAMBOO_TCP_PORT",
		`"env": {"BAMBOO_TCP_PORT": "1"}, "ports": [{"tcp": {"port": 2}}]`:                              "WARNING SETTING_UNUSED env.BAMBOO_TCP_PORT",
		`"env": {"BAMBOO_TCP_PORT": "1"}, "ports": [{}, {"tcp": {"port": 1}}]`:                          "ERROR TCP_PORT_CONFLICT ports[1].tcp",
		`"env": {"BAMBOO_TCP_PORT": "1"}, "sticky": {}`:                                                 "WARNING SETTING_UNUSED sticky",
		`"sticky": {"cookie": "_Shop.task-1"}, "maxConnectionsPerTask": 1, "timeouts": {"queue": "1s"}`: "",
		`"sticky": {"cookie": "a b"}, "snippet": "option srvtcpka"`:                                     "ERROR COOKIE_INVALID sticky.cookie",
		`"sticky": {"cookie": "__Host-a"}`:                                                              "ERROR COOKIE_INVALID sticky.cookie",
		`"timeouts": {"queue": "1s"}`:                                                                   "WARNING SETTING_UNUSED timeouts.queue",
	} {
		if got := summary(c.records(parse(t, "app", `"id": "/a", `+fields))[0]); got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestSnippets(t *testing.T) {
	const (
		inApp      = `{"app": {"id": "/a", "snippet": %s}}`
		inTCPApp   = `{"app": {"id": "/a", "env": {"BAMBOO_TCP_PORT": "1"}, "snippet": %s}}`
		inGlobal   = `{"group": {"id": "g", "snippet": %s, "listeners": [{"name": "a", "bind": ":80", "snippet": "option dontlognull"}]}}`
		inListener = `{"group": {"id": "g", "snippet": "log stdout local0", "listeners": [{"name": "a", "bind": ":80"}, {"name": "b", "bind": ":81", "snippet": %s}]}}`
		inTemplate = `{"group": {"id": "g", "template": "x", "snippet": %s}}`
		forbidden  = "ERROR SNIPPET_FORBIDDEN snippet"
	)
	cases := []struct{ record, snippet, want, words string }{
		{inApp, "\ufeff# one\r\n\r\n\tno option redispatch#two\r\nhttp-request deny if { nbsrv(app:a) gt 9 }\r\n", "", ""},
		{inApp, "\n# one\noption srvtcpka\nhttp-request dney", "ERROR SNIPPET_INVALID snippet", "line 4: HAProxy says: 'http-request' expects"},
		{inApp, "http-request set-header a \"b", "ERROR SNIPPET_INVALID snippet", "line 1: HAProxy says: unmatched quote"},
		{inApp, "stick on src", "ERROR SNIPPET_INVALID snippet", "HAProxy says: Proxy 'any': unable to find stick-table"},
		{inTCPApp, "http-request deny", "WARNING SNIPPET_INVALID snippet", "HTTP mode"},
		{inListener, "log global\noption httplog\ntcp-request connection reject if { src 127.0.0.2 }", "", ""},
		{inListener, "\nbalance-of power", "ERROR SNIPPET_INVALID listeners[1].snippet", "line 2: HAProxy says: unknown keyword 'balance-of'"},
		{inListener, "bind :82", "ERROR SNIPPET_FORBIDDEN listeners[1].snippet", ""},
		{inListener, "use_backend %[path]", "ERROR SNIPPET_FORBIDDEN listeners[1].snippet", ""},
		{inGlobal, "nbthread 1\nnbthreads 2", "ERROR SNIPPET_INVALID snippet", "line 2: HAProxy says: unknown keyword"},
		{inGlobal, "ssl-default-bind-ciphers ECDHE+AESGCM", "", ""},
		{inGlobal, "ssl-default-bind-ciphers NONE-SUCH", "ERROR SNIPPET_INVALID snippet", "cipher"},
		{inGlobal, "daemon", forbidden, ""},
		{inTemplate, "daemon", "WARNING TEMPLATE_OVERRIDES snippet", ""},
		{inApp, "option srvtcpka\n \tlisten x", forbidden, `line 2: "listen" would open another section`},
		{inApp, "no backend x", forbidden, ""},
		{inApp, "defaults#", forbidden, ""},
		{inApp, `"backend" x`, forbidden, ""},
		{inApp, `back\x65nd x`, forbidden, ""},
		{inApp, `"${NONE-backend}" x`, forbidden, ""},
		{inApp, "option srvtcpka\rbackend x", forbidden, "control character"},
		{inApp, ".if 0", forbidden, ""},
		{inApp, "[scope]", forbidden, ""},
		{inApp, "server x 127.0.0.1:1", forbidden, ""},
		{inApp, "default-server slowstart 1s", forbidden, ""},
	}
	var records []*registryv1.Record
	for _, c := range cases {
		snippet, _ := json.Marshal(c.snippet)
		r := &registryv1.Record{}
		if err := protojson.Unmarshal(fmt.Appendf(nil, c.record, snippet), r); err != nil {
			t.Fatal(err)
		}
		records = append(records, r)
	}
	for i, findings := range start(t, "").records(records...) {
		if c := cases[i]; summary(findings) != c.want || c.words != "" && !strings.Contains(findings[0].GetMessage(), c.words) {
			t.Errorf("%q: got %v, want %q with %q", c.snippet, findings, c.want, c.words)
		}
	}
}

func TestTaskChangesOfAnAppWithASnippetRunNoCheck(t *testing.T) {
	program, err := haproxyexec.Find("")
	if err != nil {
		t.Fatal(err)
	}
	wrapper := filepath.Join(t.TempDir(), "haproxy")
	if err := os.WriteFile(wrapper, fmt.Appendf(nil, "#!/bin/sh\necho >> \"$0.runs\"\nexec %s \"$@\"\n", program), 0o700); err != nil {
		t.Fatal(err)
	}
	c, app := start(t, wrapper), parse(t, "app", `"id": "/a", "sticky": {}, "healthCheck": {"path": "/"}, "snippet": "http-check expect status 204"`)
	findings := c.records(app)
	for port := range uint32(5) {
		tasks := []*registryv1.Task{{Id: fmt.Sprint("t", port), Host: "127.0.0.1", Ports: []uint32{1 + port}}}
		findings = append(findings, c.sections(haproxycfg.Backend(app.GetApp(), 0, tasks))...)
	}
	if runs, _ := os.ReadFile(wrapper + ".runs"); len(runs) != 1 || fmt.Sprint(findings) != "[[] [] [] [] [] []]" {
		t.Errorf("HAProxy ran %d times, with the findings %v", len(runs), findings)
	}
}

func TestSectionsOfTCPPortsAndSnippets(t *testing.T) {
	group := parse(t, "group", `"id": "g", "snippet": "nbthread 1", "servicePorts": {"address": "::", "proxyProtocolFrom": ["10.0.0.1"]},
		"listeners": [{"name": "a", "bind": ":80", "snippet": "option dontlognull"}]`).GetGroup()
	app := parse(t, "app", `"id": "/a/b", "retries": 0, "maxConnectionsPerTask": 100000, "balance": "BALANCE_URI", "snippet": "option srvtcpka",
		"ports": [{}, {"tcp": {"port": 1, "allowSources": ["10.0.0.0/8", "::1"]}}]`).GetApp()
	tasks := []*registryv1.Task{{Id: "t", Host: "127.0.0.1", Ports: []uint32{1, 2}}}
	sections := append(haproxycfg.Snippets(group), haproxycfg.TCPPort(group, app, routing.TCPPorts(group, app)[0], tasks)...)
	c := start(t, "")
	for i, findings := range c.sections(sections...) {
		if len(findings) > 0 {
			t.Errorf("%s: %v", sections[i].GetText(), findings)
		}
	}
	var altered []*typesv1.Section
	for _, s := range sections {
		if s = proto.CloneOf(s); s.GetFacts() != nil {
			s.Text += "  disabled\n"
			altered = append(altered, s)
		}
	}
	expectInvalid(t, c, "its text is not what its facts render to", altered...)

	app.Snippet, group.Snippet = "no such thing", "listen x"
	for _, findings := range c.sections(haproxycfg.Backend(app, 0, tasks), haproxycfg.Snippets(group)[0]) {
		if got := summary(findings); !strings.HasPrefix(got, "ERROR SNIPPET_") {
			t.Errorf("a bad snippet in a section gives %q", got)
		}
	}
}
