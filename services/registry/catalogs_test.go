package registry_test

import (
	"testing"
	"time"

	"github.com/rattan-dev/rattan/internal/catalogtest"
	"github.com/rattan-dev/rattan/internal/registrytest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry"
)

// catalogs are a Consul and a Nomad that are followed together.
type catalogs struct {
	consul                  *catalogtest.Consul
	nomad                   *catalogtest.Nomad
	consulToken, nomadToken string
}

func (c catalogs) config(consulURL, nomadURL string) registry.Config {
	return registry.Config{
		Consul: &registry.ConsulConfig{CatalogConfig: registry.CatalogConfig{Endpoints: []string{consulURL}, Token: c.consulToken}},
		Nomad:  &registry.NomadConfig{CatalogConfig: registry.CatalogConfig{Endpoints: []string{nomadURL}, Token: c.nomadToken}},
	}
}

func TestNomadAndConsul(t *testing.T) {
	catalogtest.Isolate(t, func(t *testing.T) {
		c := catalogs{consul: catalogtest.StartConsul(t, ""), nomad: catalogtest.StartNomad(t)}
		c.consulToken, _ = c.consul.Token("rattan", catalogtest.ConsulRead)
		c.nomadToken, _ = c.nomad.Token("rattan", catalogtest.NomadRead)
		t.Run("MayBeSilentForLongerThanTheTimeout", c.staySilent)
		t.Run("ConsulsRightsMayReturnDuringARead", c.regainRights)
		t.Run("AreTakenOverByAnotherReplica", c.takeOver)
	})
}

func (c catalogs) staySilent(t *testing.T) {
	const timeout = time.Second
	toConsul, toNomad := catalogtest.StartRelay(t, c.consul.URL), catalogtest.StartRelay(t, c.nomad.URL)
	config := c.config(toConsul.URL, toNomad.URL)
	config.Consul.Timeout, config.Nomad.Timeout = timeout, timeout
	f := startWith(t, config)
	// On a busy machine a plain request may time out, and the wait then starts over.
	quietSince := time.Now()
	registrytest.Eventually(t, "both sources to be current, and to ask nothing, for twice the timeout", func() bool {
		sources := registrytest.Must(f.ListSources(t.Context(), &registryv1.ListSourcesRequest{}))(t).GetSources()
		for i, relay := range []*catalogtest.Relay{toConsul, toNomad} {
			if requests, _ := relay.Take(); len(requests) > 0 || sources[i].GetState() != registryv1.Source_STATE_CURRENT {
				quietSince = time.Now()
			}
		}
		return time.Since(quietSince) > 2*timeout
	})
}

// The rights return between the request for a service's instances, and that for the right to see them.
func (c catalogs) regainRights(t *testing.T) {
	c.consul.Put(catalogtest.ConsulInstance("far", "hidden", "hidden", 1))
	defer consulTest{c.consul, t}.remove("far", "")
	token, setRights := c.consul.Token("changing", catalogtest.ConsulRead)
	relay := catalogtest.StartRelay(t, c.consul.URL)
	f := startWith(t, registry.Config{Consul: &registry.ConsulConfig{CatalogConfig: registry.CatalogConfig{Endpoints: []string{relay.URL}, Token: token}}})
	f.awaitTasks(t, "/hidden", "1 running")

	f.stop()
	setRights(catalogtest.ConsulRead + ` service "hidden" { policy = "deny" }`)
	relay.Before("/v1/agent/health/service/name/hidden", func() { setRights(catalogtest.ConsulRead) })
	f.restart()
	f.awaitSource(registryv1.Source_STATE_CURRENT, 1, 0)
	equal(t, "the revision", f.Revision(), 1)

	// No list has named it, so none differs when it goes. There are fewer services than nodes to search.
	consulTest{c.consul, t}.remove("far", "hidden")
	f.awaitTasks(t, "/hidden")
}
