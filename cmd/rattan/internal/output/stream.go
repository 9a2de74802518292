package output

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Stream is a Table whose rows come over time.
type Stream struct {
	Heading []string
	widths  []int
}

// Add spells further rows, under the heading if they are the first or have widened a column.
func (s *Stream) Add(rows [][]string) string {
	all, widths := append([][]string{s.Heading}, rows...), make([]int, len(s.Heading))
	copy(widths, s.widths)
	for _, row := range all {
		for i, text := range row[:len(row)-1] {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell(text)))
		}
	}
	if slices.Equal(widths, s.widths) {
		all = rows
	}
	s.widths = widths
	var table strings.Builder
	for _, row := range all {
		last := len(row) - 1
		for i, text := range row[:last] {
			fmt.Fprintf(&table, "%-*s  ", widths[i], cell(text))
		}
		fmt.Fprintln(&table, cell(row[last]))
	}
	return table.String()
}

func cell(text string) string { return cmp.Or(Line(text), "-") }
