package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/rattan-dev/rattan/e2e/harness"
)

// wrkScript sends each request to the host of an app in a range.
const wrkScript = `request = function() return wrk.format("GET", "/", {Host = "app-" .. math.random(%d, %d) .. ".example.com"}) end`

var (
	wrkRequests = regexp.MustCompile(`(\d+) requests in`)
	wrkFailures = regexp.MustCompile(`(?:connect|read|write|timeout|responses:) (\d+)`)
)

// wrk loads the apps from first to last for a time, and counts the requests.
func (f *fleet) wrk(duration time.Duration, first, last int) (answered, failed int) {
	script := filepath.Join(f.b.TempDir(), "hosts.lua")
	harness.Check(f.b, os.WriteFile(script, fmt.Appendf(nil, wrkScript, first, last), 0o600))
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	f.b.Cleanup(cancel)
	seconds := fmt.Sprint(max(1, int(duration.Seconds())))
	output, err := exec.CommandContext(ctx, "wrk", "-t1", "-c16", "-d"+seconds, "--timeout", "10s", "-s", script, "http://"+f.Proxy).CombinedOutput()
	total := wrkRequests.FindSubmatch(output)
	if err != nil || total == nil {
		f.b.Fatalf("wrk: %v\n%s", err, output)
	}
	for _, match := range wrkFailures.FindAllSubmatch(output, -1) {
		failed += f.b.number(string(match[1]))
	}
	return f.b.number(string(total[1])), failed
}

// serving takes turns between the three cases, so that a busy moment costs them alike.
func (b *bench) serving() {
	small, large, turn := b.startFleet(1), b.startFleet(b.apps()), max(time.Second, b.spell/5)
	cases := []struct {
		name  string
		fleet *fleet
		app   int
		rates []float64
	}{{name: "the only app", fleet: small}, {name: "the first app", fleet: large}, {name: "the last app", fleet: large, app: b.apps() - 1}}
	for range b.rounds {
		for i, c := range cases {
			answered, failed := c.fleet.wrk(turn, c.app, c.app)
			if failed > 0 {
				b.Fatalf("%d requests for %s failed", failed, c.name)
			}
			cases[i].rates = append(cases[i].rates, float64(answered)/turn.Seconds())
		}
	}
	median := func(i int) float64 { return slices.Sorted(slices.Values(cases[i].rates))[b.rounds/2] }
	rows := []string{"\trequests a second\tagainst the only app"}
	for i, c := range cases {
		rows = append(rows, fmt.Sprintf("%s\t%.0f\t%.0f%%", c.name, median(i), 100*median(i)/median(0)))
	}
	b.table(fmt.Sprintf("Serving with 1 app and with %d", b.apps()), rows...)
}
