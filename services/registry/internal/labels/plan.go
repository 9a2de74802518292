// Package labels reads what an app's labels ask of the proxies: Rattan's own, Fabio's tags, and
// marathon-lb's. It does no I/O, and sees no record but the app and the groups.
package labels

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// StandInGroup serves marathon-lb's usual group, UsualBalancer, while no group has that id.
const (
	StandInGroup  = "default"
	UsualBalancer = "external"
)

// Plan is what an app's labels ask for. The zero value asks for nothing.
type Plan struct {
	app *registryv1.App
	// serving are the groups that serve the app, and standIn means that none is UsualBalancer.
	serving []*registryv1.ProxyGroup
	standIn bool

	routes   []route
	services []service
	settings []setting
	findings []*typesv1.Finding
	// withheld means that labels and default ACLs expose nothing of the app, and noDefault that
	// default ACLs do not.
	withheld, noDefault bool
	// guarded are the ports that a label closes or restricts, by index.
	guarded map[int]string
	// groups are the only ones that may expose it; empty for all.
	groups []string
}

// wish is something that a label asks some groups for.
type wish struct {
	label string
	port  int
	// balancers are its marathon-lb groups; empty for all.
	balancers []string
}

// route is one ACL, but for its group.
type route struct {
	wish
	key string
	acl *registryv1.Acl
	// hostPort, unless 0, limits it to the listeners that clients reach on that port.
	hostPort uint16
}

// Read works out the plan of an app, which may be nil, given all groups.
func Read(app *registryv1.App, groups iter.Seq[*registryv1.ProxyGroup]) Plan {
	var own, fabio, balancer []string
	for key := range app.GetLabels() {
		switch {
		case hasPrefixFold(key, ownPrefix):
			own = append(own, key)
		case strings.HasPrefix(key, fabioPrefix):
			fabio = append(fabio, key)
		case hasPrefixFold(key, balancerPrefix):
			balancer = append(balancer, key)
		}
	}
	if len(own)+len(fabio)+len(balancer) == 0 {
		return Plan{}
	}
	r := &reader{Plan: Plan{app: app, standIn: true, guarded: map[int]string{}}}
	for group := range groups {
		r.standIn = r.standIn && group.GetId() != UsualBalancer
		if routing.Serves(group, app.GetId(), app) {
			r.serving = append(r.serving, group)
		}
	}
	for _, keys := range [][]string{own, fabio, balancer} {
		slices.Sort(keys)
	}
	r.readBalancer(balancer)
	r.readFabio(fabio)
	r.readOwn(own)
	return r.Plan
}

// A template reads labels itself, as Bamboo's does, and could not show what a label ACL demands.
func usesLabels(group *registryv1.ProxyGroup) bool { return group.GetTemplate() == "" }

// AllowsDefault reports whether a group's default ACL may expose the app.
func (p Plan) AllowsDefault(group *registryv1.ProxyGroup) bool {
	if p.app == nil || !usesLabels(group) {
		return true
	}
	port, _ := routing.PortIndex(p.app, group.GetDefaultAcl().GetPort())
	return !p.noDefault && p.guarded[port] == "" && p.isFor(wish{balancers: p.balancersOf(port)}, group)
}

func (p Plan) isFor(w wish, group *registryv1.ProxyGroup) bool {
	if p.withheld || !usesLabels(group) || !routing.Covers(p.groups, group.GetId()) {
		return false
	}
	return len(w.balancers) == 0 || slices.ContainsFunc(w.balancers, func(name string) bool {
		return name == group.GetId() || name == UsualBalancer && p.standIn && group.GetId() == StandInGroup ||
			slices.Contains(list(group.GetApps().GetLabels()[groupLabel]), name)
	})
}

func (p Plan) groupsFor(w wish) (ids []string) {
	for _, group := range p.serving {
		if p.isFor(w, group) {
			ids = append(ids, group.GetId())
		}
	}
	return ids
}

// Acls returns the ACLs that the labels ask for in a group that serves the app, or why there are none.
func (p Plan) Acls(group *registryv1.ProxyGroup) (acls []*registryv1.Acl, findings []*typesv1.Finding) {
	slots := 0
	for _, r := range p.routes {
		if !p.isFor(r.wish, group) {
			continue
		}
		acl := proto.CloneOf(r.acl)
		acl.Id, acl.App = record.LabelAclID(group.GetId(), p.app.GetId(), r.key), p.app.GetId()
		acl.Origin, acl.Groups = registryv1.Acl_ORIGIN_LABEL, []string{group.GetId()}
		if acl.Listeners = r.listeners(group); len(acl.GetListeners()) == 0 {
			findings = append(findings, p.noRoute(r, group, "it has no listener that the route is for"))
			continue
		}
		// All or none, since one may restrict a part of another.
		if slots += len(routing.Routes(acl)) * len(acl.GetListeners()); slots > routing.MaxRoutes {
			return nil, append(findings, p.noRoute(r, group, fmt.Sprintf("the app's hosts times paths times listeners are over %d", routing.MaxRoutes)))
		}
		acls = append(acls, acl)
	}
	return acls, findings
}

// Asked returns the routes that the labels ask for, whether or not a group has them. Each ACL has
// the names of the groups that it waits for.
func (p Plan) Asked() (acls []*registryv1.Acl) {
	for _, r := range p.routes {
		acl := record.Shallow(r.acl)
		acl.App, acl.Origin, acl.Groups = p.app.GetId(), registryv1.Acl_ORIGIN_LABEL, slices.Concat(r.balancers, p.groups)
		acls = append(acls, acl)
	}
	return acls
}

func (p Plan) noRoute(r route, group *registryv1.ProxyGroup, why string) *typesv1.Finding {
	return finding.LabelInvalid.Warning(p.at(r.label), fmt.Sprintf("no route in group %s: %s", group.GetId(), why), "change the labels, or the group")
}

func (r route) listeners(group *registryv1.ProxyGroup) (names []string) {
	for _, listener := range group.GetListeners() {
		bind, _ := routing.ParseBind(listener.GetBind())
		usual := uint16(80)
		if listener.GetTls() {
			usual = 443
		}
		if routing.Covers(r.acl.GetListeners(), listener.GetName()) && slices.Contains([]uint16{0, usual, bind.Port()}, r.hostPort) {
			names = append(names, listener.GetName())
		}
	}
	return names
}

// Findings returns what is wrong with the labels.
func (p Plan) Findings() []*typesv1.Finding {
	if p.app == nil || len(p.serving) > 0 && !slices.ContainsFunc(p.serving, usesLabels) {
		return nil
	}
	findings := slices.Concat(p.findings, p.unappliedSettings())
	var wishes []wish
	for _, r := range p.routes {
		wishes = append(wishes, r.wish)
	}
	for _, s := range p.services {
		wishes = append(wishes, s.wish)
	}
	for _, w := range wishes {
		if p.withheld || len(p.groupsFor(w)) > 0 {
			continue
		}
		message := "the label is not live: no proxy group serves the app"
		if wanted := slices.Concat(w.balancers, p.groups); len(wanted) > 0 {
			message = fmt.Sprintf("the label is not live: it is for the group %.200s, and no such proxy group serves the app", strings.Join(wanted, " or "))
		}
		if !slices.ContainsFunc(findings, func(f *typesv1.Finding) bool { return f.GetMessage() == message }) {
			findings = append(findings, finding.LabelGroupMissing.Warning(p.at(w.label), message, "create that ProxyGroup, widen its apps, or name another in the labels"))
		}
	}
	return findings
}

func (p Plan) at(label string) finding.At {
	return finding.At{Record: record.NameOf(p.app).String(), Field: "labels." + label}
}
