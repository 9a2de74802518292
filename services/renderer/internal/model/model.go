// Package model mirrors the registry's records, and knows which sections each of them touches.
package model

import (
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// Model is the records, and what has changed since the last Render. It is for one goroutine.
type Model struct {
	groups map[string]*registryv1.ProxyGroup
	apps   map[string]*registryv1.App
	tasks  children[*registryv1.Task]
	acls   children[*registryv1.Acl]
	rolls  map[string]*registryv1.Roll

	certificates certificates

	// dirty names the records whose sections must be rendered again. An app stands for its backends.
	dirty map[record.Name]bool
	// rendered has the keys of each record's sections, by group id.
	rendered map[string]map[record.Name][]string
	// shared has the sections that ACLs have in common, by group id.
	shared map[string]*sharing
	// memberFiles has the keys of each ensemble's sections, by its id.
	memberFiles map[string][]string
}

func appOfTask(task *registryv1.Task) []string { return []string{task.GetApp()} }

func (m *Model) app(id string) *registryv1.App { return m.apps[id] }

// New returns a model with no records. Inlined, it would have its callers compile the B-trees.
//
//go:noinline
func New() *Model {
	return &Model{
		tasks: newChildren(appOfTask), acls: newChildren(routing.Apps),
		groups: map[string]*registryv1.ProxyGroup{}, apps: map[string]*registryv1.App{},
		dirty: map[record.Name]bool{}, rendered: map[string]map[record.Name][]string{},
		rolls: map[string]*registryv1.Roll{}, memberFiles: map[string][]string{}, shared: map[string]*sharing{},
	}
}

// Set stores a record under its name, or deletes the one of that name if r is nil.
func (m *Model) Set(name record.Name, r record.Message) {
	if r != nil {
		r = forgetMetadata(r)
	}
	switch name.Kind {
	case record.Groups:
		group, _ := r.(*registryv1.ProxyGroup)
		setOrDelete(m.groups, name.ID, group)
		m.dirty[name] = true
	case record.Apps:
		app, _ := r.(*registryv1.App)
		setOrDelete(m.apps, name.ID, app)
		m.dirty[name] = true
		// Its labels and ports decide where they are live, and which backend they name.
		for _, acl := range m.acls.Of(name.ID) {
			m.dirty[record.NameOf(acl)] = true
		}
	case record.Tasks:
		task, _ := r.(*registryv1.Task)
		for _, app := range m.tasks.Set(name.ID, task) {
			m.dirty[record.Apps.Name(app)] = true
		}
	case record.Acls:
		acl, _ := r.(*registryv1.Acl)
		m.dirty[name] = true
		for _, app := range m.acls.Set(name.ID, acl) {
			if len(m.apps[app].GetPorts()) > 1 || len(routing.TCPServices(m.apps[app])) > 0 {
				m.dirty[record.Apps.Name(app)] = true
			}
		}
	case record.Certificates:
		certificate, _ := r.(*registryv1.Certificate)
		m.setCertificate(name.ID, certificate)
	case record.Rolls:
		roll, _ := r.(*registryv1.Roll)
		setOrDelete(m.rolls, name.ID, roll)
		m.dirty[name] = true
	default:
	}
}

// Clear deletes all records. Putting the same ones back before the next Render changes nothing.
func (m *Model) Clear() {
	for id := range m.groups {
		m.dirty[record.Groups.Name(id)] = true
	}
	for id := range m.rolls {
		m.Set(record.Rolls.Name(id), nil)
	}
	m.certificates = certificates{}
	m.groups, m.apps = map[string]*registryv1.ProxyGroup{}, map[string]*registryv1.App{}
	m.tasks, m.acls = newChildren(appOfTask), newChildren(routing.Apps)
}

// forgetMetadata drops what no section depends on, and what is most of a record's memory.
func forgetMetadata(r record.Message) record.Message {
	kept := record.Without(r, "etag", "source", "create_time", "update_time", "env")
	if app, ok := r.(*registryv1.App); ok && app.GetEnv()[routing.TCPPortVariable] != "" {
		slim, _ := kept.(*registryv1.App)
		slim.Env = map[string]string{routing.TCPPortVariable: app.GetEnv()[routing.TCPPortVariable]}
	}
	return kept
}

func setOrDelete[M any](records map[string]*M, id string, m *M) {
	if m == nil {
		delete(records, id)
	} else {
		records[id] = m
	}
}
