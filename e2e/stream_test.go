package e2e_test

import (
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

func TestARendererThatStartsWithoutItsRegistryLeavesAProxyAlone(t *testing.T) {
	t.Parallel()
	c, _ := startShop(t, harness.Options{Binary: binary, Split: true})
	// An agent writes its files after it has answered.
	awaitOutput(t, func() string { return configOf(t, c.HAProxy) }, "server shop-0")
	worker, config := c.HAProxy.Worker(), configOf(t, c.HAProxy)
	c.Server("registry").Kill()
	c.Server("renderer").Restart()
	contains(t, c.AwaitAgent(rendererv1.Agent_STATE_WAITING).GetMessage(), "registry")
	harness.Check(t, c.Answers("a", "shop.example.com", "/"))

	c.Server("registry").Start()
	sent := c.AwaitAgent(rendererv1.Agent_STATE_LIVE).GetBytesSent()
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
	id, old := c.AwaitAgent(rendererv1.Agent_STATE_LIVE).GetId(), *c

	c.Proxy = c.IP + ":18081"
	c.CLI(c.Group(), "apply", "-f", "-")
	rejecting := c.AwaitAgent(rendererv1.Agent_STATE_REJECTED)
	contains(t, rejecting.GetId()+": "+rejecting.GetMessage(), id+": ", "not on this host")
	harness.Start(t, "new agent", binary, "agent", "haproxy", "--server", c.Renderer, "--group", "default", "--dir", harness.WatchHAProxy(t).Dir, "--id", "new")
	contains(t, c.AwaitAgent(rendererv1.Agent_STATE_LIVE).GetId(), "new")
	harness.Check(t, c.Answers("a", "shop.example.com", "/"))
	harness.Check(t, old.Answers("a", "shop.example.com", "/"))
}
