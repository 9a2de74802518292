package check

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/rattan-dev/rattan/internal/finding"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const (
	// MaxFindings is the most findings that are listed for one record or section.
	MaxFindings = 20

	maxRecordNameLength = 600
	maxKeyLength        = 80
)

// report gathers what is found about one record or section.
type report struct {
	record       string
	findings     []*typesv1.Finding
	omitted      int
	omittedError bool
	// trial is the expression that HAProxy has still to judge, if any.
	trial *trial
	// snippets are those that HAProxy has still to judge.
	snippets []snippetTrial
	// reading is set for a firewall that is valid.
	reading *registryv1.FirewallReading
}

func (r *report) at(field string) finding.At {
	return finding.At{Record: printable(r.record, maxRecordNameLength), Field: field}
}

// fail adds an error, unless the field has one: a second would only restate it.
func (r *report) fail(code finding.Code, field, message, fix string) {
	if !r.failed(field) {
		r.add(code.Error(r.at(field), message, fix))
	}
}

func (r *report) warn(code finding.Code, field, message, fix string) {
	r.add(code.Warning(r.at(field), message, fix))
}

// failText adds an error about a text that a grammar refused. It does nothing if err is nil.
func (r *report) failText(err error, code finding.Code, field, text, what, fix string) {
	if err != nil {
		r.fail(code, field, fmt.Sprintf("%s is not %s: %v", quote(text), what, err), fix)
	}
}

func (r *report) failed(field string) bool {
	for _, f := range r.findings {
		if f.GetField() == field && finding.IsError(f) {
			return true
		}
	}
	return false
}

func (r *report) add(f *typesv1.Finding) {
	if len(r.findings) < MaxFindings {
		r.findings = append(r.findings, f)
		return
	}
	r.omitted++
	r.omittedError = r.omittedError || finding.IsError(f)
}

func (r *report) finish() []*typesv1.Finding {
	if r.omitted == 0 {
		return r.findings
	}
	build := finding.FindingsOmitted.Warning
	if r.omittedError {
		build = finding.FindingsOmitted.Error
	}
	return append(r.findings, build(r.at(""), fmt.Sprintf("%d more findings are not listed", r.omitted), "mend the others and try again"))
}

// quote spells a user's text for a message.
func quote(text string) string {
	const most = 100
	if cut := fmt.Sprintf("%.*s", most, text); cut != text {
		return strconv.Quote(cut) + "..."
	}
	return strconv.Quote(text)
}

// printable cuts a text that stands unquoted in a finding, and escapes what a terminal would obey.
func printable(text string, most int) string {
	quoted := strconv.Quote(fmt.Sprintf("%.*s", most, text))
	return quoted[1 : len(quoted)-1]
}

func item(field string, index int) string { return field + "[" + strconv.Itoa(index) + "]" }

func entry(field, key string) string { return field + "." + printable(key, maxKeyLength) }

func hasControl(text string) bool { return strings.ContainsFunc(text, unicode.IsControl) }

// withoutControls is for a program's words, which may repeat a user's.
func withoutControls(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}
