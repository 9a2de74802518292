package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/e2e/harness"
)

func awaitCLI(t *testing.T, c *harness.Cluster, want string, args ...string) (output string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if output = c.CLI("", args...); !strings.Contains(output, want) {
			return fmt.Errorf("%q is not in:\n%s", want, output)
		}
		return nil
	})
	return output
}

// The canary shares its host with the agent that has the listener's port, so it rejects every config.
func TestAConfigThatTheCanaryRejectsReachesNoOtherAgent(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.Options{Binary: binary})
	c.Apply(c.Group(), app("shop"), task("a", "shop", harness.StartOrigin(t, "a")))
	c.AwaitLive()
	worker := c.HAProxy.Worker()
	canary := harness.Start(t, "canary", binary, "agent", "haproxy", "--server", c.Renderer, "--group", "default", "--dir", harness.WatchHAProxy(t).Dir, "--id", "edge-1")
	awaitCLI(t, c, "rejected", "get", "agents")

	rule := func(host string) string { return fmt.Sprintf(`{kind: Acl, id: shop, app: /shop, hosts: [%s]}`, host) }
	fails(t, c, c.Group("rollout: {agents: [edge-1]}")+"\n---\n"+rule("new.test"), "a rollout keeps config changes from 1 agent", "apply", "-f", "-", "--wait")
	contains(t, awaitCLI(t, c, "ROLLOUT_STOPPED", "status"), "the canary edge-1 rejected", "cannot listen on "+c.Proxy, "staged", "acls/shop")
	contains(t, c.CLI("", "get", "routes"), "default (canaries)", "default (not canaries)")
	contains(t, c.CLI("", "explain", "new.test"), "(canaries)", "edge-1 is rejected", "404 no route", "(not canaries)", "being rolled out")
	contains(t, c.CLI("", "render", "group", "default", "--stable"), "shop.example.com/")

	c.Put("tasks/a", task("a", "shop", harness.StartOrigin(t, "b")))
	harness.Eventually(t, func() error { return c.Answers("b", "shop.example.com", "/") })
	harness.Check(t, c.Answers("404", "new.test", "/"))

	contains(t, c.CLI("", "promote", "group", "default"), "promoted 2 changed records")
	harness.Eventually(t, func() error { return c.Answers("b", "new.test", "/") })

	canary.Kill()
	c.CLI(c.Group("rollout: {}")+"\n---\n"+rule("last.test"), "apply", "-f", "-")
	awaitCLI(t, c, "Rollout of group default: done", "status")
	harness.Check(t, c.Answers("b", "last.test", "/"))
	if c.HAProxy.Worker() != worker {
		t.Error("HAProxy was reloaded")
	}
}
