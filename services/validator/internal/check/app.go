package check

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

func (r *report) checkApp(app *registryv1.App) {
	r.checkID(record.Apps, "id", app.GetId())
	r.checkKeys("env", app.GetEnv())
	r.checkKeys("labels", app.GetLabels())
	for i, key := range app.GetSecretEnv() {
		if hasControl(key) {
			r.fail(finding.KeyInvalid, item("secretEnv", i), quote(key)+" contains a line break or another control character", "remove it")
		}
	}
	r.checkPorts(app.GetPorts())
	r.checkTaskTLS(app.GetPorts())
	if app.GetHealthCheck() != nil {
		r.checkHealthCheck(app)
	}
	r.checkTCPServices(app)
	r.checkSettings(app)
	r.checkAppSnippet(app)
}

func (r *report) checkPorts(ports []*registryv1.Port) {
	first := map[string]int{}
	for i, port := range ports {
		name := port.GetName()
		if name == "" {
			continue
		}
		field := item("ports", i) + ".name"
		r.checkName(field, name)
		if isNumber(name) {
			r.fail(finding.NameInvalid, field, quote(name)+" is a number, which would be taken for a port's index", "put a letter in it, or leave it out")
		}
		if earlier, taken := first[name]; taken {
			r.fail(finding.NameRepeated, field, fmt.Sprintf("%s is also the name of ports[%d]", quote(name), earlier), "give each port its own name")
		} else {
			first[name] = i
		}
	}
}

func (r *report) checkHealthCheck(app *registryv1.App) {
	check := app.GetHealthCheck()
	if path := check.GetPath(); path != "" {
		// The path is not repeated, since its query may hold a token.
		if err := routing.CheckHealthPath(path); err != nil {
			r.fail(finding.HealthCheckInvalid, "healthCheck.path", "the path is not valid: "+err.Error(), "give a path such as /status, and percent-encode other characters")
		}
		if check.GetProtocol() == registryv1.HealthCheck_PROTOCOL_TCP {
			r.fail(finding.HealthCheckInvalid, "healthCheck.path", "a TCP check only connects, and asks for no path", "leave the path out, or choose HTTP")
		}
	}
	protocol := check.GetProtocol()
	onlyConnects := protocol == registryv1.HealthCheck_PROTOCOL_TCP || protocol == registryv1.HealthCheck_PROTOCOL_UNSPECIFIED && check.GetPath() == ""
	if onlyConnects && check.GetTimeout() != nil {
		r.fail(finding.HealthCheckInvalid, "healthCheck.timeout", "a TCP check only connects, and waits for no answer",
			"leave the timeout out, since the interval limits the time to connect; or give a path")
	}
	port := check.GetPort()
	if port != "" && check.GetPortNumber() != 0 {
		r.fail(finding.HealthCheckInvalid, "healthCheck.portNumber", "port and portNumber both say which port to check", "keep one")
	}
	if _, ok := routing.PortIndex(app, port); !ok {
		r.fail(finding.HealthCheckInvalid, "healthCheck.port", "the app has no port with the name or index "+quote(port),
			"name one of its ports, or give a fixed port as portNumber")
	}
}

func (r *report) checkTask(task *registryv1.Task) {
	const what, fix = "where a task can be", "give one IP address or host name"
	r.checkID(record.Tasks, "id", task.GetId())
	r.checkID(record.Apps, "app", task.GetApp())
	r.failText(routing.CheckAddress(task.GetHost()), finding.AddressInvalid, "host", task.GetHost(), what, fix)
	if len(task.GetPortHosts()) == 0 {
		return
	}
	for _, index := range slices.Sorted(maps.Keys(task.GetPortHosts())) {
		field, host := entry("portHosts", strconv.FormatUint(uint64(index), 10)), task.GetPortHosts()[index]
		if int64(index) >= int64(len(task.GetPorts())) {
			r.fail(finding.PortInvalid, field, fmt.Sprintf("the task has no port with the index %d", index), "use indexes into ports, from 0, as keys")
		}
		r.failText(routing.CheckAddress(host), finding.AddressInvalid, field, host, what, fix)
	}
}
