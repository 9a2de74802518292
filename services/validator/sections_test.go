package validator_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

func ruleSection(expression string, hosts ...string) *typesv1.Section {
	return haproxycfg.Acl(&registryv1.Acl{Id: "shop/beta", App: "/shop", Hosts: hosts, Expression: expression}, nil, "http")[0]
}

func backendSection() *typesv1.Section {
	app := &registryv1.App{Id: "/shop/web", HealthCheck: &registryv1.HealthCheck{Path: "/status"}}
	var tasks []*registryv1.Task
	for _, id := range []string{"web/1", "web/2", "web/3"} {
		tasks = append(tasks, &registryv1.Task{Id: id, Host: "127.0.0.1", Ports: []uint32{9001}})
	}
	return haproxycfg.Backend(app, 0, tasks)
}

func pack(t *testing.T, facts proto.Message) *anypb.Any {
	t.Helper()
	packed, err := anypb.New(facts)
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

func TestAllThatIsRenderedFromSoundRecordsPasses(t *testing.T) {
	sections := haproxycfg.Frame(&registryv1.ProxyGroup{Id: "g", Listeners: []*registryv1.Listener{
		{Name: "a", Bind: ":80"}, {Name: "b", Bind: "[::]:80"}, {Name: "c", Bind: "[0::1]:81"},
	}})
	tasks := []*registryv1.Task{
		{Id: "a/b", Host: "::1", Ports: []uint32{1, 65535}, PortHosts: map[uint32]string{1: "127.0.0.2"}, Weight: proto.Uint32(0)},
		{Id: "a-b", Host: "Node.test.", Ports: []uint32{1, 2}, PortHosts: map[uint32]string{1: "::1"}, Weight: proto.Uint32(256)},
	}
	for i, check := range []*registryv1.HealthCheck{
		nil, {}, {Path: "/a?b[]=*", Rise: 1000, Fall: 1, Interval: durationpb.New(24 * time.Hour)}, {PortNumber: 65535},
		{Protocol: registryv1.HealthCheck_PROTOCOL_HTTPS, Port: "admin", Interval: durationpb.New(10 * time.Millisecond)}, nil,
	} {
		app := &registryv1.App{Id: "/app/a.b", Ports: []*registryv1.Port{{}, {Name: "admin"}}, HealthCheck: check, Balance: registryv1.Balance(i)}
		sections = append(sections, haproxycfg.Backend(app, 0, tasks), haproxycfg.Backend(app, 1, nil))
	}
	for _, expression := range append(realExpressions(), "", "hdr(host) -i A.test") {
		for _, acl := range []*registryv1.Acl{
			{Id: "a", App: "/a"},
			{Id: "_default/g/a", App: "/a/b", Port: "gone", Hosts: []string{"A.test.", "*.b.test"}, Paths: []string{"/", "/a$b/"}},
			{Id: "a", App: "/a", Port: "1", Paths: []string{"/a", "/b"}, YieldedRoutes: []*registryv1.YieldedRoute{{Listener: "a", Path: "/a"}}},
			{Id: "a", App: "/a", Paths: []string{"/", "/b"}},
		} {
			acl.Expression = expression
			sections = append(sections, haproxycfg.Acl(acl, nil, "a")...)
		}
	}
	for i, findings := range start(t, "").sections(sections...) {
		if len(findings) > 0 {
			t.Errorf("%.300s: %v", sections[i].GetText(), findings)
		}
	}
}

// expectInvalid requires that each section has one error, with these words in it.
func expectInvalid(t *testing.T, c client, cause string, sections ...*typesv1.Section) {
	t.Helper()
	for i, findings := range c.sections(sections...) {
		if summary(findings) != "ERROR SECTION_INVALID" || !strings.Contains(findings[0].GetMessage(), cause) {
			t.Errorf("%v:\n got %v\nwant an error about %q", sections[i], findings, cause)
		}
	}
}

func TestKeysAndFiles(t *testing.T) {
	c := start(t, "")
	for _, file := range []string{"", ".", "/etc/a", "../a", "a/../../b", "a//b", `..\a`, "a\nb"} {
		expectInvalid(t, c, "relative path", &typesv1.Section{Key: "k", File: file})
	}
	expectInvalid(t, c, "its key", &typesv1.Section{File: "a"}, &typesv1.Section{Key: "a\n", File: "a"})
	expectInvalid(t, c, "control character", &typesv1.Section{Key: "k", File: "a", Text: "a\rb"})
}

func TestFactsOfOtherTypes(t *testing.T) {
	c := start(t, "")
	got := c.sections(
		&typesv1.Section{Key: "k", File: "haproxy.cfg", Text: "HAProxy would refuse this\n"},
		&typesv1.Section{Key: "k", File: "zoo.cfg", Facts: &anypb.Any{TypeUrl: "type.googleapis.com/rattan.later.v1.Facts"}},
	)
	if summary(got[0]) != "" || summary(got[1]) != "UNKNOWN SECTION_UNCHECKED" {
		t.Errorf("got %v", got)
	}
	damaged := backendSection()
	damaged.Facts.Value = []byte{0xff}
	expectInvalid(t, c, "cannot be read", damaged)
}

func TestBackendFacts(t *testing.T) {
	c := start(t, "")
	type backend = haproxyv1.Backend
	options := func(words ...string) func(*backend) { return func(b *backend) { b.Servers[0].Options = words } }
	for cause, changes := range map[string][]func(*backend){
		"name of a backend": {func(b *backend) { b.Name = "app:a b" }, func(b *backend) { b.Name = "spare1" }, func(b *backend) { b.Name = "app:a/b" }},
		"balance":           {func(b *backend) { b.Balance = "static-rr" }},
		"path":              {func(b *backend) { b.CheckPath = "/a hdr b c" }},
		"task's id":         {func(b *backend) { b.Servers[0].Name = "a;b" }, func(b *backend) { b.Servers[0].Name = "a/b" }},
		"repeated":          {func(b *backend) { b.Servers[1].Name = b.Servers[0].GetName() }},
		"host":              {func(b *backend) { b.Servers[0].Host = "unix@/a" }},
		"port":              {func(b *backend) { b.Servers[0].Port = 0 }, func(b *backend) { b.Servers[0].Port = 65536 }},
		"weight":            {func(b *backend) { b.Servers[0].Weight = 257 }},
		"authorities":       {options("ca-file", "a")},
		"option": {
			options("crt", "a"), options("check", "inter"), options("inter", "1h1s"), options("inter", "0s"),
			options("rise", "0"), options("addr", "a.test"), options("addr", "::1"), options("verify", "optional"), options("check; a"),
		},
	} {
		for _, change := range changes {
			s, facts := backendSection(), &backend{}
			if err := s.GetFacts().UnmarshalTo(facts); err != nil {
				t.Fatal(err)
			}
			change(facts)
			s.Text, s.Facts = haproxycfg.BackendText(facts), pack(t, facts)
			expectInvalid(t, c, cause, s)
		}
	}
}

func TestMapEntryAndFrontendFacts(t *testing.T) {
	c := start(t, "")
	entry := func(key, value string) *typesv1.Section {
		facts := &haproxyv1.MapEntry{Key: key, Value: value}
		return &typesv1.Section{Key: "k", File: "a.map", Text: haproxycfg.MapEntryText(facts), Facts: pack(t, facts)}
	}
	for _, key := range []string{"", "a", "A/", "a;b/", "#a/", "a/b c/", "a//", "//"} {
		expectInvalid(t, c, "the route", entry(key, "app:a"))
	}
	expectInvalid(t, c, "name of a backend", entry("a/", ""), entry("a/", "app:a;b"), entry("a/", "app:a::"))
	frontend := func(name, bind string) *typesv1.Section {
		frame := haproxycfg.Frame(&registryv1.ProxyGroup{Listeners: []*registryv1.Listener{{Name: name, Bind: bind}}})
		return frame[slices.IndexFunc(frame, func(s *typesv1.Section) bool { return s.GetFacts() != nil })]
	}
	expectInvalid(t, c, "bind", frontend("a", ":80 ssl crt a"))
	expectInvalid(t, c, "name of a frontend", frontend("a b", ":80"))
}

// With no HAProxy, a text that went to it would come back as unknown, not as an error.
func TestTextMustBeWhatTheFactsRenderTo(t *testing.T) {
	c := start(t, "no-such-haproxy")
	frame := haproxycfg.Frame(&registryv1.ProxyGroup{Listeners: []*registryv1.Listener{{Name: "a", Bind: ":80"}}})
	for _, sound := range []*typesv1.Section{
		backendSection(), ruleSection("", "a.test"), ruleSection("path /a"), ruleSection("path /a", "a.test", "*.b.test"),
		frame[slices.IndexFunc(frame, func(s *typesv1.Section) bool { return s.GetFacts() != nil })],
	} {
		text := sound.GetText()
		variants := []string{"", strings.TrimSuffix(text, "\n"), text + "global", text + "global\n"}
		for i := range len(text) {
			if i == 0 || text[i-1] == '\n' {
				variants = append(variants, text[:i]+"global\n"+text[i:], text[:i]+"  acl a path -f list a.test/\n"+text[i:])
			}
		}
		for _, variant := range variants {
			s := proto.CloneOf(sound)
			s.Text = variant
			expectInvalid(t, c, "not what its facts render to", s)
		}
		moved := proto.CloneOf(sound)
		moved.File = "other"
		expectInvalid(t, c, "belongs in", moved)
	}
	expectInvalid(t, c, "not what its facts render to", ruleSection("path /a", "a -f list"))
	expectInvalid(t, c, "name of an ACL", haproxycfg.Acl(&registryv1.Acl{Id: "a path -f list", App: "/a", Expression: "path /a"}, nil, "a")...)
	expectInvalid(t, c, "name of a backend", haproxycfg.Acl(&registryv1.Acl{Id: "a", App: "/a),debug(", Expression: "path /a"}, nil, "a")...)
}

func TestRulesAreJudgedLikeRecords(t *testing.T) {
	got := start(t, "").sections(ruleSection("path_reg (a"), ruleSection("path /a"), ruleSection("src localhost"), ruleSection("path /a\nglobal"))
	for i, want := range []string{"ERROR EXPRESSION_INVALID expression", "", "ERROR EXPRESSION_FORBIDDEN expression", "ERROR EXPRESSION_INVALID expression"} {
		if summary(got[i]) != want {
			t.Fatalf("section %d: got %v, want %s", i, got[i], want)
		}
	}
	if f := got[0][0]; f.GetRecord() != "acls/shop/beta" || !strings.HasPrefix(f.GetMessage(), "HAProxy says: regex '(a'") {
		t.Errorf("got %v", f)
	}
}
