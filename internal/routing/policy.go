package routing

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// RatePeriods lists the periods that a rate limit may have. Each needs a table in HAProxy.
func RatePeriods() []time.Duration {
	return []time.Duration{time.Second, 10 * time.Second, time.Minute, time.Hour}
}

// RatePeriod returns a limit's period.
func RatePeriod(limit *registryv1.RateLimit) time.Duration {
	if limit.GetPeriod() == nil {
		return time.Second
	}
	return limit.GetPeriod().AsDuration()
}

// Restricted reports whether a policy turns some requests away.
func Restricted(policy *registryv1.Policy) bool {
	return Private(policy) || policy.GetRateLimit() != nil
}

// Private reports whether a policy keeps some clients out altogether.
func Private(policy *registryv1.Policy) bool {
	return len(policy.GetAllowSources()) > 0 || policy.GetBasicAuth() != nil
}

// IsPlain reports whether an ACL does no more than send requests to one app.
func IsPlain(acl *registryv1.Acl) bool {
	return len(acl.GetSplit()) == 0 && proto.Size(acl.GetPolicy()) == 0
}

// PolicyNames names what a policy does, in the order that it does it.
func PolicyNames(policy *registryv1.Policy) []string {
	var names []string
	for _, step := range []struct {
		name string
		used bool
	}{
		{"sources", len(policy.GetAllowSources()) > 0},
		{"https", policy.GetRedirectToHttps()},
		{"rate", policy.GetRateLimit() != nil},
		{"auth", policy.GetBasicAuth() != nil},
		{"rewrite", policy.GetRewrite() != nil},
		{"headers", proto.Size(policy.GetRequestHeaders())+proto.Size(policy.GetResponseHeaders()) > 0},
		{"hsts", policy.GetHsts() != nil},
	} {
		if step.used {
			names = append(names, step.name)
		}
	}
	return names
}

// Allows reports whether a policy's allowed sources let a client in.
func Allows(policy *registryv1.Policy, client netip.Addr) bool {
	return len(policy.GetAllowSources()) == 0 || slices.ContainsFunc(policy.GetAllowSources(), func(text string) bool {
		allowed, err := ParseRange(text)
		return err == nil && allowed.Contains(client.Unmap())
	})
}

// Rewrite replaces one prefix of a path with another. Neither has a last slash.
type Rewrite struct{ From, To string }

// RewriteOn returns what a policy does to the paths of one of its ACL's routes. Without a rewrite
// that is the zero value, which changes nothing.
func RewriteOn(policy *registryv1.Policy, route Route) Rewrite {
	spec := policy.GetRewrite()
	if spec == nil {
		return Rewrite{}
	}
	rewrite := Rewrite{From: route.Path, To: strings.TrimSuffix(spec.GetTo(), "/")}
	if spec.GetFrom() != "" {
		rewrite.From = strings.TrimSuffix(spec.GetFrom(), "/")
	}
	return rewrite
}

// Apply returns a path, without a query, as tasks get it.
func (r Rewrite) Apply(path string) string {
	if Within(path, r.From) {
		path = r.To + path[len(r.From):]
	}
	if path == "" {
		return "/"
	}
	return path
}

// Within reports whether a path is a prefix, which has no last slash, or lies under it.
func Within(path, prefix string) bool { return strings.HasPrefix(path+"/", prefix+"/") }

// TaskPath returns the prefix, without a last slash, under which tasks see a route's requests.
func TaskPath(policy *registryv1.Policy, route Route) string {
	return strings.TrimSuffix(RewriteOn(policy, route).Apply(route.Path), "/")
}

// HTTPSPort returns the port that a group's redirects to HTTPS name.
func HTTPSPort(group *registryv1.ProxyGroup) uint32 {
	if port := group.GetHttpsPort(); port != 0 {
		return port
	}
	for _, listener := range group.GetListeners() {
		if bind, err := ParseBind(listener.GetBind()); err == nil && listener.GetTls() {
			return uint32(bind.Port())
		}
	}
	return 443
}
