package consul

import (
	"context"
	"fmt"

	"github.com/hashicorp/consul/api"
	"golang.org/x/time/rate"

	"github.com/rattan-dev/rattan/services/registry/internal/source/catalog"
)

// cheapSearch is the number of requests up to which every change of the catalog gets a search.
const cheapSearch = 8

// listedCheck is what is needed of a check in a list. The client's own type takes several times as long to decode.
type listedCheck struct {
	Node, CheckID, ServiceName string
	CreateIndex, ModifyIndex   uint64
}

func (n *namespace) checksIn(state string, options *api.QueryOptions) (checks []listedCheck, meta *api.QueryMeta, err error) {
	meta, err = n.client.Raw().Query("/v1/health/state/"+state, &checks, options)
	return checks, meta, refusal(err)
}

// listChecks reads all checks, once the catalog has reached an index, and returns their number.
func (n *namespace) listChecks(ctx context.Context, index uint64) (int, error) {
	checks, _, err := n.checksIn(api.HealthAny, n.options(ctx))
	if err != nil {
		return 0, fmt.Errorf("list the checks: %w", err)
	}
	n.update(func() []string { return n.setChecks(checks, index) })
	return len(checks), nil
}

// explainMoves finds the instances that come or go by their checks, each time that the catalog
// moves past an index. It leaves any other change to a search, for which it does not wait.
func (n *namespace) explainMoves(ctx context.Context, checked uint64) error {
	limiter := rate.NewLimiter(listsPerSecond, listBurst)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-n.catalogMoved:
		}
		n.mu.Lock()
		index, cheap := n.servicesIndex, min(len(n.addresses), len(n.tags)) <= cheapSearch
		n.mu.Unlock()
		if index <= checked {
			continue
		}
		checked = index
		length := 0
		if !cheap {
			var err error
			if length, err = n.listChecks(ctx, index); err != nil {
				return err
			}
		}
		n.mu.Lock()
		if cheap || n.explained < index {
			n.unexplained = index
			catalog.Signal(n.searchWanted)
		}
		n.mu.Unlock()
		if err := limiter.WaitN(ctx, listCost(length)); err != nil {
			return err
		}
	}
}
