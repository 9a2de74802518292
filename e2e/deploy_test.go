package e2e_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/certs/certstest"
	"github.com/rattan-dev/rattan/internal/marathontest"
)

func output(t *testing.T, argv ...string) string {
	t.Helper()
	text, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(argv, " "), err, text)
	}
	return string(text)
}

func fileText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	harness.Check(t, err)
	return string(text)
}

func TestUnitsAreSoundAndHardened(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	harness.Check(t, os.CopyFS(dir, os.DirFS("../deploy/systemd")))
	paths, err := filepath.Glob(dir + "/*.service")
	if err != nil || len(paths) != 8 {
		t.Fatalf("the units are %v (%v)", paths, err)
	}
	for i, path := range paths {
		harness.Check(t, os.WriteFile(path, []byte(strings.ReplaceAll(fileText(t, path), "/usr/bin/rattan", binary)), 0o600))
		harness.Check(t, os.Chmod(path, 0o644))
		paths[i] = strings.Replace(path, "@.", "@default.", 1)
	}
	// It only warns of a setting that it does not know.
	if complaints := output(t, append([]string{"systemd-analyze", "verify", "--man=no"}, paths...)...); strings.Contains(complaints, "rattan") {
		t.Error(complaints)
	}
	// The exposure is from 0 to 100, and a unit with no hardening has 96.
	report := output(t, append([]string{"systemd-analyze", "security", "--offline=true", "--threshold=25"}, paths...)...)
	t.Log(strings.Join(regexp.MustCompile(`exposure level for .*`).FindAllString(report, -1), "\n"))

	if text := fileText(t, dir+"/rattan-haproxy@.service"); regexp.MustCompile(`(?m)^\w+=.*rattan-agent`).MatchString(text) {
		t.Error("HAProxy's unit depends on its agent's")
	}
	contains(t, fileText(t, dir+"/rattan-agent-zookeeper@.service"), "\nKillMode=process\n")
}

// units runs what units say, as systemd would but for the sandbox.
type units struct {
	dir, binary string
	// asUsers runs each as its User.
	asUsers bool
	state   string
}

func (u units) start(t *testing.T, name string, env ...string) *harness.Process {
	text := strings.NewReplacer("%S", u.state, "%i", "default", "/usr/bin/rattan", u.binary).Replace(fileText(t, u.dir+"/rattan-"+name+".service"))
	setting := func(key string) []string {
		if match := regexp.MustCompile(`(?m)^` + key + `=(.*)$`).FindStringSubmatch(text); match != nil {
			return strings.Fields(match[1])
		}
		return nil
	}
	user := setting("User")[0]
	for _, dir := range setting("StateDirectory") {
		dir = filepath.Join(u.state, dir)
		harness.Check(t, os.MkdirAll(dir, 0o755))
		if u.asUsers {
			output(t, "chown", user+":", dir)
		}
	}
	argv := slices.Concat([]string{"env", "--chdir", append(setting("WorkingDirectory"), "/")[0]}, setting("Environment"), env, setting("ExecStart"))
	if u.asUsers {
		argv = append([]string{"setpriv", "--no-new-privs", "--reuid", user, "--regid", user, "--clear-groups"}, argv...)
	}
	return harness.Start(t, name, argv...)
}

// serveTraffic runs the units of some servers, of an agent and of its HAProxy.
func (u units) serveTraffic(t *testing.T, servers ...string) {
	// Short, since the path of a socket is limited.
	state, err := os.MkdirTemp("", "rattan-") //nolint:usetesting // See above.
	harness.Check(t, errors.Join(err, os.Chmod(state, 0o755)))
	t.Cleanup(func() { _ = os.RemoveAll(state) })
	u.state = state
	ip := harness.OwnIP()
	c := harness.Attach(t, u.binary, ip)
	if len(servers) > 1 {
		c.Renderer, c.Validator = ip+":17402", ip+":17403"
	}
	own := map[string]string{"serve": c.Registry, "registry": c.Registry, "renderer": c.Renderer, "validator": c.Validator}
	for _, name := range servers {
		u.start(t, name, "RATTAN_GRPC="+own[name], "RATTAN_HTTP="+c.Gateway, "RATTAN_REGISTRY="+c.Registry, "RATTAN_RENDERER="+c.Renderer, "RATTAN_VALIDATOR="+c.Validator)
	}
	agent := u.start(t, "agent-haproxy@", "RATTAN_SERVER="+c.Renderer)
	c.AwaitReady()
	c.CLI(strings.Join([]string{c.Group(), app("shop"), task("shop-0", "shop", harness.StartOrigin(t, "a"))}, "\n---\n"), "apply", "-f", "-")
	harness.Eventually(t, func() error {
		_, err := os.Stat(state + "/rattan-haproxy/default/haproxy.cfg")
		return err
	})
	u.start(t, "haproxy@")
	c.AwaitLive()
	harness.Check(t, c.Answers("a", "shop.example.com", "/"))

	harness.Check(t, agent.Stop(syscall.SIGTERM))
	harness.Check(t, c.Answers("a", "shop.example.com", "/"))
	agent.Start()
	c.Apply(task("shop-0", "shop", harness.StartOrigin(t, "b")), `{kind: Acl, id: needs-a-reload, app: /shop, expression: "path_reg ^/re+gex$"}`)
	c.AwaitLive()
	harness.Check(t, c.Answers("b", "other.example.com", "/regex"))
}

func TestTheUnitsCommandsServeTraffic(t *testing.T) {
	t.Parallel()
	u := units{dir: "../deploy/systemd", binary: binary}
	u.serveTraffic(t, "gateway", "renderer", "registry", "validator")
}

func TestComposeGivesOnlyFlagsThatExist(t *testing.T) {
	t.Parallel()
	var compose struct {
		Services map[string]struct{ Command []string }
	}
	harness.Check(t, yaml.Unmarshal([]byte(fileText(t, "../deploy/compose/compose.yaml")), &compose))
	for _, name := range []string{"rattan-1", "agent-1"} {
		command := compose.Services[name].Command
		if len(command) == 0 {
			t.Fatalf("%s has no command", name)
		}
		output(t, slices.Concat([]string{binary}, command, []string{"--help"})...)
	}
	output(t, binary, "check", "../deploy/compose/group.yaml")
}

// startWithEveryMetric starts a cluster in which each metric has a series, and returns it with the addresses to scrape.
func startWithEveryMetric(t *testing.T) (*harness.Cluster, []string) {
	c, _ := startShop(t, harness.Options{Binary: binary, TLS: true, Metrics: true, RegistryFlags: []string{"--marathon", marathontest.Start(t).URL}})
	c.Apply(certstest.For("shop", "shop.example.com").Manifest("shop"), `{kind: App, id: /nameless}`)
	// Connections that take nearly all of HAProxy's files are a finding on the agent's host.
	output(t, "prlimit", "--pid", fmt.Sprint(c.HAProxy.PID()), "--nofile=1100")
	c.Apply(c.Group("maxConnections: 470"))
	harness.Check(t, c.Answers("a", "shop.example.com", "/"))
	awaitSeries(t, c, c.MetricsAddress("agent"), map[string]float64{`rattan_agent_findings{target="groups/default",code="AGENT_FEW_OPEN_FILES",severity="warning"}`: 1})

	member := c.IP + ":17414"
	c.CLI("", "ca", "issue", c.PKI, "member", "--role", "agent", "--ensemble", "main", "--addresses", c.IP)
	harness.Start(t, "member", binary, "agent", "zookeeper", "--server", c.Renderer, "--ensemble", "main", "--id", "1", "--dir", t.TempDir(),
		"--metrics", member, "--tls-ca", c.PKI+"/ca.pem", "--tls-cert", c.PKI+"/member.pem")
	awaitSeries(t, c, member, map[string]float64{`rattan_zookeeper_mode{target="ensembles/main",mode="down"}`: 1})
	return c, []string{c.Gateway, c.MetricsAddress("agent"), member}
}

// queries returns the PromQL of the alerts and of the dashboard.
func queries(t *testing.T) (alerts, dashboard []string) {
	var rules struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	var board struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	harness.Check(t, yaml.Unmarshal([]byte(fileText(t, "../deploy/prometheus/alerts.yml")), &rules))
	harness.Check(t, yaml.Unmarshal([]byte(fileText(t, "../deploy/grafana/dashboard.json")), &board))
	for _, group := range rules.Groups {
		for _, rule := range group.Rules {
			alerts = append(alerts, rule.Expr)
		}
	}
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			dashboard = append(dashboard, target.Expr)
		}
	}
	if len(alerts) == 0 || len(dashboard) == 0 {
		t.Fatal("no queries were found")
	}
	return alerts, dashboard
}

func TestAlertsAndDashboardUseOnlyWhatAScrapeHas(t *testing.T) {
	t.Parallel()
	c, addresses := startWithEveryMetric(t)
	// Each metric, with the labels of its series.
	scraped := map[string]string{}
	for _, address := range addresses {
		for series := range maps.Keys(awaitSeries(t, c, address, nil)) {
			name, labels, _ := strings.Cut(series, "{")
			scraped[name] += "," + labels
		}
	}
	metrics, labels := regexp.MustCompile(`rattan_\w+`), regexp.MustCompile(`by \(([^)]*)\)|(\w+)[=!][~=]?"`)
	for _, query := range slices.Concat(queries(t)) {
		for _, name := range metrics.FindAllString(query, -1) {
			if scraped[name] == "" {
				t.Errorf("no scrape has %s, in %s", name, query)
			}
			for _, match := range labels.FindAllStringSubmatch(query, -1) {
				for label := range strings.SplitSeq(match[1]+match[2], ", ") {
					// A label may be for another metric of the query.
					has := func(name string) bool { return strings.Contains(scraped[name], fmt.Sprintf(`,%s="`, label)) }
					if label != "instance" && !slices.ContainsFunc(metrics.FindAllString(query, -1), has) {
						t.Errorf("no scrape has the label %s, in %s", label, query)
					}
				}
			}
		}
	}
}
