package e2e_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/e2e/harness"
)

// examples has a row for each manifest in examples/.
func examples() map[string]example {
	return map[string]example{
		"beta.yaml":           {check: checkBetaExample},
		"blue-green.yaml":     {check: checkBlueGreenExample},
		"canary.yaml":         {check: checkCanaryExample},
		"ensemble.yaml":       {check: checkEnsembleExample},
		"firewall.yaml":       {check: checkFirewallExample, elsewhere: true},
		"grpc.yaml":           {before: serveGRPCExample, check: checkGRPCExample},
		"https.yaml":          {check: checkHTTPSExample, warnings: []string{"CERTIFICATE_MISSING", "HOST_WITHOUT_CERTIFICATE"}},
		"internal.yaml":       {check: checkInternalExample},
		"ports.yaml":          {check: checkPortsExample},
		"protected.yaml":      {check: checkProtectedExample},
		"rewrite.yaml":        {check: checkRewriteExample},
		"shop.yaml":           {check: checkShopExample},
		"snippets.yaml":       {check: checkSnippetsExample},
		"staged-rollout.yaml": {check: checkRolloutExample},
		"sticky.yaml":         {check: checkStickyExample},
		"tcp.yaml":            {check: checkTCPExample},
	}
}

func TestEveryExampleDoesWhatItSays(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("../examples/*.y*ml")
	harness.Check(t, err)
	fleet := &exampleFleet{t: t, c: harness.StartControlPlane(t, harness.Options{Binary: binary}), agents: map[string]*harness.Process{}}
	left := examples()
	for _, path := range paths {
		name := filepath.Base(path)
		x, known := left[name]
		if delete(left, name); known {
			t.Run(name, func(t *testing.T) { fleet.run(t, path, x) })
		} else {
			t.Errorf("examples/%s has no row in examples()", name)
		}
	}
	for name := range left {
		t.Errorf("examples/%s does not exist", name)
	}
}

func checkBetaExample(e *exampleRun) {
	e.want("blog-stable-", 8080, "GET blog.example.com/")
	e.want("blog-stable-", 8080, "GET eu.blog.example.com/")
	e.want("blog-next-1", 8080, "GET blog.example.com/", "X-Beta: 1")
}

func checkEnsembleExample(e *exampleRun) {
	contains(e.T, e.cli("", "render", "ensemble", "main"), "server.3=127.0.1.3:2888:3888|127.0.2.3:2888:3888", "autopurge.purgeInterval=24")
}

func checkFirewallExample(e *exampleRun) {
	e.wantLoadable("azure")
	fails(e.T, e.c, strings.Replace(e.text, "[31000]", "[30999]", 1), "FIREWALL_FLOW_BLOCKED", "apply", "-f", "-")
}

func checkInternalExample(e *exampleRun) {
	e.want("wiki-1", 8090, "GET any/wiki/")
	e.want("search-1", 8090, "GET any/search")
	e.want("search-1:1", 8091, "GET any/search")
	e.want("404", 8091, "GET any/wiki/")
}

func checkPortsExample(e *exampleRun) {
	e.want("broker-1", 8080, "GET broker.example.com/")
	e.want("broker-1:1", 8080, "GET admin.broker.example.com/")
	e.want("broker-1:2", 15672, "GET any/")
}

func checkShopExample(e *exampleRun) {
	e.want("web-", 8080, "GET shop.example.com/")
	e.want("api-1", 8080, "GET shop.example.com/api/orders")
	e.want("web-", 8080, "GET shop.example.com/api-v2")
}

func checkSnippetsExample(e *exampleRun) {
	e.want("<html><body><h1>200 OK</h1>\nService ready.\n</body></html>\n", 8080, "GET any/ping")
	if region := e.want("docs-1", 8080, "GET docs.example.com/").Get("X-Region"); region != "west" {
		e.Errorf("X-Region is %q", region)
	}
	e.want("403", 8080, "DELETE docs.example.com/")
	fails(e.T, e.c, strings.Replace(e.text, "algo gzip", "algo zip", 1), "line 3: HAProxy says", "apply", "-f", "-")
}

func checkRolloutExample(e *exampleRun) {
	// The one agent is the canary.
	e.want("shop-1", 8080, "GET shop.example.com/")
}

func checkStickyExample(e *exampleRun) {
	seen := map[string]bool{}
	for range 6 {
		task, header := e.request(8080, "GET cart.example.com/")
		cookie, _, _ := strings.Cut(header.Get("Set-Cookie"), ";")
		for range 3 {
			e.want(task, 8080, "GET cart.example.com/", "Cookie: "+cookie)
		}
		seen[task] = true
	}
	if len(seen) != 2 || !seen["cart-1"] || !seen["cart-2"] {
		e.Errorf("new clients went to %v", seen)
	}
}

func checkTCPExample(e *exampleRun) {
	// A proxy that took these for HTTP would add the header.
	if header := e.want("postgres-1", 15432, "GET any/"); header.Get("Seen-X-Forwarded-For") != "" {
		e.Errorf("the proxy has changed what the client sent: %v", header)
	}
	e.want("redis-1", 16379, "GET any/")
	contains(e.T, e.cli("", "get", "routes"), "port:"+e.at(15432), "src 10.0.0.0/8", "port:"+e.at(16379), "tcp:app:data:redis")
	fails(e.T, e.c, `{kind: App, id: /late, env: {BAMBOO_TCP_PORT: "15432"}}`, "TCP_PORT_CONFLICT", "apply", "-f", "-")
	e.listen(16380)
	contains(e.T, e.notes(strings.Replace(e.text, `"16379"`, `"16380"`, 1), "apply", "-f", "-", "--wait"), "TCP_PORT_BUSY")
}
