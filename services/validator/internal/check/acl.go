package check

import (
	"fmt"
	"slices"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/validator/internal/expression"
)

func (r *report) checkAcl(acl *registryv1.Acl) {
	const derivedFix = "derived ACLs belong to the registry: to replace one, write a custom ACL for its app under an id of your own, without origin"
	if routing.IsDerived(acl) {
		r.fail(finding.RecordDerived, "id", fmt.Sprintf("ids that start with %q are reserved for derived ACLs", record.ReservedPrefix), derivedFix)
	}
	r.checkID(record.Acls, "id", acl.GetId())
	if origin := acl.GetOrigin(); origin != registryv1.Acl_ORIGIN_UNSPECIFIED && origin != registryv1.Acl_ORIGIN_CUSTOM {
		r.fail(finding.RecordDerived, "origin", "only custom ACLs can be written, and this one is "+origin.String(), derivedFix)
	}
	r.checkTargets(acl)
	r.checkPortReference("port", acl.GetPort())
	for i, group := range acl.GetGroups() {
		r.checkID(record.Groups, item("groups", i), group)
	}
	for i, listener := range acl.GetListeners() {
		r.checkName(item("listeners", i), listener)
	}
	r.checkRoutes(acl)
	r.checkPolicy("", acl)
}

func (r *report) checkRoutes(acl *registryv1.Acl) {
	for i, host := range acl.GetHosts() {
		r.failText(routing.CheckHost(host), finding.HostInvalid, item("hosts", i), host, "a valid host", "give a name such as shop.example.com or *.example.com")
	}
	for i, path := range acl.GetPaths() {
		r.failText(routing.CheckPath(path), finding.PathInvalid, item("paths", i), path, "a valid path", "give a prefix such as /api, without a query, and percent-encode other characters")
	}
	hosts, raw := routing.Match(acl)
	if len(hosts) == 0 && len(acl.GetPaths()) == 0 && raw == "" {
		r.fail(finding.AclEmpty, "hosts", "the ACL has no hosts, no paths and no expression", `give at least one; paths: ["/"] matches every request`)
		return
	}
	if routes := max(1, len(hosts)) * max(1, len(acl.GetPaths())); routes > routing.MaxRoutes {
		r.fail(finding.LimitExceeded, "paths", fmt.Sprintf("hosts times paths make %d routes, and the most is %d", routes, routing.MaxRoutes), "split the ACL")
	}
	if raw != "" {
		if !r.failed("expression") {
			r.trial = &trial{field: "expression", candidates: []candidate{standalone(raw)}}
		}
		return
	}
	if acl.GetPriority() != 0 {
		r.warn(finding.PriorityIgnored, "priority", "this ACL is routed by hosts and paths, where the most exact route wins whatever its priority", "leave it out")
	}
	if i := slices.IndexFunc(hosts, expression.IsOperator); i >= 0 && len(acl.GetHosts()) == 0 {
		r.warn(finding.ExpressionMisleading, "expression", quote(hosts[i])+" is taken as one more host, not as an operator", "list the hosts with only spaces between them")
	}
}
