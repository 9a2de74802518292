package e2e_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/e2e/harness"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// writeUntil adds routes, moves a task and now and then causes a reload, through whatever
// outages, and returns the hosts whose writes were acknowledged.
func writeUntil(ctx context.Context, c *harness.Cluster, ports []int) (acknowledged []string) {
	for i := 0; ctx.Err() == nil && i < 5000; i++ {
		host := fmt.Sprintf("h%d.test", i)
		if c.REST(http.MethodPut, "/v1/acls/"+host, fmt.Sprintf(`{"app": "/next", "hosts": [%q]}`, host), nil) == nil {
			acknowledged = append(acknowledged, host)
		}
		// Whether these are stored does not matter, so long as HAProxy ends up as the registry says.
		_ = c.REST(http.MethodPut, "/v1/tasks/shop-0", task("shop-0", "shop", ports[i%2]), nil)
		if i%10 == 0 {
			_ = c.REST(http.MethodPut, "/v1/acls/beta", fmt.Sprintf(`{"app": "/next", "expression": "hdr(x-beta) -m str %d"}`, i), nil)
		}
		time.Sleep(10 * time.Millisecond)
	}
	return acknowledged
}

func TestKillAtAnyMomentLosesNoWriteAndNoRequest(t *testing.T) {
	inBothShapes(t, func(t *testing.T, options harness.Options) {
		c, ports := startShop(t, options)
		master, stopLoad := c.HAProxy.PID(), c.Load("shop.example.com")
		ctx, stopWriting := context.WithCancel(t.Context())
		var writer sync.WaitGroup
		var acknowledged []string
		writer.Go(func() { acknowledged = writeUntil(ctx, c, ports) })

		random := rand.New(rand.NewPCG(2, 0))
		for round := range 8 {
			time.Sleep(time.Duration(random.IntN(600)) * time.Millisecond)
			victim := c.Agent
			if round%2 == 1 {
				victim = c.Servers[round/2%len(c.Servers)]
			}
			victim.Kill()
			time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
			victim.Start()
			if round%4 != 1 {
				c.AwaitReady()
			}
		}
		stopWriting()
		writer.Wait()
		c.AwaitLive()
		stopLoad()

		if len(acknowledged) == 0 || c.HAProxy.PID() != master {
			t.Fatalf("%d writes were acknowledged; the master was %d and is %d", len(acknowledged), master, c.HAProxy.PID())
		}
		for _, host := range acknowledged {
			harness.Check(t, c.Answers("b", host, "/"))
		}
		moved := &registryv1.Task{}
		harness.Check(t, c.REST(http.MethodGet, "/v1/tasks/shop-0", "", moved))
		want := []string{fmt.Sprint("127.0.0.1:", moved.GetPorts()[0]), fmt.Sprint("127.0.0.1:", ports[1])}
		if slices.Sort(want); !slices.Equal(c.HAProxy.Servers(), want) {
			t.Errorf("HAProxy has the servers %v, want %v", c.HAProxy.Servers(), want)
		}
		t.Logf("%d acknowledged writes are live", len(acknowledged))
	})
}

func TestSignalsStopCleanlyAndAnAgentStartsWithoutItsControlPlane(t *testing.T) {
	inBothShapes(t, func(t *testing.T, options harness.Options) {
		c, ports := startShop(t, options)
		c.Apply(task("shop-0", "shop", ports[1]))
		for _, server := range c.Servers {
			harness.Check(t, server.Stop(syscall.SIGTERM))
		}
		harness.Check(t, c.Agent.Stop(syscall.SIGINT))
		harness.Check(t, c.Answers("b", "shop.example.com", "/"))

		harness.Check(t, syscall.Kill(c.HAProxy.PID(), syscall.SIGTERM))
		harness.Eventually(t, func() error {
			if c.Answers("b", "shop.example.com", "/") == nil {
				return fmt.Errorf("HAProxy %d still answers", c.HAProxy.PID())
			}
			return nil
		})
		c.Agent.Start()
		harness.Eventually(t, func() error { return c.Answers("b", "shop.example.com", "/") })
	})
}
