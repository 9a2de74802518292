package haproxycfg

import (
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/routing"
	"github.com/rattan-dev/rattan/internal/section"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// Listener reads one of a group's listeners back out of its sections.
type Listener struct {
	Name     string
	Facts    *haproxyv1.Frontend
	sections *section.Set
}

// Listeners returns the listeners that some sections open, by name.
func Listeners(sections *section.Set) (all []Listener) {
	for s := range sections.Under(frontendsKey) {
		if facts := factsOf[haproxyv1.Frontend](s); facts != nil {
			all = append(all, Listener{Name: ListenerOfKey(s.GetKey()), Facts: facts, sections: sections})
		}
	}
	return all
}

// HasSnippet reports whether raw directives run before the listener's routing.
func (l Listener) HasSnippet() bool {
	return l.sections.Get(frontendsKey+l.Name+frontendStart+snippetKey) != nil
}

// Rules yields the sections of ACLs with an expression, in the order in which they are tried.
func (l Listener) Rules() iter.Seq[*typesv1.Section] {
	return l.sections.Under(frontendsKey + l.Name + frontendRules)
}

// Entry returns the section of a route without an expression, or nil.
func (l Listener) Entry(route routing.Route) *typesv1.Section {
	return l.sections.Get(mapsKey + RoutesMap(l.Name) + "/" + routeKey(route))
}

// Entries yields the sections of all routes of one host that have no expression.
func (l Listener) Entries(host string) iter.Seq[*typesv1.Section] {
	return l.sections.Under(mapsKey + RoutesMap(l.Name) + "/" + host + "/")
}

// Guards returns the listener's restricted routes.
func (l Listener) Guards() (guards routing.Guards) {
	for key := range entriesUnder(l.sections, PolicyMap, sentPrefix+l.Name+":") {
		guards.Restricted = append(guards.Restricted, parseRouteKey(key, ""))
	}
	return guards
}

// Protected returns the paths, as its tasks see them, that the listener restricts on a backend.
func (l Listener) Protected(backend string) (paths []string) {
	for key := range entriesUnder(l.sections, PolicyMap, taskPrefix+l.Name+":"+backend+"/") {
		paths = append(paths, strings.TrimSuffix("/"+key, "/"))
	}
	return paths
}

var redirectPort = regexp.MustCompile(`location https://%\[var\(req\.host\)\](:[0-9]+)?%`)

// HTTPSPort returns what follows the host in a redirect to HTTPS: ":8443", or nothing.
func (l Listener) HTTPSPort() string {
	if match := redirectPort.FindStringSubmatch(l.sections.Get(frontendsKey + l.Name + frontendEnd).GetText()); match != nil {
		return match[1]
	}
	return ""
}

// CertificateFor returns the name of the record whose certificate a client gets for a host. Named
// is false for the default one, which is the group's own placeholder if it has no other.
func (l Listener) CertificateFor(host string) (name string, named bool) {
	wildcard := routing.HostTiers(host)[1]
	for s := range l.sections.Under(namedCertificatesKey) {
		names := factsOf[haproxyv1.Certificate](s).GetNames()
		if slices.Contains(names, host) && !strings.HasPrefix(host, "*") {
			return s.GetRecord(), true
		}
		if slices.Contains(names, wildcard) && !slices.Contains(names, "!"+host) {
			name = s.GetRecord()
		}
	}
	if name != "" {
		return name, true
	}
	return l.sections.Get(defaultCertificateKey).GetRecord(), false
}

// TCPPorts yields the facts of each TCP port, with the sections of the ranges that it allows.
func TCPPorts(sections *section.Set) iter.Seq2[*haproxyv1.Frontend, iter.Seq[*typesv1.Section]] {
	return func(yield func(*haproxyv1.Frontend, iter.Seq[*typesv1.Section]) bool) {
		for s := range sections.Under(TCPKeys) {
			allowed := sections.Under(mapsKey + TCPMaps + strings.TrimPrefix(s.GetKey(), TCPKeys) + ".map/")
			if facts := factsOf[haproxyv1.Frontend](s); facts != nil && !yield(facts, allowed) {
				return
			}
		}
	}
}

// BackendIn returns the facts of a backend, or nil if the sections have none of that name.
func BackendIn(sections *section.Set, name string) *haproxyv1.Backend {
	return factsOf[haproxyv1.Backend](sections.Get(backendsKey + name))
}

// entriesUnder yields the rest of each key that has a prefix, with its value.
func entriesUnder(sections *section.Set, file, prefix string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for s := range sections.Under(mapsKey + file + "/" + prefix) {
			if entry := factsOf[haproxyv1.MapEntry](s); entry != nil && !yield(strings.TrimPrefix(entry.GetKey(), prefix), entry.GetValue()) {
				return
			}
		}
	}
}
