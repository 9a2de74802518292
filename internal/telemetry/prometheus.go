package telemetry

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// ServeHTTP answers with a reading in Prometheus's text format.
func (t *Telemetry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reading, err := t.Read(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	var body io.Writer = w
	if r.Header.Get("Accept-Encoding") == "gzip" {
		w.Header().Set("Content-Encoding", "gzip")
		compressor, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // It fails only for a level that does not exist.
		defer compressor.Close()
		body = compressor
	}
	text := bufio.NewWriter(body)
	reading.write(text)
	_ = text.Flush() // The scraper has left.
}

func (r *Reading) write(w io.Writer) {
	for m, points := range r.Points {
		d := Catalogue[m]
		if len(points) == 0 && !r.parts[d.Part] {
			continue
		}
		fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", d.Name, d.Help, d.Kind)
		for _, point := range points {
			writePoint(w, d, point)
		}
	}
}

func writePoint(w io.Writer, d Description, point Point) {
	pairs := make([]string, len(d.Labels), len(d.Labels)+1)
	for i, name := range d.Labels {
		pairs[i] = name + `="` + labelEscaper.Replace(point.Labels[i]) + `"`
	}
	line := func(suffix string, pairs []string, value float64) {
		labels := ""
		if len(pairs) > 0 {
			labels = "{" + strings.Join(pairs, ",") + "}"
		}
		fmt.Fprintf(w, "%s%s%s %s\n", d.Name, suffix, labels, number(value))
	}
	if point.Buckets == nil {
		line("", pairs, point.Value)
		return
	}
	count := 0.0
	for i, n := range point.Buckets {
		bound := "+Inf"
		if i < len(Bounds) {
			bound = number(Bounds[i])
		}
		count += float64(n)
		line("_bucket", append(pairs, `le="`+bound+`"`), count)
	}
	line("_sum", pairs, point.Value)
	line("_count", pairs, count)
}

func number(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }
