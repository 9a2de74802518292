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
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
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
			for i, route := range OfSection(group, sections, s) {
				if !yield(s.GetKey()+" "+Key(i), route) {
					return
				}
			}
		}
	}
}

// OfSection returns the routes of one of a group's sections. Most have none.
func OfSection(group string, sections *section.Set, s *typesv1.Section) (all []*rendererv1.Route) {
	if route := tcpRoute(group, s); route != nil {
		return []*rendererv1.Route{route}
	}
	name, err := record.ParseName(s.GetRecord())
	if err != nil || name.Kind != record.Acls {
		return nil
	}
	listener, backend, found := haproxycfg.RoutesOf(s)
	targets, policies := haproxycfg.Destinations(sections, s, backend)
	for _, r := range found {
		for _, target := range targets {
			all = append(all, &rendererv1.Route{
				Group: group, Origin: originOfID(name.ID), Acl: name.ID, Frontend: haproxycfg.FrontendName(listener),
				Host: r.Host, Path: r.Path, Condition: r.Expression, Backend: target.Backend, App: haproxycfg.AppOf(target.Backend),
				Weight: target.Weight, Policies: policies,
			})
		}
	}
	return all
}

func originOfID(acl string) rendererv1.Route_Origin {
	switch {
	case record.IsLabelAclID(acl):
		return rendererv1.Route_ORIGIN_LABEL
	case strings.HasPrefix(acl, record.ReservedPrefix):
		return rendererv1.Route_ORIGIN_DEFAULT
	}
	return rendererv1.Route_ORIGIN_CUSTOM
}

// Key spells an index so that keys sort as the indexes do.
func Key(index int) string { return fmt.Sprintf("%07d", index) }
