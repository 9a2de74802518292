package routing

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// TCPPortVariable is the variable by which an app asks for a TCP port for its first port.
const TCPPortVariable = "BAMBOO_TCP_PORT"

// TCPService is an app's wish for a TCP port on the proxies.
type TCPService struct {
	// Index is that of the app's port, and Field what asks for it.
	Index int
	Field string
	// Number is the port to listen on.
	Number uint16
	// Spec is nil for the variable.
	Spec *registryv1.TcpService
}

// TCPPort is a TCPService in one group.
type TCPPort struct {
	TCPService
	Bind netip.AddrPort
}

// ParsePort reads a port number, from 1 to 65535.
func ParsePort(text string) (uint16, bool) {
	number, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	return uint16(number), err == nil && number > 0
}

// TCPServices returns what an app asks for, in the order of its ports. The app may be nil.
func TCPServices(app *registryv1.App) []TCPService {
	var services []TCPService
	ports := app.GetPorts()
	if text := app.GetEnv()[TCPPortVariable]; text != "" && (len(ports) == 0 || ports[0].GetTcp() == nil) {
		if number, ok := ParsePort(text); ok {
			services = append(services, TCPService{Field: "env." + TCPPortVariable, Number: number})
		}
	}
	for i, port := range ports {
		if number := cmp.Or(port.GetTcp().GetPort(), port.GetServicePort()); port.GetTcp() != nil && number > 0 && number <= math.MaxUint16 {
			services = append(services, TCPService{Index: i, Field: fmt.Sprintf("ports[%d].tcp", i), Number: uint16(number), Spec: port.GetTcp()})
		}
	}
	return services
}

// In returns the port that a service of an app asks for in a group, if it asks for one there.
func (s TCPService) In(group *registryv1.ProxyGroup, app *registryv1.App) (TCPPort, bool) {
	if group.GetTemplate() != "" || group.GetServicePorts().GetDisabled() || len(group.GetListeners()) == 0 ||
		!Covers(s.Spec.GetGroups(), group.GetId()) || !Serves(group, app.GetId(), app) {
		return TCPPort{}, false
	}
	first, err := ParseBind(group.GetListeners()[0].GetBind())
	address := first.Addr()
	if text := cmp.Or(s.Spec.GetAddress(), group.GetServicePorts().GetAddress()); text != "" {
		address, err = ParseListenAddress(text)
	}
	return TCPPort{TCPService: s, Bind: netip.AddrPortFrom(address.Unmap(), s.Number)}, err == nil
}

// TCPPorts returns the ports that an app asks for in a group.
func TCPPorts(group *registryv1.ProxyGroup, app *registryv1.App) []TCPPort {
	var ports []TCPPort
	for _, service := range TCPServices(app) {
		if port, ok := service.In(group, app); ok {
			ports = append(ports, port)
		}
	}
	return ports
}

// LiveTCPPorts is TCPPorts without those that the app leaves to another.
func LiveTCPPorts(group *registryv1.ProxyGroup, app *registryv1.App) []TCPPort {
	return slices.DeleteFunc(TCPPorts(group, app), func(port TCPPort) bool { return Yields(app, group.GetId(), port.Bind) })
}

// Yields reports whether an app leaves an address in a group to another.
func Yields(app *registryv1.App, group string, bind netip.AddrPort) bool {
	return slices.ContainsFunc(app.GetYieldedPorts(), func(y *registryv1.YieldedPort) bool {
		return y.GetGroup() == group && y.GetBind() == bind.String()
	})
}

// ListenerOn returns the index of a listener that keeps a group from listening on an address, or -1.
func ListenerOn(group *registryv1.ProxyGroup, bind netip.AddrPort) int {
	return slices.IndexFunc(group.GetListeners(), func(listener *registryv1.Listener) bool {
		own, err := ParseBind(listener.GetBind())
		return err == nil && Overlap(own, bind)
	})
}

// Overlap reports whether two binds exclude each other. It relies on "[::]" being rendered as IPv6 only.
func Overlap(a, b netip.AddrPort) bool {
	x, y := a.Addr().Unmap(), b.Addr().Unmap()
	return a.Port() == b.Port() && x.Is4() == y.Is4() && (x == y || x.IsUnspecified() || y.IsUnspecified())
}

// ParseListenAddress reads an IP address to listen on. "*" means every IPv4 address.
func ParseListenAddress(text string) (netip.Addr, error) {
	if text == "*" {
		return netip.IPv4Unspecified(), nil
	}
	address, err := netip.ParseAddr(text)
	if err != nil || address.Zone() != "" || address.IsMulticast() {
		return netip.Addr{}, errors.New(`it is not one IP address, without a port or brackets, or "*"`)
	}
	return address.Unmap(), nil
}
