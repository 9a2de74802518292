package check

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/bambootmpl"
	"github.com/rattan-dev/rattan/internal/finding"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// checkTemplate only parses. Running needs the records, so it is the renderer's to do.
func (r *report) checkTemplate(group *registryv1.ProxyGroup) {
	if group.GetTemplate() == "" {
		if len(group.GetListeners()) == 0 {
			r.fail(finding.FieldRequired, "listeners", "it is required, and is missing or empty", "give it a value, or give the group a template")
		}
		return
	}
	if r.failed("template") {
		return
	}
	_, err := bambootmpl.Parse(group.GetTemplate())
	if fault, ok := errors.AsType[*bambootmpl.Error](err); ok {
		r.fail(finding.TemplateInvalid, "template", fmt.Sprintf("line %d of the template does not parse: %.400s", fault.Line, withoutControls(fault.Message)),
			"correct that line; docs/templates.md lists the data and the functions")
		r.findings[len(r.findings)-1].Line = int32(fault.Line) //nolint:gosec // A template is small.
	}
	const overridden, fix = "the group's template writes the whole config, so this has no effect", "leave it out, and set it in the template"
	if group.GetTimeouts() != nil {
		r.warn(finding.TemplateOverrides, "timeouts", overridden, fix)
	}
	if group.GetMaxConnections() != 0 {
		r.warn(finding.TemplateOverrides, "maxConnections", overridden, fix)
	}
	if group.GetHttpsPort() != 0 {
		r.warn(finding.TemplateOverrides, "httpsPort", overridden, fix)
	}
	if proto.Size(group.GetDefaultAcl().GetPolicy()) > 0 {
		r.fail(finding.TemplateOverrides, "defaultAcl.policy", "the group's template writes the whole config, and cannot carry out a policy", fix)
	}
	if group.GetServicePorts() != nil {
		r.warn(finding.TemplateOverrides, "servicePorts", overridden, fix)
	}
	if group.GetSnippet() != "" {
		r.warn(finding.TemplateOverrides, "snippet", overridden, fix)
	}
	for i, listener := range group.GetListeners() {
		if listener.GetSnippet() != "" {
			r.warn(finding.TemplateOverrides, item("listeners", i)+".snippet", overridden, fix)
		}
	}
}

// waiveTrial leaves an expression to whoever reads the file, which need not be HAProxy. It must
// still stay on its line.
func (r *report) waiveTrial() {
	if r.trial == nil {
		return
	}
	for _, c := range r.trial.candidates {
		if hasControl(strings.ReplaceAll(c.raw, "\t", " ")) {
			r.fail(finding.ExpressionForbidden, r.trial.field, "it has a line break or another control character", "write it on one line")
		}
	}
	r.trial = nil
}
