package haproxycfg

import (
	"regexp"
	"strings"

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
	var entry haproxyv1.MapEntry
	if !IsPolicyMap(s.GetFile()) && s.GetFacts().MessageIs(&entry) && s.GetFacts().UnmarshalTo(&entry) == nil {
		before, after, _ := strings.Cut(RoutesMap("*"), "*")
		return strings.TrimSuffix(strings.TrimPrefix(s.GetFile(), before), after), entry.GetValue(), []routing.Route{parseRouteKey(entry.GetKey(), "")}
	}
	var facts haproxyv1.Rule
	if !s.GetFacts().MessageIs(&facts) || s.GetFacts().UnmarshalTo(&facts) != nil {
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
	if lookup := ruleLookup.FindStringSubmatch(s.GetText()); lookup != nil && s.GetFile() == ConfigFile {
		for _, key := range []string{lookup[1], lookup[1] + lookup[2]} {
			var entry haproxyv1.MapEntry
			if facts := sections.Get(mapsKey + PolicyMap + "/" + key).GetFacts(); facts != nil && facts.UnmarshalTo(&entry) == nil {
				backend = entry.GetValue()
			}
		}
	}
	action, ok := ParseAction(backend)
	switch {
	case !ok:
		return []Target{{Backend: backend}}, nil
	case action == closed():
		return []Target{{}}, []string{"closed"}
	}
	return action.Targets(), action.Policies()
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
