package main

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/rattan-dev/rattan/e2e/harness"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

const tasksPerApp = 3

// origins are the ports of two tasks, which answer "usual" and "other".
type origins struct{ usual, other int }

func (b *bench) startOrigins() origins {
	return origins{harness.StartOrigin(b, "usual"), harness.StartOrigin(b, "other")}
}

// fleet is a cluster whose apps are numbered, each with a default ACL and no health check.
type fleet struct {
	*harness.Cluster
	origins
	b *bench
}

func hostOf(app int) string      { return fmt.Sprintf("app-%d.example.com", app) }
func taskName(app, n int) string { return fmt.Sprintf("tasks/app-%d.%d", app, n) }

func taskBody(app, n, port int) string {
	return fmt.Sprintf(`{"id": "app-%d.%d", "app": "/app-%[1]d", "host": "127.0.0.1", "ports": [%[3]d]}`, app, n, port)
}

// newAppBody applies an app that has a health check and one task.
func newAppBody(app, port int) string {
	return fmt.Sprintf(`{"records": [{"app": {"id": "/app-%d", "env": {"SUBDOMAIN": "app-%[1]d"}, "healthCheck": {"path": "/"}}}, {"task": %s}]}`,
		app, taskBody(app, 0, port))
}

func (b *bench) startEmptyFleet(registryFlags ...string) *fleet {
	options := b.options
	options.RegistryFlags = registryFlags
	return &fleet{Cluster: harness.StartCluster(b, options), origins: b.startOrigins(), b: b}
}

func (b *bench) startFleet(apps int) *fleet {
	f := b.startEmptyFleet()
	f.fill(apps)
	f.AwaitLive()
	return f
}

// fill applies the group and the apps, from YAML, and says how long that took.
func (f *fleet) fill(apps int) time.Duration {
	manifests := []string{f.Group()}
	for app := range apps {
		manifests = append(manifests, fmt.Sprintf(`{kind: App, id: /app-%d, env: {SUBDOMAIN: app-%[1]d}}`, app))
		for n := range tasksPerApp {
			manifests = append(manifests, `{"kind": "Task", `+taskBody(app, n, f.usual)[1:])
		}
	}
	input := strings.Join(manifests, "\n---\n")
	return timed(func() { f.CLI(input, "apply", "-f", "-") })
}

func (f *fleet) call(method, path, body string) { harness.Check(f.b, f.REST(method, path, body, nil)) }

func (f *fleet) revision() int64 {
	store := &registryv1.Store{}
	harness.Check(f.b, f.REST(http.MethodGet, "/v1/store", "", store))
	return store.GetPosition().GetRevision()
}

// reloads is the count of the one agent that has an HAProxy.
func (f *fleet) reloads() (count int64) {
	list := &rendererv1.ListAgentsResponse{}
	harness.Check(f.b, f.REST(http.MethodGet, "/v1/agents?pageSize=10000", "", list))
	for _, agent := range list.GetAgents() {
		count += agent.GetReloads()
	}
	return count
}

// restart is from kill -9 of the server until it is ready again.
func (f *fleet) restart() time.Duration {
	serve := f.Server("serve")
	serve.Kill()
	return timed(func() {
		serve.Start()
		f.AwaitReady()
	})
}

func (b *bench) procFields(p *harness.Process, file string) []string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID(), file))
	harness.Check(b, err)
	return strings.Fields(string(text))
}

func (b *bench) number(text string) (n int) {
	_, err := fmt.Sscan(text, &n)
	harness.Check(b, err)
	return n
}

func (b *bench) residentMB(p *harness.Process) int {
	return b.number(b.procFields(p, "statm")[1]) * os.Getpagesize() / 1e6
}

// processorTime is what a process has used, by Linux's clock of 100 ticks a second.
func (b *bench) processorTime(p *harness.Process) time.Duration {
	user, kernel := b.processorTimes(p)
	return user + kernel
}

func (b *bench) processorTimes(p *harness.Process) (user, kernel time.Duration) {
	const userField, kernelField, tick = 13, 14, 10 * time.Millisecond
	fields := b.procFields(p, "stat")
	return time.Duration(b.number(fields[userField])) * tick, time.Duration(b.number(fields[kernelField])) * tick
}
