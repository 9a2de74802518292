package check

import (
	"maps"
	"slices"
	"time"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

const (
	policyFix       = "see docs/routing.md"
	leastPreloadAge = 365 * 24 * time.Hour
)

// checkTargets checks an ACL's app, or its split.
func (r *report) checkTargets(acl *registryv1.Acl) {
	if len(acl.GetSplit()) == 0 {
		if acl.GetApp() == "" {
			r.fail(finding.FieldRequired, "app", "it is required, and is missing or empty", "name the app that gets the requests, or give a split")
		}
		r.checkID(record.Apps, "app", acl.GetApp())
		if acl.GetSplitByClient() {
			r.fail(finding.SplitInvalid, "splitByClient", "the ACL has no split", "leave it out")
		}
		return
	}
	if acl.GetApp() != "" {
		r.fail(finding.SplitInvalid, "app", "the ACL has both an app and a split", "leave app out, and give it a share of the split")
	}
	if acl.GetBamboo() != nil {
		r.fail(finding.SplitInvalid, "split", "a service of Bamboo's has one app", "leave bamboo out")
	}
	shares, total := routing.Shares(acl), uint32(0)
	for i, share := range shares {
		field := item("split", i)
		r.checkID(record.Apps, field+".app", share.App)
		r.checkPortReference(field+".port", acl.GetSplit()[i].GetPort())
		if slices.ContainsFunc(shares[:i], func(s routing.Share) bool { return s.App == share.App && s.Port == share.Port }) {
			r.fail(finding.SplitInvalid, field+".app", quote(share.App)+" has an earlier share with the same port", "add the two weights up in one share")
		}
		total += share.Weight
	}
	if total == 0 {
		r.fail(finding.SplitInvalid, "split", "every weight is 0 or missing, so no app would get the requests", "give at least one share a weight")
	}
}

// checkPolicy checks the policy of an ACL, whose fields stand under a prefix.
func (r *report) checkPolicy(prefix string, acl *registryv1.Acl) {
	for _, fault := range routing.CheckPolicy(acl) {
		r.fail(finding.PolicyInvalid, prefix+fault.Field, fault.Err.Error(), policyFix)
	}
	policy := acl.GetPolicy()
	if policy.GetRateLimit() != nil && !routing.Private(policy) && routing.MatchesSpelling(acl) {
		r.warn(finding.PolicyDoubtful, prefix+"expression", "it matches the URL as it is spelled, so another spelling gets round the rate limit", "use hosts and paths")
	}
	if hsts := policy.GetHsts(); hsts.GetPreload() && (!hsts.GetIncludeSubdomains() || hsts.GetMaxAge() != nil && hsts.GetMaxAge().AsDuration() < leastPreloadAge) {
		r.warn(finding.PolicyDoubtful, prefix+"policy.hsts.preload", "browsers' makers take a host only with its subdomains, and for a year or more",
			"set includeSubdomains, and a maxAge of at least 8760h")
	}
}

// checkDefaultPolicy stands constant texts in for the templates, as far as a policy depends on them.
func (r *report) checkDefaultPolicy(spec *registryv1.DefaultAcl) {
	if spec.GetPolicy().GetBasicAuth() != nil {
		r.fail(finding.PolicyInvalid, "defaultAcl.policy.basicAuth", "a default ACL cannot have users", "write a custom ACL for each app that needs them")
		return
	}
	acl := &registryv1.Acl{Hosts: spec.GetHosts(), Expression: spec.GetExpression(), Policy: spec.GetPolicy()}
	for _, path := range spec.GetPaths() {
		if !isConstant(path) {
			path = "/"
		}
		acl.Paths = append(acl.Paths, path)
	}
	r.checkPolicy("defaultAcl.", acl)
	shown := routing.ShownHeaders(spec.GetPolicy().GetRequestHeaders()).GetSet()
	for _, name := range slices.Sorted(maps.Keys(shown)) {
		if shown[name] == routing.Mask {
			r.warn(finding.PolicyDoubtful, entry("defaultAcl.policy.requestHeaders.set", name),
				"replies mask this credential, but every app with the default ACL is sent it, so whoever may add an app to the group can read it",
				"unless that is meant, set it in custom ACLs for the apps that need it")
		}
	}
}
