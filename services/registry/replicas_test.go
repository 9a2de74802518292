package registry_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/marathontest"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/internal/relaytest"
	"github.com/rattan-dev/rattan/internal/roster"
	"github.com/rattan-dev/rattan/internal/zktest"
	fleetv1 "github.com/rattan-dev/rattan/proto/rattan/fleet/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	"github.com/rattan-dev/rattan/services/registry"
)

// replicaOf starts a registry on a store in ZooKeeper, and waits until it serves.
func replicaOf(t *testing.T, zk registry.ZooKeeperConfig, marathon *registry.MarathonConfig) *fixture {
	f := startWith(t, registry.Config{ZooKeeper: &zk, Marathon: marathon})
	f.AwaitStore()
	return f
}

func TestReplicasOnZooKeeper(t *testing.T) {
	t.Parallel()
	server := zktest.Start(t, "-Xmx256m")
	for name, test := range map[string]func(*testing.T, registry.ZooKeeperConfig){
		"JudgeWritesAgainstEachOthers":       judgeAgainstEachOther,
		"ApplyTenThousandAppsWholeUnderLoad": applyManyUnderLoad,
		"ElectOneToFollowASource":            electOneFollower,
		"ShareTheirRenderersAgents":          shareAgents,
		"TakeABackupOfBboltAndGiveOneBack":   moveBetweenStores,
		"EncryptKeysOneAfterTheOther":        encryptTogether,
		"FailClearlyWithoutZooKeeper":        failWithoutZooKeeper,
	} {
		t.Run(name, func(t *testing.T) {
			test(t, registry.ZooKeeperConfig{Hosts: []string{server.Address}, Path: "/" + rand.Text(), SessionTimeout: 40 * time.Second})
		})
	}
}

func judgeAgainstEachOther(t *testing.T, zk registry.ZooKeeperConfig) {
	replicas := []*fixture{replicaOf(t, zk, nil), replicaOf(t, zk, nil), replicaOf(t, zk, nil)}
	replicas[0].Put(defaultGroup, shop)
	for round := range 10 {
		var claims errgroup.Group
		outcomes := make([]error, len(replicas))
		for i, f := range replicas {
			claims.Go(func() error {
				_, outcomes[i] = f.Try(fmt.Sprintf(`{kind: Acl, id: r%d-%d, app: /shop, hosts: [h%[1]d.test]}`, round, i))
				return nil
			})
		}
		_ = claims.Wait()
		seen := map[codes.Code]int{}
		for _, err := range outcomes {
			seen[status.Code(err)]++
		}
		equal(t, "outcomes of three claims to one route", seen, map[codes.Code]int{codes.OK: 1, codes.AlreadyExists: 2})
		equal(t, "revision", replicas[round%3].Revision(), int64(round+2))
	}
	equal(t, "records", replicas[1].everything(), replicas[2].everything())
}

func applyManyUnderLoad(t *testing.T, zk registry.ZooKeeperConfig) {
	const apps = 10_000
	a, b := replicaOf(t, zk, nil), replicaOf(t, zk, nil)
	request := &registryv1.ApplyRequest{}
	for i := range apps {
		request.Records = append(request.Records, record.Wrap(&registryv1.App{Id: fmt.Sprint("/many/", i), Labels: map[string]string{"note": rand.Text() + rand.Text() + rand.Text()}}))
	}
	ctx, applied := context.WithTimeout(t.Context(), 10*time.Minute)
	defer applied()
	var load errgroup.Group
	load.Go(func() error {
		for i := 0; ctx.Err() == nil; i++ {
			if _, err := b.Try(fmt.Sprintf(`{kind: App, id: /busy, labels: {n: "%d"}}`, i)); err != nil {
				return err
			}
			if n := b.Store().GetRecords()["apps"]; n != 1 && n != apps+1 {
				return fmt.Errorf("another replica saw %d apps", n)
			}
			time.Sleep(25 * time.Millisecond)
		}
		return nil
	})
	_, err := a.Apply(ctx, request)
	applied()
	if loadErr := load.Wait(); err != nil || loadErr != nil {
		t.Fatal(err, loadErr)
	}
	equal(t, "apps", b.Store().GetRecords()["apps"], apps+1)
}

func electOneFollower(t *testing.T, zk registry.ZooKeeperConfig) {
	marathon := marathontest.Start(t)
	marathon.Load(marathontest.Document(t, marathontest.AppsDefaultAcl))
	source := &registry.MarathonConfig{Endpoints: []string{marathon.URL}, ResyncInterval: time.Hour}
	first := replicaOf(t, zk, source)
	first.awaitSource(registryv1.Source_STATE_CURRENT, 5, 0)
	second := replicaOf(t, zk, source)
	refresh := func() {
		registrytest.Must(second.RefreshSource(t.Context(), &registryv1.RefreshSourceRequest{Id: "marathon"}))(t)
	}
	second.awaitSource(registryv1.Source_STATE_CURRENT, 5, 0)
	equal(t, "findings", second.appCodes("/mcp"), first.appCodes("/mcp"))

	marathon.Quietly(func() { marathon.Load([]byte(`{"apps": [` + marathonApp("/last", "") + `]}`)) })
	refresh()
	second.awaitSource(registryv1.Source_STATE_CURRENT, 6, 5)
	_, err := second.ConfirmRemoval(t.Context(), &registryv1.ConfirmRemovalRequest{Id: "marathon", HeldApps: 4})
	equal(t, "another count", status.Code(err), codes.Aborted)
	registrytest.Must(second.ConfirmRemoval(t.Context(), &registryv1.ConfirmRemovalRequest{Id: "marathon", HeldApps: 5}))(t)
	first.awaitSource(registryv1.Source_STATE_CURRENT, 1, 0)
	equal(t, "event streams", marathon.Streams(), 1)

	marathon.SetFault(marathontest.Fault{Status: http.StatusServiceUnavailable})
	refresh()
	second.awaitSource(registryv1.Source_STATE_STALE, 1, 0)
	equal(t, "why", registrytest.Codes(second.source().GetFindings()), []string{"SOURCE_STALE"})

	first.stop()
	marathon.SetFault(marathontest.Fault{})
	marathon.SetApp(marathonApp("/next", ""))
	second.awaitSource(registryv1.Source_STATE_CURRENT, 2, 0)
}

func shareAgents(t *testing.T, zk registry.ZooKeeperConfig) {
	a, b := replicaOf(t, zk, nil), replicaOf(t, zk, nil)
	// join is a renderer that repeats its roster, so that it is not given up.
	join := func(f *fixture, r *fleetv1.Roster) fleetv1.FleetService_ShareAgentsClient {
		stream := registrytest.Must(fleetv1.NewFleetServiceClient(f.conn).ShareAgents(t.Context()))(t)
		go func() {
			for request := (&fleetv1.ShareAgentsRequest{Roster: r}); stream.Send(request) == nil; request = (&fleetv1.ShareAgentsRequest{}) {
				time.Sleep(roster.Beat / 4)
			}
		}()
		return stream
	}
	// It does not compress, and so takes many parts.
	large := &fleetv1.Roster{Renderer: &rendererv1.Renderer{Id: "large"}, Sequence: 1}
	for range 8000 {
		large.Agents = append(large.Agents, &fleetv1.AgentReport{Agent: &rendererv1.Agent{Id: rand.Text(), Message: rand.Text()}})
	}
	join(a, large)
	stream := join(b, &fleetv1.Roster{Renderer: &rendererv1.Renderer{Id: "small"}, Sequence: 1})
	next := func() (r *fleetv1.Roster) {
		registrytest.Eventually(t, "a roster", func() bool {
			r = registrytest.Must(stream.Recv())(t).GetRoster()
			return r != nil
		})
		return r
	}
	if got := next(); len(got.GetAgents()) != len(large.GetAgents()) || got.GetLoseTime() != nil {
		t.Errorf("got %d agents, lost at %v", len(got.GetAgents()), got.GetLoseTime())
	}
	a.stop()
	if got := next(); len(got.GetAgents()) != len(large.GetAgents()) || got.GetLoseTime() == nil {
		t.Errorf("after its replica has stopped, got %d agents, lost at %v", len(got.GetAgents()), got.GetLoseTime())
	}
}

func moveBetweenStores(t *testing.T, zk registry.ZooKeeperConfig) {
	onDisk := start(t, defaultGroup, shopWithPassword, taskOnPort("web-1", "/shop", 1))
	a, b := replicaOf(t, zk, nil), replicaOf(t, zk, nil)
	a.Put(blog)
	watch := registrytest.Must(b.Watch(t.Context(), &registryv1.WatchRequest{After: b.Store().GetPosition()}))(t)
	registrytest.Must(watch.Recv())(t)

	restored := a.restore(onDisk.backup()).GetPosition()
	equal(t, "records at the other replica", b.everything(), onDisk.everything())
	equal(t, "id", restored.GetStoreId(), onDisk.Store().GetPosition().GetStoreId())
	next := registrytest.Must(watch.Recv())(t)
	equal(t, "the watch gets a snapshot", next.GetSnapshot(), true)
	equal(t, "of", next.GetPosition(), restored)

	b.restart()
	b.AwaitStore()
	b.Put(blog)
	back := startWith(t, registry.Config{})
	back.restore(a.backup())
	equal(t, "records back on disk", back.everything(), b.everything())
	back.rollBack(1)
	equal(t, "records after a rollback over both moves", len(back.everything()), len(onDisk.everything()))
}

func failWithoutZooKeeper(t *testing.T, zk registry.ZooKeeperConfig) {
	relay := relaytest.Start(t, zk.Hosts[0])
	zk.Hosts, zk.SessionTimeout = []string{relay.Address}, 6*time.Second
	f := replicaOf(t, zk, nil)
	f.Put(shop)
	watch := registrytest.Must(f.Watch(t.Context(), &registryv1.WatchRequest{}))(t)
	registrytest.Must(watch.Recv())(t)
	heal := relay.Stall()
	relay.Cut()

	_, watchErr := watch.Recv()
	_, writeErr := f.Try(blog)
	_, readErr := f.GetApp(t.Context(), &registryv1.GetAppRequest{Id: "/shop"})
	for _, err := range []error{watchErr, writeErr, readErr} {
		if status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "the store cannot be reached: zk://"+relay.Address+zk.Path) {
			t.Errorf("got %v", err)
		}
	}
	heal()
	f.AwaitStore()
	equal(t, "revision", f.Put(blog).GetRevision(), 2)
}
