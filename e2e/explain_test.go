package e2e_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/e2e/harness"
)

func TestExplainSaysWhatHappensAndWhy(t *testing.T) {
	t.Parallel()
	e := startTLSEdge(t, harness.Options{Binary: binary, Split: true, TLS: true})
	port := harness.StartOrigin(t, "a")
	azure, err := os.ReadFile("../examples/firewall.yaml")
	harness.Check(t, err)
	e.Apply(e.group("", "apps: {idPrefixes: [/shop, /db, /twin]}"), e.issue("shop", "*.example.com").Manifest("wild"),
		strings.Replace(string(azure), `Range": "80"`, `Range": "80-88"`, 1),
		`{kind: App, id: /azure/db, ports: [{tcp: {port: 88, allowSources: [198.41.0.0/24]}}]}`,
		`{kind: App, id: /shop, env: {SUBDOMAIN: shop}, healthCheck: {fall: 1}}`, task("up", "shop", port), task("dead", "shop", 1),
		`{kind: App, id: /twin, env: {SUBDOMAIN: shop}}`,
		`{kind: App, id: /db, ports: [{tcp: {port: 15432, allowSources: [10.0.0.0/8]}}]}`, task("db-1", "db", port),
		`{kind: Acl, id: api, app: /db, hosts: [shop.example.com], paths: [/api], policy: {rewrite: {to: /v1}, hsts: {}, requestHeaders: {set: {x-a: b c}}}}`,
		`{kind: Acl, id: luck, app: /db, hosts: ["*.example.com"], paths: [/luck], expression: "rand(2) eq 0"}`,
		`{kind: Acl, id: secret, app: /db, hosts: [shop.example.com], paths: [/api], listeners: [http], expression: "hdr(x-secret) -m found",
		  policy: {basicAuth: {users: [{name: u, password: hunter2}]}}}`,
		`{kind: Acl, id: azure, app: /azure/web, hosts: [azure.test]}`)
	awaitCLI(t, e.Cluster, "down, Layer4 connection problem", "explain", "shop.example.com")
	for command, parts := range map[string][]string{
		"https://shop.example.com/api/x": {
			"forwarded: acls/api sends it to /db", "https on " + e.secure, "shop.example.com/api (custom, acls/api)", "(default, acls/_default/default/",
			"acls/api has a longer path", "it leaves this route to another", "it is only for the listeners http", "TLS ends with certificates/wild", "its path becomes /v1/x",
			"the request gets x-a: b c", "max-age=31536000", "db-1 at 127.0.0.1:", "up on 1 of 1 agent, with no health check", "1 of 1 run these files",
			"whether the tasks of /db answer",
		},
		"other.test -H Content-Length:x":            {"404 no route", "HAProxy may refuse it"},
		"https://other.test":                        {"404 no route", "no certificate has the name other.test"},
		"http://shop.example.com:18443":             {"refused: the listener speaks TLS"},
		"a.example.com/luck --group default":        {"unknown: only rules that cannot", `acls/luck takes the request if "rand(2) eq 0" holds`},
		"shop.example.com/api -H X-Secret:1":        {"401 refused", "acls/secret has an expression"},
		"u:wrong@shop.example.com/api -Hx-secret:1": {"forwarded", `the password of "u" is not checked`},
		"tcp://edge:15432":                          {"forwarded", "clients outside 10.0.0.0/8 are cut off", "tcp:app:db", "up on 1 of 1"},
		"tcp://edge:15432 --client 192.0.2.1":       {"refused: the port allows only 10.0.0.0/8"},
		"tcp://edge:88":                             {"firewalls/azure lets clients in 198.41.0.0/24 reach 0.0.0.0:88"},
		"tcp://edge:1":                              {"No listener could take"},
		"azure.test --client 198.41.0.4": {
			"forwarded", "firewalls/azure lets 198.41.0.4 reach 0.0.0.0:80", "lets the proxies reach 1 of 1 tasks", "no agent is connected", "the group does not use it",
		},
		"azure.test --client 10.0.2.9 --group azure": {"refused: firewalls/azure keeps it from the listener", `the rule "blockAll"`},
	} {
		contains(t, e.CLI("", append([]string{"explain"}, strings.Fields(command)...)...), parts...)
	}
	for command, message := range map[string]string{
		"ftp://a": "scheme", "/cart": "does not start with a host", "a/é": "%20", "a:0": "port", "tcp://a": "port", "a -H hunter2": "header 1 is not",
		"a --client me": "not an IP address", "a --group none": "groups/none does not exist", "a --listener none": "no listener",
	} {
		fails(t, e.Cluster, "", message, append([]string{"explain"}, strings.Fields(command)...)...)
	}

	e.Server("registry").Kill()
	contains(t, e.CLI("", "explain", "https://shop.example.com/api", "--server", e.Renderer), "forwarded", "up on 1 of 1", "the registry cannot be read")
}

func TestExplainReadsATemplateAndSaysThatItIsUnsure(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.Options{Binary: binary})
	port := harness.StartOrigin(t, "a")
	c.Apply(exampleGroup(t, c, ""), app("shop"), task("shop-0", "shop", port))
	contains(t, c.CLI("", "explain", "shop.example.com/x"), "forwarded: line ", "of the template sends it to /shop", "only the use_backend and default_backend lines",
		fmt.Sprint("at 127.0.0.1:", port), "up on 1 of 1 agent", c.Proxy)
	contains(t, c.CLI("", "explain", "other.test"), "503 no route")
}
