package client

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/envflag"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

func explainCommand() *cobra.Command {
	asked := &rendererv1.ExplainRequest{}
	cmd := &cobra.Command{
		Use:   "explain URL",
		Short: "Say what the proxies would do with a request, and why",
		Long: "Say which listener and rule would take a request, which rules lose, where it goes, how the agents\n" +
			"find those tasks, and whether a firewall is in the way. The request is not sent.",
		Example: "  rattan explain shop.example.com/cart\n" +
			"  rattan explain https://shop.example.com/admin --client 203.0.113.7 -H 'X-Beta: 1'\n" +
			"  rattan explain tcp://edge:5432",
		Args: expectArgs(1, 1),
	}
	flags := cmd.Flags()
	flags.StringVarP(&asked.Method, "method", "X", "GET", "the request's `METHOD`")
	flags.StringArrayVarP(&asked.Headers, "header", "H", nil, "a header of the request, as `'NAME: VALUE'`; may be repeated")
	flags.StringVar(&asked.Client, "client", "", "the `IP` address that the request comes from")
	flags.StringVar(&asked.Group, "group", "", "only the group with this `ID`")
	flags.StringVar(&asked.Listener, "listener", "", "only the listeners with this `NAME`")
	envflag.Scope(cmd, "method", "header", "client", "group", "listener")
	return connected(cmd, func(ctx context.Context, s *session, args []string) error {
		asked.Url = args[0]
		response, err := s.renderer.Explain(ctx, asked)
		switch {
		case err != nil:
			return err
		case s.format != output.Tabular:
			return s.print(s.format.Message(response))
		case len(response.GetExplanations()) == 0:
			return s.print("No listener could take this request. \"rattan get groups\" lists them, and \"rattan get routes\" the TCP ports.\n", nil)
		}
		var texts []string
		for _, e := range response.GetExplanations() {
			texts = append(texts, describeExplanation(e, response.GetPosition().GetRevision()))
		}
		return s.print(strings.Join(texts, "\n"), nil)
	})
}

func describeExplanation(e *rendererv1.Explanation, revision int64) string {
	var text strings.Builder
	outcome := strings.ReplaceAll(output.Enum(e.GetOutcome()), "_", " ")
	if e.GetStatus() > 0 {
		outcome = fmt.Sprint(e.GetStatus(), " ", outcome)
	}
	text.WriteString(output.Line(outcome+": "+e.GetSummary()) + "\n")
	part := func(label string, lines ...string) {
		for _, line := range lines {
			fmt.Fprintf(&text, "  %-10s %s\n", label, output.Line(line))
			label = ""
		}
	}
	part("Uncertain", e.GetUncertainties()...)
	part("Firewalls", e.GetFirewalls()...)
	if e.GetListener() == "" {
		part("Group", e.GetGroup())
	} else {
		part("Listener", fmt.Sprintf("%s on %s, of group %s%s", e.GetListener(), e.GetBind(), e.GetGroup(), stageNote(e.GetStage())))
	}
	if e.GetRoute() != nil {
		part("Rule", describeRoute(e.GetRoute()))
	}
	var lost, findings []string
	for _, l := range e.GetLost() {
		lost = append(lost, describeRoute(l.GetRoute()), "  "+l.GetReason())
	}
	part("Lost", lost...)
	part("On the way", e.GetSteps()...)
	for _, to := range e.GetDestinations() {
		part("Backend", describeDestination(to)...)
	}
	part("Agents", describeAgents(e, revision)...)
	for _, f := range e.GetFindings() {
		findings = append(findings, output.Finding(f))
	}
	part("Findings", findings...)
	return text.String()
}

func describeRoute(route *rendererv1.Route) string {
	from := []string{output.Enum(route.GetOrigin())}
	if route.GetAcl() != "" {
		from = append(from, "acls/"+route.GetAcl())
	}
	if route.GetTemplateLine() > 0 {
		from = append(from, fmt.Sprint("line ", route.GetTemplateLine()))
	}
	return fmt.Sprintf("%s (%s)", routeMatch(route), strings.Join(from, ", "))
}

func describeDestination(to *rendererv1.Destination) []string {
	lines := []string{to.GetBackend() + ", with " + output.Count(len(to.GetTasks()), "task")}
	if to.GetShare() < 1 {
		lines[0] += fmt.Sprintf(" and %.4g%% of the requests", 100*to.GetShare())
	}
	for _, task := range to.GetTasks() {
		health := "no agent has said how it is"
		if asked := task.GetUp() + task.GetDown(); asked > 0 {
			health = fmt.Sprintf("up on %d of %s", task.GetUp(), output.Count(asked, "agent"))
		}
		if task.GetUnchecked() && task.GetUp() > 0 {
			health += ", with no health check"
		}
		lines = append(lines, fmt.Sprintf("  %s at %s, weight %d: %s", task.GetId(), task.GetAddress(), task.GetWeight(), health))
		for _, problem := range task.GetProblems() {
			lines = append(lines, "    "+problem)
		}
	}
	return lines
}

func describeAgents(e *rendererv1.Explanation, revision int64) []string {
	var live, others []string
	for i, agent := range e.GetAgents() {
		if i >= int(e.GetOtherAgents()) {
			live = append(live, agent.GetId())
			continue
		}
		line := fmt.Sprintf("  %s is %s, at revision %d: %s", agent.GetId(), output.Enum(agent.GetState()), agent.GetLiveRevision(), agent.GetMessage())
		others = append(others, strings.TrimSuffix(line, ": "))
	}
	all := e.GetLiveAgents() + e.GetOtherAgents()
	if all == 0 {
		return []string{"none is connected"}
	}
	summary := fmt.Sprintf("%d of %d run these files, of revision %d: %s", e.GetLiveAgents(), all, revision, listCell(live))
	return append([]string{strings.TrimSuffix(summary, ": ")}, others...)
}
