// Package bamboodata turns records into the data that Bamboo's templates and /api/state show.
// The names, order and types of all fields are Bamboo's, since templates print whole structs.
package bamboodata

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/bambooservice"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// State is the root of a template's data.
type State struct {
	Apps     []App
	Services map[string]bambooservice.Service
}

// App is an app with its tasks.
type App struct {
	Id                  string //nolint:revive // Templates spell it so.
	MesosDnsId          string //nolint:revive // Templates spell it so.
	EscapedId           string //nolint:revive // Templates spell it so.
	HealthCheckPath     string
	HealthCheckProtocol string
	HealthChecks        []HealthCheck
	ReadinessCheckPath  string
	Tasks               []Task
	ServicePort         int
	ServicePorts        []int
	Env                 map[string]string
	Labels              map[string]string
	SplitId             []string  //nolint:revive // Templates spell it so.
	IpAddress           IPAddress `json:"ipAddress"` //nolint:revive // Templates spell it so.
}

// HealthCheck is one of an app's checks.
type HealthCheck struct {
	Protocol  string
	Path      string
	PortIndex int
}

// IPAddress describes the address that each task has to itself.
type IPAddress struct {
	Discovery Discovery `json:"discovery"`
}

// Discovery lists the ports on that address.
type Discovery struct {
	Ports []Port `json:"ports"`
}

// Port is one of them.
type Port struct {
	Number   int    `json:"number"`
	Name     string `json:"name"`
	Protocol string `json:"protocol"`
}

// Task is a task that has an address.
type Task struct {
	Id    string //nolint:revive // Templates spell it so.
	Host  string
	Port  int
	Ports []int
	Alive bool
	State string
	Ready bool
}

// New returns the state of some apps, which may come in any order. Tasks of other apps are ignored.
func New(apps []*registryv1.App, tasks []*registryv1.Task, services map[string]bambooservice.Service) State {
	byApp := map[string][]*registryv1.Task{}
	for _, task := range tasks {
		byApp[task.GetApp()] = append(byApp[task.GetApp()], task)
	}
	state := State{Apps: make([]App, len(apps)), Services: services}
	for i, app := range apps {
		state.Apps[i] = newApp(app, byApp[app.GetId()])
	}
	slices.SortFunc(state.Apps, func(a, b App) int { return cmp.Compare(a.Id, b.Id) })
	if services == nil {
		state.Services = map[string]bambooservice.Service{}
	}
	return state
}

func newApp(record *registryv1.App, tasks []*registryv1.Task) App {
	detail := record.GetDetail()
	if detail == nil {
		detail = appDetail(record)
	}
	id := record.GetId()
	reversed := strings.Split(strings.TrimPrefix(id, "/"), "/")
	slices.Reverse(reversed)
	app := App{
		Id: id, MesosDnsId: strings.Join(reversed, "-"), EscapedId: strings.ReplaceAll(id, "/", "::"), SplitId: strings.Split(id, "/"),
		HealthChecks: []HealthCheck{}, ReadinessCheckPath: detail.GetReadinessCheckPath(), Tasks: []Task{},
		Env: map[string]string{}, Labels: map[string]string{},
	}
	maps.Copy(app.Env, record.GetEnv())
	maps.Copy(app.Labels, record.GetLabels())
	for _, check := range detail.GetHealthChecks() {
		app.HealthChecks = append(app.HealthChecks, HealthCheck{check.GetProtocol(), check.GetPath(), int(check.GetPortIndex())})
	}
	app.HealthCheckProtocol, app.HealthCheckPath = httpCheck(app.HealthChecks)
	if ports := detail.GetServicePorts(); len(ports) > 0 {
		app.ServicePort, app.ServicePorts = int(ports[0]), numbers(ports)
	}
	for _, port := range detail.GetDiscoveryPorts() {
		app.IpAddress.Discovery.Ports = append(app.IpAddress.Discovery.Ports, Port{int(port.GetNumber()), port.GetName(), port.GetProtocol()})
	}
	for _, record := range tasks {
		if task := newTask(record); task.Host != "" && task.Port != 0 {
			app.Tasks = append(app.Tasks, task)
		}
	}
	slices.SortFunc(app.Tasks, func(a, b Task) int { return cmp.Compare(a.Id, b.Id) })
	return app
}

// httpCheck finds the check that Bamboo would, and otherwise the first that Mesos makes over HTTP.
// Its protocol loses that prefix, since templates compare it with "HTTPS".
func httpCheck(checks []HealthCheck) (protocol, path string) {
	for _, prefix := range []string{"", "MESOS_"} {
		for _, check := range checks {
			if protocol, ok := strings.CutPrefix(check.Protocol, prefix); ok && (protocol == "HTTP" || protocol == "HTTPS") {
				return protocol, check.Path
			}
		}
	}
	return "", ""
}

// appDetail says of an app that no orchestrator described what Marathon would.
func appDetail(app *registryv1.App) *registryv1.AppDetail {
	detail := &registryv1.AppDetail{}
	if slices.ContainsFunc(app.GetPorts(), func(port *registryv1.Port) bool { return port.GetServicePort() != 0 }) {
		for _, port := range app.GetPorts() {
			detail.ServicePorts = append(detail.ServicePorts, int32(port.GetServicePort())) //nolint:gosec // A port.
		}
	}
	given := app.GetHealthCheck()
	if given == nil {
		return detail
	}
	check := &registryv1.AppDetail_Check{Protocol: "TCP"}
	switch protocol := given.GetProtocol(); {
	case protocol == registryv1.HealthCheck_PROTOCOL_HTTPS:
		check.Protocol, check.Path = "HTTPS", cmp.Or(given.GetPath(), "/")
	case protocol == registryv1.HealthCheck_PROTOCOL_HTTP, protocol == registryv1.HealthCheck_PROTOCOL_UNSPECIFIED && given.GetPath() != "":
		check.Protocol, check.Path = "HTTP", cmp.Or(given.GetPath(), "/")
	}
	if index, ok := routing.PortIndex(app, given.GetPort()); ok {
		check.PortIndex = int32(index) //nolint:gosec // An app has at most 256 ports.
	}
	detail.HealthChecks = []*registryv1.AppDetail_Check{check}
	return detail
}

func newTask(record *registryv1.Task) Task {
	if d := record.GetDetail(); d != nil {
		return Task{record.GetId(), d.GetHost(), int(d.GetPort()), numbers(d.GetPorts()), d.GetAlive(), d.GetState(), d.GetReady()}
	}
	task := Task{Id: record.GetId(), Host: record.GetHost(), Ports: numbers(record.GetPorts()), State: "TASK_RUNNING"}
	if len(task.Ports) > 0 {
		task.Host, task.Port = cmp.Or(record.GetPortHosts()[0], task.Host), task.Ports[0]
	}
	switch record.GetState() {
	case registryv1.Task_STATE_RUNNING, registryv1.Task_STATE_UNSPECIFIED:
		// Templates know no weights, so a drained task is one that is not ready.
		task.Alive, task.Ready = true, !record.GetDrain() && (record.Weight == nil || record.GetWeight() > 0)
	case registryv1.Task_STATE_UNHEALTHY:
		task.Ready = true
	case registryv1.Task_STATE_STARTING:
		task.State = "TASK_STARTING"
	case registryv1.Task_STATE_STOPPING:
		task.State = "TASK_KILLING"
	default:
		task.State = "TASK_UNREACHABLE"
	}
	return task
}

func numbers[N int32 | uint32](given []N) []int {
	converted := make([]int, len(given))
	for i, n := range given {
		converted[i] = int(n)
	}
	return converted
}
