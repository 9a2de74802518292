package routes

import (
	"fmt"
	"iter"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/section"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

// Origin is the origin of a route that is made from an ACL.
func Origin(of registryv1.Acl_Origin) rendererv1.Route_Origin {
	switch of {
	case registryv1.Acl_ORIGIN_LABEL:
		return rendererv1.Route_ORIGIN_LABEL
	case registryv1.Acl_ORIGIN_DEFAULT:
		return rendererv1.Route_ORIGIN_DEFAULT
	default:
		return rendererv1.Route_ORIGIN_CUSTOM
	}
}

// OfSections yields the routes of a group without a template, each with a key by which they are sorted.
func OfSections(group string, sections *section.Set) iter.Seq2[string, *rendererv1.Route] {
	return func(yield func(string, *rendererv1.Route) bool) {
		for s := range sections.All() {
			if route := tcpRoute(group, s); route != nil && !yield(s.GetKey()+" "+Key(0), route) {
				return
			}
			name, err := record.ParseName(s.GetRecord())
			if err != nil || name.Kind != record.Acls {
				continue
			}
			origin := rendererv1.Route_ORIGIN_CUSTOM
			if strings.HasPrefix(name.ID, record.ReservedPrefix) {
				origin = rendererv1.Route_ORIGIN_DEFAULT
			}
			listener, backend, found := haproxycfg.RoutesOf(s)
			targets, policies := haproxycfg.Destinations(sections, s, backend)
			for i := range len(found) * len(targets) {
				r, target := found[i/len(targets)], targets[i%len(targets)]
				route := &rendererv1.Route{
					Group: group, Origin: origin, Acl: name.ID, Frontend: haproxycfg.FrontendName(listener),
					Host: r.Host, Path: r.Path, Condition: r.Expression, Backend: target.Backend, App: haproxycfg.AppOf(target.Backend),
					Weight: target.Weight, Policies: policies,
				}
				if !yield(s.GetKey()+" "+Key(i), route) {
					return
				}
			}
		}
	}
}

// Key spells an index so that keys sort as the indexes do.
func Key(index int) string { return fmt.Sprintf("%07d", index) }
