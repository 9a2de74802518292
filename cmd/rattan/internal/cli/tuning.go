package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"sync"
)

// The percentages that heaps may grow by between collections. Most of a heap is records that stay,
// so Go's 100 would nearly double a process. An agent has less to do, and shares its host with traffic.
const (
	serverHeapGrowth = 60
	agentHeapGrowth  = 40
)

var tuned sync.Once

// tuneRuntime is for a process that goes on running. Go's own variables win.
func tuneRuntime(heapGrowth int) {
	tuned.Do(func() {
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(heapGrowth)
		}
		// A thread that waits for a sync keeps its processor until the runtime notices, and syncs follow
		// one another. With few cores, that would leave a large share of them idle.
		if cores := runtime.GOMAXPROCS(0); os.Getenv("GOMAXPROCS") == "" && cores <= 4 {
			runtime.GOMAXPROCS(cores + 1)
		}
	})
}
