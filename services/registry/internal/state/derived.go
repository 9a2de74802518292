package state

import (
	"iter"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// DerivedAclsIn yields the derived ACLs of a group.
func (s *State) DerivedAclsIn(group string) iter.Seq[*registryv1.Acl] {
	return s.aclsFrom(record.DefaultAclID(group, "/"), strings.TrimSuffix(record.LabelAclID(group, "", ""), record.ReservedPrefix))
}

// DerivedAclsOf returns the derived ACLs of an app in a group.
func (s *State) DerivedAclsOf(group, app string) []*registryv1.Acl {
	acls := slices.Collect(s.aclsFrom(record.LabelAclID(group, app, "")))
	if acl := s.Acl(record.DefaultAclID(group, app)); acl != nil {
		acls = append(acls, acl)
	}
	return acls
}

// aclsFrom yields the ACLs whose ids have one of some prefixes.
func (s *State) aclsFrom(prefixes ...string) iter.Seq[*registryv1.Acl] {
	return func(yield func(*registryv1.Acl) bool) {
		for _, prefix := range prefixes {
			for acl := range ascend[*registryv1.Acl](&s.acls, prefix) {
				if !strings.HasPrefix(acl.GetId(), prefix) {
					break
				}
				if !yield(acl) {
					return
				}
			}
		}
	}
}

// HasDerivedClaim reports whether a derived ACL holds a slot or waits for it.
func (s *State) HasDerivedClaim(slot Slot) bool {
	return s.Holder(slot) != nil || s.FirstWaiter(slot) != nil
}
