package admit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rattan-dev/rattan/internal/credential"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/secret"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// Normalize gives a record that has just arrived the one spelling that is stored, in place.
func Normalize(m record.Message) {
	switch m := m.(type) {
	case *registryv1.App:
		m.Id, m.Status, m.YieldedPorts = record.AppID(m.GetId()), nil, nil
	case *registryv1.Task:
		m.App, m.Status = record.AppID(m.GetApp()), nil
		if m.GetState() == registryv1.Task_STATE_UNSPECIFIED {
			m.State = registryv1.Task_STATE_RUNNING
		}
	case *registryv1.Acl:
		m.App, m.Status, m.YieldedRoutes = record.AppID(m.GetApp()), nil, nil
		for _, share := range m.GetSplit() {
			share.App = record.AppID(share.GetApp())
		}
		if m.GetOrigin() == registryv1.Acl_ORIGIN_UNSPECIFIED {
			m.Origin = registryv1.Acl_ORIGIN_CUSTOM
		}
	case *registryv1.Certificate:
		normalizeCertificate(m)
	case *registryv1.Ensemble:
		m.Status = nil
	case *registryv1.Firewall:
		m.Status = nil
	case *registryv1.ProxyGroup:
		m.Status = nil
	}
}

func (t *txn) checkRepeats() {
	seen := make(map[record.Name]bool, len(t.batch.Puts))
	check := func(name record.Name) {
		// The validator has something better to say about records without an id.
		if seen[name] && name.ID != "" {
			t.refuse(finding.RecordRepeated, name, "id", "the record is named twice in one apply", "keep one, or give them different ids")
		}
		seen[name] = true
	}
	for _, put := range t.batch.Puts {
		check(record.NameOf(put.Record))
	}
	for _, d := range t.batch.Deletes {
		check(d.Name)
	}
}

func (t *txn) write() {
	for _, d := range t.batch.Deletes {
		t.delete(d)
	}
	for _, put := range t.batch.Puts {
		name := record.NameOf(put.Record)
		r, ok := put.Record.(state.Resource)
		if !ok {
			t.set(name, put.Record)
			continue
		}
		if r = t.admitted(name, r, put); r != nil {
			r = state.WithFindings(r, put.Findings)
			state.SetField(r, "source", protoreflect.ValueOfString(t.batch.Source))
			t.set(name, r)
		}
	}
}

// admitted returns the record to store, or nil if the put is refused or changes nothing.
func (t *txn) admitted(name record.Name, r state.Resource, put Put) state.Resource {
	stored := t.Resource(name)
	if put.CreateOnly && stored != nil {
		t.refuse(finding.RecordExists, name, "id", "the record exists", "choose another id, or replace it")
		return nil
	}
	if !t.checkEtag(name, stored, r.GetEtag()) {
		return nil
	}
	if !t.fromAPI() {
		if !t.checkOwner(name, stored) {
			return nil
		}
		return carryUnknown(r, stored)
	}
	if hasUnknown(r.ProtoReflect()) && (stored == nil || !hasUnknown(stored.ProtoReflect())) {
		t.refuse(finding.FieldUnknown, name, "", "the record has a field that this registry does not know", "upgrade the registry, or leave the field out")
		return nil
	}
	refused := len(t.refusals)
	r = carryUnknown(record.Without(t.unmasked(name, r), "detail"), stored)
	switch {
	case len(t.refusals) > refused:
	case stored != nil && SameSpec(record.Without(stored, "yielded_routes", "detail"), r):
		// So that all that a list returns can be applied again, whoever owns it.
	case !t.checkOwner(name, stored):
	case claimsOutputOnly(r):
		t.refuse(finding.FieldInvalid, name, "bamboo", "only the registry sets stored and refused, and unusualId where there is an app", "leave them out")
	case finding.HasError(put.Findings):
		for _, f := range put.Findings {
			if finding.IsError(f) {
				t.refusals = append(t.refusals, f)
			}
		}
	default:
		return r
	}
	return nil
}

func claimsOutputOnly(r state.Resource) bool {
	acl, _ := r.(*registryv1.Acl)
	details := acl.GetBamboo()
	return details.GetStored() != nil || details.GetRefused() || details.GetUnusualId() != "" && acl.GetApp() != ""
}

func (t *txn) unmasked(name record.Name, r state.Resource) state.Resource {
	switch r := r.(type) {
	case *registryv1.App:
		app, unknown := secret.Restore(r, t.App(name.ID))
		t.checkRestored(name, r, app, unknown)
		return app
	case *registryv1.Acl:
		acl, unknown := secret.RestoreUsers(r, t.Acl(name.ID))
		for _, field := range unknown {
			t.refuse(finding.MaskedValueNotStored, name, field, "the user has no password, and none is stored for that name to keep", "give a password or a passwordHash")
		}
		acl, unknown = secret.RestoreHeaders(acl, t.Acl(name.ID))
		t.checkRestored(name, r, acl, unknown)
		t.checkRestoredHeaders(name, "", r.GetPolicy(), acl.GetPolicy())
		return acl
	case *registryv1.Certificate:
		return t.wholeCertificate(name, r)
	case *registryv1.Ensemble:
		ensemble, unknown := secret.RestoreSettings(r, t.Ensemble(name.ID))
		t.checkRestored(name, r, ensemble, unknown)
		return ensemble
	case *registryv1.ProxyGroup:
		// Renderers see labels as every client does, and must select the apps that the registry selects.
		labels := r.GetApps().GetLabels()
		for _, key := range slices.Sorted(maps.Keys(labels)) {
			if credential.Looks(key, labels[key]) || labels[key] == secret.Mask {
				t.refuse(finding.SelectorMasked, name, "apps.labels."+key, "the label looks like a credential, so its value is masked", "select by a label with another name")
			}
		}
		group, unknown := secret.RestoreDefaultHeaders(r, t.Group(name.ID))
		t.checkRestored(name, r, group, unknown)
		t.checkRestoredHeaders(name, "defaultAcl.", r.GetDefaultAcl().GetPolicy(), group.GetDefaultAcl().GetPolicy())
		return group
	}
	return r
}

func (t *txn) checkRestored(name record.Name, r, restored state.Resource, unknown []string) {
	for _, field := range unknown {
		t.refuse(finding.MaskedValueNotStored, name, field, "the value is a mask, and no value is stored for it to keep", "give the real value")
	}
	if size := proto.Size(restored); size > record.MaxSize && proto.Size(r) <= record.MaxSize {
		t.refuse(finding.LimitExceeded, name, "", fmt.Sprintf("with its masked values the record has %d bytes; the limit is %d", size, record.MaxSize), "remove some values")
	}
}

// checkRestoredHeaders holds the limit that the validator, which saw only masks, could not.
func (t *txn) checkRestoredHeaders(name record.Name, prefix string, sent, restored *registryv1.Policy) {
	check := func(field string, sent, restored *registryv1.HeaderChanges) {
		if sent != restored && routing.HeaderBytes(restored) > routing.MaxHeaderBytes && routing.HeaderBytes(sent) <= routing.MaxHeaderBytes {
			t.refuse(finding.PolicyInvalid, name, prefix+field,
				fmt.Sprintf("with the masked values, its names and values take over %d bytes once percent-encoded", routing.MaxHeaderBytes), "remove some headers")
		}
	}
	check("policy.requestHeaders", sent.GetRequestHeaders(), restored.GetRequestHeaders())
	check("policy.responseHeaders", sent.GetResponseHeaders(), restored.GetResponseHeaders())
}

func (t *txn) checkEtag(name record.Name, stored state.Resource, etag string) bool {
	switch {
	case etag == "" || stored != nil && stored.GetEtag() == etag:
		return true
	case stored == nil:
		t.refuse(finding.EtagStale, name, "etag", "the write has an etag, but the record does not exist", "leave the etag out to create it")
	default:
		message := fmt.Sprintf("the record has changed since this etag was read, last at revision %d", stored.GetRevision())
		t.refuse(finding.EtagStale, name, "etag", message, "read it again, or leave the etag out to overwrite it")
	}
	return false
}

func (t *txn) checkOwner(name record.Name, stored state.Resource) bool {
	switch {
	case stored == nil || stored.GetSource() == t.batch.Source:
		return true
	case isDerived(name):
		t.refuse(finding.RecordDerived, name, "id", "the registry derives this ACL from its group's default ACL or its app's labels",
			"write a custom ACL for the app, which replaces it, or change the group's defaultAcl or the labels")
	default:
		t.refuse(finding.RecordOwned, name, "id", "the record belongs to the source "+stored.GetSource(), "change it there")
	}
	return false
}

func isDerived(name record.Name) bool {
	return name.Kind == record.Acls && strings.HasPrefix(name.ID, record.ReservedPrefix)
}

func (t *txn) delete(d Delete) {
	if t.Get(d.Name) == nil {
		return
	}
	stored := t.Resource(d.Name)
	forced := d.Force && (d.Name.Kind == record.Apps || d.Name.Kind == record.Tasks)
	if t.checkEtag(d.Name, stored, d.Etag) && (forced || t.checkOwner(d.Name, stored)) {
		t.set(d.Name, nil)
	}
}

// deleteDependents runs after the puts, which may have moved tasks and ACLs to other apps.
func (t *txn) deleteDependents() {
	trimmed := map[record.Name]bool{}
	for _, d := range t.batch.Deletes {
		if d.Name.Kind != record.Apps || t.base.Get(d.Name) == nil {
			continue
		}
		// What people wrote outlives an app that its orchestrator drops, and works again if that returns.
		for _, task := range slices.Collect(t.TasksOf(d.Name.ID)) {
			if name := record.NameOf(task); !t.touched[name] && (t.fromAPI() || task.GetSource() == t.batch.Source) {
				t.set(name, nil)
			}
		}
		if t.fromAPI() {
			t.deleteCustomAcls(d, trimmed)
		}
	}
}

// deleteCustomAcls notes in trimmed the ACLs that it changes, which the batch itself has not written.
func (t *txn) deleteCustomAcls(app Delete, trimmed map[record.Name]bool) {
	var users []string
	for _, acl := range slices.Collect(t.AclsOf(app.Name.ID)) {
		switch name := record.NameOf(acl); {
		case routing.IsDerived(acl):
		case app.Force && (!t.touched[name] || trimmed[name]) && (t.batch.Editor == nil || t.ownsAcl(acl)):
			trimmed[name] = true
			t.set(name, withoutApp(acl, app.Name.ID))
		default:
			users = append(users, name.String())
		}
	}
	if len(users) > 0 {
		shown := users[:min(len(users), 3)]
		message := "the app is used by " + strings.Join(shown, ", ")
		if len(users) > len(shown) {
			message += fmt.Sprintf(" and %d more", len(users)-len(shown))
		}
		t.refuse(finding.RecordInUse, app.Name, "", message, "delete those first, or force the delete to take them with it", shown...)
	}
}
