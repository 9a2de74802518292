//go:build deploy

package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/e2e/harness"
)

func TestDeployPrometheusAnswersEveryQuery(t *testing.T) {
	const promtool = "promtool"
	output(t, promtool, "check", "rules", "../deploy/prometheus/alerts.yml")
	output(t, promtool, "test", "rules", "../deploy/prometheus/alerts_test.yml")
	dir := t.TempDir()
	for _, path := range []string{"compose/prometheus.yml", "prometheus/alerts.yml"} {
		output(t, "cp", "../deploy/"+path, dir)
	}
	output(t, promtool, "check", "config", dir+"/prometheus.yml")

	c, addresses := startWithEveryMetric(t)
	for _, address := range addresses {
		_, text, err := c.Send(http.MethodGet, address, "/metrics", "")
		harness.Check(t, err)
		lint := exec.CommandContext(t.Context(), promtool, "check", "metrics")
		lint.Stdin = strings.NewReader(text)
		if complaints, err := lint.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", address, err, complaints)
		}
	}
	c.CLI("", "ca", "issue", c.PKI, "prometheus", "--role", "viewer")
	harness.Check(t, os.WriteFile(dir+"/prometheus.yml", fmt.Appendf(nil, `
scrape_configs:
  - job_name: rattan
    scrape_interval: 1s
    scheme: https
    tls_config: {ca_file: %[1]s/ca.pem, cert_file: %[1]s/prometheus.pem, key_file: %[1]s/prometheus.pem}
    static_configs: [{targets: ["%s"]}]`, c.PKI, strings.Join(addresses, `", "`)), 0o600))
	web := c.IP + ":19090"
	harness.Start(t, "prometheus", "prometheus", "--config.file", dir+"/prometheus.yml", "--storage.tsdb.path", dir+"/data", "--web.listen-address", web)
	_, dashboard := queries(t)
	for _, query := range dashboard {
		query = strings.NewReplacer("$target", ".*", "$__rate_interval", "1m").Replace(query)
		harness.Eventually(t, func() error {
			response, err := http.Get("http://" + web + "/api/v1/query?query=" + url.QueryEscape(query))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			var answer struct {
				Error string
				Data  struct{ Result []json.RawMessage }
			}
			if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || len(answer.Data.Result) == 0 {
				return fmt.Errorf("%s has no result: %s (%w)", query, answer.Error, err)
			}
			return nil
		})
	}
}

func TestDeployTheInstalledDebDoesTheJob(t *testing.T) {
	if os.Geteuid() != 0 || exec.Command("dpkg", "--status", "rattan").Run() == nil {
		t.Fatal("this installs and removes the package rattan, so it needs root, and a machine that does not have it")
	}
	packages, _ := filepath.Glob("../bin/package/rattan_*_" + runtime.GOARCH + ".deb")
	if len(packages) != 1 {
		t.Fatalf("\"make package\" has left %v", packages)
	}
	for _, user := range []string{"rattan", "rattan-haproxy", "rattan-zookeeper"} {
		if exec.Command("id", user).Run() != nil {
			t.Cleanup(func() { output(t, "userdel", user) })
		}
	}
	t.Cleanup(func() {
		output(t, "dpkg", "--purge", "rattan")
		if _, err := os.Stat("/etc/rattan"); err == nil {
			t.Error("/etc/rattan is left")
		}
	})
	output(t, "dpkg", "--install", packages[0])
	output(t, "dpkg", "--install", packages[0]) // As an upgrade.
	t.Chdir(t.TempDir())
	const installed = "/usr/bin/rattan"
	contains(t, output(t, installed, "version"), "rattan v")
	output(t, installed, "check", "/usr/share/rattan/examples/shop.yaml")
	if complaints := output(t, "systemd-analyze", "verify", "--man=no", "rattan-serve.service", "rattan-agent-haproxy@default.service"); strings.Contains(complaints, "rattan") {
		t.Error(complaints)
	}
	t.Run("units", func(t *testing.T) {
		units{dir: "/usr/lib/systemd/system", binary: installed, asUsers: true}.serveTraffic(t, "serve")
	})
	t.Run("dev", func(t *testing.T) { tryDev(t, installed) })
}

// This installs the commit that is checked out, without changes to it.
func TestDeployGoInstallDoesTheJob(t *testing.T) {
	const module = "github.com/rattan-dev/rattan"
	bin, repository := t.TempDir(), t.TempDir()
	output(t, "git", "init", "--quiet", "--bare", "--initial-branch", "main", repository)
	output(t, "git", "push", "--quiet", "--no-verify", repository, "HEAD:refs/heads/main")
	commit := strings.TrimSpace(output(t, "git", "rev-parse", "HEAD"))
	t.Chdir(t.TempDir())
	output(t, "env", "GOBIN="+bin, "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"go", "install", module+"/cmd/rattan@"+commit)
	installed := filepath.Join(bin, "rattan")
	contains(t, output(t, installed, "version"), "rattan v")
	c, _ := startShop(t, harness.Options{Binary: installed})
	harness.Check(t, c.Answers("a", "shop.example.com", "/"))
	_, page, err := c.Send(http.MethodGet, c.Gateway, "/", "", "Accept", "text/html")
	harness.Check(t, err)
	contains(t, page, "<script")
	tryDev(t, installed)
}
