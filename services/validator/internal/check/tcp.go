package check

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

func (r *report) checkTCPServices(app *registryv1.App) {
	for i, port := range app.GetPorts() {
		tcp := port.GetTcp()
		if tcp == nil {
			continue
		}
		field := item("ports", i) + ".tcp"
		if tcp.GetPort() == 0 && port.GetServicePort() == 0 {
			r.fail(finding.TCPPortInvalid, field+".port", "there is no port to listen on", "give tcp.port, or the port's servicePort")
		}
		r.checkListenAddress(field+".address", tcp.GetAddress())
		r.checkSources(field+".allowSources", tcp.GetAllowSources())
		for j, group := range tcp.GetGroups() {
			r.checkID(record.Groups, item(field+".groups", j), group)
		}
	}
	services := routing.TCPServices(app)
	r.checkTCPVariable(app, services)
	for i, service := range services {
		if j := slices.IndexFunc(services[:i], func(earlier routing.TCPService) bool { return mayCollide(earlier, service) }); j >= 0 {
			r.fail(finding.TCPPortConflict, service.Field, fmt.Sprintf("%s also asks for the port %d", services[j].Field, service.Number),
				"give each its own port, or its own address or groups")
		}
	}
}

// checkTCPVariable only warns, since the variable may be meant for a template, and must not cost
// an orchestrator's app its HTTP routes.
func (r *report) checkTCPVariable(app *registryv1.App, services []routing.TCPService) {
	const field = "env." + routing.TCPPortVariable
	text := app.GetEnv()[routing.TCPPortVariable]
	switch number, ok := routing.ParsePort(text); {
	case text == "":
	case !ok:
		r.warn(finding.TCPPortInvalid, field, "it is not a port from 1 to 65535, so none is opened", "give the number alone")
	case len(services) > 0 && services[0].Number != number:
		r.warn(finding.SettingUnused, field, "ports[0].tcp takes its place", "keep one of them")
	}
}

// mayCollide takes an address that a group fills in for any.
func mayCollide(a, b routing.TCPService) bool {
	x, errX := routing.ParseListenAddress(a.Spec.GetAddress())
	y, errY := routing.ParseListenAddress(b.Spec.GetAddress())
	groups := a.Spec.GetGroups()
	return a.Number == b.Number && (errX != nil || errY != nil || routing.Overlap(netip.AddrPortFrom(x, a.Number), netip.AddrPortFrom(y, b.Number))) &&
		(len(groups) == 0 || slices.ContainsFunc(groups, func(group string) bool { return routing.Covers(b.Spec.GetGroups(), group) }))
}

func (r *report) checkServicePorts(ports *registryv1.ServicePorts) {
	r.checkListenAddress("servicePorts.address", ports.GetAddress())
	r.checkSources("servicePorts.proxyProtocolFrom", ports.GetProxyProtocolFrom())
	if ports.GetDisabled() && (ports.GetAddress() != "" || len(ports.GetProxyProtocolFrom()) > 0) {
		r.warn(finding.SettingUnused, "servicePorts.disabled", "no TCP port is opened, so the other fields have no effect", "leave out either it or them")
	}
}

func (r *report) checkListenAddress(field, address string) {
	if address != "" {
		_, err := routing.ParseListenAddress(address)
		r.failText(err, finding.TCPPortInvalid, field, address, "an address to listen on", `give one such as "10.0.0.4", "0.0.0.0" or "::"`)
	}
}

func (r *report) checkSources(field string, sources []string) {
	for i, source := range sources {
		_, err := routing.ParseRange(source)
		r.failText(err, finding.TCPPortInvalid, item(field, i), source, "an address or a range", `give one such as "10.0.0.0/8"`)
	}
}

func checkTCPFrontend(s *typesv1.Section, facts *haproxyv1.Frontend) error {
	bind, err := routing.ParseBind(facts.GetBind())
	if err != nil {
		return fmt.Errorf("bind %s: %w", quote(facts.GetBind()), err)
	}
	if facts.GetProxyProtocol() && len(facts.GetTrustedProxies()) == 0 {
		return errors.New("it expects the PROXY protocol from nobody")
	}
	if err := errors.Join(checkTCPBackendName(facts.GetTcpBackend()), checkNormalRanges(facts.GetTrustedProxies()...)); err != nil {
		return err
	}
	return checkText(s, haproxycfg.ConfigFile, haproxycfg.TCPFrontendText(bind, facts))
}

func checkTCPSource(s *typesv1.Section, facts *haproxyv1.MapEntry) error {
	if err := errors.Join(checkTCPBackendName(facts.GetValue()), checkNormalRanges(facts.GetKey())); err != nil {
		return err
	}
	return checkText(s, s.GetFile(), haproxycfg.MapEntryText(facts))
}

func checkTCPBackendName(name string) error {
	rest, isTCP := strings.CutPrefix(name, haproxycfg.TCPPrefix)
	if _, _, err := parseBackendName(rest); err != nil || !isTCP {
		return fmt.Errorf("%s is not the name of a TCP backend", quote(name))
	}
	return nil
}

func checkNormalRanges(ranges ...string) error {
	for _, text := range ranges {
		if prefix, err := routing.ParseRange(text); err != nil || prefix.String() != text {
			return fmt.Errorf("%s is not a range of addresses", quote(text))
		}
	}
	return nil
}
