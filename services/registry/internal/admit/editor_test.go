package admit_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

const teams = `
{kind: ProxyGroup, id: default, listeners: [{name: http, bind: ":80"}], defaultAcl: {hosts: ["{{.Env.SUB}}.example.com"]}}
{kind: App, id: /shop/web, env: {SUB: shop}}
{kind: App, id: /shop/next}
{kind: App, id: /blog, env: {SUB: blog, PASSWORD: hunter2}}
{kind: App, id: /news}
{kind: Task, id: blog-1, app: /blog, host: 127.0.0.1, ports: [1]}
{kind: Acl, id: news, app: /news, hosts: [www.example.com], paths: [/news]}
`

// write applies a manifest to a line, or "delete NAME". A nil editor is an admin.
func write(t *testing.T, base *state.State, editor *auth.Grant, lines string) (*state.State, error) {
	t.Helper()
	batch := admit.Batch{Source: record.SourceAPI, Editor: editor}
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		if name, ok := strings.CutPrefix(strings.TrimSpace(line), "delete "); ok {
			batch.Deletes = append(batch.Deletes, admit.Delete{Name: registrytest.Must(record.ParseName(name))(t), Force: true})
			continue
		}
		m := record.Unwrap(registrytest.Records(t, line)[0])
		admit.Normalize(m)
		batch.Puts = append(batch.Puts, admit.Put{Record: m})
	}
	after, _, err := admit.Apply(base, batch, time.Now())
	return after, err
}

func shopAcl(fields string) string { return "{kind: Acl, id: mine, app: /shop/web, " + fields + "}" }
func newsAcl(fields string) string { return "{kind: Acl, id: other, app: /news, " + fields + "}" }

func TestWhatAnEditorWithAPrefixMayWrite(t *testing.T) {
	const (
		allowed, records, routes = finding.Code(""), finding.RecordForbidden, finding.RouteForbidden
		limited                  = "policy: {rateLimit: {requests: 1}}"
		mixed                    = "{kind: Acl, id: both, hosts: [both.com], split: [{app: /shop/next, weight: 1}, {app: /news, weight: 1}]}"
		beta                     = `expression: "hdr(x-beta) -m found"`
		byPath                   = `{kind: ProxyGroup, id: paths, listeners: [{name: http, bind: ":81"}], defaultAcl: {hosts: [api.example.com], paths: ["/{{.Env.P}}"]}}` +
			"\n{kind: App, id: /news/api, env: {P: news}}"
	)
	for name, c := range map[string]struct {
		admin, hosts, editor string
		want                 finding.Code
	}{
		"its own app":                    {editor: "{kind: App, id: /shop/new, env: {SUB: new}}"},
		"a free host by a label":         {editor: "{kind: App, id: /shop/new, labels: {HAPROXY_0_VHOST: free.example.com}}"},
		"its default host by a label":    {editor: "{kind: App, id: /shop/web, env: {SUB: shop}, labels: {rattan.host: shop.example.com}}"},
		"another's host by a label":      {editor: "{kind: App, id: /shop/new, labels: {HAPROXY_0_VHOST: blog.example.com, HAPROXY_0_PATH: /admin}}", want: routes},
		"another's path by a tag":        {editor: "{kind: App, id: /shop/new, labels: {urlprefix-WWW.example.com/news/today: ''}}", want: routes},
		"any host by a label":            {editor: "{kind: App, id: /shop/new, labels: {rattan.path: /login}}", want: routes},
		"a wildcard by a label":          {editor: "{kind: App, id: /shop/new, labels: {rattan.host: '*.example.com'}}", want: routes},
		"a label that waits for a group": {editor: "{kind: App, id: /shop/new, labels: {HAPROXY_GROUP: later, HAPROXY_0_VHOST: blog.example.com, HAPROXY_0_PATH: /x}}", want: routes},
		"a label behind a custom ACL":    {editor: "{kind: App, id: /shop/web, labels: {rattan.host: blog.example.com, rattan.path: /x}}\n" + shopAcl("hosts: [free.example.com]"), want: routes},
		"its own task":                   {editor: "{kind: Task, id: t, app: /shop/web, host: 127.0.0.1, ports: [1]}"},
		"an id that only starts alike":   {editor: "{kind: App, id: /shopping}", want: records},
		"another's app, unchanged":       {editor: "{kind: App, id: /blog, env: {SUB: blog, PASSWORD: hunter2}}", want: records},
		"deleting another's app":         {editor: "delete apps/blog", want: records},
		"a task for another's app":       {editor: "{kind: Task, id: t, app: /blog, host: 127.0.0.1, ports: [1]}", want: records},
		"moving another's task":          {editor: "{kind: Task, id: blog-1, app: /shop/web, host: 127.0.0.1, ports: [1]}", want: records},
		"deleting another's task":        {editor: "delete tasks/blog-1", want: records},
		"turning another's ACL":          {editor: "{kind: Acl, id: news, app: /shop/web, hosts: [www.example.com], paths: [/news]}", want: records},
		"an ACL that replaces another's": {editor: "{kind: Acl, id: mine, app: /blog, hosts: [free.example.com]}", want: records},
		"a group":                        {editor: `{kind: ProxyGroup, id: mine, template: "x"}`, want: records},
		"deleting a group":               {editor: "delete groups/default", want: records},
		"an ensemble":                    {editor: "{kind: Ensemble, id: mine}", want: records},

		"a split of its own apps":       {editor: "{kind: Acl, id: mine, hosts: [shop.example.com], split: [{app: /shop/web, weight: 9}, {app: shop/next, weight: 1}]}"},
		"a split with another's app":    {editor: "{kind: Acl, id: mine, hosts: [free.example.com], split: [{app: /shop/web, weight: 1}, {app: /blog}]}", want: records},
		"a split on another's host":     {editor: "{kind: Acl, id: mine, hosts: [blog.example.com], paths: [/x], split: [{app: /shop/web, weight: 1}]}", want: routes},
		"taking a shared split over":    {admin: mixed, editor: "{kind: Acl, id: both, app: /shop/web, hosts: [both.com]}", want: records},
		"a path under a shared split":   {admin: mixed, editor: shopAcl("hosts: [both.com], paths: [/x]"), want: routes},
		"its app out of a shared split": {admin: mixed, editor: "delete apps/shop/next", want: finding.RecordInUse},
		"its app in a shared split":     {admin: mixed, editor: "{kind: App, id: /shop/next, env: {A: b}}"},
		"restricting its own path":      {hosts: "www.example.com", editor: shopAcl("hosts: [www.example.com], paths: [/Shop], " + limited)},
		"restricting another's, respelled": {
			hosts: "www.example.com", editor: shopAcl("hosts: [www.example.com], paths: [/News], " + limited), want: routes,
		},

		"a free host":                       {editor: shopAcl("hosts: [free.example.com]")},
		"its own host":                      {editor: shopAcl("hosts: [shop.example.com], paths: [/, /api], " + beta)},
		"a free host as an expression":      {editor: shopAcl(`expression: "hdr(host) -i free.example.com"`)},
		"another's default host":            {editor: shopAcl("hosts: [BLOG.example.com.]"), want: routes},
		"the same as an expression":         {editor: shopAcl(`expression: "hdr(host) -i blog.example.com"`), want: routes},
		"a longer path on another's host":   {editor: shopAcl("hosts: [blog.example.com], paths: [/login]"), want: routes},
		"another path on another's host":    {editor: shopAcl("hosts: [www.example.com], paths: [/shop]"), want: routes},
		"an expression on another's host":   {editor: shopAcl("hosts: [blog.example.com], " + beta), want: routes},
		"an expression alone":               {editor: shopAcl(`expression: "hdr_beg(host) free."`), want: routes},
		"a path alone":                      {editor: shopAcl("paths: [/shop]"), want: routes},
		"a wildcard":                        {editor: shopAcl(`hosts: ["*.free.com"]`), want: routes},
		"a host under another's wildcard":   {admin: newsAcl(`hosts: ["*.news.com"]`), editor: shopAcl("hosts: [a.news.com]"), want: routes},
		"a host that another's path serves": {admin: newsAcl("paths: [/news]"), editor: shopAcl("hosts: [free.example.com]"), want: routes},
		"beside that path":                  {admin: newsAcl("paths: [/news]"), editor: shopAcl("hosts: [free.example.com], paths: [/shop]")},
		"its own host beside a catch-all":   {admin: newsAcl("paths: [/]"), editor: shopAcl("hosts: [shop.example.com], paths: [/api]")},
		"before another's expression":       {admin: newsAcl(`expression: "hdr_beg(host) old."`), editor: shopAcl("hosts: [old.example.com], " + beta), want: routes},
		"after another's expression":        {admin: newsAcl(`expression: "hdr_beg(host) old."`), editor: shopAcl("hosts: [old.example.com], priority: -1, " + beta)},
		"another's host in another group":   {admin: newsAcl("hosts: [n.com], listeners: [http]"), editor: shopAcl("hosts: [n.com], paths: [/x], groups: [default]"), want: routes},

		"another's host through env":  {editor: "{kind: App, id: /shop/next, env: {SUB: blog}}", want: routes},
		"around its path through env": {editor: "{kind: App, id: /shop/next, env: {SUB: www}}", want: routes},
		"through env, once an ACL is deleted": {
			admin: "{kind: App, id: /shop/web, env: {SUB: blog}}\n" + shopAcl("hosts: [shop.example.com]"), editor: "delete acls/mine", want: routes,
		},
		"leaving a host to one that waits":  {admin: "{kind: App, id: /waiter, env: {SUB: shop}}", editor: "delete apps/shop/web"},
		"keeping it from one that waits":    {admin: "{kind: App, id: /waiter, env: {SUB: shop}}", editor: shopAcl("hosts: [shop.example.com]")},
		"a free path of a shared default":   {admin: byPath + "\n" + newsAcl("hosts: [api.example.com]"), editor: "{kind: App, id: /shop/next, env: {P: shop}}"},
		"a longer path of a shared default": {admin: byPath, editor: "{kind: App, id: /shop/next, env: {P: news/login}}", want: routes},
		"a default expression": {
			admin:  `{kind: ProxyGroup, id: raw, listeners: [{name: http, bind: ":81"}], defaultAcl: {expression: "hdr_beg(host) {{.Env.B}}"}}`,
			editor: "{kind: App, id: /shop/next, env: {B: blog}}", want: routes,
		},

		"moving what an admin wrote":     {admin: shopAcl(beta), editor: "{kind: Acl, id: mine, app: /shop/next, " + beta + "}"},
		"raising its priority":           {admin: shopAcl(beta), editor: shopAcl("priority: 1, " + beta), want: routes},
		"filling a service with no rule": {admin: shopAcl("bamboo: {}"), editor: shopAcl("paths: [/]"), want: routes},
		"taking it into a group by a label": {
			admin:  `{kind: ProxyGroup, id: inner, listeners: [{name: http, bind: ":81"}], apps: {labels: {inner: "yes"}}}` + "\n" + shopAcl(beta),
			editor: `{kind: App, id: /shop/web, labels: {inner: "yes"}}`, want: routes,
		},
		"below its path on a shared host":  {admin: shopAcl("hosts: [www.example.com], paths: [/shop]"), editor: shopAcl("hosts: [www.example.com], paths: [/shop, /shop/api]")},
		"beside its path on a shared host": {admin: shopAcl("hosts: [www.example.com], paths: [/shop]"), editor: shopAcl("hosts: [www.example.com], paths: [/news/x]"), want: routes},

		"outside its hosts":                {hosts: "shop.com", editor: shopAcl("hosts: [free.example.com]"), want: routes},
		"outside its hosts through env":    {hosts: "shop.com", editor: "{kind: App, id: /shop/next, env: {SUB: free}}", want: routes},
		"a named host under a wildcard":    {hosts: "a.news.com", admin: newsAcl(`hosts: ["*.news.com"]`), editor: shopAcl("hosts: [a.news.com]")},
		"a free path on a named host":      {hosts: "www.example.com", editor: shopAcl("hosts: [www.example.com], paths: [/shop]")},
		"another's path on a named host":   {hosts: "www.example.com", editor: shopAcl("hosts: [www.example.com], paths: [/news/x]"), want: routes},
		"an expression over that path":     {hosts: "www.example.com", editor: shopAcl("hosts: [www.example.com], " + beta), want: routes},
		"a named wildcard":                 {hosts: "*.example.com", editor: shopAcl(`hosts: ["*.example.com", free.example.com]`)},
		"another's host under it":          {hosts: "*.example.com", editor: shopAcl("hosts: [blog.example.com], paths: [/x]"), want: routes},
		"an expression on such a wildcard": {hosts: "*.example.com", editor: shopAcl(`hosts: ["*.example.com"], ` + beta), want: routes},
	} {
		t.Run(name, func(t *testing.T) {
			base := registrytest.Must(write(t, &state.State{}, nil, teams))(t)
			base = registrytest.Must(write(t, base, nil, c.admin))(t)
			_, err := write(t, base, &auth.Grant{Role: auth.Editor, Prefix: "/shop", Hosts: strings.Fields(c.hosts)}, c.editor)
			got := allowed
			if refused, ok := errors.AsType[*admit.RefusedError](err); ok {
				got = finding.Code(refused.Findings[0].GetCode())
			}
			if got != c.want {
				t.Errorf("got %q (%v), want %q", got, err, c.want)
			}
			if _, err := write(t, base, &auth.Grant{Role: auth.Editor}, c.editor); (err != nil) != (strings.Contains(name, "a group") && c.want == records || name == "an ensemble") {
				t.Errorf("an editor without a prefix got %v", err)
			}
		})
	}
}

// winner is the app that gets a request, by the order in which proxies try routes.
func winner(s *state.State, host, path, header string) (app string) {
	var best []int
	for m := range s.From(record.Acls, "") {
		acl := m.(*registryv1.Acl)
		for _, r := range routing.LiveRoutes(acl, "http") {
			exactness := slices.Index([]string{"", "*." + strings.SplitN(host, ".", 2)[1], host}, r.Host)
			if exactness < 0 || !strings.HasPrefix(path+"/", r.Path+"/") || r.Expression != "" && !strings.Contains(r.Expression, header) {
				continue
			}
			rank := []int{0, exactness, len(r.Path)}
			if r.Expression != "" {
				rank = []int{1, int(acl.GetPriority())}
			}
			if slices.Compare(rank, best) > 0 {
				best, app = rank, acl.GetApp()
			}
		}
	}
	return app
}

func TestNoWriteOfAnEditorMovesARequestOfAnotherTeam(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 1))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	change := func(app string) string {
		id := app + pick("1", "2", "3")
		switch random.IntN(6) {
		case 0:
			return "delete acls/" + id
		case 1:
			return fmt.Sprintf("{kind: App, id: /%s, env: {SUB: %s}}", app, pick("a", "b", "c"))
		}
		return fmt.Sprintf("{kind: Acl, id: %s, app: /%s, hosts: [%s], paths: [%s], expression: %q, priority: %s}", id, app,
			pick("", "a.example.com", "b.example.com", "c.example.com", `"*.example.com"`, "a.other.com"), pick("/", "/x", "/x/y", "/z"),
			pick("", "", "hdr(p) -m found", "hdr(q) -m found"), pick("-1", "0", "1"))
	}
	first, _, _ := strings.Cut(strings.TrimSpace(teams), "\n")
	empty := registrytest.Must(write(t, &state.State{}, nil, first+"\n{kind: App, id: /mine}\n{kind: App, id: /other}"))(t)
	taken := 0
	for range 300 {
		s, story := empty, ""
		for range 8 {
			editor, line := &auth.Grant{Role: auth.Editor, Prefix: "/mine"}, change("mine")
			if random.IntN(3) == 0 {
				editor, line = nil, change("other")
			}
			after, err := write(t, s, editor, line)
			if err != nil {
				continue
			}
			if story += line + "\n"; editor != nil {
				taken++
				checkNothingMoved(t, s, after, story)
			}
			s = after
		}
	}
	if taken < 500 {
		t.Errorf("only %d of the editor's writes were taken", taken)
	}
}

func checkNothingMoved(t *testing.T, before, after *state.State, story string) {
	t.Helper()
	for _, host := range []string{"a.example.com", "b.example.com", "c.example.com", "a.other.com"} {
		for _, path := range []string{"/", "/x", "/x/y", "/z"} {
			for _, header := range []string{"(none)", "(p)", "(q)"} {
				if winner(before, host, path, header) == "/other" && winner(after, host, path, header) != "/other" {
					t.Fatalf("%s%s with %s was taken by the last of:\n%s", host, path, header, story)
				}
			}
		}
	}
}
