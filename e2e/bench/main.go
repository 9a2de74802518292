// Command bench measures Rattan with the real binary and real HAProxy, beside its peers.
// docs/performance.md describes the method.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/rattan-dev/rattan/e2e/harness"
)

// bench is one invocation's settings.
type bench struct {
	*run
	options harness.Options
	// sizes are the numbers of apps at which latency is measured. All else uses the last.
	sizes           []int
	samples, agents int
	// peerSamples is few, since each takes up to seconds.
	peerSamples int
	// rounds is how often wrk loads each case. It is odd, for a median.
	rounds int
	// spell is how long a steady measurement lasts, and soak how long the churn does.
	spell, soak time.Duration
	plotFile    string
}

func (b *bench) apps() int { return b.sizes[len(b.sizes)-1] }

var parts = []struct {
	name    string
	measure func(*bench)
}{
	{"latency", (*bench).latency},
	{"footprint", (*bench).footprint},
	{"writes", (*bench).writes},
	{"fanout", (*bench).fanout},
	{"serving", (*bench).serving},
	{"files", (*bench).openFiles},
	{"scale", (*bench).scale},
	{"churn", (*bench).churn},
	{"replicas", (*bench).replicas},
}

func main() {
	var names []string
	for _, part := range parts {
		names = append(names, part.name)
	}
	quick := flag.Bool("quick", false, "measure at small sizes, in about a minute")
	only := flag.String("only", strings.Join(names[:len(names)-1], ","), "the parts to run; there is also replicas")
	sizes := flag.String("apps", "", "the numbers of apps (default 100,1000,10000; with -quick 100,1000)")
	samples := flag.Int("samples", 0, "how many changes of each kind to time (default 300; with -quick 20)")
	soak := flag.Duration("churn", 0, "how long the churn lasts (default 10m; with -quick 4s)")
	secure := flag.Bool("tls", false, "use TLS and logins")
	plotFile := flag.String("plot", "", "an SVG file to draw latency against size in")
	flag.Parse()

	b := &bench{
		run: newRun(), plotFile: *plotFile, sizes: []int{100, 1000, 10_000},
		samples: 300, peerSamples: 9, rounds: 5, agents: 1000, spell: 10 * time.Second, soak: 10 * time.Minute,
	}
	defer b.finish()
	if *quick {
		b.sizes, b.samples, b.peerSamples, b.rounds = []int{100, 1000}, 20, 3, 1
		b.agents, b.spell, b.soak = 100, time.Second, 4*time.Second
	}
	if *sizes != "" {
		b.sizes = b.parseSizes(*sizes)
	}
	if *samples > 0 {
		b.samples = *samples
	}
	if *soak > 0 {
		b.soak = *soak
	}
	wanted := strings.Split(*only, ",")
	for _, name := range wanted {
		if !slices.Contains(names, name) {
			b.Fatalf("there is no part %q; choose from %s", name, strings.Join(names, ", "))
		}
	}
	binary, err := harness.Build(b.TempDir())
	harness.Check(b, err)
	b.options = harness.Options{Binary: binary, TLS: *secure}

	fmt.Printf("%d cores, %d tasks an app.\n", runtime.NumCPU(), tasksPerApp)
	for _, part := range parts {
		if slices.Contains(wanted, part.name) {
			undo, report := b.scope(), b.watchHost()
			part.measure(b)
			report()
			undo()
		}
	}
}

func (b *bench) parseSizes(text string) (sizes []int) {
	for word := range strings.SplitSeq(text, ",") {
		size, err := strconv.Atoi(strings.TrimSpace(word))
		if err != nil || size < 100 {
			b.Fatalf("-apps takes numbers from 100 up, and not %q", word)
		}
		sizes = append(sizes, size)
	}
	return sizes
}

// table prints a title, and rows whose cells are separated by tabs.
func (b *bench) table(title string, rows ...string) {
	fmt.Printf("\n%s\n\n", title)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, "  "+row)
	}
	harness.Check(b, table.Flush())
}
