package check

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

const maxComparedValues = 8

var quotedText = regexp.MustCompile(`"([^"\\]+)"`)

// checkDefaultAcl tries each template by itself, since one may need a word where another needs a path.
func (r *report) checkDefaultAcl(group *registryv1.ProxyGroup) {
	spec := group.GetDefaultAcl()
	r.checkPortReference("defaultAcl.port", spec.GetPort())
	r.checkDefaultPolicy(spec)
	for i, name := range spec.GetListeners() {
		if !slices.ContainsFunc(group.GetListeners(), func(l *registryv1.Listener) bool { return l.GetName() == name }) {
			r.fail(finding.ListenerMissing, item("defaultAcl.listeners", i), "the group has no listener "+quote(name), "name one of its listeners")
		}
	}
	if len(spec.GetHosts()) == 0 && len(spec.GetPaths()) == 0 && strings.TrimSpace(spec.GetExpression()) == "" {
		r.fail(finding.AclEmpty, "defaultAcl", "the default ACL has no hosts, no paths and no expression", "give at least one, or leave defaultAcl out")
		return
	}
	listeners := cmp.Or(len(spec.GetListeners()), len(group.GetListeners()))
	if routes := max(1, len(spec.GetHosts())) * max(1, len(spec.GetPaths())) * listeners; routes > routing.MaxDefaultRoutes {
		r.fail(finding.LimitExceeded, "defaultAcl", fmt.Sprintf("its hosts times its paths times its listeners are %d; the limit is %d", routes, routing.MaxDefaultRoutes),
			"give fewer hosts or paths, or limit it to some listeners")
		return
	}
	for i, text := range spec.GetHosts() {
		r.samples(item("defaultAcl.hosts", i), text, &registryv1.DefaultAcl{Hosts: []string{text}})
	}
	for i, text := range spec.GetPaths() {
		r.samples(item("defaultAcl.paths", i), text, &registryv1.DefaultAcl{Paths: []string{text}})
	}
	if spec.GetExpression() != "" {
		r.checkExpressionTemplate(spec)
	}
	if hasConstant(spec.GetHosts()) && hasConstant(spec.GetPaths()) && isConstant(spec.GetExpression()) {
		r.warn(finding.DefaultAclConstant, "defaultAcl", "a route of the default ACL does not depend on the app, so all apps would claim it and only one get it",
			"put a value of the app in it, as in {{.Name}}.example.com")
	}
}

func isConstant(template string) bool { return !strings.Contains(template, "{{") }

func hasConstant(templates []string) bool {
	return len(templates) == 0 || slices.ContainsFunc(templates, isConstant)
}

func (r *report) checkExpressionTemplate(spec *registryv1.DefaultAcl) {
	t := &trial{field: "defaultAcl.expression"}
	for _, acl := range r.samples(t.field, spec.GetExpression(), &registryv1.DefaultAcl{Expression: spec.GetExpression()}) {
		acl.Hosts = spec.GetHosts() // Only whether there are any matters here.
		_, raw := routing.Match(acl)
		if raw == "" {
			return
		}
		c := standalone(raw)
		if !isConstant(spec.GetExpression()) {
			c.preamble = fmt.Sprintf("for a sample app it is %s: ", quote(raw))
		}
		t.candidates = append(t.candidates, c)
	}
	r.trial = t
}

// samples returns the ACLs that a default ACL with one template makes from sample values. If it
// makes none, the field gets a finding.
func (r *report) samples(field, template string, spec *registryv1.DefaultAcl) []*registryv1.Acl {
	if r.failed(field) {
		return nil
	}
	const fix = "write it as in {{.Env.SUBDOMAIN}}.example.com or /apps{{.Id}}, with values from .Id, .Name, .Env and .Labels"
	parsed, err := routing.ParseDefaultAcl(&registryv1.ProxyGroup{Id: "sample", DefaultAcl: spec})
	if err != nil {
		r.fail(finding.DefaultAclInvalid, field, templateCause(err), fix)
		return nil
	}
	var acls []*registryv1.Acl
	var invalid error
	for _, value := range sampleValues(template) {
		acl, err := parsed.Sample(value)
		if _, missing := errors.AsType[*routing.MissingValueError](err); err == nil {
			acls = append(acls, acl)
		} else if !missing && invalid == nil {
			invalid = err
		}
	}
	switch {
	case len(acls) > 0:
	case isConstant(template) && strings.TrimSpace(template) == "":
		r.fail(finding.DefaultAclInvalid, field, "it is blank, so no app would get a route", "leave it out")
	case invalid != nil:
		r.fail(finding.DefaultAclInvalid, field, "for a sample app, "+templateCause(invalid), fix)
	default:
		r.add(finding.DefaultAclUnchecked.Unknown(r.at(field), "the template prints nothing for any sample app, so it could not be checked",
			"look at the findings of an app that meets its condition"))
	}
	return acls
}

// sampleValues are a word, an address, a number, a path, and what the template may compare with.
func sampleValues(template string) []string {
	values := []string{"sample", "127.0.0.1", "10", "/sample"}
	for _, match := range quotedText.FindAllStringSubmatch(template, maxComparedValues) {
		values = append(values, match[1])
	}
	return values
}

var templateLocation = regexp.MustCompile(`^template: [^ ]+ (executing "[^"]*" )?`)

// templateCause drops where the error was, which the finding says.
func templateCause(err error) string {
	if inField, ok := errors.AsType[*routing.FieldError](err); ok {
		err = inField.Err
	}
	return fmt.Sprintf("%.400s", withoutControls(templateLocation.ReplaceAllString(err.Error(), "")))
}
