package admit

import (
	"fmt"
	"slices"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// checkTemplates refuses an API write that brings a split or a policy into a group with a template,
// which could not carry it out. Where an orchestrator brings one there, the renderer withholds it.
func (t *txn) checkTemplates() {
	if !t.fromAPI() {
		return
	}
	for group := range t.Groups() {
		if group.GetTemplate() == "" {
			continue
		}
		for _, acl := range t.aclsEntering(group) {
			if routing.IsPlain(acl) || routing.IsDerived(acl) || len(t.Listeners(group, acl)) == 0 || t.hadInTemplate(group.GetId(), acl) {
				continue
			}
			field := "policy"
			if len(acl.GetSplit()) > 0 {
				field = "split"
			}
			t.refuse(finding.TemplateAclUnused, record.NameOf(acl), field,
				fmt.Sprintf("the ACL would be live in the group %s, whose template cannot carry out a %s", group.GetId(), field),
				"limit the ACL to other groups, or keep its app out of that one", record.NameOf(group).String())
		}
	}
}

// aclsEntering returns the ACLs that the batch may have made live in a group, each once.
func (t *txn) aclsEntering(group *registryv1.ProxyGroup) (acls []*registryv1.Acl) {
	var ids []string
	if t.touched[record.NameOf(group)] {
		for m := range t.From(record.Acls, "") {
			ids = append(ids, m.GetId())
		}
	}
	for _, name := range t.touchedNames(record.Acls) {
		ids = append(ids, name.ID)
	}
	for _, name := range t.touchedNames(record.Apps) {
		for acl := range t.AclsOf(name.ID) {
			ids = append(ids, acl.GetId())
		}
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if acl := t.Acl(id); acl != nil {
			acls = append(acls, acl)
		}
	}
	return acls
}

// hadInTemplate keeps what an orchestrator has caused from blocking other writes.
func (t *txn) hadInTemplate(group string, acl *registryv1.Acl) bool {
	before := t.base.Acl(acl.GetId())
	return before != nil && !routing.IsPlain(before) && t.base.Group(group).GetTemplate() != "" && len(t.base.Listeners(t.base.Group(group), before)) > 0
}
