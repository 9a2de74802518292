package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"strings"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/marathontest"
)

// newApps stays below the half of the spare backends at which they are refilled.
const newApps = 40

// manyNewApps is half as many again as an agent has spares for.
func manyNewApps(apps int) int { return max(100, apps/20) * 3 / 2 }

type series struct {
	name string
	times
	reloads int64
}

func (b *bench) latency() {
	rows := []string{"apps\tchange\tsamples\tp50\tp99\tslowest\treloads\tp50 against the first row's"}
	var medians []float64
	curves := map[string][]float64{}
	for _, apps := range b.sizes {
		all := append(b.restChanges(apps), b.marathonChanges(apps), b.renderAndReload(apps))
		plotted := map[string]series{"Rattan": all[0], "Render and reload": all[len(all)-1]}
		if program, err := exec.LookPath("traefik"); err == nil {
			plotted["Traefik"] = b.traefik(program, apps)
			all = append(all, plotted["Traefik"])
		}
		for name, s := range plotted {
			curves[name] = append(curves[name], s.percentile(50))
		}
		medians = append(medians, all[0].percentile(50))
		for _, s := range all {
			rows = append(rows, fmt.Sprintf("%d\t%s\t%d\t%s\t%.1f ms\t%d\t%.1fx",
				apps, s.name, len(s.times), s.cells(), s.percentile(100), s.reloads, s.percentile(50)/all[0].percentile(50)))
		}
	}
	b.table("From a change to the first proxied request that shows it", rows...)
	fmt.Printf("\n  A task move takes %.2f times as long at %d apps as at %d.\n", medians[len(medians)-1]/medians[0], b.apps(), b.sizes[0])
	if b.plotFile != "" {
		harness.Check(b, os.WriteFile(b.plotFile, plot(b.sizes, curves), 0o600))
	}
}

func (f *fleet) series(name string, count int, next func(i int) change) series {
	before := f.reloads()
	return series{name, prober{bench: f.b, proxy: f.Proxy}.sample(count, next), f.reloads() - before}
}

func (b *bench) restChanges(apps int) []series {
	defer b.scope()()
	f, random := b.startFleet(apps), rand.New(rand.NewPCG(1, 0))
	then := func(method, path, body string) func() {
		return func() {
			f.call(method, path, body)
			f.AwaitLive()
		}
	}
	addApp := func(app int) change {
		return change{func() { f.call(http.MethodPost, "/v1/records:apply", newAppBody(app, f.other)) }, hostOf(app), "other", f.AwaitLive}
	}
	return []series{f.series("task moved", b.samples, func(int) change {
		app := random.IntN(apps)
		name := taskName(app, 0)
		return change{func() { f.Put(name, taskBody(app, 0, f.other)) }, hostOf(app), "other", then(http.MethodPut, "/v1/"+name, taskBody(app, 0, f.usual))}
	}), f.series("task added", b.samples, func(int) change {
		app := random.IntN(apps)
		name := taskName(app, tasksPerApp)
		return change{func() { f.Put(name, taskBody(app, tasksPerApp, f.other)) }, hostOf(app), "other", then(http.MethodDelete, "/v1/"+name, "")}
	}), f.series("route changed", b.samples, func(i int) change {
		host := fmt.Sprintf("route-%d.test", i)
		// The first apps are kept for deleting.
		body := fmt.Sprintf(`{"app": "/app-%d", "hosts": [%q]}`, newApps+random.IntN(apps-newApps), host)
		return change{func() { f.Put("acls/route", body) }, host, "usual", f.AwaitLive}
	}), f.series("app added", newApps, func(i int) change {
		return addApp(apps + i)
	}), f.series("app deleted", newApps, func(i int) change {
		return change{func() { f.call(http.MethodDelete, fmt.Sprintf("/v1/apps/app-%d", i), "") }, hostOf(i), "404", f.AwaitLive}
	}), f.series("apps added past the spares", manyNewApps(apps), func(i int) change {
		return addApp(apps + newApps + i)
	})}
}

func (b *bench) marathonChanges(apps int) series {
	defer b.scope()()
	marathon := marathontest.Start(b)
	f, random := b.startEmptyFleet("--marathon", marathon.URL), rand.New(rand.NewPCG(2, 0))
	marathon.Load(marathonApps(apps, f.usual))
	f.Apply(f.Group())
	harness.Eventually(b, func() error { return f.Answers("usual", hostOf(apps-1), "/") })
	f.AwaitLive()
	return f.series("task moved in Marathon", b.samples, func(int) change {
		app := random.IntN(apps)
		moveTo := func(port int) {
			marathon.AddTask(fmt.Sprint("/app-", app), marathontest.Task{ID: fmt.Sprintf("app-%d.0", app), Host: "127.0.0.1", Ports: []int{port}})
		}
		return change{func() { moveTo(f.other) }, hostOf(app), "other", func() {
			moved := f.revision()
			moveTo(f.usual)
			harness.Eventually(b, func() error {
				if f.revision() == moved {
					return errors.New("the task has not moved back")
				}
				return nil
			})
			f.AwaitLive()
		}}
	})
}

func marathonApps(count, port int) []byte {
	apps := make([]string, count)
	for app := range apps {
		tasks := make([]string, tasksPerApp)
		for n := range tasks {
			tasks[n] = fmt.Sprintf(`{"id": "app-%d.%d", "appId": "/app-%[1]d", "host": "127.0.0.1", "ports": [%[3]d], "state": "TASK_RUNNING", "startedAt": "2020-01-01T00:00:00.000Z"}`, app, n, port)
		}
		apps[app] = fmt.Sprintf(`{"id": "/app-%d", "env": {"SUBDOMAIN": "app-%[1]d"}, "portDefinitions": [{"port": 0}], "tasks": [%s]}`, app, strings.Join(tasks, ","))
	}
	return []byte(`{"apps": [` + strings.Join(apps, ",") + `]}`)
}
