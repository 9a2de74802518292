// Package consul follows Consul's catalog and the health of its services.
//
// Consul has no stream of events over HTTP, and a blocking query for each service would take a
// connection for each. So a few lists are watched, whose differences say which services to read:
// the nodes, the names of the services, and the checks that fail.
package consul

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/rattan-dev/rattan/services/registry/internal/source/catalog"
)

// Config says how to reach Consul, and what counts as healthy.
type Config struct {
	catalog.Config
	// Datacenter defaults to the agent's own.
	Datacenter string
	// OnlyPassing keeps traffic from instances that have a check in the state "warning".
	OnlyPassing bool
}

// New checks the configuration and reads its files. It does not call Consul.
func New(cfg Config) (*catalog.Source, error) {
	if slices.Contains(cfg.Namespaces, "*") {
		return nil, errors.New(`consul: name each namespace; "*" is not supported`)
	}
	link, err := catalog.NewLink(cfg.Config, "X-Consul-Token")
	if err != nil {
		return nil, fmt.Errorf("consul: %w", err)
	}
	client, err := api.NewClient(&api.Config{Address: catalog.Address, HttpClient: link.Client(), Datacenter: cfg.Datacenter})
	if err != nil {
		return nil, fmt.Errorf("consul: %w", err)
	}
	namespaces := cfg.Namespaces
	if len(namespaces) == 0 {
		// Only Consul Enterprise takes a namespace in a request, even the default one.
		namespaces = []string{""}
	}
	return catalog.NewSource("consul", link, func(changes *catalog.Changes) catalog.Session {
		s := &session{changes: changes, namespaces: map[string]*namespace{}}
		for _, parameter := range namespaces {
			n := &namespace{
				client: client, changes: changes, wait: link.Resync, onlyPassing: cfg.OnlyPassing,
				name: cmp.Or(parameter, catalog.DefaultNamespace), parameter: parameter,
				view: newView(), catalogMoved: make(chan struct{}, 1), searchWanted: make(chan struct{}, 1),
			}
			s.namespaces[n.name] = n
		}
		return s
	}), nil
}

// refusal tells a request that Consul refuses from one that failed.
func refusal(err error) error {
	if status, ok := errors.AsType[api.StatusError](err); ok {
		return catalog.Refusal(status.Code, err)
	}
	return err
}
