// Package templated renders the groups that have a template. It finds the apps whose values break
// the output, and holds those back so that all others go on changing.
package templated

import (
	"maps"
	"slices"

	"github.com/rattan-dev/rattan/internal/bamboodata"
	"github.com/rattan-dev/rattan/internal/bambooservice"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// Records mirrors the registry, as WatchUnmasked sends it.
type Records struct {
	Position *typesv1.Position
	byName   map[record.Name]*registryv1.Record
}

// Take applies one whole snapshot or revision, and calls changed with each record that it names;
// with nil for one that is gone.
func (r *Records) Take(parts []*registryv1.WatchResponse, changed func(record.Name, *registryv1.Record)) {
	if r.Position = parts[0].GetPosition(); parts[0].GetSnapshot() {
		r.byName = map[record.Name]*registryv1.Record{}
	}
	for _, part := range parts {
		for _, envelope := range part.GetRecords() {
			if m := record.Unwrap(envelope); m != nil {
				r.byName[record.NameOf(m)] = envelope
				changed(record.NameOf(m), envelope)
			}
		}
		for _, text := range part.GetDeletes() {
			if name, err := record.ParseName(text); err == nil {
				delete(r.byName, name)
				changed(name, nil)
			}
		}
	}
}

// Group returns a group, or nil.
func (r *Records) Group(id string) *registryv1.ProxyGroup {
	return r.byName[record.Groups.Name(id)].GetGroup()
}

// holds returns the holds of a target, by key.
func (r *Records) holds(target string) map[string]*registryv1.Hold {
	holds := map[string]*registryv1.Hold{}
	for _, envelope := range r.byName {
		if hold := envelope.GetHold(); hold.GetTarget() == target {
			holds[hold.GetKey()] = hold
		}
	}
	return holds
}

// units returns what a group's template is to see, by id, and a warning for each ACL that it cannot.
func (r *Records) units(group *registryv1.ProxyGroup) (map[string]unit, []*typesv1.Finding) {
	var (
		apps  []*registryv1.App
		tasks []*registryv1.Task
		acls  []*registryv1.Acl
	)
	for _, envelope := range r.byName {
		switch app, acl := envelope.GetApp(), envelope.GetAcl(); {
		case app != nil && routing.Serves(group, app.GetId(), app):
			apps = append(apps, app)
		case envelope.GetTask() != nil:
			tasks = append(tasks, envelope.GetTask())
		case acl != nil && r.isFor(group, acl):
			acls = append(acls, acl)
		}
	}
	units := make(map[string]unit, len(apps))
	data := bamboodata.New(apps, tasks, nil)
	for i := range data.Apps {
		app := &data.Apps[i]
		credentials := r.byName[record.Apps.Name(app.Id)].GetCredentials()
		maps.Copy(app.Env, credentials.GetEnv())
		maps.Copy(app.Labels, credentials.GetLabels())
		units[app.Id] = unit{App: app, SecretEnv: slices.Sorted(maps.Keys(credentials.GetEnv())), SecretLabels: slices.Sorted(maps.Keys(credentials.GetLabels()))}
	}
	slices.SortFunc(acls, bambooservice.Compare)
	acls, withheld := withhold(group, units, acls)
	return units, append(withheld, r.addServices(group, units, acls)...)
}

// withhold takes each app that an ACL keeps clients out of from the units, and returns the ACLs of
// the others. A template cannot restrict it, and may well have a rule of its own that leads there.
func withhold(group *registryv1.ProxyGroup, units map[string]unit, acls []*registryv1.Acl) (rest []*registryv1.Acl, findings []*typesv1.Finding) {
	withheld := map[string]bool{}
	for _, acl := range acls {
		for _, app := range routing.Apps(acl) {
			if _, served := units[app]; served && routing.Private(acl.GetPolicy()) {
				delete(units, app)
				withheld[app] = true
				findings = append(findings, finding.TemplateAclUnused.Warning(finding.At{Record: record.NameOf(acl).String(), Field: "policy"},
					"the template of group "+group.GetId()+" cannot keep clients out, so it is not given the app "+app+" at all",
					"limit the ACL to other groups, or keep the app out of that one"))
			}
		}
	}
	return slices.DeleteFunc(acls, func(acl *registryv1.Acl) bool { return withheld[acl.GetApp()] }), findings
}

// isFor reports whether a group's template sees an ACL. As in Bamboo, a service needs no app.
func (r *Records) isFor(group *registryv1.ProxyGroup, acl *registryv1.Acl) bool {
	app := r.app(acl.GetApp())
	if acl.GetBamboo() != nil && len(acl.GetListeners()) == 0 {
		return routing.Covers(acl.GetGroups(), group.GetId()) && routing.Serves(group, acl.GetApp(), app)
	}
	return len(routing.ListenersOf(group, acl, r.app)) > 0
}

func (r *Records) app(id string) *registryv1.App { return r.byName[record.Apps.Name(id)].GetApp() }

func (r *Records) addServices(group *registryv1.ProxyGroup, units map[string]unit, acls []*registryv1.Acl) (warnings []*typesv1.Finding) {
	for _, acl := range acls {
		app, u := r.app(acl.GetApp()), units[bambooservice.IDOf(acl)]
		service, ok := bambooservice.Live(acl, app != nil)
		index, known := routing.PortIndex(app, acl.GetPort())
		var reason string
		switch {
		case !routing.IsPlain(acl):
			reason = "it would serve the rule without its split or policy"
		case !ok && (acl.GetBamboo() != nil || len(acl.GetYieldedRoutes()) > 0):
			continue // Its own status says why.
		case !ok:
			reason = "one rule cannot join an expression with hosts or paths"
		case !known || index != 0:
			reason = "it sees only an app's first port"
		case u.Service != nil:
			reason = "it sees one rule for each app, and has that of " + record.Acls.Name(u.Acl).String()
		default:
			u.Service, u.Acl, u.Origin, u.Refused = &service, acl.GetId(), acl.GetOrigin(), acl.GetBamboo().GetRefused()
			units[service.Id] = u
			continue
		}
		warnings = append(warnings, finding.TemplateAclUnused.Warning(finding.At{Record: record.NameOf(acl).String()},
			"the template of group "+group.GetId()+" is not given this ACL: "+reason, "give the app one ACL for that group, to its first port"))
	}
	return warnings
}
