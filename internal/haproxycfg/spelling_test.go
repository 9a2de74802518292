package haproxycfg_test

import (
	"math/rand/v2"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/routing"
)

const nobody = `'policy': {'allowSources': ['192.0.2.1']}`

func TestNoSpellingReachesARestrictedPath(t *testing.T) {
	t.Parallel()
	p := newProxy(t, "127.0.0.1")
	p.addMirror("/shop")
	p.addMirror("/other")
	p.addAcls(
		`{'app': '/shop', 'hosts': ['shop.test', '*.wild.test'], 'paths': ['/', '/admin/Public']}`,
		`{'app': '/shop', 'hosts': ['shop.test', '*.wild.test'], 'paths': ['/admin', '/Caf%C3%A9/x'], `+nobody+`}`,
		`{'app': '/shop', 'hosts': ['shop.test', 'api.test'], 'paths': ['/api'], 'policy': {'rewrite': {}}}`,
		`{'app': '/shop', 'hosts': ['api.test'], 'paths': ['/logo'], 'policy': {'rewrite': {'to': '/admin/logo'}}}`,
		`{'app': '/other', 'hosts': ['shop.test'], 'paths': ['/other'], 'policy': {'rewrite': {}}}`,
		`{'app': '/other', 'hosts': ['open.test', 'own.wild.test']}`,
		`{'app': '/shop', 'hosts': ['site.rule.test']}`,
		`{'app': '/shop', 'hosts': ['*.rule.test'], 'paths': ['/admin'], 'expression': 'always_true', `+nobody+`}`,
		`{'app': '/shop', 'paths': ['/']}`)
	p.start()

	t.Run("known spellings", func(t *testing.T) {
		for _, target := range strings.Fields(`//admin ///admin /%61dmin /%61%64min/x /ADMIN /Admin/x /x/../admin /../admin /./admin /%2e/admin
			/x/%2e%2e/admin /x/.%2E/admin /x/..;/admin /x/..%2fadmin /x%2f..%2fadmin /x\..\admin /\admin /%5cadmin /%2fadmin /admin%2fx /admin\x
			/admin;a=1 /admin;/x /;/admin /;a%2fb/admin /.;/admin /admin%3b /admin%3fx /admin%23 /admin%00 /admin%00.png /admin%20 /admin%09/x /%20admin
			/admin. /admin./x /admin::$INDEX_ALLOCATION/x /%2561dmin /%252561dmin /%25%36%31dmin /%%36%31dmin /x/%252e%252e/admin /%u0061dmin
			/x/%c0%ae%c0%ae/admin //other.test/admin /admin/Public/../x /admin/Public/..%2fx admin http:/admin http:admin *admin
			http://shop.test//admin http://shop.test/%61dmin /caf%c3%a9/x /Caf%C3%A9//x /api/admin /api/%41dmin/x /api/./admin /api//admin`) {
			expect(t, target, p.ask(t, "shop.test", target).status, 400)
		}
		expect(t, "a long way round", p.ask(t, "shop.test", "/;"+strings.Repeat("a", 14000)+"/admin").status, 400)
		expect(t, "a rewrite on another host", p.ask(t, "api.test", "/api/admin").status, 400)
		expect(t, "a rule before an exact host", p.ask(t, "site.rule.test", "/admin").status, 403)
		expect(t, "another spelling of that", p.ask(t, "site.rule.test", "/%61dmin").status, 400)
		expect(t, "a whole URL", p.ask(t, "shop.test", "HTTP://shop.test/admin").status, 403)
		expect(t, "a whole URL of another host", p.ask(t, "open.test", "http://shop.test/admin").status, 400)
		expect(t, "two hosts", p.ask(t, "open.test", "/admin", "Host: shop.test").status, 400)
		for _, host := range []string{"shop.test", "SHOP.Test", "shop.test.", "shop.test..:80", "shop.test:", "a.WILD.test."} {
			expect(t, host, p.ask(t, host, "/admin").status, 403)
		}
		for _, host := range []string{"shop.test:80:80", "shop.test:http", "u@shop.test", "shop.test, a", "sh%6fp.test", "shop.test :80", "shop.test/x", "shop.test?"} {
			expect(t, host, p.ask(t, host, "/admin").status, 400)
		}
		if got := p.ask(t, "shop.test", "/", "X-Original-URL: /admin", "X-Rewrite-URL: /admin"); got.status != 200 || strings.Contains(got.request, "/admin") {
			t.Errorf("headers that stand for the path: %q", got.request)
		}
	})

	t.Run("other requests pass as they were sent", func(t *testing.T) {
		for _, target := range strings.Fields(`/ /administrator /admin-x /Admin.css /x/admin /a//b /a%2Fb /50%25 /a%2520b /a;b=c/d /a..b/.well-known
			/x?next=/../admin /admin/Public /admin/Public/Logo%20A.png /Caf%C3%A9 http://shop.test/x`) {
			expect(t, target, p.ask(t, "shop.test", target).String(), "/shop "+target)
		}
		expect(t, "OPTIONS", p.send(t, "127.0.0.1", "OPTIONS *", "shop.test").String(), "/shop *")
		expect(t, "no host", strings.Fields(p.get(0, "", "/x"))[0], "/shop")
		expect(t, "an address", p.ask(t, "[::1]:80", "/x").String(), "/shop /x")
		expect(t, "a host without a restriction", p.ask(t, "open.test", "//x/../%zz").String(), "/other //x/../%zz")
		expect(t, "a host with a route of its own", p.ask(t, "own.wild.test", "/admin").String(), "/other /admin")
		expect(t, "a rewrite for another app", p.ask(t, "shop.test", "/other/admin").String(), "/other /admin")
		expect(t, "a rewrite that names the path", p.ask(t, "api.test", "/logo/a").String(), "/shop /admin/logo/a")
	})

	t.Run("random spellings", func(t *testing.T) {
		var guards routing.Guards
		for _, acl := range p.acls {
			if routing.Restricted(acl.GetPolicy()) {
				guards.Restricted = append(guards.Restricted, routing.Routes(acl)...)
			}
		}
		pieces := strings.Fields(`/ / / / / / /admin /admin admin ADMIN %61dmin %2561dmin Public x . .. %2e %252e ; ;a %3b %2f %252F \ %5c %20 %25 % %3f %253f :: + %C3%A9`)
		random, served := rand.New(rand.NewPCG(8, 8)), 0
		for range 1000 {
			host, target, rewrites := []string{"shop.test", "a.wild.test"}[random.IntN(2)], "/", random.IntN(4) == 0
			for range 1 + random.IntN(5) {
				target += pieces[random.IntN(len(pieces))]
			}
			rewritten := target
			if rewrites {
				host, target = "shop.test", "/api"+target
			}
			refusal := guards.Refusal(routing.Request{Host: host, Target: target, Path: target}, rewrites)
			if rewrites && refusal == "" {
				refusal = routing.RewriteRefusal(rewritten, "", []string{"/admin", "/Caf%C3%A9/x"})
			}
			got := p.ask(t, host, target)
			if (got.status == 400) != (refusal != "") {
				t.Errorf("%s%s: HAProxy answers %s, and the prediction is %q", host, target, got, refusal)
			}
			if got.status != 200 {
				continue
			}
			served++
			for _, read := range readings(got.target) {
				if routing.Within(read, "/admin") && !routing.Within(got.target, "/admin/Public") {
					t.Errorf("%s%s is served, and a task may read it as %s", host, target, read)
				}
			}
		}
		if served < 200 {
			t.Errorf("only %d were served", served)
		}
	})
}

var parameter = regexp.MustCompile(`;[^/]*`)

// readings returns what a path becomes by up to five of the steps that servers take, in any order.
func readings(target string) []string {
	steps := []func(string) string{
		strings.ToLower, path.Clean,
		func(p string) string { return strings.ReplaceAll(p, `\`, "/") },
		func(p string) string { return parameter.ReplaceAllString(p, "") },
		func(p string) string { before, _, _ := strings.Cut(p, "?"); return before },
		func(p string) string { return strings.TrimRight(p, ". ") },
		func(p string) string {
			if decoded, err := url.PathUnescape(p); err == nil {
				return decoded
			}
			return p
		},
	}
	all, seen := []string{target}, map[string]bool{target: true}
	for range 5 {
		for _, p := range all {
			for _, step := range steps {
				if next := step(p); !seen[next] {
					all, seen[next] = append(all, next), true
				}
			}
		}
	}
	return all
}
