package admit

import (
	"slices"

	"github.com/rattan-dev/rattan/internal/record"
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
