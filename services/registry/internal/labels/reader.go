package labels

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// Limits for one app.
const (
	maxRoutes   = 256
	maxFindings = 20
)

// reader builds a plan. Its findings quote no value, since that may be a masked one.
type reader struct {
	Plan
	// claimed has the route that asks for each host and path.
	claimed map[routing.Route]route
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

// list splits a value at commas and white space.
func list(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func (p Plan) value(label string) string { return strings.TrimSpace(p.app.GetLabels()[label]) }

func (p Plan) has(label string) bool {
	_, ok := p.app.GetLabels()[label]
	return ok
}

// flag reads a label that is true or false. Like a tag without a value, an empty one is true.
func (r *reader) flag(label string) bool {
	switch strings.ToLower(r.value(label)) {
	case "":
		return r.has(label) && !strings.HasPrefix(label, balancerPrefix)
	case "true", "t", "yes", "y":
		return true
	case "false", "f", "no", "n":
	default:
		r.invalid(label, "it is neither true nor false, and is taken for false")
	}
	return false
}

func (r *reader) warn(code finding.Code, label, message, fix string) {
	if len(r.findings) < maxFindings {
		r.findings = append(r.findings, code.Warning(r.at(label), message, fix))
	}
}

func (r *reader) invalid(label, why string) {
	r.warn(finding.LabelInvalid, label, why, "correct the label")
}

func (r *reader) unsupported(label, why, fix string) {
	r.warn(finding.LabelUnsupported, label, why, fix)
}

// withhold keeps the app from being exposed without a restriction that a label may stand for.
func (r *reader) withhold(label, why string) {
	if r.withheld && len(r.findings) > 0 && r.findings[0].GetField() == r.at(label).Field {
		return
	}
	f := finding.LabelAppWithheld.Error(r.at(label), "the app is not exposed: "+why, "correct or remove the label, or give the app a custom ACL")
	r.withheld, r.findings = true, slices.Insert(r.findings[:min(len(r.findings), maxFindings-1)], 0, f)
}

var restrictingName = regexp.MustCompile(`(?i)auth|allow|deny|acl|routing|userlist|whitelist|source|verify|client.?ce?rt|limit`)

// unknown judges a label or an option that has no meaning here, by its name and its value.
func (r *reader) unknown(label, name, value, why string) {
	if _, err := parseRanges(list(strings.ReplaceAll(value, "ip:", ""))); err == nil || restrictingName.MatchString(name) {
		r.withhold(label, why+", and may be meant to restrict access")
	} else {
		r.unsupported(label, why, "correct or remove it")
	}
}

// allowed reads the source ranges that a label limits a port to.
func (r *reader) allowed(label string, port int, texts []string) []string {
	ranges, err := parseRanges(texts)
	if err != nil {
		r.withhold(label, err.Error())
	}
	r.guarded[port] = label
	return ranges
}

// add takes a route if it is valid. Either way, the app has asked for other routes than the default.
func (r *reader) add(asked route) {
	r.noDefault = true
	if rewritesNothing(asked.acl) {
		r.invalid(asked.label, "the path to strip is not the start of the route's, and nothing is stripped")
		asked.acl.Policy.Rewrite = nil
	}
	if proto.Size(asked.acl.GetPolicy()) == 0 {
		asked.acl.Policy = nil
	}
	if asked.port > 0 {
		asked.acl.Port = strconv.Itoa(asked.port)
	}
	err := checkRoute(asked.acl)
	if len(r.routes) == maxRoutes {
		err = fmt.Errorf("the app has over %d routes", maxRoutes)
	}
	if err != nil {
		r.leaveOut(asked.label, asked.acl.GetPolicy(), err.Error())
		return
	}
	if r.claimed == nil {
		r.claimed = map[routing.Route]route{}
	}
	for _, claim := range routing.Routes(asked.acl) {
		// Which of the two would hold the route is a matter of chance.
		if other, ok := r.claimed[claim]; ok && other.overlaps(asked) && routing.Private(other.acl.GetPolicy()) != routing.Private(asked.acl.GetPolicy()) {
			r.withhold(asked.label, other.label+" asks for the same route, and only one of the two restricts it")
			return
		}
		r.claimed[claim] = asked
	}
	r.routes = append(r.routes, asked)
}

func (r route) overlaps(other route) bool {
	shareGroup := len(r.balancers) == 0 || slices.ContainsFunc(r.balancers, func(name string) bool { return routing.Covers(other.balancers, name) })
	return shareGroup && (r.hostPort == 0 || other.hostPort == 0 || r.hostPort == other.hostPort)
}

// leaveOut drops a route. Without a restricted one, its requests could reach the app by a wider one.
func (r *reader) leaveOut(label string, policy *registryv1.Policy, why string) {
	if r.noDefault = true; routing.Private(policy) {
		r.withhold(label, "a restricted route cannot be used: "+why)
	} else {
		r.invalid(label, "the route is left out: "+why)
	}
}
