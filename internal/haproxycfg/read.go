package haproxycfg

import (
	"regexp"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/routing"
	"github.com/rattan-dev/rattan/internal/section"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// WholeConfig is the one section of a group whose template has rendered this text.
func WholeConfig(key, group, text string) *typesv1.Section {
	return &typesv1.Section{Key: key, File: ConfigFile, Record: group, Text: text, Facts: pack(&haproxyv1.WholeConfig{})}
}

// RoutesOf is the reverse of Acl, for one section. Other sections have no routes. The backend may
// be an action: see Destinations.
func RoutesOf(s *typesv1.Section) (listener, backend string, routes []routing.Route) {
	if entry := factsOf[haproxyv1.MapEntry](s); entry != nil && !IsPolicyMap(s.GetFile()) {
		before, after, _ := strings.Cut(RoutesMap("*"), "*")
		return strings.TrimSuffix(strings.TrimPrefix(s.GetFile(), before), after), entry.GetValue(), []routing.Route{parseRouteKey(entry.GetKey(), "")}
	}
	facts := factsOf[haproxyv1.Rule](s)
	if facts == nil {
		return "", "", nil
	}
	for line := range strings.Lines(s.GetText()) {
		if words := strings.Fields(line); strings.HasPrefix(line, "  acl route:") {
			routes = append(routes, parseRouteKey(words[len(words)-1], facts.GetExpression()))
		}
	}
	if len(routes) == 0 {
		routes = []routing.Route{{Expression: facts.GetExpression()}}
	}
	return ListenerOfKey(s.GetKey()), facts.GetBackend(), routes
}

// ruleLookup finds, in the last line of a rule, the two halves of its ruleKey.
var ruleLookup = regexp.MustCompile(`\n  http-request set-var\(txn\.backend\) str\((` + rulePrefix + `[^/\n]+/)([0-9a-f]{32}/)[^\n]*\n$`)

// SameRule reports whether the texts of two rules differ at most in the digest of what they match.
func SameRule(a, b string) bool {
	without := func(text string) string {
		if at := ruleLookup.FindStringSubmatchIndex(text); at != nil {
			return text[:at[4]] + text[at[5]:]
		}
		return ""
	}
	return without(a) != "" && without(a) == without(b)
}

// Destinations returns where the routes of a section go, and the names of what its policy does.
// The backend is the one from RoutesOf.
func Destinations(sections *section.Set, s *typesv1.Section, backend string) (targets []Target, policies []string) {
	value := valueOf(sections, s, backend)
	action, ok := ParseAction(value)
	switch {
	case !ok:
		return []Target{{Backend: value}}, nil
	case action == closed():
		return []Target{{}}, []string{"closed"}
	}
	return action.Targets(), action.Policies()
}

// valueOf returns what a section sends requests to. A rule's action stands in the map of policies.
func valueOf(sections *section.Set, s *typesv1.Section, backend string) string {
	if lookup := ruleLookup.FindStringSubmatch(s.GetText()); lookup != nil && s.GetFile() == ConfigFile {
		for _, key := range []string{lookup[1], lookup[1] + lookup[2]} {
			if entry := factsOf[haproxyv1.MapEntry](sections.Get(mapsKey + PolicyMap + "/" + key)); entry != nil {
				backend = entry.GetValue()
			}
		}
	}
	return backend
}

// factsOf returns a section's facts, or nil if it has none of that type.
func factsOf[F any, P interface {
	*F
	proto.Message
}](s *typesv1.Section) P {
	facts := P(new(F))
	if !s.GetFacts().MessageIs(facts) || s.GetFacts().UnmarshalTo(facts) != nil {
		return nil
	}
	return facts
}

func parseRouteKey(key, expression string) routing.Route {
	host, path, _ := strings.Cut(key, "/")
	return routing.Route{Host: host, Path: strings.TrimSuffix("/"+path, "/"), Expression: expression}
}

// AppOf returns the id of the app that BackendName made a name for.
func AppOf(backend string) string {
	identifier, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(backend, TCPPrefix), "app"), "::")
	return strings.ReplaceAll(identifier, ":", "/")
}
