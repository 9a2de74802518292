package state

import (
	"iter"
	"net/netip"
	"strconv"
	"strings"

	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// PortClaim is a TCP port that an app asks for in a group.
type PortClaim struct {
	App *registryv1.App
	routing.TCPPort
}

func portKey(number uint16) string { return strconv.Itoa(int(number)) }

func (s *State) indexPorts(app *registryv1.App, present bool) {
	for _, service := range routing.TCPServices(app) {
		s.tcpPorts.set(portKey(service.Number), app.GetId(), present)
	}
}

// AppsOnPort yields the apps that ask for a TCP port, in whichever group, in the order of their ids.
func (s *State) AppsOnPort(number uint16) iter.Seq[*registryv1.App] {
	return lookUp[*registryv1.App](&s.tcpPorts, &s.apps, portKey(number))
}

// TCPApps yields each app that asks for a TCP port, once.
func (s *State) TCPApps() iter.Seq[*registryv1.App] {
	return func(yield func(*registryv1.App) bool) {
		seen := map[string]bool{}
		s.tcpPorts.ascend("", func(entry string, _ struct{}) bool {
			_, id, _ := strings.Cut(entry, separator)
			if seen[id] {
				return true
			}
			seen[id] = true
			return yield(s.App(id))
		})
	}
}

// PortClaims yields what apps ask for in a group, on any address, with one port number.
func (s *State) PortClaims(group *registryv1.ProxyGroup, number uint16) iter.Seq[PortClaim] {
	return func(yield func(PortClaim) bool) {
		for app := range s.AppsOnPort(number) {
			for _, port := range routing.TCPPorts(group, app) {
				if port.Number == number && !yield(PortClaim{App: app, TCPPort: port}) {
					return
				}
			}
		}
	}
}

// PortHolder returns an app that keeps others from listening on an address in a group, or nil.
func (s *State) PortHolder(group *registryv1.ProxyGroup, bind netip.AddrPort) *registryv1.App {
	for claim := range s.PortClaims(group, bind.Port()) {
		if routing.Overlap(claim.Bind, bind) && !routing.Yields(claim.App, group.GetId(), claim.Bind) {
			return claim.App
		}
	}
	return nil
}
