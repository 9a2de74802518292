package consul

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/rattan-dev/rattan/services/registry/internal/source/catalog"
)

// A list is read again at once while changes are rare. When they churn, it is read listsPerSecond
// times a second, and less often for each entriesPerList entries that it has.
const (
	listsPerSecond = 20
	listBurst      = 40
	entriesPerList = 1000
)

func listCost(length int) int { return min(listBurst, 1+length/entriesPerList) }

type session struct {
	changes    *catalog.Changes
	namespaces map[string]*namespace
}

// namespace watches the services of one namespace.
type namespace struct {
	client          *api.Client
	changes         *catalog.Changes
	wait            time.Duration
	onlyPassing     bool
	name, parameter string
	catalogMoved    chan struct{}
	searchWanted    chan struct{}

	mu sync.Mutex
	view
}

// list reads one of Consul's lists into the view, and returns its length.
type list func(*api.QueryOptions) (int, *api.QueryMeta, error)

func (s *session) Watch(ctx context.Context) error {
	var watches []func(context.Context) error
	for _, n := range s.namespaces {
		if _, err := n.listChecks(ctx, 0); err != nil {
			return err
		}
		for _, read := range slices.Concat([]list{n.listNodes}, n.failingLists(), []list{n.listServices}) {
			_, meta, err := read(n.options(ctx))
			if err != nil {
				return err
			}
			watches = append(watches, func(ctx context.Context) error { return n.watch(ctx, read, meta.LastIndex) })
		}
		listed := n.servicesIndex
		n.searched = listed
		watches = append(watches, n.searchWhenNeeded, func(ctx context.Context) error { return n.explainMoves(ctx, listed) })
	}
	s.changes.Listed()
	group, ctx := errgroup.WithContext(ctx)
	for _, watch := range watches {
		group.Go(func() error { return watch(ctx) })
	}
	return group.Wait()
}

// options asks for the leader's answer, so that a read is never behind the list that prompted it.
func (n *namespace) options(ctx context.Context) *api.QueryOptions {
	return (&api.QueryOptions{Namespace: n.parameter, RequireConsistent: true}).WithContext(ctx)
}

func (n *namespace) watch(ctx context.Context, read list, index uint64) error {
	limiter := rate.NewLimiter(listsPerSecond, listBurst)
	for {
		// Consul adds up to a sixteenth to the wait. At an index of 0 it would not wait at all.
		options := n.options(catalog.MayWait(ctx, n.wait+n.wait/16))
		options.WaitIndex, options.WaitTime = max(1, index), n.wait
		length, meta, err := read(options)
		if err != nil {
			return err
		}
		if meta.LastIndex < index {
			return fmt.Errorf("%w, since Consul's index went back from %d to %d", catalog.ErrStartOver, index, meta.LastIndex)
		}
		index = meta.LastIndex
		if err := limiter.WaitN(ctx, listCost(length)); err != nil {
			return err
		}
	}
}

func (n *namespace) listNodes(options *api.QueryOptions) (int, *api.QueryMeta, error) {
	nodes, meta, err := n.client.Catalog().Nodes(options)
	if err != nil {
		return 0, nil, fmt.Errorf("list the nodes: %w", refusal(err))
	}
	if len(nodes) == 0 {
		return 0, nil, fmt.Errorf("%w: it sees no node, not even a server; it needs read on nodes and services", catalog.ErrDenied)
	}
	n.update(func() []string { return n.setNodes(nodes) })
	return len(nodes), meta, nil
}

// failingLists cost what the failing checks are worth, where the list of all would cost the catalog.
func (n *namespace) failingLists() (lists []list) {
	nodeCheck := listOf(n.parameter, &api.HealthCheck{})
	for _, namespace := range slices.Compact([]string{n.parameter, nodeCheck.namespace}) {
		for _, state := range []string{api.HealthCritical, api.HealthWarning} {
			lists = append(lists, func(options *api.QueryOptions) (int, *api.QueryMeta, error) {
				options.Namespace = namespace
				checks, meta, err := n.checksIn(state, options)
				if err != nil {
					return 0, nil, fmt.Errorf("list the %s checks: %w", state, err)
				}
				checks = slices.DeleteFunc(checks, func(c listedCheck) bool { return namespace != n.parameter && c.ServiceName != "" })
				n.update(func() []string { return n.setFailing(checkList{namespace, state}, checks) })
				return len(checks), meta, nil
			})
		}
	}
	return lists
}

func (n *namespace) listServices(options *api.QueryOptions) (int, *api.QueryMeta, error) {
	services, meta, err := n.client.Catalog().Services(options)
	if err != nil {
		return 0, nil, fmt.Errorf("list the services: %w", refusal(err))
	}
	if len(services) == 0 {
		if err := n.mayRead(options.Context(), n.anyService()); err != nil {
			return 0, nil, fmt.Errorf("no service is listed: %w", err)
		}
	}
	n.update(func() []string { return n.setServices(services, meta.LastIndex) })
	catalog.Signal(n.catalogMoved)
	return len(services), meta, nil
}

// anyService names a service that was there, or else the one that always is.
func (n *namespace) anyService() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	for service := range n.tags {
		return service
	}
	return ownService
}

// update changes the view, and has the services that this returns read again.
func (n *namespace) update(change func() []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, service := range change() {
		if service != ownService && service != "" {
			n.changes.Add(catalog.Name{Namespace: n.name, Service: service})
		}
	}
}
