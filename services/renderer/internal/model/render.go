package model

import (
	"maps"
	"slices"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// Delta is what may have changed in one target's files.
type Delta struct {
	Target string
	// Gone means that the target no longer exists.
	Gone bool
	// Templated means that the group has a template, and so no sections from here.
	Templated bool
	// Sections has the newly rendered sections by key, and nil for those that are no more.
	Sections map[string]*typesv1.Section
	// Err says why the target could not be rendered. Its sections stay as they were.
	Err error
}

// Render renders what has been touched since the last call. Only a change to a group costs more
// than the sections of the records that changed.
func (m *Model) Render() []Delta {
	var shared, groups []record.Name
	var deltas []Delta
	m.touchRivals()
	for name := range m.dirty {
		switch name.Kind {
		case record.Groups:
			groups = append(groups, name)
		case record.Rolls:
			deltas = append(deltas, m.renderEnsemble(name.ID))
		default:
			shared = append(shared, name)
		}
	}
	for _, name := range groups {
		if m.groups[name.ID] == nil {
			delete(m.rendered, name.ID)
			delete(m.shared, name.ID)
			deltas = append(deltas, Delta{Target: name.String(), Gone: true})
		}
	}
	for _, group := range m.groups {
		if name := record.NameOf(group); group.GetTemplate() != "" {
			delete(m.shared, name.ID)
			if delete(m.rendered, name.ID); m.dirty[name] {
				deltas = append(deltas, Delta{Target: name.String(), Templated: true})
			}
			continue
		}
		names := shared
		if name := record.NameOf(group); m.dirty[name] {
			names = m.everything(name)
		}
		if delta := m.renderGroup(group, names); len(delta.Sections) > 0 {
			deltas = append(deltas, delta)
		}
	}
	// A new map, since ranging over a cleared one costs as much as it once held.
	m.dirty = map[record.Name]bool{}
	return deltas
}

// everything names all that has, or may now have, sections in a group.
func (m *Model) everything(group record.Name) []record.Name {
	names := map[record.Name]bool{group: true}
	for name := range m.rendered[group.ID] {
		names[name] = true
	}
	// An ACL that yields all its routes has no section of its own, but may share some.
	if shared := m.shared[group.ID]; shared != nil {
		for name := range shared.needs {
			names[name] = true
		}
	}
	for id := range m.apps {
		names[record.Apps.Name(id)] = true
	}
	for id := range m.acls.All() {
		names[record.Acls.Name(id)] = true
	}
	for _, id := range append(m.certificates.IDs(), defaultID) {
		names[record.Certificates.Name(id)] = true
	}
	return slices.Collect(maps.Keys(names))
}

func (m *Model) renderGroup(group *registryv1.ProxyGroup, names []record.Name) Delta {
	rendered := m.rendered[group.GetId()]
	if rendered == nil {
		rendered = map[record.Name][]string{}
		m.rendered[group.GetId()], m.shared[group.GetId()] = rendered, newSharing()
	}
	delta := Delta{Target: record.NameOf(group).String(), Sections: map[string]*typesv1.Section{}}
	// All removals come first, since a route's key passes from one ACL to another.
	for _, name := range names {
		for _, key := range rendered[name] {
			delta.Sections[key] = nil
		}
		delete(rendered, name)
	}
	for _, name := range names {
		own, shared := m.policyParts(group, name)
		m.shared[group.GetId()].replace(name, shared, delta)
		for _, section := range append(m.sections(group, name), own...) {
			delta.Sections[section.GetKey()] = section
			rendered[name] = append(rendered[name], section.GetKey())
		}
	}
	return delta
}

func (m *Model) sections(group *registryv1.ProxyGroup, name record.Name) (sections []*typesv1.Section) {
	switch name.Kind {
	case record.Groups:
		return haproxycfg.Frame(group)
	case record.Certificates:
		return m.certificateSections(group, name.ID)
	case record.Apps:
		if app := m.apps[name.ID]; app != nil && routing.Serves(group, name.ID, app) {
			tasks := m.tasks.Of(name.ID)
			for _, port := range m.portsInUse(group, app) {
				sections = append(sections, haproxycfg.Backend(app, port, tasks))
			}
			for _, port := range routing.LiveTCPPorts(group, app) {
				sections = append(sections, haproxycfg.TCPPort(group, app, port, tasks)...)
			}
		}
	case record.Acls:
		if acl := m.acls.All()[name.ID]; acl != nil {
			for _, listener := range routing.ListenersOf(group, acl, m.app) {
				sections = append(sections, haproxycfg.AclRoutes(acl, m.app, listener)...)
			}
		}
	default:
	}
	return sections
}

// portsInUse returns the ports that get a backend. The first does unless it is a TCP port, so that
// its tasks are checked and ready before any route points to it.
func (m *Model) portsInUse(group *registryv1.ProxyGroup, app *registryv1.App) []int {
	ports := []int{0}
	if tcp := routing.TCPPorts(group, app); len(tcp) > 0 && tcp[0].Index == 0 {
		ports = nil
	} else if len(app.GetPorts()) < 2 {
		return ports
	}
	for _, acl := range m.acls.Of(app.GetId()) {
		for _, port := range routing.PortsUsed(acl, app) {
			if !slices.Contains(ports, port) && len(routing.ListenersOf(group, acl, m.app)) > 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}
