package registry_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/rattan-dev/rattan/internal/catalogtest"
	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/internal/relaytest"
	"github.com/rattan-dev/rattan/internal/zktest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry"
)

// awaitRunning waits until the apps that have running tasks are these, each named once for each task.
// It bears with a replica that is between two sessions.
func (f *fixture) awaitRunning(want ...string) {
	f.tb.Helper()
	registrytest.Eventually(f.tb, "tasks of "+strings.Join(want, " "), func() bool {
		list, err := f.ListTasks(f.tb.Context(), &registryv1.ListTasksRequest{})
		var apps []string
		for _, task := range list.GetTasks() {
			if task.GetState() == registryv1.Task_STATE_RUNNING {
				apps = append(apps, task.GetApp())
			}
		}
		slices.Sort(apps)
		return err == nil && slices.Equal(apps, want)
	})
}

// The first replica loses ZooKeeper but not the orchestrators, so it is left with news that it may not store.
func (c catalogs) takeOver(t *testing.T) {
	zk, consul, nomad := zktest.Start(t, "tickTime=2000"), c.consul, c.nomad
	replica := func(zkAddress string, session time.Duration, consulURL, nomadURL string) *fixture {
		config := c.config(consulURL, nomadURL)
		config.ZooKeeper = &registry.ZooKeeperConfig{Hosts: []string{zkAddress}, Path: "/store", SessionTimeout: session}
		return startWith(t, config)
	}
	register := func(name, status string) {
		consul.Put(catalogtest.WithCheck(catalogtest.ConsulInstance("node", name, name, 1, "rattan.host="+name+".test"), status))
	}
	for _, name := range []string{"c-ends", "c-fails", "c-stays"} {
		register(name, api.HealthPassing)
	}
	nomad.RunServices("stays", "n-stays", "n-grows")
	nomad.RunServices("ends", "n-ends")

	link, firstsReads := relaytest.Start(t, zk.Address), catalogtest.StartRelay(t, consul.URL)
	first := replica(link.Address, 8*time.Second, firstsReads.URL, nomad.URL)
	first.awaitRunning("/c-ends", "/c-fails", "/c-stays", "/n-ends", "/n-grows", "/n-stays")
	elections := []registrytest.Election{{Server: zk, Store: "/store", Job: "source%20consul"}, {Server: zk, Store: "/store", Job: "source%20nomad"}}
	deposed := elections[0].AwaitOtherThan(t, "")

	// The second cannot read at first, which makes the gap last for as long as the changes take.
	toConsul, toNomad := catalogtest.StartRelay(t, consul.URL), catalogtest.StartRelay(t, nomad.URL)
	toConsul.Fail(http.NotFound)
	toNomad.Fail(http.NotFound)
	second := replica(zk.Address, 40*time.Second, toConsul.URL, toNomad.URL)
	second.AwaitStore()
	second.Put(defaultGroup)
	routes, changes := second.aclIDs(), second.watch(t, nil)
	equal(t, "routes", len(routes), 6)
	changes.next()

	heal := link.Stall()
	register("c-brief", api.HealthPassing)
	register("c-fails", api.HealthCritical)
	register("c-new", api.HealthPassing)
	consulTest{consul, t}.remove("node", "c-ends")
	nomad.Stop("ends")
	nomad.RunServices("new", "n-grows", "n-new")
	nomad.AwaitServices("n-grows", "n-new", "n-stays")
	consulTest{consul, t}.remove("node", "c-brief")
	for _, election := range elections {
		election.AwaitOtherThan(t, deposed)
	}
	equal(t, "routes in the gap", second.aclIDs(), routes)
	toConsul.Fail(nil)
	toNomad.Fail(nil)
	second.awaitRunning("/c-new", "/c-stays", "/n-grows", "/n-grows", "/n-new", "/n-stays")

	heal()
	first.AwaitStore()
	register("c-last", api.HealthPassing)
	first.awaitRunning("/c-last", "/c-new", "/c-stays", "/n-grows", "/n-grows", "/n-new", "/n-stays")
	var written []string
	for last := second.Put(blog).GetRevision(); changes.position.GetRevision() < last; {
		written = append(written, changes.next()...)
	}
	for _, name := range written {
		lost := strings.HasPrefix(name, "-") && !strings.Contains(name, "-ends")
		if lost || strings.Contains(name, "-stays") || strings.Contains(name, "-brief") {
			t.Errorf("%s is among the changes %q", name, written)
		}
	}
	if requests, _ := firstsReads.Take(); slices.Contains(requests, "/v1/health/service/c-last") {
		t.Error("the deposed replica still follows Consul")
	}

	// The first takes over again when the second stops.
	successor := elections[0].AwaitOtherThan(t, deposed)
	second.stop()
	for _, election := range elections {
		equal(t, "the replica for "+election.Job, election.AwaitOtherThan(t, successor), deposed)
	}
	register("c-fails", api.HealthPassing)
	nomad.Stop("new")
	first.awaitRunning("/c-fails", "/c-last", "/c-new", "/c-stays", "/n-grows", "/n-stays")
}
