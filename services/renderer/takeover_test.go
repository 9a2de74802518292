package renderer_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/internal/relaytest"
	"github.com/rattan-dev/rattan/internal/serving/servingtest"
	"github.com/rattan-dev/rattan/internal/zktest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	"github.com/rattan-dev/rattan/services/registry"
	"github.com/rattan-dev/rattan/services/validator"
)

// machine is a registry on ZooKeeper with a renderer of its own.
type machine struct {
	*plane
	renderer     *replica
	stopRegistry func()
}

func startMachine(t *testing.T, zk string, session time.Duration) *machine {
	log := slog.New(slog.DiscardHandler)
	config := registry.Config{ZooKeeper: &registry.ZooKeeperConfig{Hosts: []string{zk}, Path: "/store", SessionTimeout: session}, Log: log}
	validatorConn, _ := servingtest.Start(t, registrytest.Must(validator.New(validator.Config{Log: log}))(t))
	conn, stop := servingtest.Start(t, registrytest.Must(registry.New(config, validatorConn))(t))
	p := &plane{Client: registrytest.NewClient(t, conn), t: t, registry: &link{ClientConnInterface: conn}, validator: &link{ClientConnInterface: validatorConn}}
	m := &machine{plane: p, renderer: p.startRenderer(), stopRegistry: stop}
	m.AwaitStore()
	return m
}

func TestARolloutOutlastsTheReplicasThatDriveIt(t *testing.T) {
	t.Parallel()
	zk := zktest.Start(t, "tickTime=2000")
	election, toZooKeeper := registrytest.Election{Server: zk, Store: "/store", Job: "rolls"}, relaytest.Start(t, zk.Address)
	first := startMachine(t, toZooKeeper.Address, 8*time.Second)
	driver := election.AwaitOtherThan(t, "")
	second := startMachine(t, zk.Address, 40*time.Second)
	second.Put(stagedGroup(`{agents: [a]}`), `{kind: App, id: /web}`, hostRule("old.test"))
	second.promote()
	canary, other := first.renderer.subscribe("a", nil), second.renderer.subscribe("b", nil)
	canary.take()
	other.take()
	second.awaitRollout(registryv1.RolloutProgress_STATE_DONE, "a")

	// Only the first hears that the canary runs the change, and its promotion sticks on the way to
	// ZooKeeper. By the time that it is back, the canary has told the second otherwise.
	second.Put(hostRule("bad.test"))
	canary.receive()
	heal := toZooKeeper.Stall()
	canary.answer("")
	driver = election.AwaitOtherThan(t, driver)
	canary.close()
	canary.report.Rejection = "no such luck"
	canary.connect(second.renderer, "a")
	contains(t, second.awaitRollout(registryv1.RolloutProgress_STATE_STOPPED, "a").GetMessage(), "no such luck")
	heal()
	first.AwaitStore()
	first.renderer.stop()
	first.stopRegistry()

	// Updates come in order, so one with a task shows all that the other agent is sent until then.
	keptBack := func(m *machine, task string) {
		t.Helper()
		m.Put(webTask(task))
		if keys := other.take(); len(keys) != 1 || !other.has("server "+task) || !other.has("old.test") {
			t.Fatalf("with the task %s, the other agent was sent %v", task, keys)
		}
	}
	keptBack(second, "t1")
	canary.receive()
	canary.answer("no such luck")

	// takeOver has a new replica take the place of the elected one, and of its renderer.
	takeOver := func(from *machine) *machine {
		to := startMachine(t, zk.Address, 40*time.Second)
		to.renderer.awaitAgent("b", rendererv1.Agent_STATE_STAGED)
		// Before its first render, a change would reach the agents as a snapshot.
		to.renderer.files("default")
		from.stopRegistry()
		from.renderer.stop()
		driver = election.AwaitOtherThan(t, driver)
		canary.connect(to.renderer, "a")
		other.connect(to.renderer, "b")
		return to
	}
	third := takeOver(second)
	third.renderer.awaitAgent("a", rendererv1.Agent_STATE_REJECTED)
	contains(t, third.awaitRollout(registryv1.RolloutProgress_STATE_STOPPED, "a").GetMessage(), "no such luck")
	keptBack(third, "t2")
	canary.receive()
	canary.answer("no such luck")

	third.Put(stagedGroup(`{agents: [a], pause: 1h}`), hostRule("good.test"))
	canary.take()
	end := third.awaitRollout(registryv1.RolloutProgress_STATE_PAUSING, "a").GetPromoteTime().AsTime()
	fourth := takeOver(third)
	fourth.renderer.awaitAgent("a", rendererv1.Agent_STATE_LIVE)
	keptBack(fourth, "t3")
	canary.take()
	equal(t, "the end of the pause", fourth.awaitRollout(registryv1.RolloutProgress_STATE_PAUSING, "a").GetPromoteTime().AsTime(), end)

	fourth.Put(stagedGroup(`{agents: [a]}`))
	if keys := other.take(); !other.has("good.test") || other.has("old.test") {
		t.Fatalf("after the pause, the other agent was sent %v", keys)
	}
	fourth.awaitRollout(registryv1.RolloutProgress_STATE_DONE, "a")
}
