package state

import (
	"iter"
	"slices"

	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// Slot is a route on one listener of one group. At most one ACL is live in it.
type Slot struct {
	Group    string
	Listener string
	Route    routing.Route
}

func (s Slot) key() string { return s.Group + " " + s.Listener + " " + routeKey(s.Route) }

// Slots yields the slots that a derived ACL asks for, and for each whether it leaves it to another.
// A derived ACL names its one group and all of its listeners.
func Slots(acl *registryv1.Acl) iter.Seq2[Slot, bool] {
	return func(yield func(Slot, bool) bool) {
		yielded := map[[3]string]bool{}
		for _, y := range acl.GetYieldedRoutes() {
			yielded[[3]string{y.GetListener(), y.GetHost(), y.GetPath()}] = true
		}
		for _, route := range routing.Routes(acl) {
			for _, listener := range acl.GetListeners() {
				slot := Slot{Group: acl.GetGroups()[0], Listener: listener, Route: route}
				if !yield(slot, yielded[[3]string{listener, route.Host, route.Path}]) {
					return
				}
			}
		}
	}
}

// Listeners returns the listeners of a group that use an ACL.
func (s *State) Listeners(group *registryv1.ProxyGroup, acl *registryv1.Acl) []string {
	return routing.ListenersOf(group, acl, s.App)
}

// CustomIn returns the custom ACL that is live in a slot, or nil.
func (s *State) CustomIn(slot Slot) *registryv1.Acl {
	group := s.Group(slot.Group)
	for acl := range s.CustomClaims(slot.Route) {
		if slices.Contains(s.Listeners(group, acl), slot.Listener) {
			return acl
		}
	}
	return nil
}

// Holder returns the derived ACL that holds a slot, or nil.
func (s *State) Holder(slot Slot) *registryv1.Acl { return s.first(&s.holders, slot) }

// FirstWaiter returns the derived ACL that is next in line for a slot, or nil.
func (s *State) FirstWaiter(slot Slot) *registryv1.Acl { return s.first(&s.waiters, slot) }

func (s *State) first(x *index, slot Slot) *registryv1.Acl {
	for acl := range lookUp[*registryv1.Acl](x, &s.acls, slot.key()) {
		return acl
	}
	return nil
}
