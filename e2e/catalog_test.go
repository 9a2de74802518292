package e2e_test

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	consulapi "github.com/hashicorp/consul/api"
	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/catalogtest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// awaitAnswers waits until a run of requests gets these answers and no others.
func awaitAnswers(t *testing.T, c *harness.Cluster, host, path string, want ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		browser, answers := harness.Browser{Proxy: c.Proxy}, map[string]bool{}
		defer browser.Close()
		for range 12 {
			answer, err := browser.Get(host, path)
			if err != nil {
				return err
			}
			answers[answer] = true
		}
		if got := slices.Sorted(maps.Keys(answers)); !slices.Equal(got, want) {
			return fmt.Errorf("%s%s is answered by %q, not %q", host, path, got, want)
		}
		return nil
	})
}

// awaitGone waits until a command's output lacks a text.
func awaitGone(t *testing.T, c *harness.Cluster, text string, args ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if output := c.CLI("", args...); strings.Contains(output, text) {
			return errors.New(output)
		}
		return nil
	})
}

// outlast has a source fail in each way, and then work again.
func outlast(t *testing.T, c *harness.Cluster, relay *catalogtest.Relay, deny, allow func()) {
	t.Helper()
	before := c.CLI("", "get", "acls", "-o", "json")
	down := func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "No cluster leader", http.StatusInternalServerError)
	}
	for _, fault := range [][2]func(){{func() { relay.Fail(down) }, func() { relay.Fail(nil) }}, {deny, allow}} {
		fault[0]()
		awaitSource(t, c, registryv1.Source_STATE_STALE, 0)
		fault[1]()
		awaitSource(t, c, registryv1.Source_STATE_CURRENT, 0)
	}
	if after := c.CLI("", "get", "acls", "-o", "json"); after != before {
		t.Errorf("the ACLs went from\n%s\nto\n%s", before, after)
	}
}

func TestTrafficFollowsANomadJob(t *testing.T) {
	catalogtest.Isolate(t, func(t *testing.T) {
		nomad := catalogtest.StartNomad(t)
		token, setRights := nomad.Token("rattan", catalogtest.NomadRead)
		relay := catalogtest.StartRelay(t, nomad.URL)
		flags := []string{"--nomad", relay.URL, "--nomad-token", token, "--nomad-resync", "2s"}
		c := harness.StartCluster(t, harness.Options{Binary: binary, RegistryFlags: flags})
		c.Apply(c.Group())
		awaitSource(t, c, registryv1.Source_STATE_CURRENT, 0)
		worker := c.HAProxy.Worker()

		example, err := os.ReadFile("../examples/orchestrators/web.nomad.hcl")
		harness.Check(t, err)
		// A request for /fail makes one allocation fail its check.
		job := strings.Replace(string(example), "http-request return", `http-request set-var(proc.failing) int(1) if { path /fail }
			http-request return status 500 if { path /health } { var(proc.failing) -m found }
			http-request return`, 1)
		scale := func(count int) {
			harness.Eventually(t, func() error { // not while a deployment runs
				_, _, err := nomad.Jobs().Scale("web", "web", &count, "", false, nil, nil)
				return err
			})
		}
		const host = "web.example.com"
		nomad.Run(job)
		awaitAnswers(t, c, host, "/", "web-0", "web-1")
		contains(t, c.CLI("", "get", "acls"), host, "label")

		stop := c.Load(host)
		scale(3)
		awaitAnswers(t, c, host, "/", "web-0", "web-1", "web-2")
		outlast(t, c, relay, func() { setRights(`node { policy = "read" }`) }, func() { setRights(catalogtest.NomadRead) })
		scale(2)
		awaitAnswers(t, c, host, "/", "web-0", "web-1")
		awaitGone(t, c, "stopping", "get", "tasks")

		// A namespace that is new, with two services of which one has the default ACL.
		_, err = nomad.Namespaces().Register(&nomadapi.Namespace{Name: "team"}, nil)
		harness.Check(t, err)
		nomad.Run(strings.NewReplacer(`job "web" {`, "job \"web\" {\nnamespace = \"team\"", "count = 2", "count = 1", "string web-", "string team-",
			`"rattan.host=web.example.com"`, `"urlprefix-web.example.com/team"`,
			"update {", "service {\nprovider = \"nomad\"\nname = \"plain\"\nport = \"http\"\ntags = [\"SUBDOMAIN=plain\"]\n}\nupdate {").Replace(job))
		awaitAnswers(t, c, host, "/team/x", "team-0")
		awaitAnswers(t, c, "plain.example.com", "/", "team-0")
		contains(t, c.CLI("", "get", "apps"), "/team/web", "/team/plain")

		// A token that loses one namespace, and a registry that starts with it, remove nothing.
		setRights(strings.Replace(catalogtest.NomadRead, "*", "default", 1))
		awaitCLI(t, c, "SERVICE_DENIED", "get", "app", "/team/plain")
		tasks := c.CLI("", "get", "tasks", "--app", "/web", "-o", "json")
		c.Server("registry").Restart()
		c.AwaitReady()
		awaitSource(t, c, registryv1.Source_STATE_CURRENT, 0)
		c.AwaitLive()
		awaitAnswers(t, c, "plain.example.com", "/", "team-0")
		if after := c.CLI("", "get", "tasks", "--app", "/web", "-o", "json"); after != tasks {
			t.Errorf("a restart changed the tasks from\n%s\nto\n%s", tasks, after)
		}
		relay.Take()
		setRights(catalogtest.NomadRead)
		awaitGone(t, c, "SERVICE_DENIED", "get", "app", "/team/plain")
		// The source starts again with a stream for each namespace, and reads every service.
		var since []string
		harness.Eventually(t, func() error {
			requests, _ := relay.Take()
			since = append(since, requests...)
			if !regexp.MustCompile(`event/stream (/v1/(allocations|client)\S* +)*/v1/event/stream .*service/plain`).MatchString(strings.Join(since, " ")) {
				return fmt.Errorf("the requests are %s", since)
			}
			return nil
		})

		browser := harness.Browser{Proxy: c.Proxy}
		failing, err := browser.Get(host, "/fail")
		browser.Close()
		harness.Check(t, err)
		awaitAnswers(t, c, host, "/", map[string]string{"web-0": "web-1", "web-1": "web-0"}[failing])
		requests, _ := relay.Take()
		if slices.Contains(requests, "/v1/service/plain") || !slices.Contains(requests, "/v1/service/web") {
			t.Errorf("a check of one service led to %q", requests)
		}

		// Two of three apps go, and nobody has to confirm it.
		_, _, err = nomad.Jobs().Deregister("web", false, &nomadapi.WriteOptions{Namespace: "team"})
		harness.Check(t, err)
		awaitAnswers(t, c, "plain.example.com", "/", "404")
		stop()
		_, _, err = nomad.Jobs().Deregister("web", false, nil)
		harness.Check(t, err)
		awaitAnswers(t, c, host, "/", "404")
		if c.HAProxy.Worker() != worker {
			t.Error("HAProxy was reloaded")
		}
	}, binaryVariable+"="+binary)
}

// startCheckedShop starts an instance of the example's service, whose check can be made to fail.
func startCheckedShop(t *testing.T, number int) (failing *atomic.Bool) {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 9000+number))
	harness.Check(t, err)
	failing = &atomic.Bool{}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if failing.Load() && strings.Contains(r.UserAgent(), "Consul") {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprint(w, "shop-", number, r.URL.Path)
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return failing
}

func TestTrafficFollowsConsulsChecks(t *testing.T) {
	catalogtest.Isolate(t, func(t *testing.T) {
		consul := catalogtest.StartConsul(t, "")
		token, setRights := consul.Token("rattan", catalogtest.ConsulRead)
		relay := catalogtest.StartRelay(t, consul.URL)
		flags := []string{"--consul", relay.URL, "--consul-token", token, "--consul-resync", "1s"}
		c := harness.StartCluster(t, harness.Options{Binary: binary, RegistryFlags: flags})
		c.Apply(c.Group())
		startCheckedShop(t, 1)
		failing := startCheckedShop(t, 2)
		consul.Register("../examples/orchestrators/shop.consul.hcl")
		const host = "store.example.com"
		awaitAnswers(t, c, host, "/", "shop-1/", "shop-2/")
		awaitAnswers(t, c, "any.example.com", "/store/cart", "shop-1/cart", "shop-2/cart")
		worker := c.HAProxy.Worker()

		stop := c.Load(host)
		failing.Store(true)
		awaitAnswers(t, c, host, "/", "shop-1/")
		failing.Store(false)
		awaitAnswers(t, c, host, "/", "shop-1/", "shop-2/")
		harness.Check(t, consul.Agent().EnableServiceMaintenance("shop-1", ""))
		awaitAnswers(t, c, host, "/", "shop-2/")
		outlast(t, c, relay, func() { setRights(`key_prefix "" { policy = "read" }`) }, func() { setRights(catalogtest.ConsulRead) })
		harness.Check(t, consul.Agent().ServiceRegister(&consulapi.AgentServiceRegistration{Name: "blog", Port: 9001, Meta: map[string]string{"SUBDOMAIN": "blog"}}))
		awaitAnswers(t, c, "blog.example.com", "/", "shop-1/")
		stop()

		for _, id := range []string{"shop-1", "shop-2"} {
			harness.Check(t, consul.Agent().ServiceDeregister(id))
		}
		awaitAnswers(t, c, host, "/", "404")
		if c.HAProxy.Worker() != worker {
			t.Error("HAProxy was reloaded")
		}
	}, binaryVariable+"="+binary)
}
