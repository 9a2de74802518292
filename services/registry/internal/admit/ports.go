package admit

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/describe"
	"github.com/rattan-dev/rattan/services/registry/internal/labels"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// standing orders the claims to a port: the first has the best.
type standing int

const (
	holdsAddress standing = iota
	holdsNumber           // on another address, from which it or its group moves
	writtenByAPI
	waiting
)

// loss is a claim that a listener, another app or the app's own label stands in the way of.
type loss struct {
	state.PortClaim
	group    *registryv1.ProxyGroup
	standing standing
}

// settlePorts decides who has each TCP port that may have changed hands, and writes that into the
// apps that go without. Only an orchestrator's app may wait: any other loss refuses an API write.
func (t *txn) settlePorts() {
	var losses []loss
	for _, number := range t.unsettledPorts() {
		var lost []loss
		for group := range t.Groups() {
			lost = append(lost, t.contest(group, number)...)
		}
		t.recordYields(number, lost)
		losses = append(losses, lost...)
	}
	for _, l := range losses {
		if t.fromAPI() && l.standing != waiting && !routing.Yields(t.base.App(l.App.GetId()), l.group.GetId(), l.Bind) {
			t.refuseLoss(l)
		}
	}
}

func (t *txn) unsettledPorts() []uint16 {
	numbers := map[uint16]bool{}
	add := func(app *registryv1.App) {
		for _, service := range routing.TCPServices(app) {
			numbers[service.Number] = true
		}
	}
	for name := range t.touched {
		if name.Kind == record.Apps {
			add(t.base.App(name.ID))
			add(t.App(name.ID))
		}
	}
	if len(t.touchedNames(record.Groups)) > 0 {
		for app := range t.TCPApps() {
			add(app)
		}
	}
	return slices.Sorted(maps.Keys(numbers))
}

// contest returns those who lose a port number in a group. Listeners come before all apps.
func (t *txn) contest(group *registryv1.ProxyGroup, number uint16) (lost []loss) {
	var claims []loss
	for claim := range t.PortClaims(group, number) {
		if labels.Read(claim.App, t.Groups()).Closes(group, claim.TCPService) {
			lost = append(lost, loss{PortClaim: claim, group: group, standing: waiting})
			continue
		}
		claims = append(claims, loss{PortClaim: claim, group: group, standing: t.standingOf(group.GetId(), claim)})
	}
	slices.SortStableFunc(claims, func(a, b loss) int { return cmp.Compare(a.standing, b.standing) })
	var taken []netip.AddrPort
	for _, claim := range claims {
		if routing.ListenerOn(group, claim.Bind) >= 0 || slices.ContainsFunc(taken, func(bind netip.AddrPort) bool { return routing.Overlap(bind, claim.Bind) }) {
			lost = append(lost, claim)
		} else {
			taken = append(taken, claim.Bind)
		}
	}
	return lost
}

func (t *txn) standingOf(group string, claim state.PortClaim) standing {
	best := waiting
	if claim.App.GetSource() == record.SourceAPI {
		best = writtenByAPI
	}
	for _, held := range routing.LiveTCPPorts(t.base.Group(group), t.base.App(claim.App.GetId())) {
		if held.Bind == claim.Bind {
			return holdsAddress
		} else if held.Number == claim.Number {
			best = holdsNumber
		}
	}
	return best
}

// recordYields replaces what the apps on one port number yield of it.
func (t *txn) recordYields(number uint16, lost []loss) {
	byApp := map[string][]*registryv1.YieldedPort{}
	for _, l := range lost {
		byApp[l.App.GetId()] = append(byApp[l.App.GetId()], &registryv1.YieldedPort{Group: l.group.GetId(), Bind: l.Bind.String()})
	}
	order := func(a, b *registryv1.YieldedPort) int {
		return cmp.Or(cmp.Compare(a.GetGroup(), b.GetGroup()), cmp.Compare(a.GetBind(), b.GetBind()))
	}
	for _, app := range slices.Collect(t.AppsOnPort(number)) {
		others := slices.DeleteFunc(slices.Clone(app.GetYieldedPorts()), func(y *registryv1.YieldedPort) bool {
			bind, _ := netip.ParseAddrPort(y.GetBind())
			return bind.Port() == number
		})
		yielded := slices.Concat(others, byApp[app.GetId()])
		if slices.SortFunc(yielded, order); slices.CompareFunc(yielded, app.GetYieldedPorts(), order) != 0 {
			app = record.Shallow(app)
			app.YieldedPorts = yielded
			t.set(record.NameOf(app), app)
		}
	}
}

// refuseLoss blames the app if the batch changes it, and otherwise the group.
func (t *txn) refuseLoss(l loss) {
	app, group := record.NameOf(l.App), record.NameOf(l.group)
	rival, holder := describe.PortRival(t.State, l.group, l.Bind)
	message := fmt.Sprintf("%s and %s both claim the TCP port %s in the group %s", app, rival, l.Bind, group.ID)
	const fix = "choose another port or address, or keep the app's port to other groups with tcp.groups"
	if before := t.base.App(app.ID); before == nil || !SameSpec(before, l.App) {
		t.refuse(finding.TCPPortConflict, app, l.Field, message, fix, holder.String())
		return
	}
	field := ""
	if i := routing.ListenerOn(l.group, l.Bind); i >= 0 {
		field = fmt.Sprintf("listeners[%d].bind", i)
	}
	t.refuse(finding.TCPPortConflict, group, field, message, fix, app.String())
}

// lowestEditorsPort keeps the well-known ports for the group's listeners and the hosts' own services.
const lowestEditorsPort = 1024

// checkEditorsPorts keeps an editor with a prefix from opening what is an admin's to give. A port
// that its app had before the batch, in that group and on that address, stays its own.
func (t *txn) checkEditorsPorts() {
	editor := t.batch.Editor
	if editor == nil || editor.Prefix == "" {
		return
	}
	for _, put := range t.batch.Puts {
		if name := record.NameOf(put.Record); name.Kind == record.Apps {
			t.checkEditorsPortsOf(name)
		}
	}
}

func (t *txn) checkEditorsPortsOf(name record.Name) {
	before, after := t.base.App(name.ID), t.App(name.ID)
	for _, service := range routing.TCPServices(after) {
		var cause string
		switch {
		case t.hadPort(before, after, service):
			continue
		case len(t.batch.Editor.Hosts) > 0:
			cause = "the credential names the hosts that it may expose, and a TCP port is none of them"
		case service.Number < lowestEditorsPort:
			cause = fmt.Sprintf("only an admin can give an app a port below %d", lowestEditorsPort)
		case service.Spec.GetAddress() != "":
			cause = "only an admin can choose the address that proxies listen on"
		default:
			continue
		}
		t.refuse(finding.RouteForbidden, name, service.Field, cause, "have an admin give the app the port; it then stays through your changes")
	}
}

func (t *txn) hadPort(before, after *registryv1.App, service routing.TCPService) bool {
	return slices.ContainsFunc(routing.TCPServices(before), func(old routing.TCPService) bool {
		if old.Number != service.Number || old.Spec.GetAddress() != service.Spec.GetAddress() {
			return false
		}
		for group := range t.Groups() {
			_, was := old.In(group, before)
			if _, is := service.In(group, after); is && !was {
				return false
			}
		}
		return true
	})
}
