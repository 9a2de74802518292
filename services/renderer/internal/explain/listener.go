package explain

import (
	"net/http"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/routes"
)

// throughListener follows a request through the rules that haproxycfg renders, in their order.
func (e *explanation) throughListener(l haproxycfg.Listener, sent *request) {
	e.proxied = len(l.Facts.GetTrustedProxies()) > 0
	switch {
	case l.Facts.GetTls() && sent.scheme != "https":
		e.refuse(0, "the listener speaks TLS, and the URL is not https")
		return
	case !l.Facts.GetTls() && sent.scheme == "https" && !endsTLSElsewhere(l):
		e.refuse(0, "the listener does not speak TLS")
		return
	case l.Facts.GetTls():
		e.shakeHands(l, routing.NormalHost(sent.name))
	}
	if flaw := sent.flaw(); flaw != "" {
		e.doubt("HAProxy may refuse it before any rule is tried: %s", flaw)
	}
	r := e.arrive(sent, l.Facts)
	if strings.Contains(r.headers.Get("Host"), "/") {
		e.refuse(http.StatusBadRequest, "its Host header has a slash")
		return
	}
	if l.HasSnippet() {
		e.doubt("the listener's snippet runs before its routes, and may answer or change the request; read it in %s", e.target())
	}
	taken, mayBeTaken := e.tryRules(l, r)
	if taken = e.tryEntries(l, r, taken); taken == nil {
		e.unrouted(mayBeTaken, http.StatusNotFound)
		return
	}
	e.underPolicy(l, r, haproxycfg.ConductOf(e.version.Sections, taken))
}

func endsTLSElsewhere(l haproxycfg.Listener) bool {
	return !l.Facts.GetTls() && len(l.Facts.GetTrustedProxies()) > 0 && !l.Facts.GetProxyProtocol()
}

func (e *explanation) shakeHands(l haproxycfg.Listener, host string) {
	owner, named := l.CertificateFor(host)
	name, err := record.ParseName(owner)
	switch {
	case err != nil || name.Kind != record.Certificates:
		e.step("the group has no certificate, so clients get a placeholder, which they will not trust")
		return
	case named:
		e.step("TLS ends with %s", name)
	default:
		e.step("no certificate has the name %s, so clients get the default one, %s", host, name)
	}
	e.concerned = append(e.concerned, name)
}

// routesOf has one route for each part of a split, and that of the heaviest first.
func (e *explanation) routesOf(s *typesv1.Section) []*rendererv1.Route {
	return routes.OfSection(e.GetGroup(), e.version.Sections, s)
}

// tryRules returns the section of the first ACL with an expression that takes a request.
func (e *explanation) tryRules(l haproxycfg.Listener, r *request) (taken *typesv1.Section, mayBeTaken bool) {
	for s := range l.Rules() {
		all := e.routesOf(s)
		i := slices.IndexFunc(all, func(route *rendererv1.Route) bool {
			return covers(routing.Route{Host: route.GetHost(), Path: route.GetPath()}, r)
		})
		if i < 0 {
			continue
		}
		switch route, match := all[i], r.matches(all[i].GetCondition()); {
		case match == no:
			e.lose(route, "its expression does not match")
		case taken != nil:
			e.lose(route, "%s comes before it, by priority and then by id", nameOf(e.GetRoute()))
		case match == yes:
			taken, e.Route = s, route
		default:
			mayBeTaken = true
			e.mayMatch(route, r)
		}
	}
	return taken, mayBeTaken
}

// tryEntries looks a request up by its host and path. A rule may have taken it already.
func (e *explanation) tryEntries(l haproxycfg.Listener, r *request, taken *typesv1.Section) *typesv1.Section {
	tiers := slices.Compact(routing.HostTiers(r.host()))
	for _, host := range tiers {
		for path := r.path() + "/"; path != ""; {
			path = path[:strings.LastIndexByte(path, '/')]
			s := l.Entry(routing.Route{Host: host, Path: path})
			if all := e.routesOf(s); len(all) > 0 && taken == nil {
				taken, e.Route = s, all[0]
			} else if len(all) > 0 {
				e.lose(all[0], "%s %s", nameOf(e.GetRoute()), advantage(e.GetRoute(), all[0]))
			}
		}
	}
	// Those for any host are left out: there may be thousands, and none is close.
	for _, host := range tiers[:len(tiers)-1] {
		for s := range l.Entries(host) {
			route := e.routesOf(s)[0]
			if !routing.Within(r.path(), route.GetPath()) && !e.lose(route, "the request's path is not under %s", route.GetPath()) {
				break
			}
		}
	}
	return taken
}

func advantage(winner, loser *rendererv1.Route) string {
	switch {
	case winner.GetCondition() != "":
		return "has an expression, and so is tried first"
	case winner.GetHost() == loser.GetHost():
		return "has a longer path"
	}
	return "has a more exact host"
}
