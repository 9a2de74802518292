package haproxycfg

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rattan-dev/rattan/internal/routing"
	"github.com/rattan-dev/rattan/internal/section"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// Conduct is what a route's files do with its requests.
type Conduct struct {
	// Targets is empty for a route that is closed.
	Targets  []Target
	ByClient bool
	// Policy has users without their hashes, credentials in headers masked, and the value of its HSTS header apart.
	Policy *registryv1.Policy
	HSTS   string
}

// ConductOf reads the split and the policy of a route's section back.
func ConductOf(sections *section.Set, s *typesv1.Section) Conduct {
	_, backend, _ := RoutesOf(s)
	value := valueOf(sections, s, backend)
	a, ok := ParseAction(value)
	if !ok {
		return Conduct{Targets: []Target{{Backend: value}}}
	}
	policy := &registryv1.Policy{
		RedirectToHttps: a[httpsField] != "",
		RequestHeaders:  readHeaders(sections, a[requestField]), ResponseHeaders: readHeaders(sections, a[responseField]),
	}
	if list := a[sourcesField]; list != "" {
		for _, allowed := range entriesUnder(sections, PolicyMap, list) {
			policy.AllowSources = append(policy.AllowSources, allowed)
		}
		policy.AllowSources = slices.Compact(policy.GetAllowSources())
	}
	if rate := strings.Split(a[rateField], "+"); len(rate) == 4 {
		// Both are this package's own numbers.
		limit, _ := strconv.ParseUint(rate[0], 10, 32)
		period, _ := time.ParseDuration(rate[1] + "s")
		policy.RateLimit = &registryv1.RateLimit{Requests: uint32(limit), Period: durationpb.New(period), Shared: rate[3] == "shared"}
	}
	if list, realm, ok := strings.Cut(a[authField], "+"); ok {
		policy.BasicAuth = &registryv1.BasicAuth{Realm: unescape(realm)}
		for name := range entriesUnder(sections, UsersMap, list) {
			policy.BasicAuth.Users = append(policy.BasicAuth.Users, &registryv1.User{Name: unescape(name)})
		}
	}
	if a[rewriteField] != "" {
		policy.Rewrite = &registryv1.Rewrite{From: cmp.Or(a[fromField], "/"), To: a[toField], Redirects: strings.HasSuffix(a[rewriteField], "+redirects")}
	}
	return Conduct{Targets: a.Targets(), ByClient: a[byClientField] != "", Policy: policy, HSTS: unescape(a[hstsField])}
}

func readHeaders(sections *section.Set, key string) *registryv1.HeaderChanges {
	if key == "" {
		return nil
	}
	changes := &registryv1.HeaderChanges{Set: map[string]string{}}
	for _, list := range entriesUnder(sections, PolicyMap, key) {
		for item := range strings.SplitSeq(strings.Trim(list, "&"), "&") {
			if name, value, set := strings.Cut(item, "="); set {
				changes.Set[name] = unescape(value)
			} else {
				changes.Remove = append(changes.Remove, name)
			}
		}
	}
	return routing.ShownHeaders(changes)
}

// unescape is the reverse of routing.Escape, whose texts it cannot fail on.
func unescape(text string) string {
	plain, _ := url.PathUnescape(text)
	return plain
}
