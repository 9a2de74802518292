package nsgcheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/reach"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/validator/internal/azure"
	"github.com/rattan-dev/rattan/services/validator/internal/nsgrules"
)

// Trace says what becomes of flows in a network: in the named groups, or else in those that guard
// each flow's local end. An error is a fault in the question, or the end of ctx.
func (o *Options) Trace(ctx context.Context, network *azure.Network, flows []*validatorv1.Flow, groups []string) (*validatorv1.TraceFlowsResponse, error) {
	a := o.read(ctx, network)
	a.needs = &needs{}
	chosen, err := a.named(groups)
	if len(network.Groups) == 0 && len(network.Gaps) > 0 {
		chosen = &site{unseen: reach.Doubt{Cause: network.Gaps[0].Cause, Input: network.Gaps[0].Input}}
	} else if err != nil {
		return nil, err
	}
	response := &validatorv1.TraceFlowsResponse{}
	for _, p := range a.ruleProblems() {
		if finding.IsError(p.finding) {
			response.Findings = append(response.Findings, p.finding)
		}
	}
	for i, flow := range flows {
		trace, err := a.trace(flow, chosen)
		if err != nil && len(flows) > 1 {
			err = fmt.Errorf("flow %d: %w", i+1, err)
		}
		if err != nil {
			return nil, err
		}
		response.Traces = append(response.Traces, trace)
	}
	return response, nil
}

// named returns the site that the named groups guard, or the file's only group; else nil.
func (a *analysis) named(names []string) (*site, error) {
	all := a.network.Groups
	switch {
	case len(all) == 0:
		return nil, fmt.Errorf("%s has no network security group", cmp.Or(a.network.File, "the file"))
	case len(names) == 0 && len(all) == 1:
		return &site{guards: all}, nil
	case len(names) == 0:
		return nil, nil
	}
	s := &site{}
	for _, name := range names {
		at := slices.IndexFunc(all, func(g *azure.Group) bool { return strings.EqualFold(g.Name, name) })
		if at < 0 {
			return nil, fmt.Errorf("the file has no group %q; it has %s", name, a.groupNames())
		}
		s.guards = append(s.guards, all[at])
	}
	return s, nil
}

func (a *analysis) groupNames() string {
	var names []string
	for _, group := range a.network.Groups {
		names = append(names, group.Name)
	}
	return reach.Brief(names)
}

func (a *analysis) trace(asked *validatorv1.Flow, at *site) (*validatorv1.Trace, error) {
	flow, err := a.parseFlow(asked)
	if err != nil {
		return nil, err
	}
	direction, local := reach.Inbound, flow.To
	if asked.GetDirection() == validatorv1.Direction_DIRECTION_OUTBOUND {
		direction, local = reach.Outbound, flow.From
	}
	if at == nil {
		at = a.guarding(local[0].Addresses)
	}
	hops := at.hops(direction)
	result, err := a.engine.Trace(flow, a.path(hops))
	if errors.Is(err, reach.ErrTooComplex) {
		result, err = reach.Result{Verdict: reach.Unknown, Doubts: []reach.Doubt{{Cause: err.Error(), Input: "ask about fewer or narrower flows"}}}, nil
	}
	if err != nil {
		return nil, err
	}
	if at.unseen != (reach.Doubt{}) && result.Verdict != reach.Blocked {
		result.Verdict, result.Doubts = reach.Unknown, append(result.Doubts, at.unseen)
	}
	trace := &validatorv1.Trace{Verdict: map[reach.Verdict]validatorv1.Verdict{
		reach.Allowed: validatorv1.Verdict_VERDICT_ALLOWED, reach.Blocked: validatorv1.Verdict_VERDICT_BLOCKED,
		reach.PartlyBlocked: validatorv1.Verdict_VERDICT_PARTLY_BLOCKED, reach.Unknown: validatorv1.Verdict_VERDICT_UNKNOWN,
	}[result.Verdict]}
	for _, d := range result.Decisions {
		decision := decisionOf(d, a.groupOf(d, hops))
		decision.Certain = d.Certain && (!d.Rule.Allow || at.unseen == reach.Doubt{})
		if len(hops) > 1 {
			decision.Rule = d.Group.Name + "/" + d.Rule.Name
		}
		trace.Decisions = append(trace.Decisions, decision)
	}
	trace.MissingInputs = missingInputs(result.Doubts)
	return trace, nil
}

func decisionOf(d reach.Decision, group *nsgrules.Group) *validatorv1.Decision {
	decision := &validatorv1.Decision{
		Group: d.Group.Name, Rule: d.Rule.Name, Priority: int32(d.Rule.Priority), //nolint:gosec // At most 65500.
		Allow: d.Rule.Allow, Certain: d.Certain, Example: d.Example,
	}
	if rule := group.Origin(d.Rule); rule != nil {
		decision.Line = int32(rule.Written.Pos.Line) //nolint:gosec // Files are far smaller.
	}
	return decision
}

func missingInputs(doubts []reach.Doubt) (inputs []*validatorv1.MissingInput) {
	for _, doubt := range doubts {
		inputs = append(inputs, &validatorv1.MissingInput{Cause: doubt.Cause, Input: doubt.Input})
	}
	return inputs
}

// guarding returns a site with the groups that guard the addresses, or whose unseen says why that
// cannot be told.
func (a *analysis) guarding(addresses reach.Set) *site {
	if fixed := a.machineAt(addresses); fixed != nil {
		return fixed
	}
	candidates := where(a.machines, func(s *site) bool { return s.hosts.Addresses.Overlaps(addresses) })
	for _, subnet := range a.network.Subnets {
		s := a.subnetSite(azure.Ref{ID: subnet.ID}, fmt.Sprintf("subnet %q", subnet.Name), subnet.Pos)
		// The machines that a subnet is known to have stand for it, unless their addresses are fixed.
		spokenFor := slices.ContainsFunc(candidates, func(m *site) bool { return m.subnet == subnet && m.hosts.Somewhere != reach.Doubt{} })
		if s.hosts.Addresses.Overlaps(addresses) && !spokenFor {
			candidates = append(candidates, s)
		}
	}
	if len(candidates) > 0 && !slices.ContainsFunc(candidates, func(s *site) bool { return !slices.Equal(s.guards, candidates[0].guards) }) {
		return candidates[max(0, slices.IndexFunc(candidates, func(s *site) bool { return s.unseen != reach.Doubt{} }))]
	}
	return &site{unseen: reach.Doubt{Cause: "the file does not show which of its groups guard the flow's local end", Input: "pass --group with one of " + a.groupNames()}}
}

// machineAt returns the machine whose fixed address this is, or nil.
func (a *analysis) machineAt(addresses reach.Set) *site {
	for _, s := range a.machines {
		if s.hosts.Somewhere == (reach.Doubt{}) && s.hosts.Addresses.Covers(addresses) {
			return s
		}
	}
	return nil
}

func (a *analysis) parseFlow(asked *validatorv1.Flow) (flow reach.Flow, err error) {
	protocol := strings.TrimSpace(asked.GetProtocol())
	if strings.EqualFold(protocol, "any") {
		protocol = "*"
	}
	if flow.Protocols, err = reach.ParseProtocol(protocol); err != nil {
		return flow, fmt.Errorf("the protocol: %w", err)
	}
	if flow.Protocols.Overlaps(reach.PortedProtocols()) {
		if asked.GetPorts() == "" {
			return flow, fmt.Errorf("the protocol %s needs a port", protocol)
		}
		if flow.Ports, err = reach.ParsePorts(asked.GetPorts()); err != nil {
			return flow, fmt.Errorf("the port: %w", err)
		}
		if flow.SourcePorts = reach.ClientPorts(); asked.GetSourcePorts() != "" {
			if flow.SourcePorts, err = reach.ParsePorts(asked.GetSourcePorts()); err != nil {
				return flow, fmt.Errorf("the source port: %w", err)
			}
		}
		// A question about some ports is not one about protocols that have none.
		if !flow.Ports.Covers(reach.AllPorts()) {
			flow.Protocols = flow.Protocols.Intersect(reach.PortedProtocols())
		}
	}
	if flow.From, err = a.parseHosts(asked.GetSource()); err != nil {
		return flow, fmt.Errorf("the source: %w", err)
	}
	if flow.To, err = a.parseHosts(asked.GetDestination()); err != nil {
		return flow, fmt.Errorf("the destination: %w", err)
	}
	from, to := &flow.From[0], &flow.To[0]
	for _, vnet := range a.network.VNets {
		if space, _ := addressesOf(vnet.Prefixes); !a.options.world.VNetComplete && space.Covers(from.Addresses) && space.Covers(to.Addresses) {
			from.InVNet, to.InVNet = true, true
		}
	}
	return flow, nil
}

func (a *analysis) parseHosts(text string) ([]reach.Hosts, error) {
	text = strings.TrimSpace(text)
	name := strings.ToLower(text)
	addresses, err := reach.ParseAddresses(text)
	if members := a.options.world.ASGs[name]; len(members) > 0 {
		addresses, err = members, nil
	}
	named := func(matches func(reach.Addresses) bool) bool {
		return slices.ContainsFunc(a.engineGroups(), func(g *reach.Group) bool {
			return slices.ContainsFunc(slices.Concat(g.Rules(reach.Inbound), g.Rules(reach.Outbound)), func(r *reach.Rule) bool {
				return matches(r.Source) || matches(r.Destination)
			})
		})
	}
	switch {
	case text == "*" || name == "any":
		return []reach.Hosts{{Addresses: reach.AnyAddress().Set}}, nil
	case err == nil:
		hosts := reach.Hosts{Addresses: addresses}
		if s := a.machineAt(addresses); s != nil && len(a.options.world.ASGs) == 0 {
			hosts.ASGs, hosts.ASGsComplete = s.hosts.ASGs, s.hosts.ASGsComplete
		}
		return []reach.Hosts{hosts}, nil
	case named(func(side reach.Addresses) bool { return slices.Contains(side.ASGs, name) }):
		hosts := a.engine.Machines("a member of "+text, nil)
		hosts.ASGs = []string{name}
		return []reach.Hosts{hosts}, nil
	case !nsgrules.IsTag(text):
		return nil, err
	case nsgrules.IsKnownTag(text) || a.options.world.Tags[name] != nil || named(func(side reach.Addresses) bool { return strings.EqualFold(side.Tag, text) }):
		return a.engine.Tagged(text, a.engineGroups()...), nil
	}
	return nil, fmt.Errorf("%q is not an address, a range, a known tag or an application security group of the file", text)
}
