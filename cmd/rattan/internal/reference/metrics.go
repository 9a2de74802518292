package main

import (
	"fmt"
	"strings"

	"github.com/rattan-dev/rattan/internal/telemetry"
)

func metricsPage() *page {
	p := newPage("internal/telemetry/catalogue.go", "Metrics",
		"Each has the same name at `/metrics` and over OTLP. [telemetry.md](../telemetry.md) says how to collect them.")
	var parts []telemetry.Part
	rows := map[telemetry.Part][][]string{}
	for _, d := range telemetry.Catalogue {
		if rows[d.Part] == nil {
			parts, rows[d.Part] = append(parts, d.Part), [][]string{{"Metric", "Type", "Labels", "Meaning"}}
		}
		rows[d.Part] = append(rows[d.Part], []string{code(d.Name), string(d.Kind), strings.Join(d.Labels, ", "), prose(d.Help)})
	}
	for _, part := range parts {
		p.block("## " + strings.ToUpper(string(part[:1])) + string(part[1:]))
		p.table(rows[part])
	}
	p.block("## Buckets")
	p.block("Those of every histogram end at " + strings.ReplaceAll(strings.Trim(fmt.Sprint(telemetry.Bounds), "[]"), " ", ", ") + " seconds.")
	return p
}
