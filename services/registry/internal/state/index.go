package state

import (
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"strings"

	"github.com/rattan-dev/rattan/internal/firewall"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	"github.com/rattan-dev/rattan/internal/tree"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// separator is in no id, host or path.
const separator = "\x00"

// index relates keys to the ids of records.
type index struct{ entries tree.Map[string, struct{}] }

func (x *index) copy() index { return index{entries: tree.Copy(&x.entries)} }

func (x *index) set(key, id string, present bool) {
	if present {
		tree.Open(&x.entries).Set(key+separator+id, struct{}{})
	} else {
		tree.Open(&x.entries).Delete(key + separator + id)
	}
}

//go:noinline
func (x *index) ascend(from string, yield func(string, struct{}) bool) {
	tree.Open(&x.entries).Ascend(from, yield)
}

// lookUp yields, in the order of their ids, the records that an index has under a key.
func lookUp[M record.Message](x *index, t *table, key string) iter.Seq[M] {
	prefix := key + separator
	return func(yield func(M) bool) {
		x.ascend(prefix, func(entry string, _ struct{}) bool {
			id, ok := strings.CutPrefix(entry, prefix)
			return ok && yield(get[M](t, id))
		})
	}
}

func routeKey(route routing.Route) string {
	expression := ""
	if route.Expression != "" {
		// One long expression may stand in thousands of routes.
		sum := sha256.Sum256([]byte(route.Expression))
		expression = hex.EncodeToString(sum[:16])
	}
	return route.Host + route.Path + " " + expression
}

func (s *State) reindex(old, current record.Message) {
	if before, ok := old.(*registryv1.Task); ok {
		if after, ok := current.(*registryv1.Task); ok && before.GetApp() == after.GetApp() {
			return
		}
	}
	s.index(old, false)
	s.index(current, true)
}

func (s *State) index(m record.Message, present bool) {
	switch m := m.(type) {
	case *registryv1.App:
		change := -1
		if present {
			change = 1
		}
		tree.Open(&s.appsBySource).Set(m.GetSource(), s.AppsFrom(m.GetSource())+change)
		s.indexPorts(m, present)
	case *registryv1.Task:
		s.tasksByApp.set(m.GetApp(), m.GetId(), present)
	case *registryv1.Acl:
		for _, app := range routing.Apps(m) {
			s.aclsByApp.set(app, m.GetId(), present)
		}
		s.indexRoutes(m, present)
		s.indexUses(m, present)
	case *registryv1.Certificate:
		if s.Certificates.Set(m.GetId(), nil); present {
			s.Certificates.Set(m.GetId(), m)
		}
	case *registryv1.Firewall:
		if tree.Open(&s.walls).Delete(m.GetId()); present {
			tree.Open(&s.walls).Set(m.GetId(), firewall.New(m))
		}
	case *registryv1.Hold:
		s.holdsByRecord.set(m.GetRecord(), m.GetId(), present)
	case *registryv1.ProxyGroup:
		tree.Open(&s.defaultAcls).Delete(m.GetId())
		if present && m.GetDefaultAcl() != nil {
			// Derive reports one that does not parse.
			if parsed, err := routing.ParseDefaultAcl(m); err == nil {
				tree.Open(&s.defaultAcls).Set(m.GetId(), parsed)
			}
		}
	}
}

func (s *State) indexRoutes(acl *registryv1.Acl, present bool) {
	if !routing.IsDerived(acl) {
		for _, route := range routing.Routes(acl) {
			s.customClaims.set(routeKey(route), acl.GetId(), present)
		}
		return
	}
	for slot, yielded := range Slots(acl) {
		if yielded {
			s.waiters.set(slot.key(), acl.GetId(), present)
		} else {
			s.holders.set(slot.key(), acl.GetId(), present)
		}
	}
}

// TasksOf yields the tasks of an app.
func (s *State) TasksOf(app string) iter.Seq[*registryv1.Task] {
	return lookUp[*registryv1.Task](&s.tasksByApp, &s.tasks, app)
}

// AclsOf yields the ACLs that point to an app.
func (s *State) AclsOf(app string) iter.Seq[*registryv1.Acl] {
	return lookUp[*registryv1.Acl](&s.aclsByApp, &s.acls, app)
}

// HoldsOf yields the holds on a record's sections.
func (s *State) HoldsOf(name record.Name) iter.Seq[*registryv1.Hold] {
	return lookUp[*registryv1.Hold](&s.holdsByRecord, &s.holds, name.String())
}

// CustomClaims yields the custom ACLs that claim a route, in whichever group.
func (s *State) CustomClaims(route routing.Route) iter.Seq[*registryv1.Acl] {
	return lookUp[*registryv1.Acl](&s.customClaims, &s.acls, routeKey(route))
}
