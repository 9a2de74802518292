package telemetry

import (
	"context"
	"runtime"
	"runtime/metrics"
	"syscall"
	"time"

	"github.com/rattan-dev/rattan/internal/version"
)

func (t *Telemetry) readProcess(_ context.Context, r *Reading) {
	r.Put(BuildInfo, 1, version.String(), runtime.Version())
	r.Put(ProcessStart, float64(t.Started.Unix()))
	r.Put(ProcessGoroutines, float64(runtime.NumGoroutine()))
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(memory)
	r.Put(ProcessMemory, float64(memory[0].Value.Uint64()-memory[1].Value.Uint64()))
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil {
		r.Put(ProcessCPU, time.Duration(usage.Utime.Nano()+usage.Stime.Nano()).Seconds())
	}
}
