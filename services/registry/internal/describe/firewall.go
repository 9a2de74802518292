package describe

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/firewall"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// MaxFlowFindings is the most flows of one firewall that a status or a refusal lists.
const MaxFlowFindings = 20

// Flows yields the flows through a firewall that go to a record: a task, an app, a group or an ensemble.
// The firewall's own are all of them.
func Flows(s *state.State, wall *firewall.Wall, m record.Message) iter.Seq[firewall.Flow] {
	none := func(func(firewall.Flow) bool) {}
	if wall == nil {
		return none
	}
	switch m := m.(type) {
	case *registryv1.Task:
		return taskFlows(s, wall, m)
	case *registryv1.App:
		return wall.ToTCPPorts(s.Group(wall.Record.GetGroup()), m)
	case *registryv1.ProxyGroup:
		if m.GetId() == wall.Record.GetGroup() {
			return wall.ToListeners(m)
		}
	case *registryv1.Ensemble:
		if m.GetId() == wall.Record.GetEnsemble() {
			return wall.InEnsemble(m)
		}
	case *registryv1.Firewall:
		return func(yield func(firewall.Flow) bool) {
			for needy := range Behind(s, wall) {
				for flow := range Flows(s, wall, needy) {
					if !yield(flow) {
						return
					}
				}
			}
		}
	}
	return none
}

// Behind yields the records whose traffic may meet a firewall.
func Behind(s *state.State, wall *firewall.Wall) iter.Seq[record.Message] {
	return func(yield func(record.Message) bool) {
		target := s.Get(firewall.Target(wall.Record))
		if _, isGroup := target.(*registryv1.ProxyGroup); target != nil && yield(target) && isGroup {
			for app := range s.TCPApps() {
				if !yield(app) {
					return
				}
			}
			s.From(record.Tasks, "")(yield)
		}
	}
}

// taskFlows yields one for each port that proxies dial: those that have a backend, and the health check's.
// A task that gets no traffic yet counts, since the firewall may be why.
func taskFlows(s *state.State, wall *firewall.Wall, task *registryv1.Task) iter.Seq[firewall.Flow] {
	return func(yield func(firewall.Flow) bool) {
		group, app := s.Group(wall.Record.GetGroup()), s.App(task.GetApp())
		if group == nil || app == nil || task.GetState() == registryv1.Task_STATE_STOPPING || !routing.Serves(group, app.GetId(), app) {
			return
		}
		hostOf := func(index int) string { return cmp.Or(task.GetPortHosts()[uint32(index)], task.GetHost()) } //nolint:gosec // At most 256.
		served := servedPorts(s, group, app)
		served = slices.DeleteFunc(served, func(index int) bool { return index >= len(task.GetPorts()) })
		dialled, check := served, app.GetHealthCheck()
		if index, ok := routing.PortIndex(app, check.GetPort()); ok && check.GetPort() != "" && len(served) > 0 && index < len(task.GetPorts()) && !slices.Contains(served, index) {
			dialled = append(slices.Clip(served), index)
		}
		for _, index := range dialled {
			if !yield(wall.ToTask(task, fmt.Sprintf("ports[%d]", index), hostOf(index), int(task.GetPorts()[index]))) {
				return
			}
		}
		for _, index := range served {
			if port := check.GetPortNumber(); port > 0 && port != task.GetPorts()[index] && !yield(wall.ToTask(task, "host", hostOf(index), int(port))) {
				return
			}
		}
	}
}

// servedPorts returns the indexes of the ports of an app that have a backend in a group.
func servedPorts(s *state.State, group *registryv1.ProxyGroup, app *registryv1.App) []int {
	ports := []int{0}
	if len(app.GetPorts()) < 2 {
		return ports
	}
	for _, port := range routing.LiveTCPPorts(group, app) {
		if port.Index > 0 {
			ports = append(ports, port.Index)
		}
	}
	for acl := range s.AclsOf(app.GetId()) {
		for _, index := range routing.PortsUsed(acl, app) {
			if !slices.Contains(ports, index) && len(s.Listeners(group, acl)) > 0 {
				ports = append(ports, index)
			}
		}
	}
	return ports
}

func firewallFindings(s *state.State, m record.Message) (findings []*typesv1.Finding) {
	if fw, ok := m.(*registryv1.Firewall); ok {
		return ownFindings(s, fw)
	}
	for _, wall := range s.Walls() {
		listed, _ := flowFindings(Flows(s, wall, m), record.NameOf(m))
		findings = append(findings, listed...)
	}
	return findings
}

// flowFindings lists the first flows that do not pass for sure, the blocked ones first. It also
// reports whether any flow meets the firewall.
func flowFindings(flows iter.Seq[firewall.Flow], of record.Name) (findings []*typesv1.Finding, met bool) {
	var blocked, unknown []firewall.Flow
	total := 0
	for flow := range flows {
		switch met = met || flow.Verdict != firewall.NotMet; {
		case flow.Verdict < firewall.Unknown:
			continue
		case flow.Verdict == firewall.Blocked && len(blocked) < MaxFlowFindings:
			blocked = append(blocked, flow)
		case flow.Verdict == firewall.Unknown && len(unknown) < MaxFlowFindings:
			unknown = append(unknown, flow)
		}
		total++
	}
	for _, flow := range append(blocked, unknown...)[:min(total, MaxFlowFindings)] {
		findings = append(findings, flow.Finding())
	}
	if more := total - MaxFlowFindings; more > 0 {
		findings = append(findings, finding.FindingsOmitted.Warning(finding.At{Record: of.String()},
			fmt.Sprintf("%d more flows are blocked or unknown", more), "settle the others; each task also lists its own"))
	}
	return findings, met
}

func ownFindings(s *state.State, fw *registryv1.Firewall) []*typesv1.Finding {
	name, target := record.NameOf(fw), firewall.Target(fw)
	findings, met := flowFindings(Flows(s, s.Wall(fw.GetId()), fw), name)
	if !met {
		findings = append(findings, finding.FirewallUnused.Warning(finding.At{Record: name.String()},
			fmt.Sprintf("nothing is checked, since all addresses of %s are on loopback or are not behind the NSG", target), "see that vnet and guards hold them"))
	}
	for _, listener := range slices.Sorted(maps.Keys(fw.GetListenerClients())) {
		// A number stands for a TCP port, which may be named before an app has it.
		if _, isPort := routing.ParsePort(listener); !isPort && !slices.Contains(routing.ListenerNames(s.Group(fw.GetGroup())), listener) {
			findings = append(findings, finding.FirewallTargetMissing.Warning(finding.At{Record: name.String(), Field: "listenerClients." + listener},
				fmt.Sprintf("%s has no such listener", target), "correct the name, or remove the entry"))
		}
	}
	return findings
}
