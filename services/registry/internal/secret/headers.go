package secret

import (
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// withHeaders returns a policy with these headers: itself if it has them, and otherwise a copy.
func withHeaders(policy *registryv1.Policy, request, response *registryv1.HeaderChanges) *registryv1.Policy {
	if request == policy.GetRequestHeaders() && response == policy.GetResponseHeaders() {
		return policy
	}
	policy = record.Shallow(policy)
	policy.RequestHeaders, policy.ResponseHeaders = request, response
	return policy
}

func withPolicy(acl *registryv1.Acl, policy *registryv1.Policy) *registryv1.Acl {
	if policy == acl.GetPolicy() {
		return acl
	}
	acl = record.Shallow(acl)
	acl.Policy = policy
	return acl
}

func withDefaultPolicy(group *registryv1.ProxyGroup, policy *registryv1.Policy) *registryv1.ProxyGroup {
	if policy == group.GetDefaultAcl().GetPolicy() {
		return group
	}
	group = record.Shallow(group)
	group.DefaultAcl = record.Shallow(group.GetDefaultAcl())
	group.DefaultAcl.Policy = policy
	return group
}

func hideHeaders(policy *registryv1.Policy) *registryv1.Policy {
	return withHeaders(policy, routing.ShownHeaders(policy.GetRequestHeaders()), routing.ShownHeaders(policy.GetResponseHeaders()))
}

// RestoreHeaders is Restore for the headers of an ACL's policy.
func RestoreHeaders(acl, stored *registryv1.Acl) (restored *registryv1.Acl, unknown []string) {
	policy, unknown := restorePolicy("policy", acl.GetPolicy(), stored.GetPolicy())
	return withPolicy(acl, policy), unknown
}

// RestoreDefaultHeaders is Restore for the headers of a group's default ACL.
func RestoreDefaultHeaders(group, stored *registryv1.ProxyGroup) (restored *registryv1.ProxyGroup, unknown []string) {
	policy, unknown := restorePolicy("defaultAcl.policy", group.GetDefaultAcl().GetPolicy(), stored.GetDefaultAcl().GetPolicy())
	return withDefaultPolicy(group, policy), unknown
}

// restorePolicy keeps each value in its direction, or a mask could send to clients what is for tasks.
func restorePolicy(field string, policy, stored *registryv1.Policy) (restored *registryv1.Policy, unknown []string) {
	request, unknown := restoreChanges(field+".requestHeaders.set", policy.GetRequestHeaders(), stored.GetRequestHeaders())
	response, more := restoreChanges(field+".responseHeaders.set", policy.GetResponseHeaders(), stored.GetResponseHeaders())
	return withHeaders(policy, request, response), slices.Concat(unknown, more)
}

func restoreChanges(field string, changes, stored *registryv1.HeaderChanges) (restored *registryv1.HeaderChanges, unknown []string) {
	if !routing.HasMaskedHeader(changes) {
		return changes, nil
	}
	values, kept := routing.HeaderValues(stored), map[string]string{}
	for name := range changes.GetSet() {
		if value := values[strings.ToLower(name)]; value != nil {
			kept[name] = *value
		}
	}
	restored = record.Shallow(changes)
	restored.Set, unknown = restore(field, changes.GetSet(), kept)
	return restored, unknown
}
