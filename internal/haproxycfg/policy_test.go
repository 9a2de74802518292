package haproxycfg_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

func TestAllowedSources(t *testing.T) {
	t.Parallel()
	p := newProxy(t, "127.0.0.1", "::1")
	p.addMirror("/a")
	lists := []string{
		`'127.0.0.1'`, `'127.0.0.8/29', '127.0.0.8/30', '10.0.0.0/8'`, `'127.0.0.16/31', '::1'`, `'0.0.0.0/0'`, `'::/0'`,
		`'::/127'`, `'::ffff:127.0.0.9'`, `'127.0.0.0/25'`, `'7f00::/8'`,
	}
	for i, list := range lists {
		p.addAcls(fmt.Sprintf(`{'app': '/a', 'hosts': ['h%d'], 'policy': {'allowSources': [%s]}}`, i, list))
	}
	p.addAcls(`{'app': '/a', 'hosts': ['broken'], 'policy': {'allowSources': ['127.0.0.1', 'office']}}`)
	p.start()
	for i, list := range lists {
		for _, from := range []string{"127.0.0.1", "127.0.0.7", "127.0.0.8", "127.0.0.9", "127.0.0.15", "127.0.0.16", "127.0.0.17", "127.0.0.18", "127.0.0.128", "::1"} {
			want := "403"
			if routing.Allows(p.acls[i].GetPolicy(), netip.MustParseAddr(from)) {
				want = "/a /"
			}
			expect(t, from+" in "+list, p.send(t, from, "GET /", fmt.Sprint("h", i), "X-Forwarded-For: 127.0.0.1").String(), want)
		}
	}
	expect(t, "an address that is listed", p.send(t, "127.0.0.1", "GET /", "h0").status, 200)
	expect(t, "one that is not", p.send(t, "127.0.0.2", "GET /", "h0").status, 403)
	expect(t, "a policy that cannot be carried out", p.ask(t, "broken", "/").status, 503)
}

func TestBasicAuth(t *testing.T) {
	t.Parallel()
	p := newProxy(t, "127.0.0.1")
	p.addMirror("/a")
	p.addAcls(
		`{'app': '/a', 'hosts': ['a'], 'policy': {'basicAuth': {'realm': 'Staff; 100% #1', 'users': [{'name': 'ops', 'password': 'p:w ü%'},
			{'name': 'jö+e @x', 'password': 'second'}, {'name': 'legacy', 'passwordHash': '`+md5Crypt+`'}, {'name': 'masked', 'passwordHash': '********'}]}}}`,
		`{'app': '/a', 'hosts': ['b'], 'policy': {'requestHeaders': {'remove': ['Authorization']},
			'basicAuth': {'users': [{'name': 'ops', 'password': 'of b'}, {'name': 'legacy', 'passwordHash': '`+sha512Crypt+`'}]}}}`)
	p.start()
	for _, c := range []struct {
		host, name, password string
		want                 int
	}{
		{"a", "ops", "p:w ü%", 200}, {"a", "jö+e @x", "second", 200}, {"a", "legacy", "old-secret", 200},
		{"b", "ops", "of b", 200}, {"b", "legacy", "other-secret", 200},
		{"a", "ops", "", 401}, {"a", "ops", "second", 401}, {"a", "OPS", "p:w ü%", 401}, {"a", "", "", 401}, {"a", "nobody", "", 401},
		{"a", "ops", "of b", 401}, {"a", "legacy", "other-secret", 401}, {"b", "legacy", "old-secret", 401},
		{"a", "legacy", md5Crypt, 401}, {"a", "legacy", "", 401}, {"a", "masked", "********", 401}, {"a", "masked", "", 401},
	} {
		got := p.ask(t, c.host, "/", login(c.name, c.password))
		expect(t, fmt.Sprint(c), got.status, c.want)
		if _, sent, _ := strings.Cut(login(c.name, c.password), ": "); c.want == 200 {
			expect(t, fmt.Sprint("the task gets the login of ", c), strings.Contains(got.request, "authorization: "+sent+"\n"), c.host == "a")
		}
	}
	expect(t, "the challenge", p.ask(t, "a", "/").header.Get("WWW-Authenticate"), `Basic realm="Staff; 100% #1", charset="UTF-8"`)
	for _, headers := range [][]string{
		{"Authorization: Bearer x"}, {"Authorization: Basic !"}, {"Authorization: Basic"},
		// The task might believe the second.
		{login("ops", "p:w ü%"), login("legacy", "x")},
	} {
		expect(t, fmt.Sprint(headers), p.ask(t, "a", "/", headers...).status, 401)
	}
}

func TestRateLimit(t *testing.T) {
	t.Parallel()
	p := newProxy(t, "127.0.0.1", "::1")
	p.addMirror("/a")
	p.addAcls(
		`{'app': '/a', 'hosts': ['each', 'alias'], 'policy': {'rateLimit': {'requests': 3, 'period': '3600s'}}}`,
		`{'app': '/a', 'hosts': ['all'], 'policy': {'rateLimit': {'requests': 3, 'period': '3600s', 'shared': true}}}`,
		`{'app': '/a', 'hosts': ['login'], 'policy': {'rateLimit': {'requests': 2, 'period': '3600s'}, 'basicAuth': {'users': [{'name': 'u', 'password': 'p'}]}}}`)
	for _, period := range routing.RatePeriods() {
		p.addAcls(fmt.Sprintf(`{'app': '/a', 'hosts': ['p%.0f'], 'policy': {'rateLimit': {'requests': 1, 'period': '%.0[1]fs'}}}`, period.Seconds()))
	}
	p.start()
	statuses := func(from string, hosts ...string) (got string) {
		for _, host := range hosts {
			got += fmt.Sprint(" ", p.send(t, from, "GET /", host).status)
		}
		return got[1:]
	}
	expect(t, "one client", statuses("127.0.0.1", "each", "alias", "each", "alias", "each"), "200 200 200 429 429")
	expect(t, "another", statuses("127.0.0.2", "each", "all", "all"), "200 200 200")
	expect(t, "a third", statuses("::1", "each", "all", "all"), "200 200 429")
	expect(t, "guessing passwords", statuses("127.0.0.1", "login", "login", "login"), "401 401 429")
	for _, period := range routing.RatePeriods() {
		host := fmt.Sprintf("p%.0f", period.Seconds())
		got := p.ask(t, host, "/")
		expect(t, "the first for "+host, got.status, 200)
		for tries := 0; got.status == 200 && tries < 50; tries++ {
			got = p.ask(t, host, "/")
		}
		expect(t, "when to try again", fmt.Sprint(got.status, " p", got.header.Get("Retry-After")), "429 "+host)
	}
}

func TestSplit(t *testing.T) {
	t.Parallel()
	p := newProxy(t, "127.0.0.1")
	var eight []string
	for _, app := range strings.Fields("/a /b /c /d /e /f /g /h") {
		p.addMirror(app)
		eight = append(eight, fmt.Sprintf(`{'app': '%s', 'weight': 1}`, app))
	}
	p.add(&registryv1.App{Id: "/empty"})
	p.addAcls(
		`{'hosts': ['canary'], 'split': [{'app': '/b', 'weight': 20}, {'app': '/c'}, {'app': '/a', 'weight': 80}]}`,
		`{'hosts': ['eight'], 'split': [`+strings.Join(eight, ",")+`]}`,
		`{'hosts': ['down'], 'split': [{'app': '/b', 'weight': 1}, {'app': '/empty', 'weight': 10000}, {'app': '/gone', 'weight': 10000}, {'app': '/a', 'weight': 2}]}`,
		`{'hosts': ['none'], 'split': [{'app': '/empty', 'weight': 1}, {'app': '/gone', 'weight': 1}, {'app': '/a'}]}`,
		`{'hosts': ['few'], 'splitByClient': true, 'split': [{'app': '/a', 'weight': 70}, {'app': '/b', 'weight': 30}]}`,
		`{'hosts': ['more'], 'splitByClient': true, 'split': [{'app': '/a', 'weight': 3}, {'app': '/b', 'weight': 7}]}`,
		`{'hosts': ['rule'], 'expression': 'always_true', 'split': [{'app': '/a'}, {'app': '/b', 'weight': 1}]}`)
	p.start()
	count := func(host string, n int) map[string]int {
		counts := map[string]int{}
		for range n {
			counts[p.ask(t, host, "/").app]++
		}
		return counts
	}
	// Each bound is six standard deviations away.
	if got := count("canary", 400); len(got) != 2 || got["/b"] < 32 || got["/b"] > 128 || got["/a"] == 0 {
		t.Errorf("20 to 0 to 80 gave %v", got)
	}
	expect(t, "the apps that eight shares reach", len(count("eight", 200)), 8)
	if got := count("down", 30); got["/a"] < 27 || got["/a"]+got["/b"] != 30 {
		t.Errorf("with two apps out of service: %v", got)
	}
	expect(t, "with only an app of weight 0 in service", p.ask(t, "none", "/").status, 503)
	expect(t, "a rule", count("rule", 5)["/b"], 5)
	moves := map[string]int{}
	for i := range 40 {
		from := fmt.Sprint("127.0.1.", i+1)
		first := p.send(t, from, "GET /", "few").app
		expect(t, "the same client again", p.send(t, from, "GET /other", "few").app, first)
		moves[first+p.send(t, from, "GET /", "more").app]++
	}
	if len(moves) != 3 || moves["/b/a"] > 0 {
		t.Errorf("as /b grows, clients must move only to it: %v", moves)
	}
}

func TestRewrite(t *testing.T) {
	t.Parallel()
	p := newProxy(t, "127.0.0.1")
	p.addMirror("/a")
	p.addAcls(
		`{'app': '/a', 'hosts': ['strip'], 'paths': ['/api/', '/x.y+(z)/$1'], 'policy': {'rewrite': {'redirects': true}}}`,
		`{'app': '/a', 'hosts': ['swap'], 'paths': ['/api'], 'policy': {'rewrite': {'to': '/v1,a/', 'redirects': true}}}`,
		`{'app': '/a', 'hosts': ['add'], 'policy': {'rewrite': {'to': '/v1', 'redirects': true}}}`,
		`{'app': '/a', 'hosts': ['part'], 'policy': {'rewrite': {'from': '/old', 'to': '/new'}}}`,
		`{'app': '/a', 'hosts': ['rule'], 'paths': ['/api'], 'expression': 'always_true', 'policy': {'rewrite': {}}}`)
	p.start()
	for _, c := range [][3]string{
		{"strip", "/api", "/"}, {"strip", "/api/", "/"}, {"strip", "/api?q=/api&r=%2f", "/?q=/api&r=%2f"}, {"strip", "/api/api/A%2Fb/", "/api/A%2Fb/"},
		{"strip", "/x.y+(z)/$1/w", "/w"}, {"strip", "/api/a|b", "/a|b"}, {"strip", "http://strip/api/x?y", "http://strip/x?y"},
		{"swap", "/api", "/v1,a"}, {"swap", "/api/", "/v1,a/"}, {"swap", "/api/x", "/v1,a/x"},
		{"add", "/", "/v1/"}, {"add", "/x", "/v1/x"},
		{"part", "/old/x", "/new/x"}, {"part", "/older", "/older"}, {"part", "/", "/"}, {"rule", "/api/x", "/x"},
	} {
		expect(t, c[0]+c[1], p.ask(t, c[0], c[1]).String(), "/a "+c[2])
	}
	for _, c := range [][2]string{{"swap", "/api/../x"}, {"swap", "/api/%2e%2e/x"}, {"add", "/..;/x"}, {"strip", "/api//other.test/x"}} {
		expect(t, "leaving the prefix by "+c[1], p.ask(t, c[0], c[1]).status, 400)
	}
	for _, c := range [][3]string{
		{"strip", "/login?to=/x", "/api/login?to=/x"}, {"strip", "/", "/api/"}, {"strip", "http://STRIP:80/x", "http://STRIP:80/api/x"},
		{"strip", "https://strip.other/x", ""}, {"strip", "//other/x", ""}, {"strip", "next", ""}, {"strip", "?page=2", ""},
		{"swap", "/v1,a/x", "/api/x"}, {"swap", "/v1,a", "/api"}, {"swap", "/v1,ab", ""},
		{"add", "/v1", "/"}, {"add", "/v1?x", "/?x"}, {"add", "/v1//other/x", "/other/x"}, {"part", "/new/x", ""},
	} {
		want := c[2]
		if want == "" {
			want = c[1]
		}
		expect(t, "the location "+c[1], p.ask(t, c[0], "/api", "Reply: location: "+c[1]).header.Get("Location"), want)
	}
	expect(t, "locations in a response without one", len(p.ask(t, "strip", "/api").header["Location"]), 0)
}

func TestHeadersAndRedirects(t *testing.T) {
	t.Parallel()
	p := newProxy(t, "127.0.0.1")
	p.group.HttpsPort = 8443
	p.addMirror("/a")
	long := strings.Repeat("0123456789", 200)
	p.addAcls(
		`{'app': '/a', 'hosts': ['a'], 'policy': {
			'requestHeaders': {'set': {'X-Team': '%[src] \'$HOME\' #;&x-b=1+ü?+ |', 'X-Empty': '', 'Host': 'inner:81'}, 'remove': ['Cookie']},
			'responseHeaders': {'set': {'X-Frame-Options': 'DENY', 'X-A': '`+long+`', 'X-B': '`+long+`'}, 'remove': ['Server']}}}`,
		`{'app': '/a', 'hosts': ['b'], 'policy': {'requestHeaders': {'set': {'X-Team': 'b'}}}}`,
		`{'app': '/a', 'hosts': ['locked'], 'policy': {'allowSources': ['10.0.0.1'], 'responseHeaders': {'set': {'X-A': 'refused'}}}}`,
		`{'app': '/a', 'hosts': ['secure'], 'policy': {'redirectToHttps': true, 'hsts': {}, 'basicAuth': {'users': [{'name': 'u', 'password': 'p'}]}}}`,
		`{'app': '/a', 'hosts': ['plain']}`)
	p.start()
	sent := []string{"X-Team: mine", "X-Team: again", "Cookie: c=1", "Reply: server: task", "Reply: x-frame-options: SAMEORIGIN"}
	for host, want := range map[string][]string{
		"a":     {"host: inner:81", `x-team: %[src] '$HOME' #;&x-b=1+ü?+ |`, "x-empty: "},
		"b":     {"host: b", "x-team: b", "cookie: c=1"},
		"plain": {"host: plain", "x-team: mine", "x-team: again", "cookie: c=1"},
	} {
		got := p.ask(t, host, "/large", sent...)
		lines := 0
		for _, name := range []string{"host", "x-team", "x-empty", "cookie"} {
			lines += strings.Count(got.request, "\n"+name+":")
		}
		for _, line := range want {
			if !strings.Contains(got.request, "\n"+line+"\n") || lines != len(want) {
				t.Errorf("%s: want %q, got %.400q", host, want, got.request)
			}
		}
		reply := "[task] [SAMEORIGIN] 0"
		if host == "a" {
			reply = "[] [DENY] 4000"
		}
		expect(t, "the response of "+host, fmt.Sprint(got.header["Server"], got.header["X-Frame-Options"], len(got.header.Get("X-A")+got.header.Get("X-B"))), reply)
	}
	expect(t, "a whole URL under another host", p.ask(t, "a", "http://a/x").target, "http://inner:81/x")
	expect(t, "the proxy's own answer", p.ask(t, "locked", "/").header.Get("X-A"), "refused")
	for line, status := range map[string]int{"GET /a%20b?c=d": 301, "POST /a%20b?c=d": 308, "GET http://Secure:8080/a%20b?c=d": 301} {
		got := p.send(t, "127.0.0.1", line, "Secure:8080")
		expect(t, line, fmt.Sprint(got.status, " ", got.header.Get("Location"), got.header.Get("Strict-Transport-Security")), fmt.Sprint(status, " https://secure:8443/a%20b?c=d"))
	}
}
