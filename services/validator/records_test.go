package validator_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
)

// recordCase is the fields of a record, the summary of its findings, and words from the first.
type recordCase struct{ fields, want, says string }

// runCases sends all cases in one call, so each finding must also land on its own record.
func runCases(t *testing.T, kind, common string, cases []recordCase) {
	t.Helper()
	var records []*registryv1.Record
	for _, c := range cases {
		records = append(records, parse(t, kind, common+c.fields))
	}
	for i, findings := range start(t, "").records(records...) {
		c := cases[i]
		if got := summary(findings); got != c.want || c.says != "" && !strings.Contains(finding.Describe(findings[0]), c.says) {
			t.Errorf("%.200s:\n got %s: %v\nwant %s: %s", c.fields, got, findings, c.want, c.says)
		}
		for _, f := range findings {
			text := finding.Describe(f)
			if f.GetMessage() == "" || f.GetFix() == "" || f.GetRecord() == "" || len(text) > 1500 || strings.ContainsFunc(text, unicode.IsControl) || strings.Contains(text, "hunter2") {
				t.Errorf("%.200s: not fit to show: %q", c.fields, text)
			}
		}
	}
}

func list(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func TestAppIDs(t *testing.T) {
	runCases(t, "app", "", []recordCase{
		{`"id": "/shop/web"`, "", ""},
		{`"id": "shop/web"`, "", ""},
		{``, "ERROR FIELD_REQUIRED id", "required"},
		{`"id": "/shop//web"`, "ERROR ID_INVALID id", "apps/shop//web: id:"},
		{`"id": "/a\nb"`, "ERROR ID_INVALID id", `'\n'`},
		{`"id": "` + strings.Repeat("a", 5000) + `"`, "ERROR FIELD_INVALID id", "longer than 255"},
	})
}

func TestApps(t *testing.T) {
	runCases(t, "app", `"id": "/a", `, []recordCase{
		{`"env": {"A B": "line\nbreak"}, "ports": [{}, {}, {"name": "web"}], "healthCheck": {"port": "web", "path": "/a?b=c"}`, "", ""},
		{`"healthCheck": {"port": "0"}`, "", ""},
		{`"env": {"A\nB": "hunter2"}`, `ERROR KEY_INVALID env.A\nB`, "control"},
		{`"labels": {"": "hunter2"}`, "ERROR FIELD_REQUIRED labels.", "the key"},
		{`"env": {"` + strings.Repeat("K", 300) + `": "hunter2"}`, "ERROR FIELD_INVALID env." + strings.Repeat("K", 80), "the key is longer"},
		{`"env": {` + list(2001, `"K%d": "hunter2"`) + `}`, "ERROR FIELD_INVALID env", "more than 2000"},
		{`"env": {"A": "` + strings.Repeat("hunter2", 80_000) + `"}`, "ERROR LIMIT_EXCEEDED", "524288"},
		{`"secretEnv": ["A", "B\u001b"]`, "ERROR KEY_INVALID secretEnv[1]", ""},
		{`"ports": [{"name": "a"}, {"name": "a"}]`, "ERROR NAME_REPEATED ports[1].name", "ports[0]"},
		{`"ports": [{"name": "80"}]`, "ERROR NAME_INVALID ports[0].name", "number"},
		{`"ports": [{"name": "a b"}]`, "ERROR NAME_INVALID ports[0].name", "' '"},
		{`"ports": [{"servicePort": 70000}]`, "ERROR FIELD_INVALID ports[0].servicePort", "65535"},
		{`"balance": 17`, "ERROR FIELD_INVALID balance", "17 is not one of its values; use one of BALANCE_ROUNDROBIN"},
		{`"healthCheck": {"path": "status"}`, "ERROR HEALTH_CHECK_INVALID healthCheck.path", "start with '/'"},
		{`"healthCheck": {"path": "/a?token=hunter2 b"}`, "ERROR HEALTH_CHECK_INVALID healthCheck.path", "' '"},
		{`"healthCheck": {"path": "/a", "protocol": "PROTOCOL_TCP"}`, "ERROR HEALTH_CHECK_INVALID healthCheck.path", "TCP"},
		{`"healthCheck": {"timeout": "1s", "protocol": "PROTOCOL_TCP"}`, "ERROR HEALTH_CHECK_INVALID healthCheck.timeout", "TCP"},
		{`"healthCheck": {"timeout": "1s"}`, "ERROR HEALTH_CHECK_INVALID healthCheck.timeout", "TCP"},
		{`"healthCheck": {"timeout": "1s", "path": "/a"}`, "", ""},
		{`"healthCheck": {"timeout": "1s", "protocol": "PROTOCOL_HTTP"}`, "", ""},
		{`"healthCheck": {"port": "0", "portNumber": 80}`, "ERROR HEALTH_CHECK_INVALID healthCheck.portNumber", "both"},
		{`"healthCheck": {"port": "8080"}`, "ERROR HEALTH_CHECK_INVALID healthCheck.port", "portNumber"},
		{`"healthCheck": {"interval": "0.001s"}`, "ERROR FIELD_INVALID healthCheck.interval", "1ms is out of range; it must be"},
	})
}

func TestTasks(t *testing.T) {
	runCases(t, "task", `"id": "t", "app": "a", `, []recordCase{
		{`"host": "127.0.0.1", "ports": [1, 65535], "portHosts": {"1": "::1"}, "weight": 0`, "", ""},
		{`"host": "node-1.example.test"`, "", ""},
		{`"ports": [80]`, "ERROR FIELD_REQUIRED host", ""},
		{`"host": "a;b"`, "ERROR ADDRESS_INVALID host", "';'"},
		{`"host": "0.0.0.0"`, "ERROR ADDRESS_INVALID host", "one host"},
		{`"host": "a", "ports": [80, 0, 65536]`, "ERROR FIELD_INVALID ports[1], ERROR FIELD_INVALID ports[2]", "0 is out of range"},
		{`"host": "a", "weight": 257`, "ERROR FIELD_INVALID weight", "256"},
		{`"host": "a", "ports": [80], "portHosts": {"1": "b"}`, "ERROR PORT_INVALID portHosts.1", "index 1"},
		{`"host": "a", "ports": [80], "portHosts": {"0": "b:80"}`, "ERROR ADDRESS_INVALID portHosts.0", "port"},
	})
	runCases(t, "task", `"host": "a", `, []recordCase{
		{`"id": "/t", "app": "a b"`, "ERROR ID_INVALID app, ERROR ID_INVALID id", ""},
	})
}

func TestAcls(t *testing.T) {
	runCases(t, "acl", `"hosts": ["a"], `, []recordCase{
		{`"id": "a/b", "app": "shop/web", "origin": "ORIGIN_CUSTOM"`, "", ""},
		{`"id": "_default/g/a", "app": "a"`, "ERROR RECORD_DERIVED id", "belong to the registry"},
		{`"id": "a", "app": "a", "origin": "ORIGIN_LABEL"`, "ERROR RECORD_DERIVED origin", ""},
		{`"id": "a"`, "ERROR FIELD_REQUIRED app", ""},
	})
	runCases(t, "acl", `"id": "a", "app": "/a", `, []recordCase{
		{`"hosts": ["A.test.", "*.b.test"], "paths": ["/", "/api/"], "port": "web", "groups": ["g"], "listeners": ["http"]`, "", ""},
		{`"expression": "hdr(x) -m found\r\n", "priority": 3`, "", ""},
		{`"expression": " "`, "ERROR ACL_EMPTY hosts", ""},
		{`"hosts": ["a", "b;c"]`, "ERROR HOST_INVALID hosts[1]", `"b;c"`},
		{`"hosts": [""]`, "ERROR HOST_INVALID hosts[0]", "empty"},
		{`"paths": ["/a\n/b"]`, "ERROR PATH_INVALID paths[0]", ""},
		{`"hosts": [` + list(64, `"h%d"`) + `], "paths": [` + list(64, `"/p%d"`) + `]`, "", ""},
		{`"hosts": [` + list(65, `"h%d"`) + `], "paths": [` + list(64, `"/p%d"`) + `]`, "ERROR LIMIT_EXCEEDED paths", "4160"},
		{`"paths": ["/"], "port": "8080"`, "ERROR PORT_INVALID port", "not its number"},
		{`"paths": ["/"], "port": "a) if b"`, "ERROR PORT_INVALID port", ""},
		{`"paths": ["/"], "groups": ["a/b"], "listeners": ["ok", ""]`, "ERROR ID_INVALID groups[0], ERROR NAME_INVALID listeners[1]", ""},
		{`"paths": ["/"], "priority": 1`, "WARNING PRIORITY_IGNORED priority", ""},
		{`"expression": "hdr(host) -i a b", "priority": 1`, "WARNING PRIORITY_IGNORED priority", ""},
		{`"expression": "hdr(host) -i a or b"`, "WARNING EXPRESSION_MISLEADING expression", "one more host"},
		{`"expression": "hdr(host) -i a\nb"`, "ERROR EXPRESSION_INVALID expression", "line break"},
		{`"expression": "hdrr(host) a"`, "ERROR EXPRESSION_INVALID expression", "unknown fetch method 'hdrr'"},
		{`"expression": "path -f list"`, "ERROR EXPRESSION_FORBIDDEN expression", "file"},
		{`"expression": "path_beg api"`, "WARNING EXPRESSION_MISLEADING expression", "slash"},
		{`"expression": "path_beg -m nope api"`, "ERROR EXPRESSION_INVALID expression", "expression: HAProxy says: unknown matching method 'nope'"},
		{`"expression": "path_reg (a\\x1b"`, "ERROR EXPRESSION_INVALID expression", "HAProxy says: regex '(a"},
		{`"expression": "src 10.0.0.0/33"`, "ERROR EXPRESSION_INVALID expression", "HAProxy says: '10.0.0.0/33'"},
		{`"expression": "src_port many"`, "ERROR EXPRESSION_INVALID expression", "HAProxy says: 'many'"},
		{`"expression": "path,regsub((,a) /a"`, "ERROR EXPRESSION_INVALID expression", "HAProxy says: "},
		{`"expression": "path /` + strings.Repeat("a", 4096) + `"`, "ERROR FIELD_INVALID expression", "4096"},
	})
}

func realExpressions() []string {
	return []string{
		"hdr(x-beta) -m found", "hdr_end(host) -i .example.test", "hdr(accept) json", "hdr(x-mode) debug", `hdr(x-state) -i wa "or" ca`,
		`path_reg ^/v[0-9]{1,2}/(a|b)\.json$`, `path_reg '^/a\d+$' "^/b\$"`, `hdr_sub(user-agent) -i "Mobile Safari" Opera\ Mini`,
		"src 10.0.0.0/8 192.168.0.0/255.255.0.0 ::1 fd00::/8", "src,ipmask(24) 127.0.0.0", "hdr_ip(x-forwarded-for,-1) 127.0.0.1",
		"src -m str anything", "hdr(x) -- -f -1 || or", "url_param(format) -- json", "req.hdr(x),lower -m beg a", "method GET HEAD",
		"ssl_fc", "ssl_fc,not", "always_true", "rand(100) lt 10", "dst_port 80:90", "cook(beta) -m len 0", `hdr(x) a\#b größe`,
		`'path,regsub("(a|b)",c,g)' -m end c`, "http_auth_bearer,jwt_payload_query('$.iss') -m str me",
		"path" + strings.Repeat(" /a", 59), "path /" + strings.Repeat("a", 4000),
	}
}

func TestRealExpressionsPass(t *testing.T) {
	var records []*registryv1.Record
	for _, expression := range realExpressions() {
		records = append(records, record.Wrap(&registryv1.Acl{Id: "a", App: "a", Expression: expression}))
	}
	for i, findings := range start(t, "").records(records...) {
		if len(findings) > 0 {
			t.Errorf("%s: %v", records[i].GetAcl().GetExpression(), findings)
		}
	}
}

func TestListeners(t *testing.T) {
	two := func(a, b string) string {
		return fmt.Sprintf(`"listeners": [{"name": "a", "bind": %q}, {"name": "b", "bind": %q}]`, a, b)
	}
	const overlaps = "ERROR BIND_OVERLAPS listeners[1].bind"
	runCases(t, "group", `"id": "g", `, []recordCase{
		{two(":80", ":81"), "", ""},
		{two(":80", "[::]:80"), "", ""},
		{two("127.0.0.1:80", "127.0.0.2:80"), "", ""},
		{two("*:80", "0.0.0.0:80"), overlaps, "listeners[0]"},
		{two("127.0.0.1:80", ":80"), overlaps, ""},
		{two("[::]:80", "[::1]:80"), overlaps, ""},
		{two(":80", "[::ffff:127.0.0.1]:80"), overlaps, ""},
		{two("localhost:80", ":80 ssl"), "ERROR BIND_INVALID listeners[0].bind, ERROR BIND_INVALID listeners[1].bind", ""},
		{`"listeners": []`, "ERROR FIELD_REQUIRED listeners", ""},
		{`"listeners": [{"name": "../a", "bind": ":1"}]`, "ERROR NAME_INVALID listeners[0].name", ""},
		{`"listeners": [{"name": "a", "bind": ":1"}, {"name": "a", "bind": ":2"}]`, "ERROR NAME_REPEATED listeners[1].name", ""},
	})
}

func TestGroups(t *testing.T) {
	runCases(t, "group", `"id": "g", "listeners": [{"name": "http", "bind": ":80"}], `, []recordCase{
		{`"apps": {"idPrefixes": ["/", "shop", "/shop/"], "labels": {"a": ""}}`, "", ""},
		{`"apps": {"idPrefixes": ["/shop*", ""]}`, "ERROR ID_INVALID apps.idPrefixes[0], ERROR ID_INVALID apps.idPrefixes[1]", ""},
		{`"apps": {"labels": {"a\tb": "hunter2"}}`, `ERROR KEY_INVALID apps.labels.a\tb`, ""},
		{`"timeouts": {"client": "0s"}`, "ERROR FIELD_INVALID timeouts.client", "out of range"},
		{`"defaultAcl": {"hosts": ["{{.Env.SUBDOMAIN}}.example.com"], "paths": ["{{.Env.PATH}}"], "expression": "src {{.Env.NET}}"}`, "", ""},
		{`"defaultAcl": {"hosts": ["a.test"], "paths": ["{{.Id}}"], "listeners": ["http"]}`, "", ""},
		{`"defaultAcl": {"expression": "dst_port {{.Labels.port}}"}`, "", ""},
		{`"defaultAcl": {"expression": "path_beg {{.Labels.path}}"}`, "", ""},
		{`"defaultAcl": {"expression": "hdr(host) -i {{.Name}}.test"}`, "", ""},
		{`"defaultAcl": {"hosts": ["{{if eq .Labels.public \"yes\"}}{{.Name}}.test{{end}}"]}`, "", ""},
		{`"defaultAcl": {"hosts": ["{{if eq .Name \"web\"}}web.test{{end}}"]}`, "UNKNOWN DEFAULT_ACL_UNCHECKED defaultAcl.hosts[0]", ""},
		{`"defaultAcl": {"expression": "{{if eq .Name \"web\"}}ssl_fc{{end}}"}`, "UNKNOWN DEFAULT_ACL_UNCHECKED defaultAcl.expression", ""},
		{`"defaultAcl": {}`, "ERROR ACL_EMPTY defaultAcl", ""},
		{`"defaultAcl": {"hosts": ["{{.Name}}"], "expression": " "}`, "ERROR DEFAULT_ACL_INVALID defaultAcl.expression", "blank"},
		{`"defaultAcl": {"hosts": ["{{.Name}}", "{{.Name"]}`, "ERROR DEFAULT_ACL_INVALID defaultAcl.hosts[1]", "hosts[1]: unclosed action"},
		{`"defaultAcl": {"hosts": ["{{.Envs.A}}"]}`, "ERROR DEFAULT_ACL_INVALID defaultAcl.hosts[0]", ".Envs"},
		{`"defaultAcl": {"hosts": ["{{.Id}}.test"]}`, "ERROR DEFAULT_ACL_INVALID defaultAcl.hosts[0]", "'/'"},
		{`"defaultAcl": {"paths": ["{{.Name}}"]}`, "ERROR DEFAULT_ACL_INVALID defaultAcl.paths[0]", "start with '/'"},
		{`"defaultAcl": {"paths": ["{{.Id}}"], "listeners": ["https"], "port": "a b"}`, "ERROR LISTENER_MISSING defaultAcl.listeners[0], ERROR PORT_INVALID defaultAcl.port", ""},
		{`"defaultAcl": {"expression": "path -f {{.Env.LIST}}"}`, "ERROR EXPRESSION_FORBIDDEN defaultAcl.expression", `"path -f sample"`},
		{`"defaultAcl": {"expression": "path_reg ({{.Name}}"}`, "ERROR EXPRESSION_INVALID defaultAcl.expression", "HAProxy says"},
		{`"defaultAcl": {"hosts": ["a.test"]}`, "WARNING DEFAULT_ACL_CONSTANT defaultAcl", ""},
		{`"defaultAcl": {"hosts": ["{{.Name}}.test", "a.test"]}`, "WARNING DEFAULT_ACL_CONSTANT defaultAcl", ""},
	})
}

func TestWhatCannotBeWrittenIsAFinding(t *testing.T) {
	for _, findings := range start(t, "").records(&registryv1.Record{}, parse(t, "hold", `"id": "a"`)) {
		if got := summary(findings); got != "ERROR KIND_UNSUPPORTED" {
			t.Errorf("got %s", got)
		}
	}
}

func TestFindingsAndRecordsAreBounded(t *testing.T) {
	c := start(t, "")
	findings := c.records(parse(t, "acl", `"id": "a", "app": "a", "hosts": [`+list(1000, `"a;%d"`)+`]`))[0]
	if last := findings[len(findings)-1]; len(findings) != 21 || last.GetCode() != "FINDINGS_OMITTED" || !strings.HasPrefix(last.GetMessage(), "980 ") {
		t.Errorf("got %d findings, the last being %v", len(findings), last)
	}
	_, err := c.api.ValidateRecords(t.Context(), &validatorv1.ValidateRecordsRequest{Records: make([]*registryv1.Record, 10_001)})
	if status.Code(err) != codes.InvalidArgument {
		t.Errorf("10,001 records: got %v", err)
	}
}

func TestWithoutHAProxyOnlyRawExpressionsGoUnchecked(t *testing.T) {
	c := start(t, filepath.Join(t.TempDir(), "haproxy"))
	got := c.records(
		parse(t, "acl", `"id": "a", "app": "a", "expression": "hdr(host) -i a.test"`),
		parse(t, "acl", `"id": "a", "app": "a", "expression": "hdr(x) -m found"`),
		parse(t, "group", `"id": "g", "listeners": [{"name": "a", "bind": ":1"}], "defaultAcl": {"expression": "src {{.Env.NET}}"}`),
	)
	got = append(got, c.sections(ruleSection("hdr(x) -m found"), ruleSection("path -f list"))...)
	for i, want := range []string{
		"", "ERROR EXPRESSION_UNCHECKED expression", "ERROR EXPRESSION_UNCHECKED defaultAcl.expression",
		"UNKNOWN EXPRESSION_UNCHECKED expression", "ERROR EXPRESSION_FORBIDDEN expression",
	} {
		if summary(got[i]) != want {
			t.Fatalf("item %d: got %v, want %s", i, got[i], want)
		}
	}
	if fix := got[1][0].GetFix(); !strings.Contains(fix, "install HAProxy") {
		t.Errorf("the fix is %q", fix)
	}
}
