package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/relaytest"
)

func awaitOutput(t *testing.T, output func() string, pattern string) (match []string) {
	t.Helper()
	harness.Eventually(t, func() error {
		text := output()
		if match = regexp.MustCompile(pattern).FindStringSubmatch(text); match == nil {
			return fmt.Errorf("%q is not in:\n%s", pattern, text)
		}
		return nil
	})
	return match
}

func statusOf(c *harness.Cluster, flags ...string) func() string {
	return func() string {
		output, err := c.TryCLI("", append([]string{"status"}, flags...)...)
		return fmt.Sprint(strings.Join(strings.Fields(output), " "), err)
	}
}

func TestStatelessServicesFailOver(t *testing.T) {
	t.Parallel()
	c, ports := startShop(t, harness.Options{Binary: binary, Split: true})
	stopLoad, worker := c.Load("shop.example.com"), c.HAProxy.Worker()
	spareRenderer, spareValidator := c.IP+":17412", c.IP+":17413"
	validators, renderers := c.Validator+","+spareValidator, c.Renderer+","+spareRenderer
	harness.Start(t, "spare validator", binary, "validator", "--grpc", spareValidator)
	harness.Start(t, "spare renderer", binary, "renderer", "--grpc", spareRenderer, "--registry", c.Registry, "--validator", validators)
	c.Server("registry").Restart("--validator", validators)
	c.Server("gateway").Restart("--validator", validators, "--renderer", renderers)
	c.Agent.Restart("--server", renderers)
	c.AwaitLive()
	awaitOutput(t, statusOf(c, "--renderer", spareRenderer), `groups/default live`)

	c.Server("validator").Kill()
	c.Server("renderer").Pause()
	c.Put("tasks/shop-0", task("shop-0", "shop", ports[1]))
	c.AwaitLive()
	harness.Check(t, c.Answers("b", "shop.example.com", "/"))
	contains(t, c.CLI(task("shop-0", "shop", ports[0]), "apply", "-f", "-", "--wait", "--renderer", renderers), "live on 1 agent")
	harness.Check(t, c.Answers("a", "shop.example.com", "/"))
	stopLoad()
	if c.HAProxy.Worker() != worker {
		t.Error("HAProxy was reloaded")
	}
}

func TestAnAgentNoticesAConnectionThatHasGoneSilent(t *testing.T) {
	t.Parallel()
	c, ports := startShop(t, harness.Options{Binary: binary})
	relay := relaytest.Start(t, c.Renderer)
	c.Agent.Restart("--server", relay.Address)
	c.Apply(task("next-0", "next", ports[0]))
	c.AwaitLive()
	earlier := len(c.Agent.Output())

	heal := relay.Stall()
	c.Put("tasks/shop-0", task("shop-0", "shop", ports[1]))
	awaitOutput(t, func() string { return c.Agent.Output()[earlier:] }, `keepalive|gone silent`)
	harness.Check(t, c.Answers("a", "shop.example.com", "/"))
	heal()
	c.AwaitLive()
	harness.Check(t, c.Answers("b", "shop.example.com", "/"))
}

func TestAnotherStoreIsRefusedAtEachHopUntilItIsNamed(t *testing.T) {
	t.Parallel()
	c, ports := startShop(t, harness.Options{Binary: binary, Split: true})
	stopLoad, registry := c.Load("shop.example.com"), c.Server("registry")
	registry.Kill()
	harness.Check(t, os.Remove(filepath.Join(c.Data, "rattan.db")))
	registry.Start()
	id := awaitOutput(t, registry.Output, `start the registry with --rebind (\w+)`)[1]

	registry.Restart("--rebind", id)
	awaitOutput(t, statusOf(c), `start the renderer with --rebind `+id)
	// The agent runs a revision 1, but of the other store.
	records := strings.Join([]string{c.Group(), app("shop"), task("shop-0", "shop", ports[1])}, "\n---\n")
	fails(t, c, records, "revision 1 is stored, but", "apply", "-f", "-", "--wait", "--timeout", "3s")

	c.Server("renderer").Restart("--rebind", id)
	awaitOutput(t, statusOf(c), `start the agent with --rebind `+id)
	harness.Check(t, c.Answers("a", "shop.example.com", "/"))
	harness.Check(t, c.Answers("b", "next.example.com", "/"))

	c.Agent.Restart("--rebind", id)
	c.AwaitLive()
	harness.Check(t, c.Answers("b", "shop.example.com", "/"))
	harness.Check(t, c.Answers("404", "next.example.com", "/"))
	stopLoad()
}
