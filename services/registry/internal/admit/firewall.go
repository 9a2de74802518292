package admit

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/firewall"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/services/registry/internal/describe"
)

// checkFirewalls refuses a batch after which a firewall cuts a flow that it did not cut before. A
// cut that an orchestrator brought about is a finding, and holds up no other write.
func (t *txn) checkFirewalls() {
	if !t.fromAPI() || t.Count(record.Firewalls) == 0 {
		return
	}
	tasks := t.affectedTasks()
	for id, wall := range t.Walls() {
		name, target := record.Firewalls.Name(id), firewall.Target(wall.Record)
		switch {
		case t.Get(target) == nil && t.touched[name]:
			t.refuse(finding.FirewallTargetMissing, name, strings.TrimSuffix(string(target.Kind), "s"), fmt.Sprintf("%s does not exist", target), "create it, or correct its id", target.String())
		case t.Get(target) == nil && t.touched[target]:
			t.refuse(finding.RecordInUse, target, "", fmt.Sprintf("%s is attached to it", name), "delete the firewall first, or in the same apply", name.String())
		case t.touched[name] || t.touched[target]:
			t.refuseNewCuts(wall, describe.Behind(t.State, wall))
		case target.Kind == record.Groups:
			t.refuseNewCuts(wall, slices.Values(tasks))
		}
	}
}

// affectedTasks returns those that were written, and those whose app may now have other ports in use.
// The apps that were written come with them, for their TCP ports.
func (t *txn) affectedTasks() (tasks []record.Message) {
	ids, apps := map[string]bool{}, map[string]bool{}
	for name := range t.touched {
		switch name.Kind {
		case record.Tasks:
			ids[name.ID] = true
		case record.Apps:
			apps[name.ID] = true
		case record.Acls:
			for _, app := range appsOf(t.Get(name)) {
				apps[app] = true
			}
		default:
		}
	}
	for app := range apps {
		for task := range t.TasksOf(app) {
			ids[task.GetId()] = true
		}
	}
	for _, name := range t.touchedNames(record.Apps) {
		// One that only takes over a port, which this write has freed, must not stop it.
		if app, before := t.App(name.ID), t.base.App(name.ID); app != nil && (before == nil || !SameSpec(before, app)) {
			tasks = append(tasks, app)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		if task := t.Task(id); task != nil {
			tasks = append(tasks, task)
		}
	}
	return tasks
}

func (t *txn) refuseNewCuts(wall *firewall.Wall, records iter.Seq[record.Message]) {
	type cut struct{ from, to string }
	refused := 0
	for m := range records {
		var old map[cut]bool
		for flow := range describe.Flows(t.State, wall, m) {
			if flow.Verdict != firewall.Blocked {
				continue
			}
			if old == nil {
				old = map[cut]bool{}
				for before := range describe.Flows(t.base, t.base.Wall(wall.Record.GetId()), t.base.Get(flow.Record)) {
					old[cut{before.From, before.To}] = before.Verdict == firewall.Blocked
				}
			}
			if old[cut{flow.From, flow.To}] {
				continue
			}
			if t.refusals, refused = append(t.refusals, flow.Finding()), refused+1; refused == describe.MaxFlowFindings {
				return
			}
		}
	}
}
