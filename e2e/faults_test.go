package e2e_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/e2e/history"
	"github.com/rattan-dev/rattan/internal/zktest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

var (
	faultCount = flag.Int("faults", len(faults), "how many faults TestFaults causes")
	seed       = flag.Uint64("seed", 1, "what chooses the faults, and the requests to explain")
)

const (
	replicaCount = 3
	agentCount   = 2
	// A long fault outlasts a session.
	faultSession = 4 * time.Second
	longFault    = faultSession + time.Second
	// timePerFault bounds the load, and is far more than a fault and the recovery from it take.
	timePerFault = 3 * time.Minute
)

// fleet is three ZooKeeper servers, three replicas and two agents, under load.
type fleet struct {
	t        *testing.T
	ensemble zktest.Ensemble
	replicas harness.Replicas
	origins  []int
	history  *history.History
	// clients has two for each replica that call it alone, and last two that fail over.
	clients []*history.Client
	watches []string
}

// A fault harms one replica, agent or server, and returns how to undo that.
type fault struct {
	name string
	// local means that the other replicas must take writes while it lasts.
	local bool
	cause func(f *fleet, victim int) (heal func())
}

var faults = []fault{
	{"kill a replica", true, func(f *fleet, victim int) func() { return kill(f.replicas[victim].Process) }},
	{"pause a replica", true, func(f *fleet, victim int) func() { return f.replicas[victim].Pause() }},
	{"cut all connections of a replica", true, func(f *fleet, victim int) func() {
		cut := func() {
			for _, relay := range append(slices.Clone(f.replicas[victim].Links), f.replicas[victim].Front) {
				relay.Cut()
			}
		}
		cut()
		return cut
	}},
	{"black-hole a replica's way to ZooKeeper", true, func(f *fleet, victim int) func() {
		var heals []func()
		for _, link := range f.replicas[victim].Links {
			heals = append(heals, link.Stall())
		}
		return all(heals...)
	}},
	{"black-hole the way to a replica", true, func(f *fleet, victim int) func() { return f.replicas[victim].Front.Stall() }},
	{"kill the ZooKeeper leader", true, func(f *fleet, _ int) func() { return stop(f.ensemble.AwaitWhole()) }},
	{"pause the ZooKeeper leader", true, func(f *fleet, _ int) func() { return f.ensemble.AwaitWhole().Freeze() }},
	{"kill two ZooKeeper servers", false, func(f *fleet, victim int) func() {
		return all(stop(f.ensemble[victim]), stop(f.ensemble[(victim+1)%len(f.ensemble)]))
	}},
	{"kill an agent and a replica", true, func(f *fleet, victim int) func() {
		return all(kill(f.replicas[victim%agentCount].Agent), kill(f.replicas[victim].Process))
	}},
	{"kill all replicas", false, func(f *fleet, _ int) func() {
		return all(kill(f.replicas[0].Process), kill(f.replicas[1].Process), kill(f.replicas[2].Process))
	}},
}

func kill(p *harness.Process) (heal func()) {
	p.Kill()
	return p.Start
}

func stop(server *zktest.Server) (heal func()) {
	server.Stop()
	return server.Launch
}

func all(heals ...func()) func() {
	return func() {
		for _, heal := range heals {
			heal()
		}
	}
}

func TestFaults(t *testing.T) {
	t.Logf("to repeat the faults: -run TestFaults -faults %d -seed %d", *faultCount, *seed)
	f := startFleet(t)
	limit := time.Duration(*faultCount) * timePerFault
	watching, stopWatching := context.WithTimeout(t.Context(), limit)
	writing, stopWriting := context.WithCancel(watching)
	var watchers, writers sync.WaitGroup
	defer all(stopWriting, stopWatching, writers.Wait, watchers.Wait)()
	var stopLoads []func()
	for _, r := range f.replicas[:agentCount] {
		stopLoads = append(stopLoads, r.LoadFor(limit, 10*time.Millisecond, "shop.example.com"))
	}
	for i := range replicaCount + 1 {
		addresses := f.replicas.From(0)
		if i < replicaCount {
			addresses = f.replicas[i].Address
		}
		registry := harness.DialRegistry(t, addresses)
		f.watches = append(f.watches, "the watch of "+addresses)
		watchers.Go(func() { f.history.Watch(watching, "the watch of "+addresses, registry) })
		for range 2 {
			f.clients = append(f.clients, f.history.NewClient(len(f.clients), *seed, registry))
		}
	}
	f.awaitWatches()
	for _, client := range f.clients {
		writers.Go(func() {
			for ; writing.Err() == nil; time.Sleep(rand.N(80 * time.Millisecond)) {
				client.Step(watching)
			}
		})
	}
	var routes []string
	router := harness.DialRegistry(t, f.replicas.From(1))
	writers.Go(func() { routes = f.route(writing, router) })

	f.causeFaults()
	stopWriting()
	writers.Wait()
	for _, client := range f.clients {
		harness.Eventually(t, func() error { return client.ReadAll(t.Context()) })
	}
	f.awaitWatches()
	f.checkProxies(routes)
	all(stopLoads...)()
	harness.Check(t, f.history.Check())
	counts := f.history.Counts()
	t.Logf("linearizable: %d calls answered, %d refused for their etag, %d failed, %d writes with an unknown outcome; %d routes are live",
		counts[history.Done], counts[history.Stale], counts[history.NothingDone], counts[history.Unknown], len(routes))
}

func startFleet(t *testing.T) *fleet {
	f := &fleet{t: t, history: history.New(), origins: []int{harness.StartOrigin(t, "a"), harness.StartOrigin(t, "b")}}
	f.ensemble = zktest.StartEnsemble(t, 3)
	f.replicas = harness.StartReplicas(t, f.ensemble, harness.ReplicaOptions{
		Binary: binary, Count: replicaCount, Relays: true, Flags: []string{"--store-session-timeout", faultSession.String()},
	})
	manifests := []string{
		`{kind: App, id: /shop, env: {SUBDOMAIN: shop}}`, `{kind: App, id: /next, env: {SUBDOMAIN: next}}`,
		task("shop-0", "shop", f.origins[0]), task("next-0", "next", f.origins[1]),
	}
	for i, r := range f.replicas[:agentCount] {
		group := fmt.Sprint("group-", i)
		r.StartAgent(group, f.replicas.From(i))
		manifests = append(manifests, strings.Replace(r.Group(), "id: default", "id: "+group, 1))
	}
	harness.Eventually(t, func() error {
		_, err := f.replicas[0].TryCLI(strings.Join(manifests, "\n---\n"), "apply", "-f", "-")
		return err
	})
	registry := harness.DialRegistry(t, f.replicas.From(0))
	harness.Eventually(t, func() error { return history.Prepare(t.Context(), registry) })
	f.checkProxies(nil)
	return f
}

// causeFaults goes through all kinds of fault in each round, in an order of its own.
func (f *fleet) causeFaults() {
	random := rand.New(rand.NewPCG(*seed, 0))
	var order []int
	for i := range *faultCount {
		if len(order) == 0 {
			order = random.Perm(len(faults))
		}
		next, victim, length := faults[order[0]], random.IntN(replicaCount), time.Duration(random.Int64N(int64(time.Second)))
		if order = order[1:]; random.IntN(4) == 0 {
			length += longFault
		}
		// Otherwise it is healed in the midst of the others' recovery.
		outlast := next.local && random.IntN(3) > 0
		began, heal := time.Now(), next.cause(f, victim)
		if time.Sleep(length); outlast {
			f.awaitWrites(victim)
		}
		heal()
		healed := time.Now()
		f.ensemble.AwaitWhole()
		whole := time.Now()
		f.awaitWrites(-1)
		f.t.Logf("%d: %s (%d) for %.1f s; then %.1f s until all of ZooKeeper serves, and %.1f s until all replicas do",
			i+1, next.name, victim, healed.Sub(began).Seconds(), whole.Sub(healed).Seconds(), time.Since(whole).Seconds())
	}
}

// awaitWrites waits until a write succeeds at each replica but one, and for a client that fails over.
func (f *fleet) awaitWrites(except int) {
	f.t.Helper()
	written := func(pair int) int64 { return f.clients[2*pair].Written.Load() + f.clients[2*pair+1].Written.Load() }
	var before []int64
	for pair := range replicaCount + 1 {
		before = append(before, written(pair))
	}
	harness.Eventually(f.t, func() error {
		for pair, count := range before {
			if pair != except && written(pair) == count {
				return fmt.Errorf("the clients %d and %d cannot write", 2*pair, 2*pair+1)
			}
		}
		return nil
	})
}

// route adds routes, moves a task and now and then causes a reload. It returns the hosts whose
// writes were acknowledged.
func (f *fleet) route(ctx context.Context, registry registryv1.RegistryServiceClient) (acknowledged []string) {
	for i := 0; ctx.Err() == nil; i++ {
		call, cancel := context.WithTimeout(ctx, 10*time.Second)
		host := fmt.Sprintf("h%d.test", i)
		if _, err := registry.PutAcl(call, &registryv1.PutAclRequest{Id: host, Acl: &registryv1.Acl{App: "/next", Hosts: []string{host}}}); err == nil {
			acknowledged = append(acknowledged, host)
		}
		// Whether these are stored does not matter, so long as HAProxy ends up as the registry says.
		_, _ = registry.PutTask(call, &registryv1.PutTaskRequest{Id: "shop-0", Task: &registryv1.Task{App: "/shop", Host: "127.0.0.1", Ports: []uint32{uint32(f.origins[i%2])}}})
		if i%25 == 0 {
			_, _ = registry.PutAcl(call, &registryv1.PutAclRequest{Id: "beta", Acl: &registryv1.Acl{App: "/next", Expression: fmt.Sprint("hdr(x-beta) -m str ", i)}})
		}
		cancel()
		time.Sleep(300 * time.Millisecond)
	}
	return acknowledged
}

func (f *fleet) revision() int64 {
	store := &registryv1.Store{}
	harness.Eventually(f.t, func() error { return f.replicas[0].REST(http.MethodGet, "/v1/store", "", store) })
	return store.GetPosition().GetRevision()
}

func (f *fleet) awaitWatches() {
	f.t.Helper()
	revision := f.revision()
	harness.Eventually(f.t, func() error {
		for _, watch := range f.watches {
			if reached := f.history.Reached(watch); reached < revision {
				return fmt.Errorf("%s is at revision %d of %d", watch, reached, revision)
			}
		}
		return nil
	})
}

// checkProxies waits until every replica says that both agents run the newest revision, and then asks HAProxy.
func (f *fleet) checkProxies(routes []string) {
	f.t.Helper()
	request, moved := fmt.Sprintf(`{"revision": %d, "timeout": "5s"}`, f.revision()), &registryv1.Task{}
	for _, r := range f.replicas {
		harness.Eventually(f.t, func() error {
			answers := &rendererv1.WaitForAgentsResponse{}
			if err := r.REST(http.MethodPost, "/v1/agents:wait", request, answers); err != nil || !answers.GetComplete() || answers.GetLive() != agentCount {
				return fmt.Errorf("%s has the answers %v (%w)", r.Name, answers, err)
			}
			return r.REST(http.MethodGet, "/v1/tasks/shop-0", "", moved)
		})
	}
	want := []string{fmt.Sprint("127.0.0.1:", moved.GetPorts()[0]), fmt.Sprint("127.0.0.1:", f.origins[1])}
	slices.Sort(want)
	for _, r := range f.replicas[:agentCount] {
		if got := r.HAProxy.Servers(); !slices.Equal(got, want) {
			f.t.Errorf("HAProxy has the servers %v, want %v", got, want)
		}
		harness.Check(f.t, r.Answers([]string{"a", "b"}[slices.Index(f.origins, int(moved.GetPorts()[0]))], "shop.example.com", "/"))
		for _, host := range routes {
			harness.Check(f.t, r.Answers("b", host, "/"))
		}
	}
}
