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

// maxComparisons bounds the pairs of routes that one status looks at.
const maxComparisons = 2000

// brokenShares returns an error for each app or port that an ACL names and that does not exist.
func brokenShares(s *state.State, acl *registryv1.Acl) (findings []*typesv1.Finding) {
	name := record.NameOf(acl)
	for i, share := range routing.Shares(acl) {
		app := s.App(share.App)
		if app == nil && acl.GetBamboo() == nil {
			f := AppMissing(name, share.App)
			f.Field = shareField(acl, i, "app")
			findings = append(findings, f)
		} else if _, ok := routing.PortIndex(app, share.Port); app != nil && !ok {
			findings = append(findings, finding.PortMissing.Error(finding.At{Record: name.String(), Field: shareField(acl, i, "port")},
				fmt.Sprintf("the app %s has no port %q", app.GetId(), share.Port),
				"give the name of one of the app's ports, or its index from 0; not a port number"))
		}
	}
	return findings
}

func shareField(acl *registryv1.Acl, index int, field string) string {
	if len(acl.GetSplit()) == 0 {
		return field
	}
	return fmt.Sprintf("split[%d].%s", index, field)
}

// unservedShares warns of the apps of a split that a group which uses it does not serve.
func unservedShares(s *state.State, acl *registryv1.Acl) (findings []*typesv1.Finding) {
	for i, share := range acl.GetSplit() {
		for _, group := range groupsUsing(s, acl) {
			if app := s.App(share.GetApp()); app != nil && !routing.Serves(s.Group(group), app.GetId(), app) {
				findings = append(findings, finding.AppNotServed.Warning(finding.At{Record: record.NameOf(acl).String(), Field: shareField(acl, i, "app")},
					fmt.Sprintf("the group %s does not serve %s, so there its share goes to another app", group, app.GetId()),
					"widen the group's apps, or limit the ACL to other groups"))
			}
		}
	}
	return findings
}

// bypasses warns of ACLs that keep nobody out and reach what this one protects, on the same
// listener: by an expression, which is tried first, or by another route to the same port of the app.
func bypasses(s *state.State, acl *registryv1.Acl) (findings []*typesv1.Finding) {
	if !routing.Private(acl.GetPolicy()) {
		return nil
	}
	budget, warned := maxComparisons, map[string]bool{}
	warn := func(other *registryv1.Acl, how, fix string) {
		if name := record.NameOf(other).String(); !warned[name] && shareListener(s, acl, other) {
			f := finding.RestrictionBypassed.Warning(finding.At{Record: record.NameOf(acl).String(), Field: "policy"}, name+" keeps nobody out, and "+how, fix)
			f.RelatedRecords, warned[name] = []string{name}, true
			findings = append(findings, f)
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
