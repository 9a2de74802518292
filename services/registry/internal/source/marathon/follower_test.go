package marathon

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/internal/marathontest"
)

func TestEventsCauseReadsOfSingleApps(t *testing.T) {
	marathon := startMarathon(t, appOn("/shop/web", 1))
	h := settled(t, marathon, marathon.URL)
	marathon.AddTask("/shop/web", marathontest.Task{ID: "u", Host: "127.0.0.2", Ports: []int{2}})
	h.expect("/shop/web", on(1)+", u running 127.0.0.2:2")
	marathon.RemoveTask("/shop/web", "u")
	h.expect("/shop/web", on(1))

	for i, event := range [][2]string{
		{"health_status_changed_event", `{"appId":"/shop/web","alive":false}`},
		{"failed_health_check_event", `{"appId":"/shop/web"}`},
		{"instance_changed_event", `{"runSpecId":"/shop/web"}`},
		{"instance_health_changed_event", `{"runSpecId":"/shop/web"}`},
		{"unknown_instance_terminated_event", `{"runSpecId":"/shop/web"}`},
		{"deployment_info", `{"currentStep":{"actions":[{"action":"RestartApplication","app":"/shop/web"}]}}`},
		{"deployment_failed", `{"plan":{"steps":[{"actions":[{"pod":"/p"}]},{"actions":[{"app":"/shop/web"}]}]}}`},
		{"deployment_success", `{"plan":{"original":"` + strings.Repeat("x", 1<<20) + `","steps":[{"actions":[{"app":"/shop/web"}]}]}}`},
	} {
		marathon.Quietly(func() { marathon.SetApp(appOn("/shop/web", 10+i)) })
		marathon.Emit(event[0], event[1])
		h.expect("/shop/web", on(10+i))
	}
	marathon.Emit("status_update_event", `{"appId":"/a-pod"}`)
	marathon.SetApp(appOn("/new", 3))
	marathon.RemoveApp("/shop/web")
	h.expect("/new", on(3))
	h.expect("/shop/web", "gone")
	h.expectHistory("/a-pod")
	equal(t, "full reads", 2, marathon.Calls().Lists)
}

func TestEventsThatNameNoAppCauseAFullRead(t *testing.T) {
	marathon := startMarathon(t)
	h := settled(t, marathon, marathon.URL)
	for i, event := range [][2]string{
		{"group_change_success", `{"groupId":"/"}`},
		{"deployment_success", `{"id":"d"}`},
		{"status_update_event", `not JSON`},
		{"status_update_event", `{"appId":"/../leader"}`},
	} {
		marathon.Quietly(func() { marathon.SetApp(appOn("/a", 1+i)) })
		marathon.Emit(event[0], event[1])
		h.expect("/a", on(1+i))
	}
	equal(t, "reads of single apps", 0, marathon.Calls().Apps)
}

func TestVeryManyDirtyAppsBecomeOneFullRead(t *testing.T) {
	marathon := startMarathon(t)
	h := settled(t, marathon, marathon.URL)
	var actions []string
	marathon.Quietly(func() {
		for i := range 200 {
			marathon.SetApp(appOn(fmt.Sprint("/a", i), 1))
			actions = append(actions, fmt.Sprintf(`{"app":"/a%d"}`, i))
		}
	})
	marathon.Emit("deployment_info", `{"currentStep":{"actions":[`+strings.Join(actions, ",")+`]}}`)
	h.until("all apps", func() bool { return len(h.apps) == 200 })
	equal(t, "reads of single apps", 0, marathon.Calls().Apps)
}

func TestEventsDuringAReadAreMergedAndHoldUpNoOtherApp(t *testing.T) {
	marathon := startMarathon(t, appOn("/a", 1))
	front := &delayer{marathon: marathon}
	h := settled(t, marathon, serve(t, front.ServeHTTP))
	release := front.hold("/v2/apps/a", func() { marathon.SetApp(appOn("/a", 2)) })
	for port := 3; port <= 100; port++ {
		marathon.SetApp(appOn("/a", port))
	}
	marathon.SetApp(appOn("/b", 1))
	h.expect("/b", on(1))
	release()
	h.expect("/a", on(100))
	equal(t, "reads of single apps", 3, marathon.Calls().Apps)
}

func TestSlowFullReadNeitherDelaysNorUndoesLaterChanges(t *testing.T) {
	marathon := startMarathon(t, appOn("/moved", 1), appOn("/removed", 1))
	front := &delayer{marathon: marathon}
	h := settled(t, marathon, serve(t, front.ServeHTTP))
	release := front.hold("/v2/apps", func() { marathon.Emit("group_change_success", `{}`) })
	marathon.SetApp(appOn("/moved", 2))
	marathon.SetApp(appOn("/added", 1))
	marathon.RemoveApp("/removed")
	h.expect("/moved", on(2))
	h.expect("/added", on(1))
	h.expect("/removed", "gone")
	release()
	h.until("the full read", func() bool { return h.replaces == 3 })
	h.expectHistory("/moved", on(1), on(2))
	h.expectHistory("/added", on(1))
	h.expectHistory("/removed", on(1), "gone")
}

func TestSlowAppReadDoesNotUndoAFullRead(t *testing.T) {
	marathon := startMarathon(t, appOn("/a", 1))
	front := &delayer{marathon: marathon}
	h := settled(t, marathon, serve(t, front.ServeHTTP))
	release := front.hold("/v2/apps/a", func() { marathon.SetApp(appOn("/a", 2)) })
	marathon.Load([]byte(`{"apps":[` + appOn("/a", 3) + `]}`))
	h.expect("/a", on(3))
	release()
	marathon.SetApp(appOn("/a", 4))
	h.expect("/a", on(4))
	h.expectHistory("/a", on(1), on(3), on(4))
}

func TestFailedReadsRemoveNothing(t *testing.T) {
	marathon := startMarathon(t, appOn("/a", 1))
	h := settled(t, marathon, marathon.URL)
	for _, c := range []struct {
		status      int
		body, cause string
	}{
		{503, `{"message":"Futures timed out"}`, `503 Service Unavailable: "Futures timed out"`},
		{503, `{"apps":[]}`, "503"},
		{401, `{}`, "check the user and password"},
		{404, `<h1>Not Found</h1>`, "404"},
		{404, `{"message":"no route for /v2/apps/a"}`, "404"},
		{404, `{"message":"App '/other' does not exist"}`, "404"},
		{200, `{}`, `no "apps" list`},
		{200, `{"apps":null,"app":null}`, `no "apps" list`},
		{200, ``, "not Marathon's JSON"},
		{200, `<html>Log in</html>`, "not Marathon's JSON"},
		{200, `{"apps":[{"id":"/b","tasks":[]}`, "not Marathon's JSON"},
		{200, `{"apps":[{"name":"b"}]}`, "no app in the reply has an id"},
		{200, `{"apps":[{"id":"/a","instances":1,"tasksRunning":1},{"id":"/b","tasksRunning":0}],"app":{"id":"/a"}}`, "leaves out the tasks"},
	} {
		marathon.SetFault(marathontest.Fault{Status: c.status, Body: c.body})
		marathon.Emit("status_update_event", `{"appId":"/a"}`)
		h.expectStale(c.cause)
		marathon.SetFault(marathontest.Fault{})
		h.expect("/a", on(1))
	}
	h.expectHistory("/a", on(1))
}

func TestHungMarathonTimesOut(t *testing.T) {
	marathon := startMarathon(t)
	marathon.SetFault(marathontest.Fault{Hang: true})
	follow(t, Config{Endpoints: []string{marathon.URL}, Timeout: 50 * time.Millisecond}).expectStale("no whole answer within 50ms")
}

func TestEmptyMarathonIsAWholeRead(t *testing.T) {
	marathon := startMarathon(t, appOn("/a", 1))
	h := settled(t, marathon, marathon.URL)
	marathon.Load([]byte(`{"apps":[]}`))
	h.expect("/a", "gone")
}

func TestAppThatCannotBeReadSinglyIsReadWithAll(t *testing.T) {
	marathon := startMarathon(t)
	h := settled(t, marathon, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v2/apps/jobs/tasks" {
			_, _ = io.WriteString(w, `{"tasks":[]}`)
			return
		}
		marathon.ServeHTTP(w, r)
	}))
	marathon.SetApp(appOn("/jobs/tasks", 1))
	h.expect("/jobs/tasks", on(1))
}

func TestUnreadableAppHarmsOnlyItself(t *testing.T) {
	marathon := startMarathon(t, appOn("/bad", 1), appOn("/good", 1))
	h := settled(t, marathon, marathon.URL)
	marathon.Load([]byte(`{"apps":[{"id":"/bad","healthChecks":"x"},` + appOn("/good", 2) + `]}`))
	h.expect("/good", on(2))
	h.until("the finding", func() bool { return slices.Equal(h.findings["/bad"], []string{"MARATHON_APP_UNREADABLE"}) })
	marathon.Load([]byte(`{"apps":[{"id":7},` + appOn("/good", 3) + `]}`))
	h.expect("/good", on(3))
	h.expectHistory("/bad", on(1))
}

func TestRefusedWriteIsFollowedByAReplace(t *testing.T) {
	marathon := startMarathon(t, appOn("/a", 1))
	h := settled(t, marathon, marathon.URL)
	h.mu.Lock()
	h.refusals = 2
	h.mu.Unlock()
	marathon.SetApp(appOn("/a", 2))
	h.expect("/a", on(2))
	equal(t, "full reads", 4, h.fullReads())
}

func TestReconnectCatchesUp(t *testing.T) {
	marathon := startMarathon(t, appOn("/a", 1))
	h := settled(t, marathon, marathon.URL)
	marathon.Quietly(func() { marathon.SetApp(appOn("/a", 2)) })
	marathon.DropStreams()
	h.expect("/a", on(2))
}

func TestPollingWorksWithoutAStream(t *testing.T) {
	marathon := startMarathon(t, appOn("/a", 1))
	marathon.SetFault(marathontest.Fault{EventsStatus: http.StatusForbidden})
	h := follow(t, at(marathon.URL), polling)
	h.expect("/a", on(1))
	marathon.SetApp(appOn("/a", 2))
	h.expect("/a", on(2))
}

func TestStreamThatMissedAChangeIsReplaced(t *testing.T) {
	marathon := startMarathon(t, appOn("/a", 1))
	h := settled(t, marathon, marathon.URL, polling)
	streams, reads := marathon.Calls().Events, h.fullReads()
	h.until("some routine reads", func() bool { return h.replaces > reads+3 })
	equal(t, "streams while nothing changed", streams, marathon.Calls().Events)
	marathon.Quietly(func() { marathon.SetApp(appOn("/a", 2)) })
	h.expect("/a", on(2))
	h.until("a new stream", func() bool { return marathon.Calls().Events > streams })
}

func TestIdleStreamIsReplaced(t *testing.T) {
	marathon := startMarathon(t, appOn("/a", 1))
	h := follow(t, at(marathon.URL), func(p *pace) { p.idle = 20 * time.Millisecond })
	h.until("new streams", func() bool { return marathon.Calls().Events >= 3 })
}

func TestReadinessIsPolled(t *testing.T) {
	deploying := func(ready bool) string {
		return strings.Replace(appOn("/a", 1), "{", fmt.Sprintf(
			`{"readinessChecks":[{}],"deployments":[{"id":"d"}],"readinessCheckResults":[{"taskId":"t","ready":%t}],`, ready), 1)
	}
	marathon := startMarathon(t, deploying(false))
	h := settled(t, marathon, marathon.URL, func(p *pace) { p.readiness = 5 * time.Millisecond })
	h.expect("/a", "t starting 127.0.0.1:1")
	marathon.Quietly(func() { marathon.SetApp(deploying(true)) })
	h.expect("/a", on(1))
}

func TestNewLeaderWithoutHealthResultsTakesNoTaskOut(t *testing.T) {
	checked := strings.Replace(appOn("/a", 1), "{", `{"healthChecks":[{}],`, 1)
	task := marathontest.Task{ID: "t", Host: "127.0.0.1", Ports: []int{1}}
	marathon := startMarathon(t, checked)
	marathon.AddTask("/a", task)
	h := settled(t, marathon, marathon.URL)
	marathon.Quietly(func() { marathon.SetApp(checked) })
	marathon.DropStreams()
	h.until("the read from the new leader", func() bool { return h.replaces == 3 })
	task.Unhealthy = true
	marathon.AddTask("/a", task)
	h.expect("/a", "t unhealthy 127.0.0.1:1")
	h.expectHistory("/a", on(1), "t unhealthy 127.0.0.1:1")
}

func TestOutdatedTasksAreReachedAsTheirOwnVersionSays(t *testing.T) {
	const before, after = `"2020-01-01T00:00:00.000Z"`, `"2020-06-01T00:00:00.000Z"`
	marathon := startMarathon(t,
		`{"id":"/a","version":`+before+`,"portDefinitions":[{"name":"admin"},{"name":"web"}]}`,
		`{"id":"/a","version":`+after+`,"versionInfo":{"lastConfigChangeAt":`+after+`},"networks":[{"mode":"container"}],
		  "container":{"portMappings":[{"name":"web","containerPort":80},{"name":"metrics","containerPort":81}]},"tasks":[
		  {"id":"new","version":`+after+`,"state":"TASK_RUNNING","host":"agent","ipAddresses":[{"ipAddress":"127.0.9.1"}]},
		  {"id":"old","version":`+before+`,"state":"TASK_RUNNING","host":"agent","ipAddresses":[{"ipAddress":"127.0.1.1"}],"ports":[31000,31001]}]}`)
	h := settled(t, marathon, marathon.URL)
	h.expectHistory("/a", "new running 127.0.9.1:80 127.0.9.1:81, old running agent:31001")
	equal(t, "reads of the past version", 1, marathon.Calls().Versions)
}

func TestARoutineReadOfManyAppsGoesToTheSinkInSteps(t *testing.T) {
	t.Parallel()
	marathon := startMarathon(t)
	for i := range 4 * sweepStep {
		marathon.SetApp(appOn(fmt.Sprint("/a", i), 1))
	}
	delay := &delayer{marathon: marathon}
	h := follow(t, at(serve(t, delay.ServeHTTP)), polling)
	awaitReads := func() {
		before := marathon.Calls().Lists
		h.until("more full reads", func() bool { return marathon.Streams() == 1 && marathon.Calls().Lists >= before+3 })
	}
	awaitReads()
	awaitReads()
	replaces := h.fullReads()

	// The list that is held back has the old port, and must not undo the event.
	release := delay.hold("/v2/apps", func() {})
	marathon.SetApp(appOn("/a7", 2))
	h.expect("/a7", on(2))
	release()
	awaitReads()
	h.expectHistory("/a7", on(1), on(2))
	equal(t, "whole reports", replaces, h.fullReads())
	h.until("steps of the right size", func() bool { return h.largestUpdate == sweepStep })

	marathon.Quietly(func() { marathon.SetApp(appOn("/a8", 3)) })
	h.expect("/a8", on(3))
	marathon.Quietly(func() { marathon.RemoveApp("/a9") })
	h.expect("/a9", "gone")
}
