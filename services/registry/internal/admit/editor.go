package admit

import (
	"fmt"
	"slices"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// checkEditorsRecords comes first, and refuses even a put that would change nothing: that it is
// taken would tell an editor that it had guessed another's masked value.
func (t *txn) checkEditorsRecords() {
	if t.batch.Editor == nil {
		return
	}
	for _, put := range t.batch.Puts {
		t.checkEditable(record.NameOf(put.Record), put.Record)
	}
	for _, d := range t.batch.Deletes {
		t.checkEditable(d.Name, nil)
	}
}

func (t *txn) checkEditable(name record.Name, written record.Message) {
	const fix = "leave it out, or have an admin write it"
	if !slices.Contains([]record.Kind{record.Apps, record.Tasks, record.Acls}, name.Kind) {
		t.refuse(finding.RecordForbidden, name, "", "an editor may write only apps, tasks and ACLs", fix)
		return
	}
	if name.Kind == record.Apps && !t.ownsApp(name.ID) {
		t.refuse(finding.RecordForbidden, name, "id", "the credential is only for the apps under "+t.batch.Editor.Prefix, fix)
		return
	}
	for _, app := range slices.Concat(appsOf(t.base.Get(name)), appsOf(written)) {
		if !t.ownsApp(app) {
			message := fmt.Sprintf("it is for the app %.255q, and the credential is only for those under %s", app, t.batch.Editor.Prefix)
			t.refuse(finding.RecordForbidden, name, "app", message, fix)
			return
		}
	}
}

func (t *txn) ownsApp(id string) bool {
	return t.batch.Editor.Prefix == "" || id != "" && record.Under(id, t.batch.Editor.Prefix)
}

// checkEditorsRoutes comes last, and looks at what the batch has led to, not at what it names. So
// it sees a default ACL that an env value made or that a delete brought back, and an ACL that a
// label took into another group.
func (t *txn) checkEditorsRoutes() {
	if t.batch.Editor == nil || t.batch.Editor.Prefix == "" {
		return
	}
	ids := []string{}
	for _, name := range t.touchedNames(record.Acls) {
		ids = append(ids, name.ID)
	}
	for _, name := range t.touchedNames(record.Apps) {
		for acl := range t.AclsOf(name.ID) {
			ids = append(ids, acl.GetId())
		}
	}
	slices.Sort(ids)
	turf := &turf{txn: t, rivals: map[string]*registryv1.Acl{}}
	for _, id := range slices.Compact(ids) {
		// Another's derived ACL changes when it takes over a route that the editor has left.
		if acl := t.Acl(id); acl != nil && slices.ContainsFunc(appsOf(acl), t.ownsApp) {
			turf.check(acl)
		}
	}
	for _, name := range t.touchedNames(record.Apps) {
		turf.checkWaiting(name)
	}
}
