package routing

import (
	"cmp"
	"slices"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// Share is one port of one app that an ACL names.
type Share struct {
	App, Port string
	Weight    uint32
}

// Shares returns where an ACL sends requests: the parts of its split, or else its one app.
func Shares(acl *registryv1.Acl) []Share {
	if len(acl.GetSplit()) == 0 {
		return []Share{{App: acl.GetApp(), Port: acl.GetPort(), Weight: 1}}
	}
	shares := make([]Share, len(acl.GetSplit()))
	for i, s := range acl.GetSplit() {
		shares[i] = Share{App: s.GetApp(), Port: cmp.Or(s.GetPort(), acl.GetPort()), Weight: s.GetWeight()}
	}
	return shares
}

// Apps returns the ids of an ACL's apps, each once, and those of weight 0 too.
func Apps(acl *registryv1.Acl) []string {
	var apps []string
	for _, share := range Shares(acl) {
		if !slices.Contains(apps, share.App) {
			apps = append(apps, share.App)
		}
	}
	return apps
}

// PortsOf returns how an ACL refers to the ports of one of its apps.
func PortsOf(acl *registryv1.Acl, app string) []string {
	var ports []string
	for _, share := range Shares(acl) {
		if share.App == app {
			ports = append(ports, share.Port)
		}
	}
	return ports
}

// PortsUsed returns the indexes of the ports of an app that an ACL sends requests to.
func PortsUsed(acl *registryv1.Acl, app *registryv1.App) (ports []int) {
	for _, port := range PortsOf(acl, app.GetId()) {
		if index, ok := PortIndex(app, port); ok {
			ports = append(ports, index)
		}
	}
	return ports
}

// AppLookup returns an app by its id, or nil.
type AppLookup func(id string) *registryv1.App

// ListenersOf is Listeners for any ACL. A group uses a split if it serves any of its apps.
func ListenersOf(group *registryv1.ProxyGroup, acl *registryv1.Acl, lookup AppLookup) []string {
	for _, id := range Apps(acl) {
		if listeners := listenersFor(group, acl, id, lookup(id)); len(listeners) > 0 {
			return listeners
		}
	}
	return nil
}
