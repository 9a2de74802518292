package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/labels"
)

// part is the routes of a service that the same instances ask for. Most services are one part; a
// canary with tags of its own makes a second.
type part struct {
	routes  []labels.TagRoute
	members []member
}

type member struct {
	*Instance
	// share is the part of the route's traffic that its tag asks for, or 0.
	share float64
}

// split returns the parts of a service, first that of its oldest instance.
func split(instances []Instance) []*part {
	var order []labels.TagRoute
	members := map[labels.TagRoute][]member{}
	for i, instance := range instances {
		for _, claim := range labels.Claims(instance.Tags) {
			others := members[claim.Route]
			if others == nil {
				// A route that only stopping instances ask for would be kept from their successors.
				if stopping(instance) && !stopping(instances[0]) {
					continue
				}
				order = append(order, claim.Route)
			} else if others[len(others)-1].Instance == &instances[i] {
				continue
			}
			members[claim.Route] = append(others, member{Instance: &instances[i], share: claim.Share})
		}
	}
	var parts []*part
	byMembers := map[string]*part{}
	for _, route := range order {
		var key strings.Builder
		key.WriteString(route.Settings)
		for _, m := range members[route] {
			fmt.Fprintf(&key, "%q%v", m.Key, m.share)
		}
		p := byMembers[key.String()]
		if p == nil {
			p = &part{members: members[route]}
			parts, byMembers[key.String()] = append(parts, p), p
		}
		p.routes = append(p.routes, route)
	}
	return parts
}

func stopping(instance Instance) bool { return instance.State == registryv1.Task_STATE_STOPPING }

// byAge sorts instances, with the stopping ones last.
func byAge(instances []Instance) []Instance {
	rank := map[bool]int{true: 1}
	return slices.SortedFunc(slices.Values(instances), func(a, b Instance) int {
		return cmp.Or(rank[stopping(a)]-rank[stopping(b)], cmp.Compare(a.Created, b.Created), slices.Compare(a.Key, b.Key))
	})
}

// weights returns each member's weight, where the heaviest that runs has 100. Those that ask for
// a share get it, and the others divide the rest by their own weights.
func (p *part) weights() []uint32 {
	var shares, others float64
	for _, m := range p.members {
		switch {
		case m.State != registryv1.Task_STATE_RUNNING:
		case m.share > 0:
			shares += m.share
		default:
			others += m.Weight
		}
	}
	portions, heaviest := make([]float64, len(p.members)), 0.0
	for i, m := range p.members {
		if portions[i] = m.share; m.share == 0 && others > 0 {
			portions[i] = max(0, 1-shares) * m.Weight / others
		}
		if m.State == registryv1.Task_STATE_RUNNING {
			heaviest = max(heaviest, portions[i])
		}
	}
	weights := make([]uint32, len(portions))
	for i, portion := range portions {
		if p.members[i].State != registryv1.Task_STATE_RUNNING {
			weights[i] = fullWeight
		} else if portion > 0 {
			weights[i] = max(1, uint32(portion/heaviest*fullWeight+0.5))
		}
	}
	return weights
}
