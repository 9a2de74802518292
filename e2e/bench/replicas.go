package main

import (
	"context"
	"fmt"
	"time"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/zktest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

const (
	lossWriters = 6
	lossRounds  = 3
	lossLength  = 5 * time.Second
)

// replicas runs three replicas on three ZooKeeper servers, and prints what docs/availability.md reports.
func (b *bench) replicas() {
	r := b.run
	ensemble := zktest.StartEnsemble(r, 3)
	replicas := harness.StartReplicas(r, ensemble, harness.ReplicaOptions{Binary: b.options.Binary, Count: 3})
	var clients []registryv1.RegistryServiceClient
	for i := range replicas {
		clients = append(clients, harness.DialRegistry(r, replicas.From(i)))
	}
	for writer := range writers {
		harness.Eventually(r, func() error {
			_, err := clients[0].PutApp(context.Background(), &registryv1.PutAppRequest{Id: fmt.Sprint("/app-", writer), App: &registryv1.App{}})
			return err
		})
	}
	fmt.Print("\nThree replicas of rattan serve on three ZooKeeper servers\n\n")

	// The servers' JVMs take a while to compile their hot paths.
	write(clients, writers, writers, 2*b.spell, 0)
	for _, used := range []int{1, len(clients)} {
		result := write(clients[:used], writers, writers, b.spell, 0)
		if len(result.times) == 0 {
			r.Fatalf("no write succeeded")
		}
		fmt.Printf("%d writers at %d of the replicas: %.0f writes/s, p50 %.1f ms, p99 %.1f ms, %d failed\n",
			writers, used, float64(len(result.times))/result.elapsed.Seconds(), result.percentile(50), result.percentile(99), result.failed)
	}

	fmt.Printf("\nThe longest that any of %d writers, spread over the replicas, went without a write:\n", lossWriters)
	for _, loss := range []struct {
		name  string
		cause func(victim *harness.Replica) (heal func())
	}{
		{"kill -9 of a replica", func(victim *harness.Replica) func() { victim.Kill(); return victim.Start }},
		{"a replica hangs", (*harness.Replica).Pause},
		{"kill -9 of the ZooKeeper leader", func(*harness.Replica) func() { leader := ensemble.AwaitWhole(); leader.Stop(); return leader.Launch }},
	} {
		fmt.Printf("%s:", loss.name)
		for round := range lossRounds {
			// New clients, since the old ones have all left the last victim.
			undo := r.scope()
			for i := range clients {
				clients[i] = harness.DialRegistry(r, replicas.From(i))
			}
			healer := make(chan func())
			time.AfterFunc(time.Second, func() { healer <- loss.cause(replicas[round%len(replicas)]) })
			fmt.Printf(" %.2f s", write(clients, lossWriters, lossWriters, time.Second+lossLength, time.Millisecond).longestGap.Seconds())
			(<-healer)()
			undo()
			ensemble.AwaitWhole()
			for _, replica := range replicas {
				replica.AwaitReady()
			}
		}
		fmt.Println()
	}
}
