package e2e_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/e2e/harness"
)

func startShop(t *testing.T, options harness.Options) (c *harness.Cluster, ports []int) {
	ports = []int{harness.StartOrigin(t, "a"), harness.StartOrigin(t, "b")}
	c = harness.StartCluster(t, options)
	c.Apply(c.Group(), app("shop"), app("next"), task("shop-0", "shop", ports[0]), task("next-0", "next", ports[1]))
	c.AwaitLive()
	return c, ports
}

func TestTaskAndRouteChangesUnderLoadNeedNoReloadAndFailNoRequest(t *testing.T) {
	inBothShapes(t, func(t *testing.T, options harness.Options) {
		c, ports := startShop(t, options)
		route := func(app string) string {
			return `{kind: Acl, id: www, app: /` + app + `, hosts: [www.example.com]}`
		}
		c.Apply(route("next"), `{kind: Acl, id: shop, app: /shop, hosts: [shop.example.com]}`)
		worker, stop := c.HAProxy.Worker(), c.Load("shop.example.com", "www.example.com")
		for i := range 10 {
			origin := []string{"a", "b"}[i%2]
			id, next := fmt.Sprint("shop-", i), fmt.Sprint("shop-", i+1)
			c.Put("tasks/"+id, task(id, "shop", ports[i%2]))
			c.AwaitLive()
			harness.Check(t, c.Answers(origin, "shop.example.com", "/"))

			c.Put("tasks/"+next, task(next, "shop", ports[(i+1)%2]))
			harness.Check(t, c.REST(http.MethodDelete, "/v1/tasks/"+id, "", nil))

			// A new app takes the route over, and the app that had it goes.
			name := fmt.Sprint("new", i)
			c.Apply(app(name), task(name, name, ports[i%2]), route(name))
			harness.Check(t, c.Answers(origin, "www.example.com", "/"))
			if i > 0 {
				harness.Check(t, c.REST(http.MethodDelete, fmt.Sprint("/v1/apps/new", i-1), "", nil))
			}
		}
		stop()
		if c.HAProxy.Worker() != worker {
			t.Error("HAProxy was reloaded")
		}
	})
}

func TestOtherChangesReloadOnceAndFailNoRequest(t *testing.T) {
	c, _ := startShop(t, harness.Options{Binary: binary})
	c.Apply(`{kind: Acl, id: shop, app: /shop, hosts: [shop.example.com]}`)
	stop := c.Load("shop.example.com")
	const reloads = 5
	for i := range reloads {
		c.Apply(fmt.Sprintf(`{kind: Acl, id: beta, app: /next, hosts: [shop.example.com], expression: "hdr(x-beta) -m str %d"}`, i))
		harness.Check(t, c.Answers("b", "shop.example.com", "/", fmt.Sprint("X-Beta: ", i)))
		harness.Check(t, c.Answers("a", "shop.example.com", "/", fmt.Sprint("X-Beta: ", i+1)))
	}
	stop()
	contains(t, strings.Join(strings.Fields(c.CLI("", "get", "agents", "-o", "json")), ""), fmt.Sprintf(`"reloads":"%d"`, reloads))
}

func TestFailedReloadIsReportedAndTriedAgainWhileTasksStillMove(t *testing.T) {
	c, ports := startShop(t, harness.Options{Binary: binary})
	busy, err := net.Listen("tcp", c.IP+":18081")
	harness.Check(t, err)
	defer busy.Close()
	stop := c.Load("shop.example.com")

	group := strings.Replace(c.Group(), "listeners: [", fmt.Sprintf("listeners: [{name: busy, bind: %q}, ", busy.Addr()), 1)
	if _, err := c.TryCLI(group, "apply", "-f", "-", "--wait"); err == nil || !strings.Contains(err.Error(), busy.Addr().String()) {
		t.Errorf("apply --wait gave %v, want a rejection that names the address", err)
	}
	status, _ := c.TryCLI("", "status")
	contains(t, status, "rejected", busy.Addr().String())
	c.Put("tasks/shop-0", task("shop-0", "shop", ports[1]))
	harness.Eventually(t, func() error { return c.Answers("b", "shop.example.com", "/") })

	busy.Close()
	c.AwaitLive()
	stop()
	c.Proxy = busy.Addr().String()
	harness.Check(t, c.Answers("b", "shop.example.com", "/"))
}
