package client

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// maxTemplateSize is the limit of ProxyGroup.template.
const maxTemplateSize = 256 << 10

func readTemplate(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxTemplateSize+1))
	switch {
	case err != nil:
		return "", err
	case len(text) == 0:
		return "", fmt.Errorf("%s is empty", path)
	case len(text) > maxTemplateSize:
		return "", fmt.Errorf("%s is over the limit of %d KiB", path, maxTemplateSize>>10)
	case !utf8.Valid(text) || slices.Contains(text, 0):
		return "", fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", path)
	}
	return string(text), nil
}

// previewTemplate returns what a template would render for a group, which is no file if it would
// not go live, and its findings.
func (s *session) previewTemplate(ctx context.Context, group, path string) (files []*renderedFile, findings []*typesv1.Finding, err error) {
	template, err := readTemplate(path)
	if err != nil {
		return nil, nil, err
	}
	stream, err := s.renderer.PreviewTemplate(ctx, &rendererv1.PreviewTemplateRequest{Id: group, Template: template})
	if err != nil {
		return nil, nil, err
	}
	var text strings.Builder
	file := &renderedFile{File: haproxycfg.ConfigFile}
	err = receiveAll(stream, func(part *rendererv1.PreviewTemplateResponse) {
		text.WriteString(part.GetText())
		findings, file.Position = append(findings, part.GetFindings()...), part.GetPosition()
	})
	for _, f := range findings {
		if f.GetLine() > 0 {
			f.File = path
		}
	}
	if file.Text = text.String(); file.GetText() != "" || !finding.HasError(findings) {
		files = []*renderedFile{file}
	}
	return files, findings, err
}

// concludePreview follows a preview's output with its findings, and fails if one is an error.
func (s *session) concludePreview(findings []*typesv1.Finding) error {
	if s.format == output.Tabular {
		for _, f := range findings {
			s.printFinding(f)
		}
	}
	if finding.HasError(findings) {
		return &ExitError{Code: 1}
	}
	return nil
}

// checkTemplates tells of the groups whose agents have answered a revision only because their
// template has failed, and nothing new was sent. It fails if the revision wrote such a group.
func (s *session) checkTemplates(ctx context.Context, revision int64) error {
	groups, err := groupKind().list(ctx, s, &filters{withFindings: true})
	if err != nil {
		return fmt.Errorf("revision %d is stored, but it is not known to be live: %w", revision, err)
	}
	for _, item := range groups {
		group, _ := item.(*registryv1.ProxyGroup)
		findings := findingsOf(group)
		if group.GetTemplate() == "" || !slices.ContainsFunc(findings, func(f *typesv1.Finding) bool { return f.GetCode() == string(finding.SectionHeld) }) {
			continue
		}
		for _, f := range findings {
			s.printFinding(f)
		}
		if group.GetRevision() == revision {
			err = fmt.Errorf("revision %d is stored, but the template of group %s has failed", revision, group.GetId())
		}
	}
	return err
}
