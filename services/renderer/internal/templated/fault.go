package templated

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/rattan-dev/rattan/internal/bambootmpl"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/haproxyexec"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const maxMessage = 600

// fault is one thing that is wrong with an output. Its message is free of credentials.
type fault struct {
	code finding.Code
	// owner is the unit that it lies with, if that is known.
	owner   string
	line    int // of the template; 0 if unknown
	message string
}

// describe spells the fault with its line.
func (f fault) describe() string {
	message := fmt.Sprintf("%.*s", maxMessage, strings.Join(strings.FieldsFunc(f.message, unicode.IsControl), " "))
	if f.line == 0 {
		return message
	}
	return fmt.Sprintf("template line %d: %s", f.line, message)
}

// mayPass reports whether the same data could fare better another time.
func (f fault) mayPass() bool {
	return f.code == finding.TemplateOutputRefused || f.code == finding.TemplateUnchecked || f.code == finding.TemplateLimit
}

func (f fault) located(found *typesv1.Finding) *typesv1.Finding {
	found.Line = int32(f.line) //nolint:gosec // A template is small.
	return found
}

// lines knows where each line of an output came from.
type lines struct {
	*bambootmpl.Output
	starts []int
}

func newLines(output *bambootmpl.Output) lines {
	l, offset := lines{Output: output}, 0
	for line := range strings.Lines(output.Text) {
		l.starts = append(l.starts, offset)
		offset += len(line)
	}
	l.starts = append(l.starts, offset)
	return l
}

// source returns the template's line that printed the start of an output line, from 1, and the
// one app or service that the line is about, if there is one.
func (l lines) source(number int) (line int, owner string) {
	if number < 1 || number >= len(l.starts) {
		return 0, ""
	}
	text := strings.TrimRight(l.Text[l.starts[number-1]:l.starts[number]], " \t\r\n")
	end := l.starts[number-1] + len(text)
	start := end - len(strings.TrimLeft(text, " \t"))
	first, _ := slices.BinarySearchFunc(l.Spans, start, func(s bambootmpl.Span, at int) int { return cmp.Compare(int(s.End), at+1) })
	for _, span := range l.Spans[first:] {
		switch {
		case int(span.Start) >= end:
			return line, owner
		case line == 0 && span.Computed:
			line = int(span.Line)
		case line == 0:
			line = int(span.Line) + strings.Count(l.Text[span.Start:start], "\n")
		}
		if owner != "" && span.Owner != "" && span.Owner != owner {
			return line, ""
		}
		owner = cmp.Or(span.Owner, owner)
	}
	return line, owner
}

var (
	// "parsing [haproxy.cfg:12] : "
	alertPlace = regexp.MustCompile(`(?i)(?:parsing )?\[[^\[\]]*[a-z/][^\[\]]*:(\d+)\] ?:? ?`)
	// How other programs name a line: "in /etc/x.conf:12", "line 12".
	otherPlace = regexp.MustCompile(`(?i)(?:\bline |/[^\s:]+:)(\d+)\b`)
)

// refusal turns a checker's words into faults. Only HAProxy's alerts are trusted to name an app.
func refusal(output *bambootmpl.Output, words string, scrub *strings.Replacer) (faults []fault) {
	l := newLines(output)
	for _, remark := range haproxyexec.Remarks(words) {
		text := remark.Text
		// The first names the line after the last bad one, and the others only sum up.
		if !remark.Alert || strings.Contains(text, "too many fatal errors") || strings.Contains(text, "found in configuration") {
			continue
		}
		f := fault{code: finding.TemplateOutputRefused}
		if place := alertPlace.FindStringSubmatch(text); place != nil {
			number, _ := strconv.Atoi(place[1])
			f.line, f.owner = l.source(number)
			// An output's line numbers move with every task, and the finding should not.
			text = strings.Replace(text, place[0], "", 1)
		}
		f.message = "HAProxy says: " + scrub.Replace(strings.TrimSuffix(text, "."))
		faults = append(faults, f)
	}
	if len(faults) > 0 {
		return faults
	}
	f := fault{code: finding.TemplateOutputRefused, message: "the check says: " + cmp.Or(scrub.Replace(strings.TrimSpace(words)), "no, and gives no reason")}
	if place := otherPlace.FindStringSubmatch(words); place != nil {
		number, _ := strconv.Atoi(place[1])
		f.line, _ = l.source(number)
	}
	return []fault{f}
}
