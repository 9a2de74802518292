package labels

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// setting is a value that a label gives one of the app's own fields.
type setting struct {
	label, field string
	apply        func(*registryv1.App)
}

// service is a TCP port, but for its groups.
type service struct {
	wish
	tcp *registryv1.TcpService
}

func (r *reader) set(label, field string, apply func(*registryv1.App)) {
	r.settings = append(r.settings, setting{label: label, field: field, apply: apply})
}

func (r *reader) setBalance(label string) {
	value, known := registryv1.Balance_value["BALANCE_"+strings.ToUpper(r.value(label))]
	if !known || value == 0 {
		r.unsupported(label, "the algorithm is not supported, and roundrobin is used", "use roundrobin, leastconn, random, source or uri")
		return
	}
	r.set(label, "balance", func(app *registryv1.App) { app.Balance = registryv1.Balance(value) })
}

func (r *reader) setSticky(label string) {
	if r.flag(label) {
		r.set(label, "sticky", func(app *registryv1.App) {
			if app.GetSticky() == nil {
				app.Sticky = &registryv1.Sticky{}
			}
		})
	}
}

// listen asks for a TCP port. A port of an app can have only one.
func (r *reader) listen(asked service) {
	if i := slices.IndexFunc(r.services, func(s service) bool { return s.port == asked.port }); i >= 0 {
		r.unsupported(asked.label, "the app's port already has the TCP port of "+r.services[i].label, "keep one of the two")
		return
	}
	if i := slices.IndexFunc(r.services, func(s service) bool { return r.numberOf(s) == r.numberOf(asked) }); i >= 0 {
		r.invalid(asked.label, r.services[i].label+" asks for the same TCP port")
		return
	}
	if number, ok := routing.ParsePort(r.app.GetEnv()[routing.TCPPortVariable]); ok && asked.port > 0 && uint32(number) == r.numberOf(asked) {
		r.invalid(asked.label, routing.TCPPortVariable+" asks for the same TCP port")
		return
	}
	r.services = append(r.services, asked)
}

func (p Plan) numberOf(s service) uint32 {
	if s.tcp.GetPort() == 0 && s.port < len(p.app.GetPorts()) {
		return p.app.GetPorts()[s.port].GetServicePort()
	}
	return s.tcp.GetPort()
}

// portOf gives an app that lists no port the one that it has all the same.
func portOf(app *registryv1.App, index int) *registryv1.Port {
	if len(app.GetPorts()) == 0 {
		app.Ports = []*registryv1.Port{{}}
	}
	return app.GetPorts()[index]
}

// Configure sets, in place, those of the app's own fields that its labels ask for. It is for an
// orchestrator's apps, whose authors have no other way to set them.
func (p Plan) Configure() {
	for _, s := range p.settings {
		s.apply(p.app)
	}
	p.place(p.app)
}

// Placed returns a configured app with its TCP ports in the groups that they are for by now, or
// nil if they are there already.
func (p Plan) Placed() *registryv1.App {
	if len(p.services) == 0 {
		return nil
	}
	app := proto.CloneOf(p.app)
	if p.place(app); proto.Equal(app, p.app) {
		return nil
	}
	return app
}

func (p Plan) place(app *registryv1.App) {
	for _, s := range p.services {
		port := portOf(app, s.port)
		port.Tcp = nil
		if groups := p.groupsFor(s.wish); len(groups) > 0 && !p.evades(s.port, s.tcp) {
			port.Tcp = proto.CloneOf(s.tcp)
			port.Tcp.Groups = groups
		}
	}
}

func (p Plan) evades(port int, tcp *registryv1.TcpService) bool {
	return p.withheld || p.guarded[port] != "" && len(tcp.GetAllowSources()) == 0
}

// Closes reports whether a TCP port that the app has by other means would get around a label in a group.
func (p Plan) Closes(group *registryv1.ProxyGroup, port routing.TCPService) bool {
	// BAMBOO_TCP_PORT cannot name groups.
	return p.evades(port.Index, port.Spec) || port.Spec == nil && !p.isFor(wish{balancers: p.balancersOf(port.Index)}, group)
}

// unappliedSettings is for the API's apps, whose fields are as their authors wrote them.
func (p Plan) unappliedSettings() (findings []*typesv1.Finding) {
	if p.app.GetSource() != record.SourceAPI {
		return nil
	}
	report := func(label, field string) {
		if len(findings) < maxFindings {
			findings = append(findings, finding.LabelUnsupported.Warning(p.at(label),
				"the label sets a field only of an orchestrator's app", "set the app's "+field))
		}
	}
	fields := &registryv1.App{Ports: p.app.GetPorts(), HealthCheck: p.app.GetHealthCheck(), Balance: p.app.GetBalance(), Sticky: p.app.GetSticky()}
	for _, s := range p.settings {
		applied := proto.CloneOf(fields)
		if s.apply(applied); !proto.Equal(applied, fields) {
			report(s.label, s.field)
		}
	}
	for _, s := range p.services {
		if s.port >= len(p.app.GetPorts()) || p.app.GetPorts()[s.port].GetTcp() == nil {
			report(s.label, "ports[].tcp")
		}
	}
	return findings
}
