package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

const writers = 64

// writes has the renderer follow. No agent does, since in real use that has a machine of its own.
func (b *bench) writes() {
	f := b.startFleet(b.apps())
	f.Agent.Kill()
	clients := make([]registryv1.RegistryServiceClient, writers)
	for i := range clients {
		clients[i] = registryv1.NewRegistryServiceClient(f.Dial(f.Registry))
	}
	first := f.revision()
	result := write(clients, writers, b.apps(), b.spell, 0)
	if result.failed > 0 {
		b.Fatalf("%d writes failed", result.failed)
	}
	b.table(fmt.Sprintf("Durable writes from %d gRPC clients, at %d apps", writers, b.apps()),
		"revisions a second\tp50\tp99",
		fmt.Sprintf("%.0f\t%s", float64(f.revision()-first)/result.elapsed.Seconds(), result.cells()))
}

type written struct {
	times
	failed              int
	elapsed, longestGap time.Duration
}

// write has each writer move tasks of its own share of the apps, one write after another.
// A write that fails is followed by the next.
func write(clients []registryv1.RegistryServiceClient, count, apps int, length, rest time.Duration) (result written) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), length)
	defer cancel()
	var mu sync.Mutex
	var running sync.WaitGroup
	for writer := range count {
		running.Go(func() {
			port := rand.Uint32N(60_000)
			for i, last := 0, start; ctx.Err() == nil; i++ {
				// Never the port before, or nothing would be written.
				port = port%60_000 + 1
				app := writer + count*(i%(apps/count))
				task := &registryv1.Task{Id: fmt.Sprintf("app-%d.0", app), App: fmt.Sprint("/app-", app), Host: "127.0.0.1", Ports: []uint32{port}}
				began := time.Now()
				_, err := clients[writer%len(clients)].PutTask(ctx, &registryv1.PutTaskRequest{Task: task})
				mu.Lock()
				result.longestGap = max(result.longestGap, time.Since(last))
				if err == nil {
					result.times, last = append(result.times, time.Since(began)), time.Now()
				} else if time.Since(start) < length {
					result.failed++
				}
				mu.Unlock()
				time.Sleep(rest)
			}
		})
	}
	running.Wait()
	result.elapsed = time.Since(start)
	return result
}
