package consul

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/rattan-dev/rattan/services/registry/internal/source/catalog"
)

const (
	// searchRate bounds the requests a second that searches make, on average.
	searchRate  = 200
	searchBurst = 200
)

// searchWhenNeeded finds the changes that move the catalog's index and show in no list: an instance
// without checks that comes or goes, and another address, port, weight or metadata. A change that
// did show may have hidden one that did not, so a search follows that too, but at the resync.
func (n *namespace) searchWhenNeeded(ctx context.Context) error {
	limiter := rate.NewLimiter(searchRate, searchBurst)
	resync := time.NewTicker(n.wait)
	defer resync.Stop()
	for {
		due := false
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-n.searchWanted:
		case <-resync.C:
			due = true
		}
		n.mu.Lock()
		needed := n.unexplained > n.searched || due && n.servicesIndex > n.searched
		n.mu.Unlock()
		if !needed {
			continue
		}
		cost, err := n.search(ctx)
		for ; err == nil && cost > 0; cost -= searchBurst {
			err = limiter.WaitN(ctx, min(cost, searchBurst))
		}
		if err != nil {
			return err
		}
	}
}

// search reads each node or each service, whichever are fewer, and returns how many that is.
// Only what differs is passed on, so that no change waits behind the rest.
func (n *namespace) search(ctx context.Context) (requests int, err error) {
	var names []string
	n.mu.Lock()
	n.searched = n.servicesIndex
	if len(n.tags) < len(n.addresses) {
		names = n.services()
	}
	n.mu.Unlock()
	compare := n.searchService
	if len(names) == 0 {
		// The watched list may not yet have a node that came with the change.
		listed, _, err := n.client.Catalog().Nodes(n.options(ctx))
		if err != nil {
			return 0, fmt.Errorf("list the nodes: %w", err)
		}
		for _, node := range listed {
			if node != nil {
				names = append(names, node.Node)
			}
		}
		compare, requests = n.searchNode, 1
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(catalog.MaxReads / 2)
	for _, name := range names {
		group.Go(func() error { return compare(ctx, name) })
	}
	return requests + len(names), group.Wait()
}

func (n *namespace) searchService(ctx context.Context, service string) error {
	entries, _, err := n.client.Health().Service(service, "", false, n.options(ctx))
	n.update(func() []string {
		// What an error means is for the service's read to say.
		if err != nil || !n.hasRead(service, entries) {
			return []string{service}
		}
		return nil
	})
	return ctx.Err()
}

func (n *namespace) searchNode(ctx context.Context, node string) error {
	found, _, err := n.client.Catalog().Node(node, n.options(ctx))
	if err != nil && !errors.Is(refusal(err), catalog.ErrUnreadable) {
		return fmt.Errorf("read the node %.100q: %w", node, err)
	}
	var instances []*api.AgentService
	if found != nil {
		instances = slices.Collect(maps.Values(found.Services))
	}
	n.update(func() []string { return n.setNode(node, instances) })
	return nil
}
