// Package check holds the validator's rules for records and for rendered sections.
package check

import (
	"context"
	"fmt"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/validator/internal/rulecheck"
)

// Checker checks records and sections. It is safe for concurrent use.
type Checker struct {
	haproxy *rulecheck.Checker
	// UncheckedAcls takes any expression that is one line. Set it before the first check.
	UncheckedAcls bool
}

// New returns a checker that has HAProxy judge raw expressions.
func New(haproxy *rulecheck.Checker) *Checker { return &Checker{haproxy: haproxy} }

// Warm compiles the rules that the contracts declare, which the first check would otherwise wait for.
func Warm() {
	for _, m := range []proto.Message{
		&registryv1.App{}, &registryv1.Task{}, &registryv1.Acl{}, &registryv1.ProxyGroup{},
		&validatorv1.ValidateRecordsRequest{}, &validatorv1.ValidateSectionsRequest{},
	} {
		_ = protovalidate.Validate(m) // Only the compiling matters.
	}
}

// Records returns a result for each record that has findings.
func (c *Checker) Records(ctx context.Context, records []*registryv1.Record) []*validatorv1.Result {
	reports := make([]report, len(records))
	for i, envelope := range records {
		reports[i].checkRecord(ctx, record.Unwrap(envelope))
		if c.UncheckedAcls {
			reports[i].waiveTrial()
		}
	}
	// Nothing is stored unchecked.
	return c.conclude(ctx, reports, typesv1.Severity_SEVERITY_ERROR)
}

// Sections returns a result for each section that has findings.
func (c *Checker) Sections(ctx context.Context, sections []*typesv1.Section) []*validatorv1.Result {
	reports := make([]report, len(sections))
	for i, section := range sections {
		reports[i].checkSection(section)
	}
	// An error would take a stored rule out of service only because HAProxy is missing here.
	return c.conclude(ctx, reports, typesv1.Severity_SEVERITY_UNKNOWN)
}

// conclude puts all trials to HAProxy at once. A trial that it cannot judge gets the given severity.
func (c *Checker) conclude(ctx context.Context, reports []report, unchecked typesv1.Severity) []*validatorv1.Result {
	var rules []rulecheck.Rule
	for i := range reports {
		rules = append(rules, reports[i].trial.rules()...)
	}
	verdicts := c.haproxy.Check(ctx, rules)
	c.trySnippets(ctx, reports, unchecked)
	var results []*validatorv1.Result
	for i := range reports {
		r := &reports[i]
		verdicts = r.concludeTrial(verdicts, unchecked)
		if findings := r.finish(); len(findings) > 0 || r.reading != nil {
			results = append(results, &validatorv1.Result{Index: int32(i), Findings: findings, FirewallReading: r.reading})
		}
	}
	return results
}

func (r *report) checkRecord(ctx context.Context, m record.Message) {
	if m == nil {
		r.fail(finding.KindUnsupported, "", "the record is empty, or of a kind that this release does not know", "give an App, a Task, an Acl, a ProxyGroup, a Certificate, an Ensemble or a Firewall")
		return
	}
	name := record.NameOf(m)
	r.record = name.String()
	if name.Kind == record.Holds {
		r.fail(finding.KindUnsupported, "", "only renderers make holds", "change the record whose section is held")
		return
	}
	if name.Kind.IsAccess() {
		r.fail(finding.KindUnsupported, "", "tokens and revocations cannot be applied", `use "rattan token" or "rattan ca"`)
		return
	}
	if name.Kind.IsProgress() {
		r.fail(finding.KindUnsupported, "", "only the registry makes "+string(name.Kind), "change the ensemble or the group")
		return
	}
	if size := proto.Size(m); size > record.MaxSize {
		r.fail(finding.LimitExceeded, "", fmt.Sprintf("the record takes %d bytes, and the most is %d", size, record.MaxSize), "make it smaller")
		return
	}
	if !r.checkSchema(m) {
		return
	}
	switch m := m.(type) {
	case *registryv1.App:
		r.checkApp(m)
	case *registryv1.Task:
		r.checkTask(m)
	case *registryv1.Acl:
		r.checkAcl(m)
	case *registryv1.ProxyGroup:
		r.checkGroup(m)
	case *registryv1.Certificate:
		r.checkCertificate(m)
	case *registryv1.Ensemble:
		r.checkEnsemble(m)
	case *registryv1.Firewall:
		r.checkFirewall(ctx, m)
	}
}
