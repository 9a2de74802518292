package haproxycfg

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	"github.com/rattan-dev/rattan/internal/section"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const globalText = `# Rendered by Rattan from %s. Edits here are lost: change the records.
global
  default-path config
%s
defaults
  mode http
  # Without this a reload closes idle connections just as clients reuse them.
  option idle-close-on-response
  option redispatch 1
  retries 3
  timeout connect %s
  timeout client %s
  timeout http-request %[4]s
  timeout server %s
  timeout tunnel 1h
  default-server init-addr libc,none
`

const frontendStartText = `
frontend %s
  bind %s
%s  # A slash in the host would let a client choose the path's route.
  http-request deny deny_status 400 if { req.fhdr(host) -m sub / }
  http-request set-var(txn.path) path,concat(/)
  http-request set-var(txn.path,ifnotset) str(/)
  http-request set-var(txn.route) req.fhdr(host),lower,'regsub(":[0-9]*$",)',rtrim(.),concat(,txn.path)
  acl routed var(txn.backend) -m found
`

// The samples that route keys are matched against.
const (
	exactSample    = `var(txn.route)`
	wildcardSample = `var(txn.route),'regsub("^[^./]+",*)'`
	anyHostSample  = `var(txn.path)`
)

const frontendEndText = `  # Exact host, then wildcard host, then any host; each by the longest path.
  http-request set-var(txn.backend) ` + exactSample + `,map_beg(%[1]s) unless routed
  http-request set-var(txn.backend) ` + wildcardSample + `,map_beg(%[1]s) unless routed
  http-request set-var(txn.backend) ` + anyHostSample + `,map_beg(%[1]s) unless routed
  http-request return status 404 content-type text/plain string "No route matches this request.\n" unless routed
  http-request set-var(txn.backend) var(txn.backend),map_str(` + MovedMap + `)
`

const movedMapText = `# BACKEND SPARE: backends that the agent serves from spare ones until the next reload.
# The entries exist only in the running process: "show map ` + MovedMap + `" lists them.
`

const maxconnLine = "  maxconn "

// MaxConnections returns the limit that some rendered sections set, or 0.
func MaxConnections(sections *section.Set) int {
	_, rest, _ := strings.Cut(sections.Get(globalKey).GetText(), maxconnLine)
	number, _, _ := strings.Cut(rest, "\n")
	limit, _ := strconv.Atoi(number)
	return limit
}

// Frame renders all that depends on the group alone: global, defaults, frontends and empty maps.
func Frame(group *registryv1.ProxyGroup) []*typesv1.Section {
	name := record.NameOf(group).String()
	maxconn := ""
	if n := group.GetMaxConnections(); n > 0 {
		maxconn = fmt.Sprintf("%s%d\n", maxconnLine, n)
	}
	timeouts := group.GetTimeouts()
	sections := []*typesv1.Section{
		{Key: globalKey, File: ConfigFile, Text: fmt.Sprintf(globalText, name, maxconn,
			duration(timeouts.GetConnect(), 5*time.Second),
			duration(timeouts.GetClient(), time.Minute),
			duration(timeouts.GetServer(), time.Minute))},
		{Key: mapsKey + MovedMap, File: MovedMap, Text: movedMapText},
	}
	for _, listener := range group.GetListeners() {
		sections = append(sections, frontend(group, listener)...)
	}
	sections = append(sections, certificateList(group)...)
	sections = append(sections, policyFrame()...)
	for _, s := range sections {
		s.Record = name
	}
	return append(sections, Snippets(group)...)
}

func frontend(group *registryv1.ProxyGroup, listener *registryv1.Listener) []*typesv1.Section {
	facts := &haproxyv1.Frontend{Name: FrontendName(listener.GetName()), Bind: listener.GetBind()}
	describeEdge(facts, listener)
	bind := facts.GetBind()
	if address, err := routing.ParseBind(bind); err == nil {
		facts.Bind = address.String()
		bind = facts.GetBind()
		if address.Addr().Is6() && address.Addr().IsUnspecified() {
			// Otherwise a sysctl decides whether this takes IPv4 too.
			bind += " v6only"
		}
	}
	key, routes := frontendsKey+listener.GetName(), RoutesMap(listener.GetName())
	return []*typesv1.Section{
		{Key: key + frontendStart, File: ConfigFile, Text: fmt.Sprintf(frontendStartText, facts.GetName(), bind+bindOptions(facts), clientText(facts)), Facts: pack(facts)},
		{Key: key + frontendEnd, File: ConfigFile, Text: fmt.Sprintf(frontendEndText, routes) + policyRules(group, listener.GetName())},
		{Key: key + frontendUse, File: ConfigFile, Text: "  use_backend %[var(txn.backend)]\n"},
		{Key: mapsKey + routes + "/", File: routes, Text: "# HOST/PATH/ BACKEND: the routes of " + facts.GetName() + ", each under its ACL.\n"},
	}
}

func duration(d *durationpb.Duration, fallback time.Duration) string {
	if d != nil {
		fallback = d.AsDuration()
	}
	text := fmt.Sprintf("%dms", fallback.Milliseconds())
	if seconds, whole := strings.CutSuffix(text, "000ms"); whole {
		return seconds + "s"
	}
	return text
}

func pack(facts proto.Message) *anypb.Any {
	// This fails only on invalid UTF-8, which no record that came through protobuf holds.
	packed, _ := anypb.New(facts)
	return packed
}
