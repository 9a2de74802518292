package terminal

import (
	"regexp"
	"strings"
)

// style is a parameter of the escape sequence that sets how text looks.
type style string

const (
	bold   style = "1"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

func (s style) paint(text string) string {
	if s == "" || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// Commands escape and indent the text of records, so the start of a line tells what it is.
var (
	heading     = regexp.MustCompile(`^[A-Z]+( [A-Z]+)*( {2,}[A-Z]+( [A-Z]+)*)+$`)
	findingCode = regexp.MustCompile(`\[[A-Z][A-Z0-9_]+\]$`)
	severity    = regexp.MustCompile(`^(?:\S+: )?(error|warning|info|unknown|suppressed): `)
)

// highlighter remembers what the lines so far were.
type highlighter struct {
	inDiff bool
	// stateColumn is where the STATE of a table's row starts; 0 outside such a table.
	stateColumn int
	// finding is the style for the code that ends the paragraph under way.
	finding style
}

// highlight only adds escape sequences, so the text reads the same without colour.
func highlight(text string) string {
	var h highlighter
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = h.line(line)
	}
	return strings.Join(lines, "\n")
}

func (h *highlighter) line(line string) string {
	switch {
	case line == "":
		*h = highlighter{}
		return line
	case strings.HasPrefix(line, "--- "), h.inDiff && strings.HasPrefix(line, "+++ "):
		h.inDiff = true
		return bold.paint(line)
	case h.inDiff:
		return map[byte]style{'+': green, '-': red, '@': cyan}[line[0]].paint(line)
	case heading.MatchString(line):
		h.stateColumn = 0
		if at := strings.Index(line+"  ", "  STATE  "); at >= 0 {
			h.stateColumn = at + 2
		}
		return bold.paint(line)
	case h.stateColumn > 0:
		return paintState([]rune(line), h.stateColumn)
	}
	if rest, ok := strings.CutPrefix(line, "rattan: "); ok && !findingCode.MatchString(line) {
		return red.paint("rattan:") + " " + rest
	}
	if line[0] != ' ' {
		h.finding = red // An error is the severity that goes without saying.
		if match := severity.FindStringSubmatch(line); match != nil {
			h.finding = map[string]style{"error": red, "warning": yellow, "unknown": yellow, "info": cyan}[match[1]]
		}
	}
	return findingCode.ReplaceAllStringFunc(line, h.finding.paint)
}

func paintState(row []rune, column int) string {
	if len(row) <= column {
		return string(row)
	}
	rest := string(row[column:])
	state, _, _ := strings.Cut(rest, " ")
	var s style
	switch state {
	case "live", "running", "current":
		s = green
	case "updating", "waiting", "staged", "starting", "stopping", "unknown":
		s = yellow
	case "rejected", "disconnected", "unhealthy", "unreachable", "stale":
		s = red
	}
	return string(row[:column]) + s.paint(state) + rest[len(state):]
}
