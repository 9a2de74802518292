package manifest_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/manifest"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const shop = `# The shop.
kind: App
id: /shop/web
env:
  SUBDOMAIN: café
  a.b: c
health_check:
  interval: 500ms
  path: /status
---
kind: Task
id: web-1
app: /shop/web
host: 127.0.0.1
ports:
  - 9001
  - 9002
`

func shopRecords() []record.Message {
	return []record.Message{
		&registryv1.App{
			Id: "/shop/web", Env: map[string]string{"SUBDOMAIN": "café", "a.b": "c"},
			HealthCheck: &registryv1.HealthCheck{Path: "/status", Interval: durationpb.New(500 * time.Millisecond)},
		},
		&registryv1.Task{Id: "web-1", App: "/shop/web", Host: "127.0.0.1", Ports: []uint32{9001, 9002}},
	}
}

func parse(t *testing.T, text string) []record.Message {
	t.Helper()
	file, err := manifest.Parse("m.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	var records []record.Message
	for _, document := range file.Documents {
		records = append(records, record.Unwrap(document.Record))
	}
	return records
}

func refuse(t *testing.T, text string) []*typesv1.Finding {
	t.Helper()
	_, err := manifest.Parse("m.yaml", []byte(text))
	refusal, ok := errors.AsType[*manifest.Error](err)
	if !ok {
		t.Fatalf("got the error %v, want findings", err)
	}
	return refusal.Findings
}

func TestEveryWayToSaveAFileGivesTheSameRecords(t *testing.T) {
	const (
		app  = `"id": "\/shop\/web", "env": {"SUBDOMAIN": "caf\u00e9", "a.b": "c"}, "healthCheck": {"path": "/status", "interval": "0.500s"}`
		task = `"id": "web-1", "app": "/shop/web", "host": "127.0.0.1", "ports": [9001.0, "9002"]`
	)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(shop)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"plain":             shop,
		"CRLF":              strings.ReplaceAll(shop, "\n", "\r\n"),
		"BOM":               "\uFEFF" + shop,
		"UTF-16":            utf16,
		"empty documents":   "---\n---\n# nothing\n---\n" + shop + "...\n---\n",
		"kinds in any case": strings.NewReplacer("App", "APP", "Task", "task").Replace(shop),
		"JSON list":         "\uFEFF[\n\t{\"kind\": \"App\", " + app + "},\n\t{\"kind\": \"Task\", " + task + "}\n]",
		"JSON concatenated": `{"kind": "App", ` + app + `}{"kind": "Task", ` + task + `}`,
		"JSON list object":  `{"apps": [{` + app + `}], "tasks": [{` + task + `}], "nextPageToken": "", "revision": "4"}`,
		"YAML in brackets": "[{kind: App, id: /shop/web, env: {SUBDOMAIN: café, a.b: c}, healthCheck: {path: /status, interval: .5 s}},\n" +
			"{kind: Task, " + task + "},] # a comment",
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(shopRecords(), parse(t, text), protocmp.Transform()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestValuesAreReadAsMeant(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		want record.Message
	}{
		"text stays as typed": {
			"kind: App\nid: 007\nenv:\n  E:\n  <<: {PORT: 80, V: 1.10, O: 010, Y: yes, T: True, D: 2024-01-02, H: 0x1F, N: null, 1: 1e3, ~: x}",
			&registryv1.App{Id: "007", Env: map[string]string{
				"PORT": "80", "V": "1.10", "O": "010", "Y": "yes", "T": "True", "D": "2024-01-02", "H": "0x1F", "E": "", "N": "null", "1": "1e3", "~": "x",
			}},
		},
		"JSON text stays as typed": {
			`{"kind": "App", "id": "a", "env": {"V": 1.10, "B": false, "N": null, "S": "\ud83d\ude00"}}`,
			&registryv1.App{Id: "a", Env: map[string]string{"V": "1.10", "B": "false", "N": "", "S": "😀"}},
		},
		"short enum":     {"{kind: App, id: a, balance: LeastConn}", &registryv1.App{Id: "a", Balance: registryv1.Balance_BALANCE_LEASTCONN}},
		"full enum":      {"{kind: App, id: a, balance: balance_uri}", &registryv1.App{Id: "a", Balance: registryv1.Balance_BALANCE_URI}},
		"enum with dash": {"{kind: App, id: a, balance: round-robin}", &registryv1.App{Id: "a", Balance: registryv1.Balance_BALANCE_ROUNDROBIN}},
		"lone values":    {"{kind: Acl, id: a, hosts: a.example, port: 1}", &registryv1.Acl{Id: "a", Hosts: []string{"a.example"}, Port: "1"}},
		"empty fields":   {"kind: App\nid: a\nenv:\nhealthCheck: ~", &registryv1.App{Id: "a"}},
		"numbers are decimal, and a zero weight is kept": {
			"{kind: Task, id: a, ports: [010, 1e3], weight: 0, portHosts: {1: b}}",
			&registryv1.Task{Id: "a", Ports: []uint32{10, 1000}, Weight: proto.Uint32(0), PortHosts: map[uint32]string{1: "b"}},
		},
		"output of another release": {"{kind: Acl, id: a, origin: moon, status: {future: [1]}, createTime: soon}", &registryv1.Acl{Id: "a"}},
		"merge keys": {
			"kind: App\nid: a\nlabels: &l {A: 1, B: 2}\nenv: {B: 3, <<: [*l, {A: 9, C: 4}], '<<': x}",
			&registryv1.App{Id: "a", Labels: map[string]string{"A": "1", "B": "2"}, Env: map[string]string{"A": "1", "B": "3", "C": "4", "<<": "x"}},
		},
		"an app as the server sends it": {`{"id": "/a", "etag": "x"}`, &registryv1.App{Id: "/a", Etag: "x"}},
		"a task as the server sends it": {`{"id": "a", "etag": "x", "app": "/a", "host": "h"}`, &registryv1.Task{Id: "a", Etag: "x", App: "/a", Host: "h"}},
		"a group as the server sends it": {
			`{"id": "a", "etag": "x", "listeners": [{"name": "n"}]}`,
			&registryv1.ProxyGroup{Id: "a", Etag: "x", Listeners: []*registryv1.Listener{{Name: "n"}}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff([]record.Message{c.want}, parse(t, c.text), protocmp.Transform()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestMistakesAreNamed(t *testing.T) {
	const app, task, acl = "kind: App\nid: a\n", "kind: Task\nid: t\n", "kind: Acl\nid: r\n"
	for _, c := range []struct{ text, want string }{
		{app + "helthCheck: {}", "m.yaml:3: apps/a: helthCheck: App has no such field; did you mean healthCheck?"},
		{app + "healthCheck:\n  Path: /", "m.yaml:4: apps/a: healthCheck.Path: HealthCheck has no such field; did you mean path?"},
		{app + "zzzzzz: 1", "use one of id, etag, env, labels"},
		{app + "healthCheck: {}\nhealth_check: {}", "m.yaml:4: apps/a: healthCheck: it is already given on line 3"},
		{app + "env:\n  A: 1\n  A: 2", "m.yaml:5: apps/a: env.A: it is already given on line 4"},
		{app + "kind: App", "put a line with --- between records"},
		{app + "env: [A=1]", "env: expected keys and values, but found a list"},
		{app + "env: {A: [1]}", "env.A: expected a single value, but found a list"},
		{app + "ports: [80]", "ports[0]: expected keys and values, but found a single value; use one of name, servicePort, "},
		{app + "balance: leastcon", `"leastcon" is not a known balance; did you mean leastconn?`},
		{app + "healthCheck: {interval: 5}", "healthCheck.interval: 5 has no unit; write 5s for seconds or 5ms"},
		{app + "healthCheck: {interval: soon}", `"soon" is not a duration`},
		{task + "ports:\n- 1\n- -1", "m.yaml:5: tasks/t: ports[1]: -1 is out of range; write a whole number, from 1 to 65535"},
		{task + "ports: [4294967376]", "4294967376 is out of range"},
		{task + "ports: [8.000]", `"8.000" is not a whole number`},
		{task + "ports: [80 81]", `"80 81" is not a whole number`},
		{task + "portHosts: {1: a, 01: b}", "portHosts.01: it is already given"},
		{acl + "hosts:\n-\n", "hosts[0]: expected a single value, but found nothing"},
		{acl + "hosts: [*.example.com]", "starts with {{, * or [ in quotes"},
		{acl + "hosts:\n- {{.Name}}.example.com", "starts with {{, * or [ in quotes"},
		{acl + "paths: [{{.Id}}]", "m.yaml:3: a key is not text"},
		{acl + "expression: !hdr(a) -m found", "m.yaml:3: a value that starts with ! is a YAML tag"},
		{acl + "expression: ! hdr(a) -m found", "m.yaml:3: a value that starts with ! is a YAML tag"},
		{app + "env:\n\tA: b", "m.yaml:4: not valid YAML: found character that cannot start any token; indent with spaces"},
		{app + "env:\n  A: b\n C: d", "m.yaml:5: not valid YAML"},
		{app + "env: &e {}\n---\n" + app + "env: *e", "m.yaml:7: not valid YAML: a value that starts with * is an alias, and this one has no anchor; put text in quotes; to share"},
		{acl + "policy: {basicAuth: {users: [{name: a, password: &x1 }]}}", "m.yaml:3: a value that starts with & is a YAML anchor"},
		{app + "env: &e {A: *e}", "m.yaml:3: the alias *e is inside the value that it stands for"},
		{app + "env: {A: b,c}", "m.yaml:3: apps/a: env: a key between the braces has no value"},
		{app + "env: {A:b}", "put a space after each colon"},
		{"kind:\u00A0App\nid: a", "replace the no-break space"},
		{"```yaml\n" + app + "```", "remove the Markdown fence"},
		{"{\n// the shop\n\"kind\": \"App\"}", "// starts no comment"},
		{`{"id": "t", "etag": "x", "app": "/a", "host": "h", "wieght": 1}`, "tasks/t: wieght: Task has no such field; did you mean weight?"},
		{`{"id": "t", "etag": "x", "app": "/a"}`, "m.yaml:1: the record has no kind"},
		{app + "env: {<<: 1}", "<< takes keys and values"},
		{app + "env: {A: caf\xe9}", "m.yaml:3: the byte 0xE9 is not UTF-8"},
		{app + "env: {A: \x1b}", "m.yaml:3: there is a control character, U+001B"},
		{"kind: Ap\nid: a", `m.yaml:1: kind: "Ap" is not a kind of record; did you mean App?`},
		{"kind: Hold\nid: a", "use one of App, Task, Acl, ProxyGroup"},
		{"\nid: a\nhost: h", "m.yaml:2: the record has no kind"},
		{"Kind: App\nid: a", "write kind in place of Kind"},
		{"kind: App", "m.yaml:1: id: the App has no id"},
		{"kind:App", "expected a record, but found a single value"},
		{"apps: [{kind: Task, id: a}]", `the kind is "Task" where App is expected`},
		{"apps: []\ntask: []", "m.yaml:2: task: there is no such kind of list; did you mean tasks?"},
		{"{\n\"kind\": \"App\"\n\"id\": \"a\"}", "m.yaml:3: not valid JSON"},
		{"{\n\"kind\": \"App\",\n\"id\": \"a\",\n\"idd\": 1}", "m.yaml:4: apps/a: idd: App has no such field"},
		{`{"kind": "App", "id": "a", "id": "b"}`, "id: it is already given on line 1"},
		{`{"kind": "App", "id": "a"}}`, "m.yaml:1: not valid JSON"},
	} {
		t.Run(c.want, func(t *testing.T) {
			findings := refuse(t, c.text)
			if got := finding.Describe(findings[0]); len(findings) != 1 || !strings.Contains(got, c.want) {
				t.Errorf("got %d findings, the first being\n%s", len(findings), got)
			}
		})
	}
}

func TestAllMistakesAreReported(t *testing.T) {
	var got []string
	for _, f := range refuse(t, "kind: App\nid: a\nx: 1\nbalance: y\n---\nkind: Nope\n---\nkind: Task\nid: t\nweight: much") {
		got = append(got, fmt.Sprint(f.GetLine(), " ", f.GetCode()))
	}
	want := []string{"3 MANIFEST_KEY_UNKNOWN", "4 MANIFEST_VALUE_INVALID", "6 MANIFEST_KIND_INVALID", "10 MANIFEST_VALUE_INVALID"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestLimits(t *testing.T) {
	laughs := "- &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		laughs += fmt.Sprintf("- &a%d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	for name, c := range map[string]struct{ text, want string }{
		"size":           {strings.Repeat("#", manifest.MaxSize+1), "larger than 64 MiB"},
		"JSON nesting":   {strings.Repeat("[", 100_000), "nested more than 64 deep"},
		"flow nesting":   {"a: " + strings.Repeat("[", 100_000), "nested more than 64 deep"},
		"block nesting":  {strings.Repeat("- ", 100_000), "nested more than 64 deep"},
		"nested aliases": {laughs, "aliases expand to more than 256 MiB"},
		"wide aliases":   {"- &a " + strings.Repeat("x", 100_000) + strings.Repeat("\n- *a", 3000), "aliases expand to more than 256 MiB"},
		"mistakes":       {strings.Repeat("- x\n", 5000), "reading stopped after 1000 mistakes"},
	} {
		t.Run(name, func(t *testing.T) {
			findings := refuse(t, c.text)
			last := findings[len(findings)-1]
			if last.GetCode() != string(finding.ManifestLimitExceeded) || !strings.Contains(last.GetMessage(), c.want) {
				t.Errorf("got %v", last)
			}
		})
	}
}

func TestAnEmptyListIsToldFromAnEmptyFile(t *testing.T) {
	for text, want := range map[string]bool{"": false, "# none\n---\n": false, "[]": true, "acls: []": true, `{"acls": []}`: true} {
		file, err := manifest.Parse("m.yaml", []byte(text))
		if err != nil || len(file.Documents) != 0 || file.HasList != want {
			t.Errorf("%q gives %+v, %v", text, file, err)
		}
	}
}

func TestLocate(t *testing.T) {
	file, err := manifest.Parse("m.yaml", []byte(shop+"---\nkind: ProxyGroup\nid: g\nlisteners:\n  name: n\n  bind: b\n"))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		document int
		field    string
		want     int32
	}{
		{0, "", 2}, {0, "id", 3}, {0, "env.SUBDOMAIN", 5}, {0, `env["SUBDOMAIN"]`, 5}, {0, "env.a.b", 6}, {0, "env.ABSENT", 4},
		{0, "healthCheck.path", 9}, {0, "healthCheck.rise", 7}, {0, "balance", 2},
		{1, "ports", 15}, {1, "ports[1]", 17}, {1, "ports[7]", 15}, {2, "listeners[0].bind", 23},
	} {
		if name, line := file.Documents[c.document].Locate(c.field); name != "m.yaml" || line != c.want {
			t.Errorf("%q is at %s:%d, want line %d", c.field, name, line, c.want)
		}
	}
}

func TestUnmarshal(t *testing.T) {
	request := &registryv1.ApplyRequest{Deletes: []*registryv1.Deletion{{Record: "left over"}}}
	if err := manifest.Unmarshal([]byte(`{"validate_only": "Yes", "records": [{"task": {"kind": "task", "state": "stopping"}}]}`), request); err != nil {
		t.Fatal(err)
	}
	want := &registryv1.ApplyRequest{ValidateOnly: true, Records: []*registryv1.Record{record.Wrap(&registryv1.Task{State: registryv1.Task_STATE_STOPPING})}}
	if diff := cmp.Diff(want, request, protocmp.Transform()); diff != "" {
		t.Error(diff)
	}
	for text, want := range map[string]string{
		"":                                      "found nothing",
		"{}\n{}":                                "line 2: expected one JSON or YAML object, but a second one starts here",
		"[]":                                    "expected keys and values, but found a list",
		"kind: App":                             "line 1: kind: ApplyRequest has no such field",
		"records: [{app: {}, task: {}}]":        "records[0].task: it cannot be given beside app",
		"records:\n- app: {kind: Task}":         `line 2: records[0].app.kind: the kind is "Task" where App is expected`,
		`{"records": [{"acl": {"host": "a"}}]}`: "records[0].acl.host: Acl has no such field; did you mean hosts?",
	} {
		if err := manifest.Unmarshal([]byte(text), request); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}
