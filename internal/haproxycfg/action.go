package haproxycfg

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// The fields of an Action. HAProxy counts them from 1.
const (
	markField     = iota // "policy"
	targetsField         // "BACKEND", or "BACKEND+WEIGHT+FROM+TO" for each share, the heaviest first
	byClientField        // "by-client"
	sourcesField         // what the keys of the allowed ranges start with
	httpsField           // "https"
	rateField            // "REQUESTS+SECONDS+COUNTER+client", or "+shared"
	authField            // "USERS+REALM", where USERS is what the users' keys start with
	rewriteField         // "rewrite+DEPTH", and "+redirects"; DEPTH is that of the route as tasks see it
	fromField
	toField
	requestField  // the key of the changes to the request's headers
	responseField // the same for the response
	hstsField     // the header's value
	actionFields
)

const (
	actionMark = "policy"
	// draws is how many equal parts a split is made of. A client keeps its draw as weights shift.
	draws       = 1_000_000
	shareFields = 4
	maxShares   = 8
	// noBackend is none, and so answers 503.
	noBackend = "none"

	defaultRealm  = "Restricted"
	defaultMaxAge = 365 * 24 * time.Hour
)

// Action is a route's split and policy. It stands in a map in place of a backend's name, so a route
// and its restriction change in one command. Lists are entries of their own, under keys that are
// made from their content; where one is missing, requests are refused.
type Action [actionFields]string

// String spells the action as a map's value.
func (a Action) String() string { return strings.Join(a[:], "|") }

// ParseAction reads a map's value, and is false for any that is no action.
func ParseAction(value string) (Action, bool) {
	if !strings.HasPrefix(value, actionMark+"|") || strings.Count(value, "|") != actionFields-1 {
		return Action{}, false
	}
	return Action(strings.Split(value, "|")), true
}

// Restricts reports whether a map's value is an action that turns some requests away.
func Restricts(value string) bool {
	a, _ := ParseAction(value)
	return a[sourcesField]+a[rateField]+a[authField] != "" || a[targetsField] == noBackend
}

// Target is a backend of an action. Its weight is 0 unless it shares the requests with others.
type Target struct {
	Backend string
	Weight  uint32
}

// Targets returns the backends that get requests, the heaviest first.
func (a Action) Targets() []Target {
	if a[targetsField] == noBackend {
		return nil
	}
	var targets []Target
	for share := range slices.Chunk(strings.Split(a[targetsField], "+"), shareFields) {
		weight, _ := strconv.ParseUint(share[min(1, len(share)-1)], 10, 32)
		targets = append(targets, Target{Backend: share[0], Weight: uint32(weight)})
	}
	return targets
}

// Policies is routing.PolicyNames for the policy that the action was made from.
func (a Action) Policies() []string {
	var names []string
	for _, step := range [][2]string{
		{"sources", a[sourcesField]}, {"https", a[httpsField]}, {"rate", a[rateField]}, {"auth", a[authField]},
		{"rewrite", a[rewriteField]}, {"headers", a[requestField] + a[responseField]}, {"hsts", a[hstsField]},
	} {
		if step[1] != "" {
			names = append(names, step[0])
		}
	}
	return names
}

// closed is the action that answers 503.
func closed() Action { return Action{markField: actionMark, targetsField: noBackend} }

// actionOf returns all of an ACL's action that is the same on each of its routes, and the
// changes to headers that it refers to. A policy that cannot be carried out closes the routes.
func actionOf(acl *registryv1.Acl, lookup routing.AppLookup) (Action, []headerEntry) {
	if len(routing.CheckPolicy(acl)) > 0 {
		return closed(), nil
	}
	policy, headers := acl.GetPolicy(), headerEntries(acl)
	a := Action{markField: actionMark, targetsField: targets(acl, lookup), sourcesField: sourcesKey(policy)}
	for _, e := range headers {
		a[e.field] = e.key
	}
	if acl.GetSplitByClient() {
		a[byClientField] = "by-client"
	}
	if policy.GetRedirectToHttps() {
		a[httpsField] = "https"
	}
	if limit := policy.GetRateLimit(); limit != nil {
		scope := "client"
		if limit.GetShared() {
			scope = "shared"
		}
		a[rateField] = fmt.Sprintf("%d+%.0f+%s+%s", limit.GetRequests(), routing.RatePeriod(limit).Seconds(), digest(acl.GetId()), scope)
	}
	if auth := policy.GetBasicAuth(); auth != nil {
		a[authField] = usersKey(acl) + "+" + routing.Escape(cmp.Or(auth.GetRealm(), defaultRealm))
	}
	if hsts := policy.GetHsts(); hsts != nil {
		a[hstsField] = routing.Escape(hstsValue(hsts))
	}
	return a, headers
}

// on adds what depends on the route.
func (a Action) on(route routing.Route, policy *registryv1.Policy) Action {
	if policy.GetRewrite() == nil || a == closed() {
		return a
	}
	rewrite := routing.RewriteOn(policy, route)
	a[rewriteField], a[fromField], a[toField] = "rewrite+"+depthOf(routing.TaskPath(policy, route)), rewrite.From, rewrite.To
	if policy.GetRewrite().GetRedirects() {
		a[rewriteField] += "+redirects"
	}
	return a
}

func backendOf(share routing.Share, lookup routing.AppLookup) string {
	port := share.Port
	if index, ok := routing.PortIndex(lookup(share.App), port); ok {
		port = strconv.Itoa(index)
	}
	return BackendName(share.App, port)
}

// targets gives out the draws in the order of the split, so that a shift moves as few clients as it can.
func targets(acl *registryv1.Acl, lookup routing.AppLookup) string {
	shares := slices.DeleteFunc(routing.Shares(acl), func(s routing.Share) bool { return s.Weight == 0 })
	switch len(shares) {
	case 0:
		return noBackend
	case 1:
		return backendOf(shares[0], lookup)
	}
	var total, before uint64
	for _, share := range shares {
		total += uint64(share.Weight)
	}
	spelled := map[routing.Share]string{}
	for _, share := range shares {
		after := before + uint64(share.Weight)
		spelled[share] = fmt.Sprintf("%s+%d+%d+%d", backendOf(share, lookup), share.Weight, before*draws/total, after*draws/total)
		before = after
	}
	slices.SortStableFunc(shares, func(a, b routing.Share) int { return cmp.Compare(b.Weight, a.Weight) })
	parts := make([]string, len(shares))
	for i, share := range shares {
		parts[i] = spelled[share]
	}
	return strings.Join(parts, "+")
}

func hstsValue(hsts *registryv1.Hsts) string {
	age := defaultMaxAge
	if hsts.GetMaxAge() != nil {
		age = hsts.GetMaxAge().AsDuration()
	}
	value := fmt.Sprintf("max-age=%d", age/time.Second)
	if hsts.GetIncludeSubdomains() {
		value += "; includeSubDomains"
	}
	if hsts.GetPreload() {
		value += "; preload"
	}
	return value
}

// digest names some content. It is long enough that nobody can make up other content for the name.
func digest(parts ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(parts, "\n"))))
}
