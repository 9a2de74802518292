package admit

import (
	"slices"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// appsOf returns the apps that a task or an ACL points to.
func appsOf(m record.Message) []string {
	switch m := m.(type) {
	case *registryv1.Acl:
		return routing.Apps(m)
	case *registryv1.Task:
		return []string{m.GetApp()}
	}
	return nil
}

// ownsAcl reports whether all the apps of an ACL are the editor's.
func (t *txn) ownsAcl(acl *registryv1.Acl) bool {
	return !slices.ContainsFunc(routing.Apps(acl), func(app string) bool { return !t.ownsApp(app) })
}

// withoutApp returns what is left of an ACL when one of its apps goes, or nil if that would send
// nothing anywhere. So deleting a canary does not take the route from the others.
func withoutApp(acl *registryv1.Acl, app string) record.Message {
	split := slices.DeleteFunc(slices.Clone(acl.GetSplit()), func(s *registryv1.Share) bool { return s.GetApp() == app })
	if !slices.ContainsFunc(split, func(s *registryv1.Share) bool { return s.GetWeight() > 0 }) {
		return nil
	}
	acl = record.Shallow(acl)
	acl.Split = split
	return acl
}
