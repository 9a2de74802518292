package catalogtest

import "github.com/hashicorp/consul/api"

// Registration is an entry of Consul's catalog. The client's own type has fields that Consul 1.7 refuses.
type Registration struct {
	Node, Address string
	Service       *api.AgentService
	Check         map[string]string
}

// ConsulInstance is on a node that has no agent.
func ConsulInstance(node, service, id string, port int, tags ...string) *Registration {
	return &Registration{Node: node, Address: "127.0.0.1", Service: &api.AgentService{
		ID: id, Service: service, Port: port, Tags: tags, Weights: api.AgentWeights{Passing: 1, Warning: 1},
	}}
}

// WithCheck gives an instance a check, which nothing runs.
func WithCheck(r *Registration, status string) *Registration {
	r.Check = map[string]string{"CheckID": r.Service.ID, "Name": "check", "ServiceID": r.Service.ID, "Status": status}
	return r
}

// Put writes entries of the catalog.
func (c *Consul) Put(registrations ...*Registration) {
	for _, r := range registrations {
		_, err := c.Raw().Write("/v1/catalog/register", r, nil, nil)
		check(c.t, err)
	}
}
