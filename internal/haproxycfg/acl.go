package haproxycfg

import (
	"fmt"
	"math"
	"strings"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// Acl is AclRoutes for an ACL without a split. The app is nil if it does not exist.
func Acl(acl *registryv1.Acl, app *registryv1.App, listener string) []*typesv1.Section {
	return AclRoutes(acl, func(string) *registryv1.App { return app }, listener)
}

// AclRoutes renders an ACL on one listener: a map entry for each route, or one rule if it has an
// expression. An ACL whose app or port is missing keeps its routes, which answer 503: without them
// its requests would go to some other app. One with a split or a policy also needs its PolicyParts.
func AclRoutes(acl *registryv1.Acl, lookup routing.AppLookup, listener string) []*typesv1.Section {
	backend := backendOf(routing.Shares(acl)[0], lookup)
	routes := routing.LiveRoutes(acl, listener)
	if len(routes) == 0 {
		return nil
	}
	if _, expression := routing.Match(acl); expression != "" {
		return []*typesv1.Section{rule(acl, listener, routes, &haproxyv1.Rule{Expression: expression, Backend: backend})}
	}
	name, file := record.NameOf(acl).String(), RoutesMap(listener)
	sections := make([]*typesv1.Section, len(routes))
	value := func(routing.Route) string { return backend }
	if !routing.IsPlain(acl) {
		action, _ := actionOf(acl, lookup)
		value = func(route routing.Route) string { return action.on(route, acl.GetPolicy()).String() }
	}
	for i, route := range routes {
		entry := &haproxyv1.MapEntry{Key: routeKey(route), Value: value(route)}
		sections[i] = &typesv1.Section{
			Key: mapsKey + file + "/" + entry.GetKey(), File: file, Record: name,
			Text: "# " + name + "\n" + MapEntryText(entry), Facts: pack(entry),
		}
	}
	return sections
}

// MapEntryText spells one line of a map.
func MapEntryText(entry *haproxyv1.MapEntry) string {
	return entry.GetKey() + " " + entry.GetValue() + "\n"
}

// rule uses named ACLs, in which "}" and "||" are only patterns. The expression has a line to itself.
func rule(acl *registryv1.Acl, listener string, routes []routing.Route, facts *haproxyv1.Rule) *typesv1.Section {
	name := record.NameOf(acl).String()
	matches := "rule:" + Identifier(acl.GetId())
	condition := matches
	var text strings.Builder
	fmt.Fprintf(&text, "  # %s\n  acl %s %s\n", name, matches, facts.GetExpression())
	// Routes are sorted, and one with no host and no path covers the others.
	if first := routes[0]; first.Host+first.Path != "" {
		scope := "route:" + Identifier(acl.GetId())
		condition = scope + " " + matches
		for _, route := range routes {
			fmt.Fprintf(&text, "  acl %s %s -m beg %s\n", scope, sample(route), routeKey(route))
		}
	}
	// A split or a policy comes from the map, so that it needs no reload.
	fmt.Fprintf(&text, "  http-request set-var(txn.backend) str(%s),map_beg(%s,%s) if !routed %s\n", ruleKey(acl), PolicyMap, facts.GetBackend(), condition)
	rank := math.MaxInt32 - int64(acl.GetPriority())
	return &typesv1.Section{
		Key:  fmt.Sprintf("%s%s%s%010d/%s", frontendsKey, listener, frontendRules, rank, acl.GetId()),
		File: ConfigFile, Record: name, Text: text.String(), Facts: pack(facts),
	}
}

func sample(route routing.Route) string {
	switch {
	case route.Host == "":
		return anyHostSample
	case route.Host[0] == '*':
		return wildcardSample
	}
	return exactSample
}
