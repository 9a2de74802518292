package main

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
)

// plot draws each curve's milliseconds against the sizes, as SVG. Both axes are logarithmic.
func plot(sizes []int, curves map[string][]float64) []byte {
	const left, right, top, bottom, decades = 100, 520, 50, 310, 4
	x := func(i int) float64 {
		span := math.Log(float64(sizes[len(sizes)-1]) / float64(sizes[0]))
		return left + (right-left)*math.Log(float64(sizes[i])/float64(sizes[0]))/max(span, 1)
	}
	y := func(ms float64) float64 { return bottom - (bottom-top)*math.Log10(ms)/decades }
	var svg bytes.Buffer
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="760" height="350" font-family="sans-serif" font-size="13" fill="#444">`)
	draw(`<rect width="760" height="350" fill="#fff"/>`)
	draw(`<text x="16" y="24" font-weight="bold">From a task change to the first request that shows it (median)</text>`)
	for decade, label := range [decades + 1]string{"1 ms", "10 ms", "100 ms", "1 s", "10 s"} {
		draw(`<path d="M70 %.0f H550" stroke="#ddd"/><text x="62" y="%.0[1]f" dy="4" text-anchor="end">%s</text>`, y(math.Pow10(decade)), label)
	}
	for i, size := range sizes {
		draw(`<text x="%.0f" y="%d" text-anchor="middle">%d apps</text>`, x(i), bottom+22, size)
	}
	colours, labelAt := []string{"#0a7d4f", "#b45309", "#2563eb"}, math.Inf(1)
	last := func(name string) float64 { return curves[name][len(sizes)-1] }
	for n, name := range slices.SortedFunc(maps.Keys(curves), func(a, b string) int { return cmp.Compare(last(a), last(b)) }) {
		points := ""
		for i, ms := range curves[name] {
			points += fmt.Sprintf("%.0f,%.0f ", x(i), y(ms))
			draw(`<circle cx="%.0f" cy="%.0f" r="4" fill="%s"/>`, x(i), y(ms), colours[n])
		}
		// Each label keeps clear of the one below it.
		labelAt = min(y(last(name)), labelAt-16)
		draw(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, points, colours[n])
		draw(`<text x="%d" y="%.0f" dy="4" fill="%s">%s, %.4g ms</text>`, right+10, labelAt, colours[n], name, math.Round(10*last(name))/10)
	}
	draw(`</svg>`)
	return svg.Bytes()
}
