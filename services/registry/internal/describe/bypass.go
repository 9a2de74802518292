package describe

import (
	"fmt"
	"slices"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

const (
	// maxComparisons bounds the pairs of routes that one status looks at.
	maxComparisons = 2000
	// maxSchemeRoutes bounds the routes that it looks up on each further listener.
	maxSchemeRoutes = 64
)

// bypasses warns of the ways by which anybody can reach what an ACL protects.
func bypasses(s *state.State, acl *registryv1.Acl) []*typesv1.Finding {
	if !routing.Private(acl.GetPolicy()) {
		return nil
	}
	return slices.Concat(openRoutes(s, acl), openScheme(s, acl), openPorts(s, acl))
}

func bypassed(acl *registryv1.Acl, by record.Message, message, fix string) *typesv1.Finding {
	f := finding.RestrictionBypassed.Warning(finding.At{Record: record.NameOf(acl).String(), Field: "policy"}, message, fix)
	f.RelatedRecords = []string{record.NameOf(by).String()}
	return f
}

// openScheme finds a wider route to the same tasks where an ACL is only on listeners with TLS, or
// only on those without. Other choices of listeners are taken as meant, such as an inner one.
func openScheme(s *state.State, acl *registryv1.Acl) []*typesv1.Finding {
	routes := routing.Routes(acl)
	for group := range s.Groups() {
		live, schemes := s.Listeners(group, acl), map[bool]bool{}
		for _, listener := range group.GetListeners() {
			schemes[listener.GetTls()] = schemes[listener.GetTls()] || slices.Contains(live, listener.GetName())
		}
		for _, listener := range group.GetListeners() {
			if len(live) == 0 || schemes[listener.GetTls()] {
				continue
			}
			for _, route := range routes[:min(len(routes), maxSchemeRoutes)] {
				other := routeFor(s, group, listener.GetName(), route)
				if other == nil || routing.Private(other.GetPolicy()) || other.GetPolicy().GetRedirectToHttps() && !seesHTTPS(listener) {
					continue
				}
				if slices.ContainsFunc(routing.Apps(acl), func(app string) bool { return sharePort(s.App(app), acl, other) }) {
					return []*typesv1.Finding{bypassed(acl, other,
						fmt.Sprintf("%s keeps nobody out, and serves %s on the listener %s of the group %s", record.NameOf(other), route, listener.GetName(), group.GetId()),
						"use this ACL on that listener too")}
				}
			}
		}
	}
	return nil
}

// openPorts finds the TCP ports that lead to the same tasks, in the groups that use an ACL.
func openPorts(s *state.State, acl *registryv1.Acl) (findings []*typesv1.Finding) {
	for _, group := range groupsUsing(s, acl) {
		for _, id := range routing.Apps(acl) {
			app := s.App(id)
			for _, port := range routing.LiveTCPPorts(s.Group(group), app) {
				if len(port.Spec.GetAllowSources()) == 0 && slices.Contains(routing.PortsUsed(acl, app), port.Index) {
					findings = append(findings, bypassed(acl, app,
						fmt.Sprintf("the TCP port %s in the group %s keeps nobody out, and leads to the same port of the app %s", port.Bind, group, id),
						"remove the app's "+port.Field+", or give the port tcp.allowSources"))
				}
			}
		}
	}
	return findings
}

// openRoutes finds the ACLs that keep nobody out and reach what this one protects, on the same
// listener: by an expression, which is tried first, or by another route to the same port of the app.
func openRoutes(s *state.State, acl *registryv1.Acl) (findings []*typesv1.Finding) {
	budget, warned := maxComparisons, map[string]bool{}
	warn := func(other *registryv1.Acl, how, fix string) {
		if name := record.NameOf(other).String(); !warned[name] && shareListener(s, acl, other) {
			findings, warned[name] = append(findings, bypassed(acl, other, name+" keeps nobody out, and "+how, fix)), true
		}
	}
	routes := routing.Routes(acl)
	for _, route := range routes {
		if route.Expression != "" {
			break
		}
		for _, host := range slices.Compact(routing.HostTiers(route.Host)) {
			for _, use := range s.UsesAbove(host, route.Path) {
				if budget--; budget < 0 {
					return findings
				}
				if _, expression := routing.Match(use.Acl); expression != "" && !routing.Private(use.Acl.GetPolicy()) {
					warn(use.Acl, "its expression is tried before "+route.String(), "unless that is meant, give it the same policy, or narrower paths")
				}
			}
		}
	}
	for _, app := range routing.Apps(acl) {
		for other := range s.AclsOf(app) {
			if budget--; budget < 0 {
				return findings
			}
			if routing.Private(other.GetPolicy()) || !sharePort(s.App(app), acl, other) {
				continue
			}
			for _, open := range routing.Routes(other) {
				if budget -= len(routes); budget < 0 {
					return findings
				}
				if path, ok := reachedBy(open, other.GetPolicy(), routes, acl.GetPolicy()); ok {
					warn(other, fmt.Sprintf("its route %s leads to %s/ of the app %s too", open, path, app), "unless that is meant, restrict that path on its hosts too")
				}
			}
		}
	}
	return findings
}

// reachedBy returns a path, as tasks see it, of some restricted routes that an open one leads to.
func reachedBy(open routing.Route, openPolicy *registryv1.Policy, routes []routing.Route, policy *registryv1.Policy) (string, bool) {
	if openPolicy.GetRewrite() != nil {
		return "", false // Proxies refuse what it would lead into.
	}
	for _, route := range routes {
		path := routing.TaskPath(policy, route)
		shadows := func(r routing.Route) bool {
			return r.Host == open.Host && routing.Within(path, r.Path) && (len(r.Path) > len(open.Path) || r.Expression != "")
		}
		if routing.Within(path, open.Path) && !slices.ContainsFunc(routes, shadows) {
			return path, true
		}
	}
	return "", false
}

func sharePort(app *registryv1.App, a, b *registryv1.Acl) bool {
	return slices.ContainsFunc(routing.PortsUsed(a, app), func(port int) bool { return slices.Contains(routing.PortsUsed(b, app), port) })
}

func shareListener(s *state.State, a, b *registryv1.Acl) bool {
	for group := range s.Groups() {
		theirs := s.Listeners(group, b)
		if slices.ContainsFunc(s.Listeners(group, a), func(listener string) bool { return slices.Contains(theirs, listener) }) {
			return true
		}
	}
	return false
}
