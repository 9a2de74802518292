package admit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/labels"
)

// groupsToDerive returns the groups in which a batch may change every app's derived ACLs.
func (t *txn) groupsToDerive() (ids []string) {
	for _, name := range t.touchedNames(record.Groups) {
		ids = append(ids, name.ID)
	}
	cameOrWent := (t.base.Group(labels.UsualBalancer) == nil) != (t.Group(labels.UsualBalancer) == nil)
	if cameOrWent && !slices.Contains(ids, labels.StandInGroup) {
		ids = append(ids, labels.StandInGroup)
	}
	return ids
}

// placeServicePorts keeps the TCP ports that orchestrators' labels ask for in the groups that those name.
func (t *txn) placeServicePorts() {
	var apps []*registryv1.App
	if len(t.touchedNames(record.Groups)) > 0 {
		apps = slices.Collect(t.Apps())
	} else if !t.fromAPI() {
		// The source may have planned its batch before a group changed.
		for _, name := range t.touchedNames(record.Apps) {
			apps = append(apps, t.App(name.ID))
		}
	}
	for _, app := range apps {
		if app.GetSource() == record.SourceAPI {
			continue
		}
		if placed := labels.Read(app, t.Groups()).Placed(); placed != nil {
			t.set(record.NameOf(app), placed)
		}
	}
}

// checkWaiting judges the routes that an app's labels newly ask for, and that no group has yet.
// Otherwise an admin who adds a group, or deletes a custom ACL, would let them in unchecked.
func (t *turf) checkWaiting(name record.Name) {
	type wish struct {
		routing.Route
		groups string
	}
	asked := labels.Read(t.App(name.ID), t.Groups()).Asked()
	if len(asked) == 0 {
		return
	}
	derived, had := map[routing.Route]bool{}, map[wish]bool{}
	for group := range t.Groups() {
		for _, acl := range t.DerivedAclsOf(group.GetId(), name.ID) {
			for _, route := range routing.Routes(acl) {
				derived[route] = derived[route] || acl.GetOrigin() == registryv1.Acl_ORIGIN_LABEL
			}
		}
	}
	for _, acl := range labels.Read(t.base.App(name.ID), t.base.Groups()).Asked() {
		for _, route := range routing.Routes(acl) {
			had[wish{route, strings.Join(acl.GetGroups(), " ")}] = true
		}
	}
	for _, acl := range asked {
		for _, route := range routing.Routes(acl) {
			if derived[route] || had[wish{route, strings.Join(acl.GetGroups(), " ")}] {
				continue
			}
			if cause := cmp.Or(t.objection(acl, route), t.spellingObjection(acl, route)); cause != "" {
				t.refuse(finding.RouteForbidden, name, "labels", "in what the labels ask for, "+cause, "use a host of your own, or have an admin write the labels")
				return
			}
		}
	}
}
