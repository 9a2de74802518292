package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/firewall"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
)

// As the API states them.
const (
	maxLost     = 50
	maxTasks    = 200
	maxAgents   = 100
	maxProblems = 10
)

// explanation is an answer in the making. Its outcome is unspecified while the request is on its way.
type explanation struct {
	*rendererv1.Explanation
	version *feed.Version
	// proxied says that connections come from a load balancer, whoever the client is.
	proxied bool
	// admitted is whom a TCP port takes connections from.
	admitted firewall.Admitted
	// keepsClients says that the request may have a cookie that takes it to a task which drains.
	keepsClients bool
	// concerned is the records whose findings matter, beside the group and the route's ACL and apps.
	concerned []record.Name
}

func (e *explanation) target() string { return record.Groups.Name(e.GetGroup()).String() }

func (e *explanation) ended() bool {
	return e.GetOutcome() != rendererv1.Explanation_OUTCOME_UNSPECIFIED
}

func (e *explanation) end(outcome rendererv1.Explanation_Outcome, status int32, format string, args ...any) {
	e.Outcome, e.Status, e.Summary = outcome, status, fmt.Sprintf(format, args...)
}

func (e *explanation) refuse(status int32, format string, args ...any) {
	e.end(rendererv1.Explanation_OUTCOME_REFUSED, status, format, args...)
}

func (e *explanation) step(format string, args ...any) {
	e.Steps = append(e.Steps, fmt.Sprintf(format, args...))
}

func (e *explanation) doubt(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); len(e.GetUncertainties()) < maxLost && !slices.Contains(e.GetUncertainties(), text) {
		e.Uncertainties = append(e.Uncertainties, text)
	}
}

// lose reports whether there is room for more.
func (e *explanation) lose(route *rendererv1.Route, format string, args ...any) bool {
	if len(e.GetLost()) < maxLost {
		e.Lost = append(e.Lost, &rendererv1.LostRoute{Route: route, Reason: fmt.Sprintf(format, args...)})
	}
	return len(e.GetLost()) < maxLost
}

func (e *explanation) needsProxyProtocol(balancers []string) {
	e.step("only %s may connect, and must name the client with the PROXY protocol", some(balancers))
}

// mayMatch notes a rule that cannot be evaluated, and that is taken not to match.
func (e *explanation) mayMatch(route *rendererv1.Route, r *request) {
	settle := "send the request to see"
	if !r.client.IsValid() && strings.Contains(route.GetCondition(), "src") {
		settle = "give the client's address"
	}
	e.doubt("%s takes the request if %q holds, which cannot be told; %s", nameOf(route), route.GetCondition(), settle)
	e.lose(route, "its expression is taken not to match")
}

// unrouted ends a request that no route is sure to take.
func (e *explanation) unrouted(mayBeTaken bool, status int32) {
	if mayBeTaken {
		e.end(rendererv1.Explanation_OUTCOME_UNKNOWN, 0, "only rules that cannot be evaluated could take it")
	} else {
		e.end(rendererv1.Explanation_OUTCOME_NO_ROUTE, status, "no route matches it")
	}
}

func nameOf(route *rendererv1.Route) string {
	switch {
	case route.GetAcl() != "":
		return record.Acls.Name(route.GetAcl()).String()
	case route.GetOrigin() == rendererv1.Route_ORIGIN_TCP:
		return "the TCP port"
	}
	return fmt.Sprintf("line %d of the template", route.GetTemplateLine())
}

// covers reports whether a route's host and path take a request.
func covers(route routing.Route, r *request) bool {
	return slices.Contains(routing.HostTiers(r.host()), route.Host) && routing.Within(r.path(), route.Path)
}

// some lists the first few of a list.
func some(items []string) string {
	const few = 8
	if len(items) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:few], ", "), len(items)-few)
	}
	return strings.Join(items, ", ")
}
