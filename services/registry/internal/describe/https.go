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

// seesHTTPS reports whether a listener can take a request for one that came over HTTPS.
func seesHTTPS(listener *registryv1.Listener) bool {
	return listener.GetTls() || len(listener.GetTrustedProxies()) > 0 && !listener.GetProxyProtocol()
}

// withoutHTTPS warns of a redirect that leads to no route, and of HSTS that is never sent.
func withoutHTTPS(s *state.State, acl *registryv1.Acl) (findings []*typesv1.Finding) {
	policy := acl.GetPolicy()
	if !policy.GetRedirectToHttps() && policy.GetHsts() == nil {
		return nil
	}
	const fix = "use the ACL on a listener with tls: true, or on one whose trustedProxies end TLS"
	name, used, secure := record.NameOf(acl).String(), false, false
	for group := range s.Groups() {
		live := s.Listeners(group, acl)
		used = used || len(live) > 0
		served := slices.ContainsFunc(group.GetListeners(), func(l *registryv1.Listener) bool {
			own := seesHTTPS(l) && slices.Contains(live, l.GetName())
			secure = secure || own
			return own || seesHTTPS(l) && routeFor(s, group, l.GetName(), routing.Routes(acl)[0]) != nil
		})
		// With httpsPort, something other than the group may be meant.
		if policy.GetRedirectToHttps() && len(live) > 0 && !served && group.GetHttpsPort() == 0 {
			findings = append(findings, finding.PolicyDoubtful.Warning(finding.At{Record: name, Field: "policy.redirectToHttps"},
				fmt.Sprintf("the group %s redirects every request, and does not serve the route over HTTPS", group.GetId()), fix))
		}
	}
	if policy.GetHsts() != nil && used && !secure {
		findings = append(findings, finding.PolicyDoubtful.Warning(finding.At{Record: name, Field: "policy.hsts"},
			"it is sent only over HTTPS, and the ACL is on no listener for that", fix))
	}
	return findings
}

// routeFor returns the ACL without an expression that takes a route's requests on a listener, or nil.
func routeFor(s *state.State, group *registryv1.ProxyGroup, listener string, route routing.Route) *registryv1.Acl {
	for _, host := range slices.Compact(routing.HostTiers(route.Host)) {
		for _, use := range s.UsesAbove(host, route.Path) {
			if _, expression := routing.Match(use.Acl); expression == "" && slices.Contains(s.Listeners(group, use.Acl), listener) {
				return use.Acl
			}
		}
	}
	return nil
}
