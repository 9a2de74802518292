package consul

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/rattan-dev/rattan/internal/finding"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/source/catalog"
)

const (
	// ownService is the port on which Consul's servers talk to each other.
	ownService = "consul"
	// aliveCheck fails when a node's agent cannot be reached.
	aliveCheck = "serfHealth"
)

func (s *session) Read(ctx context.Context, name catalog.Name, wasDenied bool) (catalog.Service, error) {
	n := s.namespaces[name.Namespace]
	if n == nil {
		return catalog.Service{}, nil // stored while other namespaces were followed
	}
	entries, filtered, err := n.readEntries(ctx, name.Service)
	if err == nil && len(entries) == 0 {
		entries, err = n.confirmGone(ctx, name.Service, wasDenied)
	}
	if err != nil {
		return catalog.Service{}, err
	}
	var service catalog.Service
	for _, entry := range entries {
		// A sidecar proxy has the tags of its service, and speaks only to the mesh.
		if entry.Service.Kind == api.ServiceKindTypical {
			service.Instances = append(service.Instances, instance(entry, n.onlyPassing))
		}
	}
	if filtered {
		service.Findings = append(service.Findings, finding.ServiceDenied.Warning(finding.At{},
			"the token may not see some of the service's instances, which get no traffic", "let it read their nodes"))
	}
	return service, nil
}

func (n *namespace) readEntries(ctx context.Context, service string) (entries []*api.ServiceEntry, filtered bool, err error) {
	n.mu.Lock()
	began, readAt, had := n.now(), n.readAt[service], len(n.nodesOf[service])
	n.mu.Unlock()
	entries, meta, err := n.client.Health().Service(service, "", false, n.options(ctx))
	if err != nil {
		return nil, false, refusal(err)
	}
	if slices.ContainsFunc(entries, func(e *api.ServiceEntry) bool {
		return e == nil || e.Node == nil || e.Service == nil || slices.Contains(e.Checks, nil)
	}) {
		return nil, false, fmt.Errorf("the answer for the service %.100q is not Consul's", service)
	}
	// Consul 1.11 and later say that they have filtered. In others, no instance goes without a new index.
	if meta.ResultsFilteredByACLs && len(entries) == 0 || meta.LastIndex == readAt && len(entries) < had {
		return nil, false, fmt.Errorf("%w: Consul hides instances that are still there", catalog.ErrDenied)
	}
	// Consul looks a name up in any case, but lists each spelling.
	entries = slices.DeleteFunc(entries, func(e *api.ServiceEntry) bool { return e.Service.Service != service })
	n.update(func() []string {
		if n.setService(n.parameter, service, entries, meta.LastIndex, began) {
			return []string{service}
		}
		return nil
	})
	return entries, meta.ResultsFilteredByACLs, nil
}

// confirmGone is for a service in which a read found nothing, as it also does when the token may
// not see the service or its nodes. It returns the instances if the service has just come back.
func (n *namespace) confirmGone(ctx context.Context, service string, wasDenied bool) ([]*api.ServiceEntry, error) {
	if err := n.mayRead(ctx, service); err != nil {
		return nil, err
	}
	listed, err := n.isListed(ctx, service, wasDenied)
	if err != nil {
		return nil, err
	}
	// The token may have got its rights back since the read.
	entries, _, err := n.readEntries(ctx, service)
	if err == nil && len(entries) == 0 && listed {
		err = fmt.Errorf("%w: it sees the service, but none of its nodes", catalog.ErrDenied)
	}
	return entries, err
}

// isListed trusts the watched list only where that lacks a service which the token could see.
// No list ends when the token's rights change.
func (n *namespace) isListed(ctx context.Context, service string, wasDenied bool) (bool, error) {
	n.mu.Lock()
	_, listed := n.tags[service]
	n.mu.Unlock()
	if !listed && !wasDenied {
		return false, nil
	}
	services, _, err := n.client.Catalog().Services(n.options(ctx))
	if err != nil {
		return false, err
	}
	if _, listed = services[service]; !listed {
		// So that the next list shows it as new, if it is back by then.
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.tags, service)
	}
	return listed, nil
}

// mayRead asks the one endpoint that refuses a service outright, where the others filter it out.
func (n *namespace) mayRead(ctx context.Context, service string) error {
	// The client's own call for it hides the status.
	var ignored json.RawMessage
	_, err := n.client.Raw().Query("/v1/agent/health/service/name/"+service, &ignored, n.options(ctx))
	verdicts := []int{http.StatusNotFound, http.StatusTooManyRequests, http.StatusServiceUnavailable}
	if status, ok := errors.AsType[api.StatusError](err); ok && slices.Contains(verdicts, status.Code) {
		return nil // That is the health of the agent's own instances.
	}
	return refusal(err)
}

func instance(entry *api.ServiceEntry, onlyPassing bool) catalog.Instance {
	service := entry.Service
	i := catalog.Instance{
		Key: []string{entry.Node.Node, service.ID}, Created: service.CreateIndex,
		Host: cmp.Or(service.Address, entry.Node.Address), Port: service.Port, Tags: service.Tags, Meta: service.Meta,
		State: registryv1.Task_STATE_UNHEALTHY, Weight: float64(max(1, service.Weights.Passing)),
	}
	// The checks include the node's.
	switch entry.Checks.AggregatedStatus() {
	case api.HealthPassing:
		i.State = registryv1.Task_STATE_RUNNING
	case api.HealthWarning:
		if !onlyPassing && service.Weights.Warning > 0 {
			i.State, i.Weight = registryv1.Task_STATE_RUNNING, float64(service.Weights.Warning)
		}
	case api.HealthCritical:
		if slices.ContainsFunc(entry.Checks, func(c *api.HealthCheck) bool { return c.CheckID == aliveCheck && c.Status == api.HealthCritical }) {
			i.State = registryv1.Task_STATE_UNREACHABLE
		}
	}
	return i
}
