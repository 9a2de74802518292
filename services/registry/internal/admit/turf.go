package admit

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// turf keeps an editor with a prefix from routing the requests of others. Rivals are looked for in
// the state before the batch, and in all groups, since labels can move an app between those.
type turf struct {
	*txn
	// rivals remembers searches that take as long as the editor has routes on a host.
	rivals map[string]*registryv1.Acl
}

func (t *turf) check(acl *registryv1.Acl) {
	had := map[routing.Route]bool{}
	if old := t.base.Acl(acl.GetId()); routesAnything(old) && old.GetPriority() >= acl.GetPriority() && t.reachedAsFar(old, acl) {
		for _, route := range routing.Routes(old) {
			had[route] = true
		}
	}
	for _, route := range routing.Routes(acl) {
		cause := t.spellingObjection(acl, route)
		if !had[route] {
			cause = cmp.Or(t.objection(acl, route), cause)
		}
		if cause == "" {
			continue
		}
		name, field, related := record.NameOf(acl), routeField(acl, route), []string{}
		if routing.IsDerived(acl) {
			name, field, related = record.Apps.Name(acl.GetApp()), "", []string{name.String()}
			from := "the default ACL of"
			if acl.GetOrigin() == registryv1.Acl_ORIGIN_LABEL {
				field, from = "labels", "what the labels ask of"
			}
			cause = fmt.Sprintf("in %s group %s, %s", from, acl.GetGroups()[0], cause)
		}
		t.refuse(finding.RouteForbidden, name, field, cause,
			"use a host of your own; an admin can write the ACL, or name the host in your credential", related...)
		return
	}
}

// reachedAsFar reports whether an ACL was live, before the batch, wherever another is after it.
func (t *turf) reachedAsFar(old, acl *registryv1.Acl) bool {
	// A service that waits for its app was written for it, so it counts as live.
	old, acl = record.Without(old, "bamboo"), record.Without(acl, "bamboo")
	for group := range t.Groups() {
		before, after := t.base.Listeners(group, old), t.Listeners(group, acl)
		if slices.ContainsFunc(after, func(listener string) bool { return !slices.Contains(before, listener) }) {
			return false
		}
	}
	return true
}

// objection says why the editor may not have a new route, or is empty.
func (t *turf) objection(acl *registryv1.Acl, route routing.Route) string {
	granted, shared := t.batch.Editor.Hosts, t.sharedByAdmin(acl, route)
	named := slices.Contains(granted, route.Host)
	covered := named || slices.Contains(granted, wildcardOver(route.Host))
	switch {
	case route.Host == "" && (!shared || route.Expression != ""):
		return fmt.Sprintf("the route %s has no host, so it would match those of other teams", route)
	case len(granted) > 0 && !covered && !shared:
		return fmt.Sprintf("%s is not among the credential's hosts, %s", route.Host, strings.Join(granted, ", "))
	case isWildcard(route.Host) && !named && !shared:
		return fmt.Sprintf("the wildcard %s is not named in the credential", route.Host)
	}
	if rival := t.rival(acl, route, shared, named, covered); rival != nil {
		return fmt.Sprintf("the route %s could take requests from %s, of the app %s", route, record.NameOf(rival), strings.Join(routing.Apps(rival), " and "))
	}
	return ""
}

// spellingObjection keeps a restriction, which has the other spellings of its path refused, off
// the paths of others.
func (t *turf) spellingObjection(acl *registryv1.Acl, route routing.Route) string {
	old := t.base.Acl(acl.GetId())
	if !routing.Restricted(acl.GetPolicy()) || route.Path == "" || routing.Restricted(old.GetPolicy()) && slices.Equal(old.GetPaths(), acl.GetPaths()) && slices.Equal(old.GetHosts(), acl.GetHosts()) {
		return ""
	}
	own, _ := routing.ReadPath(route.Path)
	nested := func(a, b string) bool { return routing.Within(a, b) || routing.Within(b, a) }
	rival := t.first(t.base.UsesBelow(route.Host, ""), func(use state.Use) bool {
		theirs := use.Path
		if strings.ContainsFunc(theirs, func(r rune) bool { return r != '/' && r != '-' && !unicode.IsLower(r) && !unicode.IsDigit(r) }) {
			theirs, _ = routing.ReadPath(theirs)
		}
		return nested(own, theirs) && !nested(route.Path, use.Path)
	})
	if rival == nil {
		return ""
	}
	return fmt.Sprintf("the restricted route %s is another spelling of one of %s, whose requests would be refused", route, record.NameOf(rival))
}

// belowRoot, as the end of a search upwards, leaves out a route for a whole host. Where an admin has
// let the editor onto the host, that route is for what no team's path matches.
const belowRoot = "/"

// rival returns an ACL of another team that stands in the way of a route, or nil.
func (t *turf) rival(acl *registryv1.Acl, route routing.Route, shared, named, covered bool) *registryv1.Acl {
	host, path := route.Host, route.Path
	if isWildcard(host) && route.Expression != "" {
		// An expression is tried before the exact hosts, which otherwise beat a wildcard.
		return t.remembered("within "+host, t.base.UsesWithin(host))
	}
	switch own, narrows := t.ownRouteOver(acl, route); {
	case shared && host == "":
		return t.rivalNear(host, path)
	case shared:
		return cmp.Or(t.rivalNear(host, path), t.rivalNear(wildcardOver(host), path), t.rivalNear("", path), t.overtakenRule(acl, route))
	case narrows && covered:
		return t.rivalOnPath(route, own)
	case narrows:
		return cmp.Or(t.rivalOnPath(route, own), t.overtakenRule(acl, route))
	case named:
		return t.rivalOnPath(route, belowRoot)
	case covered:
		return t.rivalOnHost(host)
	}
	// A route without a host serves every host that has none of its own.
	anyHost := cmp.Or(t.first(t.base.UsesBelow("", path), isPlain), t.first(slices.Values(t.base.UsesAbove("", path)), isPlain))
	return cmp.Or(t.rivalOnHost(host), t.rivalOnHost(wildcardOver(host)), anyHost, t.overtakenRule(acl, route))
}

// sharedByAdmin reports whether a default ACL gives all apps the same host, or none. The editor has
// then chosen only the path.
func (t *turf) sharedByAdmin(acl *registryv1.Acl, route routing.Route) bool {
	if acl.GetOrigin() != registryv1.Acl_ORIGIN_DEFAULT {
		return false
	}
	return route.Host == "" || slices.ContainsFunc(t.Group(acl.GetGroups()[0]).GetDefaultAcl().GetHosts(),
		func(host string) bool { return routing.NormalHost(host) == route.Host })
}

// ownRouteOver returns the longest path on the host by which the editor's apps get the route's
// requests already.
func (t *turf) ownRouteOver(acl *registryv1.Acl, route routing.Route) (path string, found bool) {
	for _, use := range t.base.UsesAbove(route.Host, route.Path) {
		if t.ownsAcl(use.Acl) && isPlain(use) && t.reachedAsFar(use.Acl, acl) {
			return use.Path, true
		}
	}
	return "", false
}

func (t *turf) rivalOnHost(host string) *registryv1.Acl {
	return t.remembered("on "+host, t.base.UsesBelow(host, ""))
}

// rivalOnPath looks at the route's own path, and above it as far as another. Longer paths lose
// only to an expression.
func (t *turf) rivalOnPath(route routing.Route, upTo string) *registryv1.Acl {
	rival := t.first(slices.Values(t.base.UsesAbove(route.Host, route.Path)), func(use state.Use) bool {
		return use.Path == route.Path || len(use.Path) >= len(upTo)
	})
	if rival == nil && route.Expression != "" {
		return t.first(t.base.UsesBelow(route.Host, route.Path), anyUse)
	}
	return rival
}

// rivalNear looks below a path and above it, on a host where each app has only its path.
func (t *turf) rivalNear(host, path string) *registryv1.Acl {
	return cmp.Or(t.first(t.base.UsesBelow(host, path), anyUse), t.rivalOnPath(routing.Route{Host: host, Path: path}, belowRoot))
}

// overtakenRule finds an expression without hosts, which may stand for any host, that does not
// come before the route's own.
func (t *turf) overtakenRule(acl *registryv1.Acl, route routing.Route) *registryv1.Acl {
	if route.Expression == "" {
		return nil
	}
	return t.first(t.base.UsesBelow("", ""), func(use state.Use) bool {
		return hasExpression(use.Acl) && use.Acl.GetPriority() <= acl.GetPriority()
	})
}

func (t *turf) remembered(search string, uses iter.Seq[state.Use]) *registryv1.Acl {
	if _, known := t.rivals[search]; !known {
		t.rivals[search] = t.first(uses, anyUse)
	}
	return t.rivals[search]
}

// first returns the first ACL of another team among some uses.
func (t *turf) first(uses iter.Seq[state.Use], counts func(state.Use) bool) *registryv1.Acl {
	for use := range uses {
		if !t.ownsAcl(use.Acl) && routesAnything(use.Acl) && counts(use) {
			return use.Acl
		}
	}
	return nil
}

func anyUse(state.Use) bool { return true }

func isPlain(use state.Use) bool { return !hasExpression(use.Acl) }

// routesAnything is false for nil, and for a service of Bamboo's that has no rule.
func routesAnything(acl *registryv1.Acl) bool {
	return len(acl.GetHosts())+len(acl.GetPaths())+len(acl.GetExpression()) > 0
}

func hasExpression(acl *registryv1.Acl) bool {
	_, expression := routing.Match(acl)
	return expression != ""
}

func isWildcard(host string) bool { return strings.HasPrefix(host, "*") }

func wildcardOver(host string) string {
	_, parent, _ := strings.Cut(host, ".")
	return "*." + parent
}
