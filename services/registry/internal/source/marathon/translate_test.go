package marathon

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/rattan-dev/rattan/internal/marathontest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/source"
)

func testNow() time.Time { return time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC) }

// describeTasks spells each task as its id, its state and the address of each port.
func describeTasks(tasks []*registryv1.Task) []string {
	var lines []string
	for _, task := range tasks {
		line := task.GetId() + " " + strings.ToLower(strings.TrimPrefix(task.GetState().String(), "STATE_"))
		for i, port := range task.GetPorts() {
			host, elsewhere := task.GetPortHosts()[uint32(i)]
			if !elsewhere {
				host = task.GetHost()
			}
			line += fmt.Sprintf(" %s:%d", host, port)
		}
		lines = append(lines, line)
	}
	return lines
}

func findingCodes(app source.App) []string {
	var codes []string
	for _, f := range app.Findings {
		codes = append(codes, f.GetCode())
	}
	return codes
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	// The details are for templates, and are tested by what those print.
	details := cmp.Options{protocmp.IgnoreFields(&registryv1.App{}, "detail"), protocmp.IgnoreFields(&registryv1.Task{}, "detail")}
	if diff := cmp.Diff(want, got, protocmp.Transform(), details); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func equalJSON(t *testing.T, want string, got proto.Message) {
	t.Helper()
	wanted := got.ProtoReflect().New().Interface()
	if err := protojson.Unmarshal([]byte(want), wanted); err != nil {
		t.Fatal(err)
	}
	equal(t, "record", wanted, got)
}

func translateSample(t *testing.T, name string) map[string]source.App {
	t.Helper()
	list, err := decodeListing(marathontest.Document(t, name))
	if err != nil {
		t.Fatal(err)
	}
	apps := map[string]source.App{}
	for id, app := range list.apps {
		apps[id], _ = translate(app, nil, testNow())
		equal(t, "findings of "+id, nil, findingCodes(apps[id]))
	}
	return apps
}

func translateJSON(fields string) source.App {
	result, _ := translate(decodeApp([]byte(`{"id":"/a","tasks":[],`+fields+`}`)), nil, testNow())
	return result
}

func TestSamplesGiveTheRightTasksAndPorts(t *testing.T) {
	for name, want := range map[string]map[string][]string{
		marathontest.Apps14: {
			"/shop/web": {
				"shop_web.t1 running 127.0.1.1:21601 127.0.1.1:21611",
				"shop_web.t10 starting 127.0.1.3:21603 127.0.1.3:21613",
				"shop_web.t2 unhealthy 127.0.1.2:21602 127.0.1.2:21612",
			},
			"/api-v2":     {"api-v2.t1 running 127.0.1.4:21604"},
			"/api":        {"api.t1 running 127.0.1.5:21605", "api.t2 starting 127.0.1.6:21606"},
			"/db":         {"db.t1 running 127.0.1.7:21607"},
			"/net/own-ip": {"net_own-ip.t1 running 127.0.9.1:21880 127.0.9.1:21881", "net_own-ip.t2 starting"},
			"/worker":     {"worker.t1 running"},
			"/paused":     nil,
		},
		marathontest.Apps15: {
			"/shop/web": {
				"shop_web.a-ok running 127.0.1.1:21601", "shop_web.b-unhealthy unhealthy 127.0.1.2:21602",
				"shop_web.c-staging starting 127.0.1.3:21603", "shop_web.d-killing stopping 127.0.1.4:21604",
				"shop_web.e-unreachable unreachable 127.0.1.5:21605", "shop_web.f-unchecked starting 127.0.1.6:21606",
			},
			"/api": {
				"api.a-old running 127.0.1.1:21611", "api.b-ready running 127.0.1.2:21612",
				"api.c-notready starting 127.0.1.3:21613", "api.d-juststarted starting 127.0.1.4:21614",
			},
			"/net/own-ip": {"net_own-ip.t1 running 127.0.9.8:21880"},
			"/net/mixed":  {"net_mixed.t1 running 127.0.9.9:21880 127.0.1.9:21619"},
			"/billing":    {"billing.t1 running 127.0.1.7:21617"},
			"/bare":       nil,
		},
		marathontest.AppsDefaultAcl: {
			"/mcp":          {"mcp.1 running 127.0.0.1:31004"},
			"/mongo":        {"mongo.1 running 127.0.0.1:31001"},
			"/npm-registry": {"npm-registry.1 running 127.0.0.1:31000"},
			"/sark":         {"sark.1 running 127.0.0.1:31002"},
			"/tron":         {"tron.1 running 127.0.0.1:31003"},
		},
	} {
		got := map[string][]string{}
		for id, app := range translateSample(t, name) {
			got[id] = describeTasks(app.Tasks)
		}
		equal(t, name, want, got)
	}
}

func TestSamplesGiveTheRightApps(t *testing.T) {
	old, current := translateSample(t, marathontest.Apps14), translateSample(t, marathontest.Apps15)
	equalJSON(t, `{"id":"/shop/web", "env":{"SUBDOMAIN":"shop","DB_PASSWORD":"not-a-real-password","NOTE":"a<b&c>é"},
		"labels":{"vhosts":"Shop.example.com,www.example.com","weight":"20"},
		"ports":[{"name":"p0","servicePort":21501},{"name":"p1","servicePort":21502}],
		"healthCheck":{"protocol":"PROTOCOL_HTTP","path":"/healthz","port":"0","interval":"10s","rise":1,"fall":3}}`, old["/shop/web"].App)
	equalJSON(t, `{"id":"/db","env":{"BAMBOO_TCP_PORT":"21432"},"ports":[{"servicePort":21505}]}`, old["/db"].App)
	equalJSON(t, `{"id":"/net/own-ip","env":{"SUBDOMAIN":"own"},"ports":[{"name":"http"},{"name":"admin"}]}`, old["/net/own-ip"].App)
	equalJSON(t, `{"id":"/billing","env":{"SUBDOMAIN":"billing"},"secretEnv":["DB_PASSWORD"],"ports":[{"name":"p0","servicePort":21506}],
		"healthCheck":{"protocol":"PROTOCOL_HTTP","path":"/up","portNumber":21617,"interval":"10s","rise":1,"fall":3}}`, current["/billing"].App)
	equalJSON(t, `{"id":"net_mixed.t1","app":"/net/mixed","host":"127.0.9.9","ports":[21880,21619],"portHosts":{"1":"127.0.1.9"},
		"state":"STATE_RUNNING"}`, current["/net/mixed"].Tasks[0])
}

func TestNetworks(t *testing.T) {
	const task = `,"tasks":[{"id":"t","state":"TASK_RUNNING","host":"agent","ports":[31000],"ipAddresses":[{"ipAddress":"127.0.9.1"}]}]`
	for name, c := range map[string]struct{ app, want string }{
		"1.4 USER": {
			`"ipAddress":{},"container":{"docker":{"network":"USER","portMappings":[{"containerPort":80,"hostPort":0},{"containerPort":81}]}}`,
			"t running agent:31000 127.0.9.1:81",
		},
		"1.4 HOST ignores mappings": {
			`"ports":[1],"container":{"docker":{"network":"HOST","portMappings":[{"containerPort":80},{"containerPort":81}]}}`, "t running agent:31000",
		},
		"bridge implies a host port": {
			`"networks":[{"mode":"container/bridge"}],"container":{"portMappings":[{"containerPort":80}]}`, "t running agent:31000",
		},
		"container port 0 is the host port": {
			`"networks":[{"mode":"container"}],"container":{"portMappings":[{"containerPort":0,"hostPort":0}]}`, "t running agent:31000",
		},
		"ports end at the first that is missing": {
			`"networks":[{"mode":"container"}],"container":{"portMappings":[{"containerPort":80},{"containerPort":0},{"hostPort":0}]}`, "t running 127.0.9.1:80",
		},
		"no first port, no traffic": {
			`"networks":[{"mode":"container"}],"container":{"portMappings":[{"containerPort":70000}]}`, "t starting",
		},
	} {
		equal(t, name, []string{c.want}, describeTasks(translateJSON(c.app+task).Tasks))
	}
}

func TestHealthChecks(t *testing.T) {
	const (
		host    = `"portDefinitions":[{"name":"web"},{"name":"admin"}]`
		bridge  = `"networks":[{"mode":"container/bridge"}],"container":{"portMappings":[{"containerPort":80},{"containerPort":81}]}`
		overlay = `"networks":[{"mode":"container"}],"container":{"portMappings":[{"containerPort":80}]}`
	)
	for _, c := range []struct{ name, network, checks, want string }{
		{"defaults", host, `{}`, `{"protocol":"PROTOCOL_HTTP","path":"/","port":"0","rise":1}`},
		{"HTTPS before TCP", host, `{"protocol":"TCP"},{"protocol":"MESOS_HTTPS","path":"up","portIndex":1}`, `{"protocol":"PROTOCOL_HTTPS","path":"/up","port":"1","rise":1}`},
		{"TCP has no path", host, `{"protocol":"COMMAND"},{"protocol":"MESOS_TCP","path":"/","portIndex":"admin"}`, `{"protocol":"PROTOCOL_TCP","port":"1","rise":1}`},
		{"bounds", host, `{"protocol":"TCP","intervalSeconds":999999,"maxConsecutiveFailures":9999}`, `{"protocol":"PROTOCOL_TCP","port":"0","interval":"86400s","rise":1,"fall":1000}`},
		{"a timeout past the interval", host, `{"intervalSeconds":2,"timeoutSeconds":20}`, `{"protocol":"PROTOCOL_HTTP","path":"/","port":"0","interval":"2s","timeout":"20s","rise":1}`},
		{"mapped container port", bridge, `{"protocol":"MESOS_TCP","port":81}`, `{"protocol":"PROTOCOL_TCP","port":"1","rise":1}`},
		{"agent's port", bridge, `{"protocol":"TCP","port":81}`, `{"protocol":"PROTOCOL_TCP","portNumber":81,"rise":1}`},
		{"task's own address", overlay, `{"protocol":"MESOS_TCP","port":99}`, `{"protocol":"PROTOCOL_TCP","portNumber":99,"rise":1}`},
		{"unmapped container port", bridge, `{"protocol":"MESOS_HTTP","port":99}`, ""},
		{"no such index", host, `{"portIndex":2}`, ""},
		{"no such port", host, `{"port":70000}`, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			app := translateJSON(c.network + `,"healthChecks":[` + c.checks + `]`)
			if c.want != "" {
				equalJSON(t, c.want, app.App.GetHealthCheck())
				return
			}
			equal(t, "check", nil, app.App.GetHealthCheck())
			equal(t, "findings", []string{"MARATHON_CHECK_UNUSABLE"}, findingCodes(app))
		})
	}
}

func TestUnusableValuesAreLeftOutWithFindings(t *testing.T) {
	app := translateJSON(`"env":{"N":80,"B":true,"S":{"secret":"s"},"X":[1],"Z":null,"":"v"},"labels":{"L":{"secret":"s"}},
		"portDefinitions":[{"name":"dns","protocol":"udp"},{"name":"dns"},{"name":"8"},{"name":"a b","port":70000},{"name":"ok","protocol":"udp,tcp"}]`)
	equalJSON(t, `{"id":"/a","env":{"N":"80","B":"true"},"secretEnv":["S"],"ports":[{"name":"dns"},{},{},{},{"name":"ok"}]}`, app.App)
	var fields []string
	for _, f := range app.Findings {
		fields = append(fields, f.GetField())
	}
	equal(t, "fields", []string{"env", "env", "env", "labels", "ports[0]", "ports[1].name", "ports[2].name", "ports[3].name", "ports[3].service_port"}, fields)
}

func TestTaskStates(t *testing.T) {
	app := translateJSON(`"ports":[1],"healthChecks":[{}],"tasks":[
		{"id":"ended","host":"h","state":"TASK_FINISHED"}, {"id":"lost","host":"h","state":"TASK_LOST"},
		{"id":"new","host":"h","state":"TASK_NEW"}, {"id":"unplaced","state":"TASK_STAGING"},
		{"id":"grace","host":"h","ports":[1],"state":"TASK_RUNNING","healthCheckResults":[{"alive":false,"consecutiveFailures":0}]}]`)
	equal(t, "tasks", []string{"grace starting h:1", "lost unreachable", "new starting"}, describeTasks(app.Tasks))
	equal(t, "findings", []string{"MARATHON_TASK_UNUSABLE"}, findingCodes(app))
}

func TestOutdatedTaskNeedsNoneOfTheNewChecks(t *testing.T) {
	app := translateJSON(`"ports":[1],"healthChecks":[{}],"readinessChecks":[{}],"deployments":[{"id":"d"}],
		"versionInfo":{"lastConfigChangeAt":"2020-06-01T00:00:00.000Z"},"tasks":[
		{"id":"new","host":"h","ports":[1],"state":"TASK_RUNNING","version":"2020-06-01T00:00:00.000Z"},
		{"id":"old","host":"h","ports":[2],"state":"TASK_RUNNING","version":"2020-01-01T00:00:00.000Z"}]`)
	equal(t, "tasks", []string{"new starting h:1", "old running h:2"}, describeTasks(app.Tasks))
}

func TestTemplatesSeeANumberForEachPort(t *testing.T) {
	const mappings = `"networks": [{"mode": "container"}], "container": {"portMappings": `
	for definition, want := range map[string][]int32{
		mappings + `[{"containerPort": 80}, {"containerPort": 81, "hostPort": 0}]}`: {80, 81},
		mappings + `[{"containerPort": 80, "hostPort": 0}, {"containerPort": 81}]}`: {31000, 0},
		`"portDefinitions": [{"port": 1}, {"port": 2}]`:                             {31000, 0},
		`"portDefinitions": [{"port": 1}, {"port": 2}], "ports": [1, 2]`:            {31000},
	} {
		app := translateJSON(definition + `, "tasks": [{"id": "t", "state": "TASK_RUNNING", "host": "127.0.0.1", "ports": [31000], "ipAddresses": [{"ipAddress": "127.0.0.2"}]}]`)
		equal(t, definition, want, app.Tasks[0].GetDetail().GetPorts())
	}
}

func FuzzTranslate(f *testing.F) {
	for _, name := range []string{marathontest.Apps14, marathontest.Apps15, marathontest.AppsDefaultAcl} {
		f.Add(marathontest.Document(f, name))
	}
	f.Add([]byte(`{"apps":[null,{"id":"a","env":{"A":1},"ports":[-1],"healthChecks":[{"portIndex":"x"}],"tasks":[{"id":"t","host":"h","ports":[0]}]}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		affected("", string(body))
		list, err := decodeListing(body)
		if err != nil {
			return
		}
		for _, id := range slices.Sorted(maps.Keys(list.apps)) {
			result, first := known{}.advance(list.apps[id], testNow())
			if _, second := first.advance(list.apps[id], testNow()); first.digest != second.digest {
				t.Errorf("%s changes when it is read again", id)
			}
			if _, err := proto.Marshal(result.App); err != nil || result.App.GetId() != id {
				t.Errorf("%s became %v: %v", id, result.App, err)
			}
			for _, task := range result.Tasks {
				if task.GetApp() != id || task.GetState() == registryv1.Task_STATE_UNSPECIFIED || len(task.GetPorts()) > len(result.App.GetPorts()) ||
					slices.ContainsFunc(task.GetPorts(), func(port uint32) bool { return port == 0 || port > 65535 }) {
					t.Errorf("%s has the task %v", id, task)
				}
			}
		}
	})
}
