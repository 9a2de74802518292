package admit

import (
	"maps"
	"slices"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/labels"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// derivation brings the derived ACLs in line with a batch. A derived ACL keeps the slots that it
// held and at first yields all others; then each slot that may have changed hands is settled.
type derivation struct {
	*txn
	unsettled map[state.Slot]bool
}

func (t *txn) derive() {
	d := &derivation{txn: t, unsettled: map[state.Slot]bool{}}
	apps := map[string]bool{}
	for _, name := range t.touchedNames(record.Acls) {
		for _, in := range []*state.State{t.base, t.State} {
			if acl := in.Acl(name.ID); acl != nil {
				for _, app := range routing.Apps(acl) {
					apps[app] = true
				}
				d.unsettleCustom(acl)
			}
		}
	}
	for _, name := range t.touchedNames(record.Apps) {
		apps[name.ID] = true
		// Labels decide in which groups the app's custom ACLs are live, and a service is not without its app.
		before, after := t.base.App(name.ID), t.App(name.ID)
		if before == nil || after == nil || !maps.Equal(before.GetLabels(), after.GetLabels()) {
			for acl := range t.AclsOf(name.ID) {
				d.unsettleCustom(acl)
			}
		}
	}
	whole := t.groupsToDerive()
	for _, group := range whole {
		d.deriveGroup(group)
	}
	// In order, so that a dry run names the same winners as the write.
	for _, app := range slices.Sorted(maps.Keys(apps)) {
		asked := labels.Read(t.App(app), t.Groups())
		for group := range t.Groups() {
			if !slices.Contains(whole, group.GetId()) {
				d.deriveApp(group.GetId(), app, asked)
			}
		}
	}
	d.settle()
}

func (d *derivation) unsettleCustom(acl *registryv1.Acl) {
	if routing.IsDerived(acl) {
		return
	}
	routes := routing.Routes(acl)
	for group := range d.Groups() {
		if !routing.Covers(acl.GetGroups(), group.GetId()) {
			continue
		}
		for _, listener := range routing.ListenerNames(group) {
			for _, route := range routes {
				if slot := (state.Slot{Group: group.GetId(), Listener: listener, Route: route}); d.HasDerivedClaim(slot) {
					d.unsettled[slot] = true
				}
			}
		}
	}
}

func (d *derivation) deriveGroup(group string) {
	for _, acl := range slices.Collect(d.DerivedAclsIn(group)) {
		// The group's selector also decides which custom ACLs stand in the way.
		d.unsettle(acl)
		if d.App(acl.GetApp()) == nil {
			d.deriveApp(group, acl.GetApp(), labels.Plan{})
		}
	}
	for app := range d.Apps() {
		d.deriveApp(group, app.GetId(), labels.Read(app, d.Groups()))
	}
}

func (d *derivation) deriveApp(group, app string, asked labels.Plan) {
	due, _ := d.Derive(d.Group(group), d.App(app), asked)
	wanted := map[string]*registryv1.Acl{}
	for _, acl := range due {
		wanted[acl.GetId()] = acl
	}
	// A route stays with its app when it passes from one of the app's ACLs to another.
	released := map[state.Slot]bool{}
	for _, old := range d.DerivedAclsOf(group, app) {
		kept := maps.Collect(state.Slots(wanted[old.GetId()]))
		for slot, yielded := range state.Slots(old) {
			if _, stays := kept[slot]; !stays && !yielded {
				released[slot] = true
			}
		}
		if wanted[old.GetId()] == nil {
			d.unsettle(old)
			d.set(record.NameOf(old), nil)
		}
	}
	for _, acl := range due {
		d.put(acl, released)
	}
}

func (d *derivation) put(acl *registryv1.Acl, released map[state.Slot]bool) {
	name := record.NameOf(acl)
	old := d.Acl(name.ID)
	acl.Source = record.SourceRegistry
	yielded := map[state.Slot]bool{}
	for slot := range state.Slots(acl) {
		// Taking a slot that nobody wants at once saves writing the ACL twice.
		holder := d.Holder(slot)
		yielded[slot] = !released[slot] && holder.GetId() != name.ID && (holder != nil || d.FirstWaiter(slot) != nil || d.CustomIn(slot) != nil)
		delete(released, slot)
	}
	acl.YieldedRoutes = yieldedRoutes(acl, yielded)
	if old != nil {
		if acl, _ = carryUnknown(acl, old).(*registryv1.Acl); SameSpec(old, acl) {
			return
		}
		d.unsettle(old)
	}
	if len(acl.GetYieldedRoutes()) > 0 {
		d.unsettle(acl)
	}
	d.set(name, acl)
}

func (d *derivation) unsettle(derived *registryv1.Acl) {
	for slot := range state.Slots(derived) {
		d.unsettled[slot] = true
	}
}

// settle gives each slot to a custom ACL if one is live in it, else to the derived ACL that has
// it, else to the first that waits for it.
func (d *derivation) settle() {
	moves := map[*registryv1.Acl]map[state.Slot]bool{}
	move := func(acl *registryv1.Acl, slot state.Slot, yields bool) {
		if moves[acl] == nil {
			moves[acl] = maps.Collect(state.Slots(acl))
		}
		moves[acl][slot] = yields
	}
	for slot := range d.unsettled {
		holder, taken := d.Holder(slot), d.CustomIn(slot) != nil
		if holder != nil && taken {
			move(holder, slot, true)
		} else if waiter := d.FirstWaiter(slot); holder == nil && !taken && waiter != nil {
			move(waiter, slot, false)
		}
	}
	for acl, yielded := range moves {
		acl = record.Shallow(acl)
		acl.YieldedRoutes = yieldedRoutes(acl, yielded)
		d.set(record.NameOf(acl), acl)
	}
}

func yieldedRoutes(acl *registryv1.Acl, yielded map[state.Slot]bool) []*registryv1.YieldedRoute {
	var routes []*registryv1.YieldedRoute
	for slot := range state.Slots(acl) {
		if yielded[slot] {
			routes = append(routes, &registryv1.YieldedRoute{Listener: slot.Listener, Host: slot.Route.Host, Path: slot.Route.Path})
		}
	}
	return routes
}
