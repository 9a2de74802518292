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
	// cheapSearch is the number of requests up to which every change of the catalog gets a search.
	cheapSearch = 8
	// searchRate bounds the requests a second that searches make, on average.
	searchRate  = 200
	searchBurst = 200
)

// searchWhenNeeded finds the changes that move the catalog's index and leave its names and tags as
// they are. An instance that comes or goes shows by its checks. If it has none, or only changes its
// address, port, weights or metadata, it has to be searched for. A change that did show may have
// hidden one that did not, so a search follows that too, but later.
func (n *namespace) searchWhenNeeded(ctx context.Context) error {
	limiter := rate.NewLimiter(searchRate, searchBurst)
	resync := time.NewTicker(n.wait)
	defer resync.Stop()
	for checked := uint64(0); ; {
		due := false
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-n.catalogMoved:
		case <-resync.C:
			due = true
		}
		n.mu.Lock()
		index, searched, cheap := n.servicesIndex, n.searched, min(len(n.addresses), len(n.tags)) <= cheapSearch
		n.mu.Unlock()
		if index <= searched {
			continue
		}
		cost := 0
		if !cheap && index > checked {
			checks, err := n.listChecks(ctx, index)
			if err != nil {
				return err
			}
			checked, cost = index, searchRate/listsPerSecond*(1+checks/entriesPerList)
		}
		if cheap || due || !n.isExplained(index) {
			requests, err := n.search(ctx)
			if err != nil {
				return err
			}
			cost += requests
		}
		for ; cost > 0; cost -= searchBurst {
			if err := limiter.WaitN(ctx, min(cost, searchBurst)); err != nil {
				return err
			}
		}
	}
}

func (n *namespace) isExplained(index uint64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.explained >= index
}

// search reads each node or each service, whichever are fewer, and returns how many that is.
func (n *namespace) search(ctx context.Context) (requests int, err error) {
	var nodes []string
	n.update(func() []string {
		if n.searched = n.servicesIndex; len(n.tags) < len(n.addresses) {
			requests = len(n.tags)
			return slices.Collect(maps.Keys(n.tags))
		}
		return nil
	})
	if requests > 0 {
		return requests, nil
	}
	// The watched list may not yet have a node that came with the change.
	listed, _, err := n.client.Catalog().Nodes(n.options(ctx))
	if err != nil {
		return 0, fmt.Errorf("list the nodes: %w", err)
	}
	for _, node := range listed {
		if node != nil {
			nodes = append(nodes, node.Node)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(catalog.MaxReads / 2)
	for _, node := range nodes {
		group.Go(func() error { return n.searchNode(ctx, node) })
	}
	return len(nodes) + 1, group.Wait()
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
