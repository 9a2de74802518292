package check

import (
	"fmt"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/validator/internal/expression"
	"github.com/rattan-dev/rattan/services/validator/internal/rulecheck"
)

// As in Acl.expression, where each character may take four bytes.
const maxExpressionBytes = 4 * 4096

// checkRule lets a rule's text go to HAProxy only if haproxycfg could have made it from checked
// parts. Anyone can send a section, and "haproxy -c" can run code from the file that it reads.
func (r *report) checkRule(s *typesv1.Section, facts *haproxyv1.Rule) error {
	raw := facts.GetExpression()
	if len(raw) > maxExpressionBytes {
		return fmt.Errorf("its expression is longer than %d bytes", maxExpressionBytes)
	}
	c := candidate{problem: expression.Inspect(raw)}
	if c.problem == nil || c.problem.Warning {
		if err := checkRuleText(s, facts); err != nil {
			return err
		}
		c.rule = &rulecheck.Rule{Name: s.GetRecord(), Expression: raw, Text: s.GetText()}
	}
	r.trial = &trial{field: "expression", candidates: []candidate{c}}
	return nil
}

// checkRuleText renders the rule again. A rule is its comment and expression, a line for each
// route, and the action.
func checkRuleText(s *typesv1.Section, facts *haproxyv1.Rule) error {
	const linesBeforeRoutes = 2
	name, err := record.ParseName(s.GetRecord())
	if err != nil || name.Kind != record.Acls || record.CheckID(record.Acls, strings.TrimPrefix(name.ID, record.ReservedPrefix)) != nil {
		return fmt.Errorf("%s is not the name of an ACL", quote(s.GetRecord()))
	}
	acl := &registryv1.Acl{Id: name.ID, Expression: facts.GetExpression()}
	if acl.App, acl.Port, err = parseBackendName(facts.GetBackend()); err != nil {
		return err
	}
	if s.GetFile() != haproxycfg.ConfigFile {
		return fmt.Errorf("it belongs in %s, not in %s", haproxycfg.ConfigFile, quote(s.GetFile()))
	}
	if strings.Count(s.GetText(), "\n") > linesBeforeRoutes+routing.MaxRoutes+1 {
		return fmt.Errorf("it has more than %d routes", routing.MaxRoutes)
	}
	lines := strings.SplitAfter(strings.TrimSuffix(s.GetText(), "\n"), "\n")
	if len(lines) <= linesBeforeRoutes+1 {
		if !rendersTo(acl, routing.Route{}, s.GetText()) {
			return errTextDiffers
		}
		return nil
	}
	head, action := strings.Join(lines[:linesBeforeRoutes], ""), lines[len(lines)-1]+"\n"
	for _, line := range lines[linesBeforeRoutes : len(lines)-1] {
		route, err := parseRouteKey(strings.TrimSuffix(line[strings.LastIndexByte(line, ' ')+1:], "\n"))
		if err != nil || !rendersTo(acl, route, head+line+action) || !strings.HasSuffix(s.GetText(), "\n") {
			return errTextDiffers
		}
	}
	return nil
}

// rendersTo reports whether a text is the rule of an ACL with this one route.
func rendersTo(acl *registryv1.Acl, route routing.Route, text string) bool {
	acl.Hosts, acl.Paths = nil, []string{route.Path + "/"}
	if route.Host != "" {
		acl.Hosts = []string{route.Host}
	}
	rendered := haproxycfg.Acl(acl, nil, "any")[0]
	return rendered.GetFile() == haproxycfg.ConfigFile && haproxycfg.SameRule(rendered.GetText(), text)
}
