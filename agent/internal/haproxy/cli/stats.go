package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"
)

// ResponseClasses name the counts in Stats.Responses.
var ResponseClasses = [...]string{"1xx", "2xx", "3xx", "4xx", "5xx", "other"}

// Stats are the figures of a frontend or a backend, since the worker started.
type Stats struct {
	Sessions, Open, Queued, Received, Sent, ServersUp float64
	Responses                                         [len(ResponseClasses)]float64
}

// ReadStats visits each frontend and backend. Servers are left out, being most of the work.
func ReadStats(ctx context.Context, w Worker, visit func(name string, frontend bool, stats Stats)) error {
	var header, fields []string
	return w.Do(ctx, []string{"show stat -1 3 -1"}, func(_ int, line string) {
		if names, ok := strings.CutPrefix(line, "# "); ok {
			header = strings.Split(names, ",")
			return
		}
		// The columns that may hold a quoted comma are servers' alone.
		if fields = slices.AppendSeq(fields[:0], strings.SplitSeq(line, ",")); len(fields) < max(2, len(header)) {
			return
		}
		number := func(name string) float64 {
			i := slices.Index(header, name)
			if i < 0 || fields[i] == "" {
				return 0
			}
			n, _ := strconv.ParseFloat(fields[i], 64) // These columns hold only digits.
			return n
		}
		stats := Stats{Sessions: number("stot"), Open: number("scur"), Queued: number("qcur"), Received: number("bin"), Sent: number("bout"), ServersUp: number("act") + number("bck")}
		for i, class := range ResponseClasses {
			stats.Responses[i] = number("hrsp_" + class)
		}
		visit(fields[0], fields[1] == "FRONTEND", stats)
	})
}
