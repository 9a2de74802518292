package explain

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

// underPolicy takes a request that has its route up to its backends.
func (e *explanation) underPolicy(l haproxycfg.Listener, r *request, c haproxycfg.Conduct) {
	e.leadTo(r, c.Targets)
	if why := l.Guards().Refusal(routing.Request{Host: r.host(), Target: r.target, Path: r.path()}, c.Policy.GetRewrite() != nil); why != "" {
		e.refuse(http.StatusBadRequest, "it could get round a restricted route: %s", why)
		return
	}
	if len(c.Targets) == 0 {
		e.end(rendererv1.Explanation_OUTCOME_UNAVAILABLE, http.StatusServiceUnavailable, "%s is closed, since it cannot be carried out; see its findings", nameOf(e.GetRoute()))
		return
	}
	secure := slices.ContainsFunc(listed(r.headers.Values(forwardedProto)), func(scheme string) bool { return strings.EqualFold(scheme, "https") })
	for _, stage := range []func(){
		func() { e.checkSource(r, c.Policy) },
		func() {
			if c.Policy.GetRedirectToHttps() && !secure {
				e.redirect(r, l.HTTPSPort())
			}
		},
		func() { e.limit(c.Policy.GetRateLimit()) },
		func() { e.checkLogin(r, c.Policy.GetBasicAuth()) },
		func() { e.rewrite(l, r, c) },
	} {
		if stage(); e.ended() {
			return
		}
	}
	if len(c.Targets) > 1 && c.ByClient {
		e.step("a client's address decides its part of the split")
	}
	e.changeHeaders("request", c.Policy.GetRequestHeaders())
	e.changeHeaders("response", c.Policy.GetResponseHeaders())
	if secure && c.HSTS != "" {
		e.step("the response gets strict-transport-security: %s", c.HSTS)
	}
}

func (e *explanation) checkSource(r *request, policy *registryv1.Policy) {
	switch allowed := some(policy.GetAllowSources()); {
	case allowed == "":
	case !r.client.IsValid():
		e.doubt("clients outside %s get 403; give the client's address", allowed)
	case routing.Allows(policy, r.client):
		e.step("%s is an allowed source", r.client)
	default:
		e.refuse(http.StatusForbidden, "%s allows only %s, and not %s", nameOf(e.GetRoute()), allowed, r.client)
	}
}

func (e *explanation) redirect(r *request, port string) {
	var status int32 = http.StatusPermanentRedirect
	if r.method == http.MethodGet || r.method == http.MethodHead {
		status = http.StatusMovedPermanently
	}
	e.Location = "https://" + r.host() + port + r.target
	e.end(rendererv1.Explanation_OUTCOME_REDIRECTED, status, "%s redirects it to %s", nameOf(e.GetRoute()), e.GetLocation())
}

func (e *explanation) limit(limit *registryv1.RateLimit) {
	if limit == nil {
		return
	}
	whose := "the client's"
	if limit.GetShared() {
		whose = "all clients'"
	}
	e.doubt("a proxy answers 429 once %s requests to it pass %d in %s", whose, limit.GetRequests(), routing.RatePeriod(limit))
}

// checkLogin never tries a password, or any viewer could guess at them here.
func (e *explanation) checkLogin(r *request, auth *registryv1.BasicAuth) {
	if auth == nil {
		return
	}
	name, _, ok := (&http.Request{Header: r.headers}).BasicAuth()
	switch {
	case r.headers["Authorization"] == nil:
		e.refuse(http.StatusUnauthorized, "%s needs a user and a password, for the realm %q", nameOf(e.GetRoute()), auth.GetRealm())
	case !ok || len(listed(r.headers["Authorization"])) > 1:
		e.refuse(http.StatusUnauthorized, "%s needs one Authorization header, of the scheme Basic", nameOf(e.GetRoute()))
	case !slices.ContainsFunc(auth.GetUsers(), func(user *registryv1.User) bool { return user.GetName() == name }):
		e.refuse(http.StatusUnauthorized, "%s has no such user", nameOf(e.GetRoute()))
	default:
		e.doubt("the password of %q is not checked here, and a wrong one gets 401", name)
	}
}

func (e *explanation) rewrite(l haproxycfg.Listener, r *request, c haproxycfg.Conduct) {
	if e.Path = r.path(); c.Policy.GetRewrite() == nil {
		return
	}
	route := routing.Route{Path: e.GetRoute().GetPath()}
	path := routing.RewriteOn(c.Policy, route).Apply(r.path())
	refusals := map[string]string{}
	for _, target := range c.Targets {
		if why := routing.RewriteRefusal(path, routing.TaskPath(c.Policy, route), l.Protected(target.Backend)); why != "" {
			refusals[target.Backend] = why
		}
	}
	if len(refusals) == len(c.Targets) {
		e.refuse(http.StatusBadRequest, "it could get round a restricted route: %s", refusals[c.Targets[0].Backend])
		return
	}
	for _, backend := range slices.Sorted(maps.Keys(refusals)) {
		e.doubt("it gets 400 if the split gives it to %s: %s", backend, refusals[backend])
	}
	if e.Path = path; path != r.path() {
		e.step("its path becomes %s", path)
	}
}

func (e *explanation) changeHeaders(of string, changes *registryv1.HeaderChanges) {
	for _, name := range slices.Sorted(maps.Keys(changes.GetSet())) {
		e.step("the %s gets %s: %s", of, name, changes.GetSet()[name])
	}
	for _, name := range changes.GetRemove() {
		e.step("the %s loses %s", of, name)
	}
}
