// Package nomad follows the services that Nomad itself registers.
//
// Events say which services to read again, and carry the state of allocations. The results of
// checks are on Nomad's clients alone and have no events, so they are polled.
package nomad

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/rattan-dev/rattan/services/registry/internal/source/catalog"
)

// Config says how to reach Nomad. Without namespaces, all that the token may read are followed.
type Config struct {
	catalog.Config
	// Region defaults to the agent's own.
	Region string
}

// New checks the configuration and reads its files. It does not call Nomad.
func New(cfg Config) (*catalog.Source, error) {
	link, err := catalog.NewLink(cfg.Config, "X-Nomad-Token")
	if err != nil {
		return nil, fmt.Errorf("nomad: %w", err)
	}
	client, err := api.NewClient(&api.Config{Address: catalog.Address, HttpClient: link.Client(), Region: cfg.Region})
	if err != nil {
		return nil, fmt.Errorf("nomad: %w", err)
	}
	named := slices.Compact(slices.Sorted(slices.Values(cfg.Namespaces)))
	if slices.Contains(named, api.AllNamespacesNamespace) {
		named = nil
	}
	var last *session
	return catalog.NewSource("nomad", link, func(changes *catalog.Changes) catalog.Session {
		last = &session{client: client, changes: changes, resync: link.Resync, named: named, allocations: newAllocations(changes, last)}
		return last
	}), nil
}

// refusal tells a request that Nomad refuses from one that failed.
func refusal(err error) error {
	if reply, ok := errors.AsType[api.UnexpectedResponseError](err); ok {
		return catalog.Refusal(reply.StatusCode(), err)
	}
	return err
}
