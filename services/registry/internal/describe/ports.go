package describe

import (
	"fmt"
	"net/netip"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/labels"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// PortRival describes the listener or the app that has an address in a group, and names its record.
func PortRival(s *state.State, group *registryv1.ProxyGroup, bind netip.AddrPort) (string, record.Name) {
	if i := routing.ListenerOn(group, bind); i >= 0 {
		return "the listener " + group.GetListeners()[i].GetName(), record.NameOf(group)
	}
	name := record.Apps.Name(s.PortHolder(group, bind).GetId())
	return name.String(), name
}

func portFindings(s *state.State, app *registryv1.App) (findings []*typesv1.Finding) {
	for _, service := range routing.TCPServices(app) {
		at, used := finding.At{Record: record.NameOf(app).String(), Field: service.Field}, false
		for group := range s.Groups() {
			port, asked := service.In(group, app)
			// A template can read the variable.
			used = used || asked || service.Spec == nil && group.GetTemplate() != ""
			if asked && labels.Read(app, s.Groups()).Closes(group, service) {
				findings = append(findings, finding.LabelPortClosed.Warning(at,
					fmt.Sprintf("the TCP port %s in the group %s is closed, since it would get around the app's labels", port.Bind, group.GetId()),
					"remove the port or the labels that restrict it, or give the port allowSources"))
			} else if asked && routing.Yields(app, group.GetId(), port.Bind) {
				rival, holder := PortRival(s, group, port.Bind)
				f := finding.TCPPortYielded.Warning(at, fmt.Sprintf("the TCP port %s in the group %s is left to %s", port.Bind, group.GetId(), rival),
					"give the app another port; it takes this one over once that is free")
				f.RelatedRecords = []string{holder.String()}
				findings = append(findings, f)
			}
		}
		for i, id := range service.Spec.GetGroups() {
			if _, asked := service.In(s.Group(id), app); used && !asked {
				findings = append(findings, finding.TCPPortUnused.Warning(finding.At{Record: at.Record, Field: fmt.Sprintf("%s.groups[%d]", service.Field, i)},
					fmt.Sprintf("no group %s listens on the TCP port %d", id, service.Number),
					"the group must exist, serve the app, have no template and not have disabled servicePorts"))
			}
		}
		if !used {
			findings = append(findings, finding.TCPPortUnused.Warning(at, fmt.Sprintf("no group listens on the TCP port %d", service.Number),
				"it needs a group that serves the app, is among tcp.groups, has no template and has not disabled servicePorts"))
		}
	}
	return findings
}
