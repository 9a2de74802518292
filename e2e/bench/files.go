package main

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/finding"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// openFiles gives ever more apps a health check, under a limit that has room for two thirds of them.
func (b *bench) openFiles() {
	apps := max(1000, b.apps())
	limit := uint64(2 * apps)
	f := b.startEmptyFleet()
	// HAProxy is started with the first config, and inherits this.
	harness.Check(b, unix.Prlimit(f.Agent.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	f.fill(apps)
	check := func(count int) {
		manifests := make([]string, count)
		for app := range manifests {
			manifests[app] = fmt.Sprintf(`{kind: App, id: /app-%d, env: {SUBDOMAIN: app-%[1]d}, healthCheck: {protocol: tcp, interval: 1m}}`, app)
		}
		f.CLI(strings.Join(manifests, "\n---\n"), "apply", "-f", "-")
	}
	few := apps * 2 / 5
	check(few)
	f.AwaitLive()
	warning := f.openFilesFinding(f.AwaitAgent(), typesv1.Severity_SEVERITY_WARNING)
	check(apps)
	rejection := f.openFilesFinding(f.AwaitAgent(rendererv1.Agent_STATE_REJECTED), typesv1.Severity_SEVERITY_ERROR)
	harness.Check(b, f.Answers("usual", hostOf(apps-1), "/"))
	if !strings.Contains(f.HAProxy.Processes(), "[failed: 0]") {
		b.Fatalf("HAProxy was given a config that it could not load")
	}
	f.loadAfresh()
	harness.Check(b, f.Answers("usual", hostOf(apps-1), "/"))
	b.table(fmt.Sprintf("Health checks under a limit of %d open files", limit),
		fmt.Sprintf("%d checks\tlive, with a warning: %s", few*tasksPerApp, warning),
		fmt.Sprintf("%d checks\trejected, with an error: %s", apps*tasksPerApp, rejection),
		"HAProxy\tserved on, failed no reload, and loads its files")
}

// openFilesFinding returns the message of an agent's one finding, which must be about open files.
func (f *fleet) openFilesFinding(agent *rendererv1.Agent, severity typesv1.Severity) string {
	found := agent.GetFindings()
	if len(found) != 1 || found[0].GetCode() != string(finding.AgentFewOpenFiles) || found[0].GetSeverity() != severity {
		f.b.Fatalf("the agent's findings are %v, and not one %v about open files", found, severity)
	}
	return found[0].GetMessage()
}
