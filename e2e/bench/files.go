package main

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/finding"
)

// openFiles gives ever more apps a health check, under a limit that has room for two thirds of them.
func (b *bench) openFiles() {
	apps := max(1000, b.apps())
	limit := uint64(2 * apps)
	f := b.startEmptyFleet()
	// HAProxy is started with the first config, and inherits this.
	harness.Check(b, unix.Prlimit(f.Agent.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	f.fill(apps)
	rows := []string{"health checks\tstatus says, while HAProxy serves"}
	for _, checked := range []int{apps * 2 / 5, apps} {
		manifests := make([]string, checked)
		for app := range manifests {
			manifests[app] = fmt.Sprintf(`{kind: App, id: /app-%d, env: {SUBDOMAIN: app-%[1]d}, healthCheck: {protocol: tcp, interval: 1m}}`, app)
		}
		f.CLI(strings.Join(manifests, "\n---\n"), "apply", "-f", "-")
		f.AwaitLive()
		found := f.AwaitAgent().GetFindings()
		if len(found) != 1 || found[0].GetCode() != string(finding.AgentFewOpenFiles) {
			b.Fatalf("with %d checked apps, the agent's findings are %v", checked, found)
		}
		harness.Check(b, f.Answers("usual", hostOf(apps-1), "/"))
		rows = append(rows, fmt.Sprintf("%d\t%s: %s", checked*tasksPerApp, found[0].GetSeverity(), found[0].GetMessage()))
	}
	b.table(fmt.Sprintf("Health checks under a limit of %d open files", limit), rows...)
}
