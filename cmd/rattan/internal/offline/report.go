package offline

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/terminal"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
)

// reportFormat is the value of -o.
type reportFormat output.Format

const sarif reportFormat = "sarif"

func (f *reportFormat) String() string { return string(*f) }

func (*reportFormat) Type() string { return "FORMAT" }

func (f *reportFormat) Set(text string) error {
	if strings.EqualFold(text, string(sarif)) {
		*f = sarif
	} else if (*output.Format)(f).Set(text) != nil {
		return errors.New("use table, json, yaml or sarif")
	}
	return nil
}

func (f *reportFormat) print(w io.Writer, text string) error {
	if *f == reportFormat(output.Tabular) {
		return terminal.Print(w, text)
	}
	_, err := io.WriteString(w, text)
	return err
}

// report is the outcome of a check.
type report struct {
	findings   []*typesv1.Finding
	suppressed []suppressed
	files      []*validatorv1.FileSummary
}

type suppressed struct {
	finding *typesv1.Finding
	reason  string
}

func (r *report) add(findings []*typesv1.Finding, files ...*validatorv1.FileSummary) {
	r.findings, r.files = append(r.findings, findings...), append(r.files, files...)
}

func (r *report) spell(format reportFormat) (string, error) {
	switch format {
	case sarif:
		return r.sarif()
	case reportFormat(output.Tabular):
		return r.text(), nil
	}
	aside := make([]*typesv1.Finding, len(r.suppressed))
	for i, s := range r.suppressed {
		aside[i] = proto.CloneOf(s.finding)
		aside[i].Fix = "suppressed: " + s.reason
	}
	return output.Format(format).Object(output.List("findings", r.findings), output.List("suppressed", aside), output.List("files", r.files))
}

// heading is a finding's first line, in the form that editors jump to.
func heading(f *typesv1.Finding, severity string) string {
	place := f.GetFile()
	if f.GetLine() > 0 {
		place += fmt.Sprintf(":%d", f.GetLine())
		if f.GetColumn() > 0 {
			place += fmt.Sprintf(":%d", f.GetColumn())
		}
	}
	return output.Paragraph(fmt.Sprintf("%s: %s: %s [%s]", cmp.Or(place, "rattan"), severity, cause(f), f.GetCode())) + "\n"
}

func cause(f *typesv1.Finding) string {
	return strings.Join(slices.DeleteFunc([]string{f.GetRecord(), f.GetField(), f.GetMessage()}, func(part string) bool { return part == "" }), ": ")
}

func (r *report) text() string {
	var text strings.Builder
	counts := map[typesv1.Severity]int{}
	for _, f := range r.findings {
		counts[f.GetSeverity()]++
		if text.WriteString(heading(f, output.Enum(f.GetSeverity()))); f.GetFix() != "" {
			fmt.Fprintf(&text, "    fix: %s\n", output.Paragraph(f.GetFix()))
		}
	}
	for _, s := range r.suppressed {
		fmt.Fprintf(&text, "%s    reason: %s\n", heading(s.finding, "suppressed"), output.Paragraph(s.reason))
	}
	if text.Len() > 0 {
		text.WriteByte('\n')
	}
	for _, file := range r.files {
		fmt.Fprintln(&text, output.Line(file.GetName()+": checked "+cmp.Or(file.GetChecked(), "nothing")))
	}
	totals := []string{output.Count(counts[typesv1.Severity_SEVERITY_ERROR], "error"), output.Count(counts[typesv1.Severity_SEVERITY_WARNING], "warning")}
	if n := counts[typesv1.Severity_SEVERITY_UNKNOWN]; n > 0 {
		totals = append(totals, fmt.Sprintf("%d unknown", n))
	}
	if n := len(r.suppressed); n > 0 {
		totals = append(totals, fmt.Sprintf("%d suppressed", n))
	}
	return text.String() + strings.Join(totals, ", ") + "\n"
}
