package routing

import (
	"regexp"
	"slices"
	"strings"
)

var hostPort = regexp.MustCompile(`:[0-9]*$`)

// RequestHost spells a request's Host header as proxies look it up.
func RequestHost(header string) string {
	return strings.TrimRight(hostPort.ReplaceAllString(lowerASCII(header), ""), ".")
}

// HostTiers returns the hosts of the routes that a request's host matches, in the order in which
// proxies try them: itself, the wildcard over it, and any.
func HostTiers(host string) []string {
	if label, _, _ := strings.Cut(host, "."); label != "" {
		return []string{host, "*" + host[len(label):], ""}
	}
	return []string{host, host, ""}
}

// Request is what guards look at.
type Request struct {
	// Host is as RequestHost gives it, and Target is the request line's, as it was sent.
	Host, Target string
	// Path is the target's, without the query; empty if it has none.
	Path string
}

// Guards predicts which requests a listener answers with 400, so that no other spelling of a
// restricted route gets round it.
type Guards struct {
	// Restricted is the live routes of the listener's restricted ACLs, with an expression or not.
	Restricted []Route
}

// Refusal says why a request that some route matches is refused, or is empty. Rewrites says that
// the route's ACL has a rewrite.
func (g Guards) Refusal(r Request, rewrites bool) string {
	tiers := HostTiers(r.Host)
	guarded := slices.ContainsFunc(g.Restricted, func(route Route) bool { return slices.Contains(tiers, route.Host) })
	switch {
	case len(g.Restricted) > 0 && !soundHost.MatchString(r.Host):
		return "its host is not a plain name or address"
	case !guarded && !rewrites:
		return ""
	case !soundTarget.MatchString(r.Target):
		return "its target is neither a path nor a whole URL"
	}
	read, ok := ReadPath(r.Path)
	if !ok {
		return "tasks could read its path in several ways"
	}
	for _, host := range tiers {
		asRead, asSent, rival := -1, -1, Route{}
		for _, route := range g.Restricted {
			if route.Host != host {
				continue
			}
			prefix, _ := ReadPath(route.Path)
			depth := strings.Count(prefix, "/")
			if Within(read, prefix) && depth > asRead {
				asRead, rival = depth, route
			}
			if Within(r.Path, route.Path) {
				asSent = max(asSent, depth)
			}
		}
		if asRead > asSent {
			return "its path is another spelling of the restricted " + rival.String()
		}
	}
	return ""
}

// RewriteRefusal says why a request is refused once its path is rewritten, or is empty. Protected
// is the TaskPath of the listener's restricted routes to the backend that the request goes to.
// The route's own prefix, as tasks see it, is what its ACL means to expose.
func RewriteRefusal(rewritten, own string, protected []string) string {
	read, ok := ReadPath(rewritten)
	if !ok {
		return "tasks could read its rewritten path in several ways"
	}
	for _, path := range protected {
		if prefix, _ := ReadPath(path); Within(read, prefix) && Depth(path) > Depth(own) {
			return "its rewritten path lies under " + path + ", which another route to the app restricts"
		}
	}
	return ""
}
