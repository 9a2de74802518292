// Package output prints tables, JSON and YAML in which no text can drive a terminal.
package output

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/manifest"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// drivesTerminal reports whether a character can move the cursor, or reorder what is shown.
func drivesTerminal(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029'
}

func escape(text, keep string) string {
	var escaped strings.Builder
	for _, r := range text {
		if drivesTerminal(r) && !strings.ContainsRune(keep, r) {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// Line escapes every control character, so that a text stays on its line.
func Line(text string) string { return escape(text, "") }

// Text escapes control characters but for line ends and tabs.
func Text(text string) string { return escape(text, "\n\t") }

// Paragraph is Text with the later lines indented, so that none passes for a message of its own.
func Paragraph(text string) string {
	return strings.ReplaceAll(Text(strings.TrimSpace(text)), "\n", "\n    ")
}

// Enum spells a value as manifests do.
func Enum(value protoreflect.Enum) string {
	return manifest.ShortEnum(value.Descriptor(), value.Number())
}

// Finding spells a finding with its code, and with its severity unless it is an error.
func Finding(f *typesv1.Finding) string {
	text := fmt.Sprintf("%s [%s]", finding.Describe(f), f.GetCode())
	if !finding.IsError(f) {
		text = Enum(f.GetSeverity()) + ": " + text
	}
	return Paragraph(text)
}

// Count spells a number of things: "1 agent", "2 agents".
func Count[N ~int | ~int32](n N, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// Table lines up cells. The first row is the heading, no other is longer, and an empty cell is shown as a dash.
func Table(rows [][]string) string { return (&Stream{Heading: rows[0]}).Add(rows[1:]) }
