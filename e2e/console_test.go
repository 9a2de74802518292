package e2e_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/e2e/harness"
)

// TestConsole starts three servers, and runs the tests in console/ on them, in Chromium.
func TestConsole(t *testing.T) {
	standIn := newStandIn(t)
	standIn.setApp("shop")
	standIn.setApp("blog")
	standIn.start("-token", "sesame")

	secured := harness.StartCluster(t, harness.Options{Binary: binary, TLS: true})
	open := startZoo(t)
	open.CLI(open.manifest(2, false), "apply", "-f", "-")
	open.startAgent(1)
	open.startAgent(2)

	chromium, err := exec.LookPath("chromium")
	harness.Check(t, err)
	setting, err := json.Marshal(map[string]string{
		"chromium":   chromium,
		"secured":    "https://" + secured.Gateway,
		"adminToken": strings.TrimSpace(secured.CLI("", "token", "create", "root", "--role", "admin")),
		"proxy":      secured.Proxy,
		"pemFile":    filepath.Join(secured.PKI, "server.pem"),
		"open":       "http://" + open.Gateway,
		"bamboo":     "http://" + standIn.bind,
	})
	harness.Check(t, err)
	tests := exec.CommandContext(t.Context(), "node", "--test", "--test-reporter", "spec", "console.test.js")
	tests.Dir = "console"
	tests.Env = append(os.Environ(), "CONSOLE_SETTING="+string(setting), "NODE_EXTRA_CA_CERTS="+filepath.Join(secured.PKI, "ca.pem"))
	output, err := tests.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Fatalf("node, with the packages that \"make test\" installs: %v", err)
	}

	// What the console wrote as Bamboo's UI is where Bamboo reads it.
	services := standIn.zookeeper.Children(servicesPath)
	if len(services) != 1 {
		t.Errorf("the znodes are %v", services)
	}
	contains(t, services["%2Fshop"], `"Acl":"hdr(host) -i store.test"`, `"Team":"sales"`)
	standIn.awaitOutput("hdr(host) -i store.test")
}
