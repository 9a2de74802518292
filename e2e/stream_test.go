package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/registrytest"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

func configOf(t *testing.T, h *harness.HAProxy) string {
	return string(registrytest.Must(os.ReadFile(filepath.Join(h.Dir, "haproxy.cfg")))(t))
}

// awaitAgent waits until the API lists an agent in a state.
func awaitAgent(t *testing.T, c *harness.Cluster, state rendererv1.Agent_State) (found *rendererv1.Agent) {
	t.Helper()
	harness.Eventually(t, func() error {
		list := &rendererv1.ListAgentsResponse{}
		if err := c.REST(http.MethodGet, "/v1/agents", "", list); err != nil {
			return err
		}
		for _, found = range list.GetAgents() {
			if found.GetState() == state {
				return nil
			}
		}
		return fmt.Errorf("no agent is in %v: %v", state, list)
	})
	return found
}

func TestARendererThatStartsWithoutItsRegistryLeavesAProxyAlone(t *testing.T) {
	t.Parallel()
	c, _ := startShop(t, harness.Options{Binary: binary, Split: true})
	// An agent writes its files after it has answered.
	awaitOutput(t, func() string { return configOf(t, c.HAProxy) }, "server shop-0")
	worker, config := c.HAProxy.Worker(), configOf(t, c.HAProxy)
	c.Server("registry").Kill()
	c.Server("renderer").Restart()
	contains(t, awaitAgent(t, c, rendererv1.Agent_STATE_WAITING).GetMessage(), "registry")
	harness.Check(t, c.Answers("a", "shop.example.com", "/"))

	c.Server("registry").Start()
	sent := awaitAgent(t, c, rendererv1.Agent_STATE_LIVE).GetBytesSent()
	if now := configOf(t, c.HAProxy); sent != 0 || c.HAProxy.Worker() != worker || now != config {
		t.Errorf("%d bytes were sent, the worker went from %d to %d, and the config is\n%s", sent, worker, c.HAProxy.Worker(), now)
	}
}

func TestAnAgentWhoseCheckFailsIsNamedAndANewOneGetsAWorkingFile(t *testing.T) {
	t.Parallel()
	c, _ := startShop(t, harness.Options{Binary: binary})
	// It takes over the HAProxy that runs, and so only checks files.
	broken := filepath.Join(t.TempDir(), "haproxy")
	harness.Check(t, os.WriteFile(broken, []byte("#!/bin/sh\necho '[ALERT] (1) : config : not on this host' >&2\nexit 1\n"), 0o700))
	c.Agent.Restart("--haproxy", broken)
	c.AwaitLive()
	id, old := awaitAgent(t, c, rendererv1.Agent_STATE_LIVE).GetId(), *c

	c.Proxy = c.IP + ":18081"
	c.CLI(c.Group(), "apply", "-f", "-")
	rejecting := awaitAgent(t, c, rendererv1.Agent_STATE_REJECTED)
	contains(t, rejecting.GetId()+": "+rejecting.GetMessage(), id+": ", "not on this host")
	harness.Start(t, "new agent", binary, "agent", "haproxy", "--server", c.Renderer, "--group", "default", "--dir", harness.WatchHAProxy(t).Dir, "--id", "new")
	contains(t, awaitAgent(t, c, rendererv1.Agent_STATE_LIVE).GetId(), "new")
	harness.Check(t, c.Answers("a", "shop.example.com", "/"))
	harness.Check(t, old.Answers("a", "shop.example.com", "/"))
}
