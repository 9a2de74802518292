package registry_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/rattan-dev/rattan/internal/catalogtest"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/marathontest"
	"github.com/rattan-dev/rattan/internal/registrytest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry"
)

type consulTest struct {
	*catalogtest.Consul
	t *testing.T
}

func (c consulTest) remove(node, id string) {
	registrytest.Must(c.Catalog().Deregister(&api.CatalogDeregistration{Node: node, ServiceID: id}, nil))(c.t)
}

// begin empties the catalog, and returns the settings that follow it through a relay.
func (c consulTest) begin(resync time.Duration) (config *registry.ConsulConfig, relay *catalogtest.Relay, setRights func(string)) {
	nodes, _, err := c.Catalog().Nodes(nil)
	for _, node := range registrytest.Must(nodes, err)(c.t) {
		if node.Node != "server" {
			c.remove(node.Node, "")
		}
	}
	token, setRights := c.Token(filepath.Base(c.t.Name()), catalogtest.ConsulRead)
	relay = catalogtest.StartRelay(c.t, c.URL)
	return &registry.ConsulConfig{CatalogConfig: registry.CatalogConfig{Endpoints: []string{relay.URL}, Token: token, ResyncInterval: resync}}, relay, setRights
}

// awaitTasks waits for an app's tasks, each as "PORT STATE" and its weight if that is set.
func (f *fixture) awaitTasks(t *testing.T, app string, want ...string) {
	t.Helper()
	catalogtest.Eventually(t, func() error {
		list, err := f.ListTasks(t.Context(), &registryv1.ListTasksRequest{App: app})
		var got []string
		for _, task := range list.GetTasks() {
			text := fmt.Sprint(task.GetPorts()[0], " ", strings.ToLower(strings.TrimPrefix(task.GetState().String(), "STATE_")))
			if task.Weight != nil {
				text += fmt.Sprint(" ", task.GetWeight())
			}
			got = append(got, text)
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("%s has the tasks %q, not %q", app, got, want)
		}
		return err
	})
}

func (f *fixture) awaitCode(app string, code finding.Code, present bool) {
	f.tb.Helper()
	registrytest.Eventually(f.tb, fmt.Sprint(code, " on ", app, " to be ", present), func() bool { return slices.Contains(f.appCodes(app), string(code)) == present })
}

func TestConsul(t *testing.T) {
	catalogtest.Isolate(t, func(t *testing.T) {
		certificates := catalogtest.NewCertificates(t)
		consul := catalogtest.StartConsul(t, fmt.Sprintf(`ports { https = 8501 }
			verify_incoming_https = true, ca_file = %q, cert_file = %q, key_file = %[2]q`, certificates.CA, certificates.Server))
		for _, test := range []struct {
			name string
			run  func(consulTest, *testing.T)
		}{
			{"AChangeCostsOneService", consulTest.changeCostsOneService},
			{"TagsAndHealth", consulTest.tagsAndHealth},
			{"RightsThatAreLostRemoveNothing", consulTest.lostRights},
			{"BesideMarathon", consulTest.besideMarathon},
			{"TLSAndATokenFile", func(c consulTest, t *testing.T) { c.overTLS(t, certificates) }},
		} {
			t.Run(test.name, func(t *testing.T) { test.run(consulTest{consul, t}, t) })
		}
	})
}

// CONSUL_SERVICES sets the size of the catalog.
func (c consulTest) changeCostsOneService(t *testing.T) {
	services, err := strconv.Atoi(os.Getenv("CONSUL_SERVICES"))
	if err != nil {
		services = 200
	}
	const nodes = 20
	config, relay, _ := c.begin(time.Hour)
	var filling errgroup.Group
	filling.SetLimit(8)
	for i := range services {
		filling.Go(func() error {
			name := fmt.Sprint("s", i)
			r := catalogtest.WithCheck(catalogtest.ConsulInstance(fmt.Sprint("n", i%nodes), name, name, 1000, "rattan.host="+name+".test"), api.HealthPassing)
			_, err := c.Raw().Write("/v1/catalog/register", r, nil, nil)
			return err
		})
	}
	if err := filling.Wait(); err != nil {
		t.Fatal(err)
	}
	began := time.Now()
	f := startWith(t, registry.Config{Consul: config})
	f.Put(defaultGroup)
	f.awaitTasks(t, "/s7", "1000 running")
	equal(t, "apps", int(f.source().GetApps()), services)
	_, connections := relay.Take()
	t.Logf("%d services: %v, %d connections", services, time.Since(began), connections)
	if connections > 32 {
		t.Errorf("%d services took %d connections", services, connections)
	}

	costs := func(what string, mostReads int, change func(), want ...string) (requests []string) {
		began := time.Now()
		change()
		f.awaitTasks(t, "/s7", want...)
		requests, _ = relay.Take()
		t.Logf("%s: %v, %d requests", what, time.Since(began), len(requests))
		reads := slices.DeleteFunc(slices.Clone(requests), func(path string) bool {
			return !strings.HasPrefix(path, "/v1/health/service/") && !strings.HasPrefix(path, "/v1/catalog/node/")
		})
		if len(reads) > mostReads {
			t.Errorf("%s took %q", what, reads)
		}
		return requests
	}
	instance := func(id string, port int) *catalogtest.Registration {
		return catalogtest.ConsulInstance("n7", "s7", id, port, "rattan.host=s7.test")
	}
	requests := slices.Concat(
		costs("a check that fails", 2, func() { c.Put(catalogtest.WithCheck(instance("s7", 1000), api.HealthCritical)) }, "1000 unhealthy"),
		costs("a check that passes", 2, func() { c.Put(catalogtest.WithCheck(instance("s7", 1000), api.HealthPassing)) }, "1000 running"))
	if slices.Contains(requests, "/v1/health/state/any") {
		t.Errorf("a change of health had all checks read: %q", requests)
	}
	costs("a new instance", 2, func() { c.Put(catalogtest.WithCheck(instance("more", 1001), api.HealthPassing)) }, "1000 running", "1001 running")
	costs("its end", 2, func() { c.remove("n7", "more") }, "1000 running")
	costs("an instance without checks", nodes+3, func() { c.Put(instance("bare", 1002)) }, "1000 running", "1002 running")
	costs("its other port", nodes+3, func() { c.Put(instance("bare", 1003)) }, "1000 running", "1003 running")
}

func (c consulTest) tagsAndHealth(t *testing.T) {
	config, _, _ := c.begin(time.Hour)
	f := startWith(t, registry.Config{Consul: config})
	f.Put(defaultGroup)
	c.Put(catalogtest.ConsulInstance("a", "web", "1", 1, "urlprefix-web.test/"), catalogtest.ConsulInstance("b", "web", "2", 2, "urlprefix-web.test/ weight=0.2"))
	f.awaitTasks(t, "/web", "1 running", "2 running 25")

	// One with a restriction that cannot be honoured gets nothing, and harms no other.
	c.Put(catalogtest.ConsulInstance("b", "web", "3", 3, "urlprefix-web.test/", "urlprefix-web.test/admin auth=staff"))
	f.awaitSource(registryv1.Source_STATE_CURRENT, 2, 0)
	f.awaitTasks(t, "/web", "1 running", "2 running 25")
	equal(t, "ACLs beside a withheld instance", len(f.aclIDs()), 1)

	// A canary has a route of its own, and none of the others' requests.
	c.Put(catalogtest.ConsulInstance("b", "web", "3", 3, "rattan.host=canary.test", "rattan.balance=leastconn"))
	registrytest.Eventually(t, "a second ACL", func() bool { return len(f.aclIDs()) == 2 })
	canary := f.Acl(f.aclIDs()[0])
	equal(t, "the canary's hosts", canary.GetHosts(), []string{"canary.test"})
	equal(t, "its balance", f.App(canary.GetApp()).GetBalance(), registryv1.Balance_BALANCE_LEASTCONN)
	f.awaitTasks(t, canary.GetApp(), "3 running")
	c.Put(catalogtest.ConsulInstance("b", "web", "3", 3, "urlprefix-web.test/"), catalogtest.WithCheck(catalogtest.ConsulInstance("b", "web", "2", 2, "urlprefix-web.test/"), api.HealthWarning))
	f.awaitTasks(t, "/web", "1 running", "2 running", "3 running")
	equal(t, "ACLs once it is promoted", len(f.aclIDs()), 1)

	c.Put(&catalogtest.Registration{Node: "b", Address: "127.0.0.1", Check: map[string]string{"CheckID": "serfHealth", "Name": "serf", "Status": api.HealthCritical}})
	f.awaitTasks(t, "/web", "1 running", "2 unreachable", "3 unreachable")
	c.remove("b", "")
	f.awaitTasks(t, "/web", "1 running")

	// Names that an id or a URL cannot hold harm only themselves.
	c.Put(catalogtest.ConsulInstance("a", "odd name?", "odd id", 4), catalogtest.ConsulInstance("a", "a//b", "slashes", 5), catalogtest.ConsulInstance("a", "portless", "portless", 0), catalogtest.ConsulInstance("a", "web", "1", 6))
	f.awaitTasks(t, "/web", "6 running")
	registrytest.Eventually(t, "a finding on the source", func() bool {
		s := f.source()
		return s.GetApps() == 3 && slices.Equal(registrytest.Codes(s.GetFindings()), []string{string(finding.ServiceUnreadable)})
	})
	f.awaitCode("/portless", finding.ServiceInstanceUnused, true)
	equal(t, "state", f.source().GetState(), registryv1.Source_STATE_CURRENT)
}

func (c consulTest) lostRights(t *testing.T) {
	config, relay, setRights := c.begin(200 * time.Millisecond)
	for _, name := range []string{"one", "two", "three"} {
		c.Put(catalogtest.ConsulInstance("node-"+name, name, name, 1, "rattan.host="+name+".test"))
	}
	f := startWith(t, registry.Config{Consul: config})
	f.Put(defaultGroup)
	f.awaitSource(registryv1.Source_STATE_CURRENT, 3, 0)
	acls := f.aclIDs()
	for rights, denied := range map[string]string{
		catalogtest.ConsulRead + ` service "one" { policy = "deny" }`:   "/one",
		catalogtest.ConsulRead + ` node "node-two" { policy = "deny" }`: "/two",
		`node_prefix "" { policy = "read" }`:                            "",
		`service_prefix "" { policy = "read" }`:                         "",
	} {
		setRights(rights)
		// Both a registry that watches it happen, and one that starts after.
		for _, step := range []func(){func() {}, f.restart} {
			if step(); denied == "" {
				f.awaitSource(registryv1.Source_STATE_STALE, 3, 0)
				continue
			}
			f.awaitSource(registryv1.Source_STATE_CURRENT, 3, 0)
			f.awaitCode(denied, finding.ServiceDenied, true)
			f.awaitTasks(t, denied, "1 running")
		}
		equal(t, "ACLs under "+rights, f.aclIDs(), acls)
		setRights(catalogtest.ConsulRead)
		f.awaitSource(registryv1.Source_STATE_CURRENT, 3, 0)
		f.awaitCode("/one", finding.ServiceDenied, false)
		f.awaitCode("/two", finding.ServiceDenied, false)
	}

	// Rights may come back one by one.
	setRights(catalogtest.ConsulRead + ` service "one" { policy = "deny" } node "node-one" { policy = "deny" }`)
	f.restart()
	f.awaitCode("/one", finding.ServiceDenied, true)
	setRights(catalogtest.ConsulRead + ` node "node-one" { policy = "deny" }`)
	registrytest.Eventually(t, "the other cause", func() bool { return strings.Contains(fmt.Sprint(f.App("/one")), "none of its nodes") })
	setRights(catalogtest.ConsulRead)
	f.awaitCode("/one", finding.ServiceDenied, false)

	// What goes unseen may be a lost catalog.
	relay.Fail(http.NotFound)
	f.awaitSource(registryv1.Source_STATE_STALE, 3, 0)
	c.remove("node-one", "")
	c.remove("node-two", "")
	relay.Fail(nil)
	f.awaitSource(registryv1.Source_STATE_CURRENT, 3, 2)
	equal(t, "ACLs while a removal is held", f.aclIDs(), acls)
	registrytest.Must(f.ConfirmRemoval(t.Context(), &registryv1.ConfirmRemovalRequest{Id: "consul"}))(t)
	f.awaitSource(registryv1.Source_STATE_CURRENT, 1, 0)

	registrytest.Must(f.DeleteApp(t.Context(), &registryv1.DeleteAppRequest{Id: "/three", Force: true}))(t)
	f.awaitTasks(t, "/three", "1 running")
}

func (c consulTest) besideMarathon(t *testing.T) {
	config, _, _ := c.begin(200 * time.Millisecond)
	marathon := marathontest.Start(t)
	marathon.SetApp(marathonApp("/web", ""))
	f := startWith(t, registry.Config{Consul: config, Marathon: &registry.MarathonConfig{Endpoints: []string{marathon.URL}}})
	f.awaitTasks(t, "/web", "9 running")
	c.Put(catalogtest.ConsulInstance("a", "web", "web", 1), catalogtest.ConsulInstance("a", "api", "api", 2))
	f.awaitTasks(t, "/api", "2 running")
	registrytest.Eventually(t, "a finding on Consul", func() bool {
		return slices.Contains(registrytest.Codes(f.source().GetFindings()), string(finding.RecordOwned))
	})
	f.awaitTasks(t, "/web", "9 running")
	marathon.RemoveApp("/web")
	f.awaitTasks(t, "/web", "1 running")

	config.IDPrefix = "/east"
	f.restart()
	f.awaitTasks(t, "/east/web", "1 running")
}

func (c consulTest) overTLS(t *testing.T, certificates catalogtest.Certificates) {
	config, _, _ := c.begin(time.Hour)
	c.Put(catalogtest.ConsulInstance("a", "web", "web", 1))
	token := config.Token
	config.Token, config.TokenFile = "", filepath.Join(t.TempDir(), "token")
	equal(t, "error", os.WriteFile(config.TokenFile, []byte("11111111-1111-4111-8111-111111111111\n"), 0o600), nil)
	// Nothing listens at the first.
	config.Endpoints, config.CertFile, config.KeyFile = []string{"https://127.0.0.1:1", "https://127.0.0.1:8501"}, certificates.Client, certificates.Client
	f := startWith(t, registry.Config{Consul: config})
	awaitCause := func(text string) {
		registrytest.Eventually(t, "the cause "+text, func() bool { return strings.Contains(fmt.Sprint(f.source().GetFindings()), text) })
	}
	awaitCause("unknown authority")
	config.CAFile = certificates.CA
	f.restart()
	awaitCause("ACL not found")
	equal(t, "error", os.WriteFile(config.TokenFile, []byte("\uFEFF"+token+"\r\n"), 0o600), nil)
	f.awaitTasks(t, "/web", "1 running")
}
