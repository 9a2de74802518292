package main

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/websocket"

	"github.com/rattan-dev/rattan/e2e/harness"
)

const (
	changesPerSecond = 200
	churners         = 10
	// retiredTime is past the 10 s for which the agent keeps a server that it has removed.
	retiredTime = 15 * time.Second
	// Each quarter has a burst of this many writes that need a reload.
	burstWrites = 10
	// mostWorkers are the current one, and the one that holds the WebSocket.
	mostWorkers = 2
)

// churner changes the apps whose number leaves it as the remainder, and knows what they should be.
type churner struct {
	*fleet
	n, apps int
	random  *rand.Rand
	// ports has each task's port by app, and 0 for a task that does not exist.
	ports map[int][]int
	// routed is the app that its own ACL leads to, and fresh the new app that it has; -1 for none.
	routed, fresh int
	host          string
}

func (b *bench) churn() {
	f := b.startFleet(b.apps())
	f.Apply(`{kind: App, id: /ruled}`)
	echoes, reloads := f.openWebSocket(), f.reloads()
	serve := f.Server("serve")
	var memory []string
	var answered, failed int
	var changes atomic.Int64
	var running sync.WaitGroup
	running.Go(func() { answered, failed = f.wrk(b.soak, 0, b.apps()-1) })
	running.Go(func() {
		start := time.Now()
		for quarter := range 4 {
			time.Sleep(b.soak / 8)
			f.rewriteExpression(quarter)
			time.Sleep(time.Until(start.Add(time.Duration(quarter+1) * b.soak / 4)))
			memory = append(memory, fmt.Sprintf("%d and %d MB", b.residentMB(serve), b.residentMB(f.Agent)))
			echoes()
		}
	})
	all, start := make([]*churner, churners), time.Now()
	for n := range all {
		all[n] = f.newChurner(n, b.apps())
		running.Go(func() {
			for i := 0; time.Since(start) < b.soak; i++ {
				time.Sleep(time.Until(start.Add(time.Duration(i*churners+n) * time.Second / changesPerSecond)))
				all[n].change(i)
				changes.Add(1)
			}
		})
	}
	running.Wait()
	f.AwaitLive()
	workers, retired := f.leftOver()
	echoes()
	reloads = f.reloads() - reloads

	wanted := map[string][]string{"socket.example.com/": f.HAProxy.Routes()["socket.example.com/"]}
	for _, c := range all {
		c.addRoutes(wanted)
	}
	live := f.HAProxy.Routes()
	lost, unlike := differences(wanted, live), differences(live, f.loadAfresh())
	b.table(fmt.Sprintf("%v of mixed changes under load, at %d apps", b.soak, b.apps()),
		fmt.Sprintf("changes\t%d, %.0f a second", changes.Load(), float64(changes.Load())/b.soak.Seconds()),
		fmt.Sprintf("requests\t%d, of which %d failed", answered, failed),
		fmt.Sprintf("routes that differ\t%d from what was written, %d from a fresh load of the files", lost, unlike),
		fmt.Sprintf("reloads\t%d, for %d writes that need one", reloads, 4*burstWrites),
		fmt.Sprintf("left over\t%d workers, %d dead servers", workers, retired),
		fmt.Sprintf("serve and agent, by quarter\t%s, %s, %s, %s", memory[0], memory[1], memory[2], memory[3]),
		"the WebSocket\tstayed up")
	if failed+lost+unlike+retired > 0 || workers > mostWorkers {
		b.Fatalf("the churn did harm")
	}
}

// leftOver counts workers and removed servers once the agent has cleared up, or has had the time to.
func (f *fleet) leftOver() (workers, retired int) {
	for start := time.Now(); ; time.Sleep(time.Second) {
		late := time.Since(start) >= retiredTime
		workers = f.HAProxy.Workers()
		if _, retired = f.HAProxy.Backends(); late || retired == 0 && workers <= mostWorkers {
			return workers, retired
		}
	}
}

// rewriteExpression changes a rule that the runtime API cannot, several times in quick succession.
func (f *fleet) rewriteExpression(burst int) {
	for i := range burstWrites {
		f.Put("acls/expression", fmt.Sprintf(`{"app": "/ruled", "expression": "hdr(x-rule) -m beg %d-%d"}`, burst, i))
		time.Sleep(5 * pause)
	}
}

func (f *fleet) newChurner(n, apps int) *churner {
	c := &churner{fleet: f, n: n, apps: apps, random: rand.New(rand.NewPCG(3, uint64(n))), ports: map[int][]int{}, routed: -1, fresh: -1}
	for app := n; app < apps; app += churners {
		c.ports[app] = append(slices.Repeat([]int{f.usual}, tasksPerApp), 0)
	}
	return c
}

// change makes its i-th change: of 20, 14 move a task, 2 add or remove one, 3 change a route and 1
// adds or deletes an app.
func (c *churner) change(i int) {
	app := c.n + churners*c.random.IntN(c.apps/churners)
	ports := c.ports[app]
	switch kind := c.random.IntN(20); {
	case kind < 14:
		n := c.random.IntN(tasksPerApp)
		ports[n] = c.usual + c.other - ports[n]
		c.Put(taskName(app, n), taskBody(app, n, ports[n]))
	case kind < 16 && ports[tasksPerApp] == 0:
		ports[tasksPerApp] = c.other
		c.Put(taskName(app, tasksPerApp), taskBody(app, tasksPerApp, c.other))
	case kind < 16:
		ports[tasksPerApp] = 0
		c.call(http.MethodDelete, "/v1/"+taskName(app, tasksPerApp), "")
	case kind < 19:
		// The app's own host stays, since a custom ACL takes the place of the default one.
		c.routed, c.host = app, fmt.Sprintf("route-%d-%d.test", c.n, i)
		c.Put(fmt.Sprint("acls/route-", c.n), fmt.Sprintf(`{"app": "/app-%d", "hosts": [%q, %q]}`, app, c.host, hostOf(app)))
	case c.fresh < 0:
		c.fresh = c.apps + i*churners + c.n
		c.ports[c.fresh] = []int{c.other}
		c.call(http.MethodPost, "/v1/records:apply", newAppBody(c.fresh, c.other))
	default:
		c.call(http.MethodDelete, fmt.Sprint("/v1/apps/app-", c.fresh), "")
		delete(c.ports, c.fresh)
		c.fresh = -1
	}
}

func (c *churner) addRoutes(routes map[string][]string) {
	for app, ports := range c.ports {
		var servers []string
		for _, port := range ports {
			if port != 0 {
				servers = append(servers, fmt.Sprint("127.0.0.1:", port))
			}
		}
		slices.Sort(servers)
		if routes[hostOf(app)+"/"] = servers; app == c.routed {
			routes[c.host+"/"] = servers
		}
	}
}

func differences(a, b map[string][]string) (count int) {
	both := maps.Clone(a)
	maps.Copy(both, b)
	for route := range both {
		if !slices.Equal(a[route], b[route]) {
			count++
		}
	}
	return count
}

// loadAfresh stops the agent, so that it can repair nothing, and has HAProxy load its files.
func (f *fleet) loadAfresh() map[string][]string {
	harness.Check(f.b, f.Agent.Stop(syscall.SIGTERM))
	worker := f.HAProxy.Worker()
	f.HAProxy.Reload()
	harness.Eventually(f.b, func() error {
		if f.HAProxy.Worker() == worker {
			return fmt.Errorf("worker %d still runs", worker)
		}
		return nil
	})
	return f.HAProxy.Routes()
}

// openWebSocket opens one through the proxy. The function that it returns fails unless it still echoes.
func (f *fleet) openWebSocket() (echoes func()) {
	server := httptest.NewServer(websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }))
	f.b.Cleanup(server.Close)
	address, _ := server.Listener.Addr().(*net.TCPAddr)
	f.Apply(`{kind: App, id: /socket, env: {SUBDOMAIN: socket}}`, fmt.Sprintf(`{kind: Task, id: socket, app: /socket, host: 127.0.0.1, ports: [%d]}`, address.Port))
	config, err := websocket.NewConfig("ws://socket.example.com/", "http://socket.example.com/")
	harness.Check(f.b, err)
	conn, err := net.Dial("tcp", f.Proxy)
	harness.Check(f.b, err)
	f.b.Cleanup(func() { _ = conn.Close() })
	socket, err := websocket.NewClient(config, conn)
	harness.Check(f.b, err)
	return func() {
		var echo string
		harness.Check(f.b, conn.SetDeadline(time.Now().Add(giveUp)))
		harness.Check(f.b, websocket.Message.Send(socket, "there?"))
		harness.Check(f.b, websocket.Message.Receive(socket, &echo))
	}
}
