package nsgcheck

import (
	"context"
	"slices"

	"github.com/rattan-dev/rattan/internal/reach"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/validator/internal/azure"
)

// RequiredFlows returns the flows that Check holds a network to, and what becomes of each.
func (o *Options) RequiredFlows(ctx context.Context, network *azure.Network) []*validatorv1.RequiredFlow {
	a := o.analyse(ctx, network)
	var flows []*validatorv1.RequiredFlow
	for _, n := range a.needs.list {
		flows = append(flows, a.required(n))
	}
	return flows
}

func (a *analysis) required(n *need) *validatorv1.RequiredFlow {
	flow := &validatorv1.RequiredFlow{
		File: a.network.File, Purpose: n.subject, Source: n.from.name, Destination: n.to.name,
		Traffic: reach.DescribeTraffic(n.protocols, n.ports), Verdict: validatorv1.Verdict_VERDICT_ALLOWED,
	}
	var doubts []reach.Doubt
	undecided, wholly := false, false
	for _, f := range a.failures(n) {
		if f.denial == nil {
			undecided, doubts = true, append(doubts, f.doubts...)
			continue
		}
		flow.Denials = append(flow.Denials, decisionOf(*f.denial, f.group))
		result, err := a.engine.Audit(n.flow(), a.path(f.hops))
		wholly = wholly || !a.ok(err) || result.Verdict == reach.Blocked
	}
	for _, s := range []*site{n.from.site, n.to.site} {
		if s != nil && s.unseen != (reach.Doubt{}) && !slices.Contains(doubts, s.unseen) {
			doubts = append(doubts, s.unseen)
		}
	}
	// Once the engine has given up, finding no failure proves nothing.
	if *a.stopped != nil {
		doubts = append(doubts, reach.Doubt{Cause: (*a.stopped).Error(), Input: "check fewer groups at a time, or merge rules"})
	}
	switch {
	case wholly:
		flow.Verdict = validatorv1.Verdict_VERDICT_BLOCKED
	case len(flow.GetDenials()) > 0:
		flow.Verdict = validatorv1.Verdict_VERDICT_PARTLY_BLOCKED
	case undecided || len(doubts) > 0:
		flow.Verdict, flow.MissingInputs = validatorv1.Verdict_VERDICT_UNKNOWN, missingInputs(doubts)
	}
	return flow
}
