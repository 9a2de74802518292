package admit

import (
	"fmt"
	"slices"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/describe"
)

// checkReferences judges what people wrote against the state after the whole batch, so the order
// within a batch does not matter. What an orchestrator reports is a fact, and gets findings instead.
func (t *txn) checkReferences() {
	if !t.fromAPI() {
		return
	}
	t.checkCertificateGroups()
	grown := map[string]bool{}
	for _, name := range t.touchedNames(record.Tasks) {
		task := t.Task(name.ID)
		if task == nil {
			continue
		}
		if t.App(task.GetApp()) == nil {
			t.refusals = append(t.refusals, describe.AppMissing(name, task.GetApp()))
		} else if app := task.GetApp(); !grown[app] && t.base.Task(name.ID).GetApp() != app {
			grown[app] = true
			t.checkTaskCount(name, app)
		}
	}
	for _, name := range t.touchedNames(record.Acls) {
		if acl := t.Acl(name.ID); acl != nil {
			t.refusals = append(t.refusals, describe.BrokenReferences(t.State, acl)...)
			t.checkConflicts(acl)
		}
	}
	for _, name := range t.touchedNames(record.Apps) {
		t.checkPortsInUse(name)
	}
}

func (t *txn) checkTaskCount(task record.Name, app string) {
	count := 0
	for range t.TasksOf(app) {
		count++
	}
	if count > MaxTasksPerApp {
		message := fmt.Sprintf("the app %s would have %d tasks; the limit is %d", app, count, MaxTasksPerApp)
		t.refuse(finding.LimitExceeded, task, "app", message, "delete tasks that are gone, or split the app")
	}
}

func (t *txn) checkPortsInUse(name record.Name) {
	before, after := t.base.App(name.ID), t.App(name.ID)
	if after == nil || len(before.GetPorts()) == 0 {
		return
	}
	for acl := range t.AclsOf(name.ID) {
		for _, port := range routing.PortsOf(acl, name.ID) {
			_, had := routing.PortIndex(before, port)
			_, has := routing.PortIndex(after, port)
			if user := record.NameOf(acl); had && !has && !routing.IsDerived(acl) && !t.touched[user] {
				message := fmt.Sprintf("the port %q would be gone, and %s uses it", port, user)
				t.refuse(finding.RecordInUse, name, "ports", message, "change that ACL first, or in the same apply", user.String())
			}
		}
	}
}

func (t *txn) checkConflicts(acl *registryv1.Acl) {
	name := record.NameOf(acl)
	for _, route := range routing.Routes(acl) {
		for other := range t.CustomClaims(route) {
			if other == acl || !overlap(acl.GetGroups(), other.GetGroups()) || !overlap(acl.GetListeners(), other.GetListeners()) {
				continue
			}
			rival := record.NameOf(other).String()
			t.refuse(finding.RouteConflict, name, routeField(acl, route),
				fmt.Sprintf("%s and %s both claim the route %s", name, rival, route),
				"change or delete one of them, or limit them to different groups or listeners", rival)
			return
		}
	}
}

// overlap compares two lists of groups or listeners, of which an empty one means all.
func overlap(a, b []string) bool {
	return len(a) == 0 || slices.ContainsFunc(a, func(name string) bool { return routing.Covers(b, name) })
}

func routeField(acl *registryv1.Acl, route routing.Route) string {
	if i := slices.IndexFunc(acl.GetHosts(), func(host string) bool { return routing.NormalHost(host) == route.Host }); i >= 0 {
		return fmt.Sprintf("hosts[%d]", i)
	}
	if acl.GetExpression() != "" {
		return "expression"
	}
	return "paths"
}
