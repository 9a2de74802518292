// Package describe works out a record's status from the other records. Nothing of it is stored,
// so it can never disagree with them, and it moves no revision.
package describe

import (
	"fmt"
	"slices"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/labels"
	"github.com/rattan-dev/rattan/services/registry/internal/secret"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// Limits on the lists in one status.
const (
	maxFindings = 100
	maxAcls     = 1000
)

// Record returns a record as replies show it: masked, and with its whole status. Stale says
// that its source cannot be read.
func Record(s *state.State, m record.Message, stale bool) record.Message {
	findings := Findings(s, m)
	switch m := record.Shallow(secret.Hide(m)).(type) {
	case *registryv1.App:
		m.Status = &registryv1.AppStatus{Findings: findings, Stale: stale}
		for task := range s.TasksOf(m.GetId()) {
			m.Status.Tasks++
			if routing.GetsTraffic(task) {
				m.Status.RunningTasks++
			}
		}
		for acl := range s.AclsOf(m.GetId()) {
			if m.Status.Acls = append(m.Status.Acls, acl.GetId()); len(m.Status.Acls) == maxAcls {
				break
			}
		}
		return m
	case *registryv1.Task:
		m.Status = &registryv1.TaskStatus{Findings: findings, Stale: stale}
		return m
	case *registryv1.Acl:
		hosts, expression := routing.Match(m)
		m.Status = &registryv1.AclStatus{Findings: findings, Hosts: hosts, Groups: groupsUsing(s, m), Routing: registryv1.AclStatus_ROUTING_HOSTS_AND_PATHS}
		if expression != "" {
			m.Status.Routing = registryv1.AclStatus_ROUTING_EXPRESSION
		}
		return m
	case *registryv1.Certificate:
		m.Status = certificateStatus(s, m.GetId(), findings)
		return m
	case *registryv1.Ensemble:
		m.Status = &registryv1.EnsembleStatus{Findings: findings}
		return m
	case *registryv1.Firewall:
		m.Status = &registryv1.FirewallStatus{Findings: findings, Reading: m.GetStatus().GetReading()}
		return m
	case *registryv1.ProxyGroup:
		m.Status = &registryv1.ProxyGroupStatus{Findings: findings}
		return m
	default:
		return m
	}
}

// Findings returns all that is wrong with a record.
func Findings(s *state.State, m record.Message) []*typesv1.Finding {
	findings := slices.Concat(state.Findings(m), heldSections(s, m), firewallFindings(s, m), tlsFindings(s, m))
	switch m := m.(type) {
	case *registryv1.App:
		findings = append(findings, appFindings(s, m)...)
		findings = slices.Concat(findings, portFindings(s, m), settingsFindings(s, m))
	case *registryv1.Task:
		findings = append(findings, taskFindings(s, m)...)
	case *registryv1.Acl:
		findings = slices.Concat(findings, aclFindings(s, m), unservedShares(s, m), brokenSessions(s, m), withoutHTTPS(s, m), bypasses(s, m), liftedRestrictions(s, m))
	}
	return findings[:min(len(findings), maxFindings)]
}

func heldSections(s *state.State, m record.Message) []*typesv1.Finding {
	var findings []*typesv1.Finding
	for hold := range s.HoldsOf(record.NameOf(m)) {
		for _, f := range hold.GetFindings() {
			// The same rule fails alike on each listener.
			if !slices.ContainsFunc(findings, func(seen *typesv1.Finding) bool { return seen.GetMessage() == f.GetMessage() }) {
				findings = append(findings, f)
			}
		}
		if len(findings) >= maxFindings {
			break
		}
	}
	return findings
}

// appFindings includes those of the app's derived ACLs, since it is the app that its owner looks at.
func appFindings(s *state.State, app *registryv1.App) []*typesv1.Finding {
	asked := labels.Read(app, s.Groups())
	findings := asked.Findings()
	for group := range s.Groups() {
		for _, acl := range s.DerivedAclsOf(group.GetId(), app.GetId()) {
			for _, f := range Findings(s, acl) {
				f = record.Shallow(f)
				f.RelatedRecords = append([]string{f.GetRecord()}, f.GetRelatedRecords()...)
				f.Record, f.Field = record.NameOf(app).String(), ""
				findings = append(findings, f)
			}
		}
		if s.Acl(record.DefaultAclID(group.GetId(), app.GetId())) == nil {
			_, missing := s.Derive(group, app, asked)
			findings = append(findings, missing...)
		}
	}
	return findings
}

func taskFindings(s *state.State, task *registryv1.Task) []*typesv1.Finding {
	name, app := record.NameOf(task), s.App(task.GetApp())
	if app == nil {
		return []*typesv1.Finding{AppMissing(name, task.GetApp())}
	}
	has, needs := len(task.GetPorts()), max(1, len(app.GetPorts()))
	if has >= needs || !routing.GetsTraffic(task) {
		return nil
	}
	return []*typesv1.Finding{finding.PortMissing.Warning(finding.At{Record: name.String(), Field: "ports"},
		fmt.Sprintf("the task has %d of its app's %d ports, and gets no traffic for the rest", has, needs),
		"list one port number for each port of the app, if it is to take requests")}
}

// AppMissing is the finding of a task or an ACL whose app does not exist.
func AppMissing(name record.Name, app string) *typesv1.Finding {
	f := finding.AppMissing.Error(finding.At{Record: name.String(), Field: "app"},
		fmt.Sprintf("the app %s does not exist", app), "create the app, or correct its id")
	f.RelatedRecords = []string{record.Apps.Name(app).String()}
	return f
}
