package haproxy

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// BenchmarkChange times a change from the renderer to the agent's report that it is live.
func BenchmarkChange(b *testing.B) {
	for _, apps := range []int{100, 10_000} {
		b.Run(fmt.Sprint(apps, " apps"), func(b *testing.B) {
			r := newRig(b)
			at := []netip.AddrPort{origin(b, "0"), origin(b, "1")}
			for i := range apps {
				r.app(plain(fmt.Sprint("/app", i)), task("t1", at[0]), task("t2", at[0]), task("t3", at[0]))
			}
			pid := r.spawner()()
			r.live()
			n := 0
			measure := func(name string, change func(app string)) {
				b.Run(name, func(b *testing.B) {
					var took []time.Duration
					for b.Loop() {
						start := time.Now()
						n++
						change(fmt.Sprint("/app", n%apps))
						r.live()
						took = append(took, time.Since(start))
					}
					slices.Sort(took)
					b.ReportMetric(float64(took[len(took)/2].Microseconds()), "p50-µs")
					b.ReportMetric(float64(took[len(took)*99/100].Microseconds()), "p99-µs")
					b.ReportMetric(peakMegabytes(b, pid), "agent-peak-MB")
				})
			}
			measure("task", func(app string) {
				r.app(plain(app), task("t1", at[0]), task("t2", at[0]), task(fmt.Sprint("n", n), at[1]))
			})
			measure("route", func(app string) { r.put("route", route(fmt.Sprintf("h%d.test", n), app)...) })
		})
	}
}

// BenchmarkRefill reports the slowest of the changes that are made until the spares have been refilled.
func BenchmarkRefill(b *testing.B) {
	const apps = 10_000
	r, at := newRig(b), origin(b, "a")
	r.cfg.Spares = 100
	n := 0
	add := func() {
		n++
		r.app(plain(fmt.Sprint("/app", n)), task("t1", at), task("t2", at), task("t3", at))
	}
	for range apps {
		add()
	}
	r.start()
	var slowest time.Duration
	for b.Loop() {
		for before := r.live().GetReloads(); r.live().GetReloads() == before; time.Sleep(20 * time.Millisecond) {
			start := time.Now()
			add()
			r.live()
			slowest = max(slowest, time.Since(start))
		}
	}
	b.ReportMetric(float64(slowest.Milliseconds()), "slowest-ms")
}

func peakMegabytes(b *testing.B, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		b.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	kilobytes, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	return kilobytes / 1024
}
