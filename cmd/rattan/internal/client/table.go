package client

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// table prints items of one kind, and under them what is wrong with any.
func (k kind) table(items []proto.Message) string {
	rows := [][]string{k.heading}
	var notes strings.Builder
	for _, item := range items {
		rows = append(rows, k.row(item))
		if agent, ok := item.(*rendererv1.Agent); ok && agent.GetMessage() != "" {
			fmt.Fprintln(&notes, output.Paragraph(fmt.Sprintf("%s: %s: %s", agentName(agent), output.Enum(agent.GetState()), agent.GetMessage())))
		}
		for _, f := range findingsOf(item) {
			fmt.Fprintln(&notes, output.Finding(f))
		}
	}
	if notes.Len() == 0 {
		return output.Table(rows)
	}
	return output.Table(rows) + "\n" + notes.String()
}

func (k kind) row(item proto.Message) []string {
	count := ""
	if n := len(findingsOf(item)); n > 0 {
		count = strconv.Itoa(n)
	}
	return append(cells(item), count)[:len(k.heading)] // Routes have no findings.
}

// findingsOf returns an item's findings, each saying what it is about.
func findingsOf(item proto.Message) []*typesv1.Finding {
	var (
		findings []*typesv1.Finding
		name     string
	)
	switch item := item.(type) {
	case *registryv1.ProxyGroup:
		findings, name = item.GetStatus().GetFindings(), record.NameOf(item).String()
	case *registryv1.App:
		findings, name = item.GetStatus().GetFindings(), record.NameOf(item).String()
	case *registryv1.Task:
		findings, name = item.GetStatus().GetFindings(), record.NameOf(item).String()
	case *registryv1.Acl:
		findings, name = item.GetStatus().GetFindings(), record.NameOf(item).String()
	case *registryv1.Ensemble:
		findings, name = item.GetStatus().GetFindings(), record.NameOf(item).String()
	case *registryv1.Certificate:
		findings, name = item.GetStatus().GetFindings(), record.NameOf(item).String()
	case *registryv1.Firewall:
		findings, name = item.GetStatus().GetFindings(), record.NameOf(item).String()
	case *registryv1.Source:
		findings, name = item.GetFindings(), "sources/"+item.GetId()
	case *rendererv1.Agent:
		findings, name = item.GetFindings(), agentName(item)
	}
	for _, f := range findings {
		f.Record = cmp.Or(f.GetRecord(), name)
	}
	return findings
}

// cells is an item's row, under its kind's heading, up to the findings.
func cells(item proto.Message) []string {
	switch item := item.(type) {
	case *registryv1.ProxyGroup:
		return groupCells(item)
	case *registryv1.App:
		return appCells(item)
	case *registryv1.Task:
		return taskCells(item)
	case *registryv1.Acl:
		return aclCells(item)
	case *registryv1.Ensemble:
		return ensembleCells(item)
	case *registryv1.Certificate:
		return certificateCells(item)
	case *registryv1.Firewall:
		return firewallCells(item)
	case *rendererv1.Route:
		return routeCells(item)
	case *registryv1.Source:
		read := "never"
		if item.GetReadTime() != nil {
			read = max(0, time.Since(item.GetReadTime().AsTime())).Round(time.Second).String() + " ago"
		}
		return []string{item.GetId(), output.Enum(item.GetState()), fmt.Sprint(item.GetApps()), fmt.Sprint(item.GetHeldApps()), read}
	case *rendererv1.Agent:
		return []string{
			item.GetId(), item.GetTarget(), output.Enum(item.GetState()), fmt.Sprint(item.GetDesiredRevision()), fmt.Sprint(item.GetLiveRevision()),
			fmt.Sprint(item.GetReloads()), fmt.Sprint(item.GetRepairs()), item.GetProgram(),
		}
	}
	return nil
}

func groupCells(group *registryv1.ProxyGroup) []string {
	var listeners []string
	for _, listener := range group.GetListeners() {
		listeners = append(listeners, listener.GetName()+"="+listener.GetBind())
	}
	if group.GetTemplate() != "" {
		listeners = []string{"(template)"}
	}
	apps, labels := slices.Clone(group.GetApps().GetIdPrefixes()), group.GetApps().GetLabels()
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		apps = append(apps, key+"="+labels[key])
	}
	acl := group.GetDefaultAcl()
	rule := strings.TrimSpace(strings.Join(slices.Concat(acl.GetHosts(), acl.GetPaths(), []string{acl.GetExpression()}), " "))
	return []string{group.GetId(), listCell(listeners), cmp.Or(listCell(apps), "all"), cut(rule), group.GetSource()}
}

func appCells(app *registryv1.App) []string {
	var ports []string
	for i, port := range app.GetPorts() {
		ports = append(ports, cmp.Or(port.GetName(), strconv.Itoa(i)))
	}
	state := app.GetStatus()
	return []string{
		app.GetId(), sourceCell(app.GetSource(), state.GetStale()), fmt.Sprintf("%d/%d", state.GetRunningTasks(), state.GetTasks()),
		listCell(ports), listCell(state.GetAcls()),
	}
}

func taskCells(task *registryv1.Task) []string {
	var ports []string
	for _, port := range task.GetPorts() {
		ports = append(ports, fmt.Sprint(port))
	}
	weight := ""
	if task.GetDrain() {
		weight = "draining"
	} else if task.Weight != nil {
		weight = fmt.Sprint(task.GetWeight())
	}
	return []string{
		task.GetId(), task.GetApp(), task.GetHost(), listCell(ports), output.Enum(cmp.Or(task.GetState(), registryv1.Task_STATE_RUNNING)),
		weight, sourceCell(task.GetSource(), task.GetStatus().GetStale()),
	}
}

func aclCells(acl *registryv1.Acl) []string {
	hosts := acl.GetHosts()
	if len(hosts) == 0 {
		hosts = acl.GetStatus().GetHosts()
	}
	return []string{
		acl.GetId(), output.Enum(cmp.Or(acl.GetOrigin(), registryv1.Acl_ORIGIN_CUSTOM)), appCell(acl), acl.GetPort(), listCell(hosts),
		listCell(acl.GetPaths()), cut(acl.GetExpression()), listCell(acl.GetStatus().GetGroups()), acl.GetSource(),
		strings.Join(routing.PolicyNames(acl.GetPolicy()), ","),
	}
}

func appCell(acl *registryv1.Acl) string {
	var shares []string
	for _, share := range acl.GetSplit() {
		shares = append(shares, fmt.Sprintf("%s=%d", share.GetApp(), share.GetWeight()))
	}
	return cmp.Or(strings.Join(shares, ","), acl.GetApp())
}

func sourceCell(source string, stale bool) string {
	if stale {
		return source + " (stale)"
	}
	return source
}

// listCell and cut keep one large record from widening every row.
func listCell(items []string) string {
	const shown = 4
	if len(items) > shown {
		return fmt.Sprintf("%s,+%d", strings.Join(items[:shown], ","), len(items)-shown)
	}
	return strings.Join(items, ",")
}

func cut(text string) string {
	if short := fmt.Sprintf("%.80s", text); short != text {
		return short + "..."
	}
	return text
}
