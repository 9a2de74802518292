package firewall

import (
	"iter"
	"strconv"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// ToTCPPorts yields the flows from clients to the TCP ports that an app holds in a group.
func (w *Wall) ToTCPPorts(group *registryv1.ProxyGroup, app *registryv1.App) iter.Seq[Flow] {
	return func(yield func(Flow) bool) {
		for _, port := range routing.LiveTCPPorts(group, app) {
			flow := Flow{Record: record.NameOf(app), Field: port.Field, To: "the TCP port " + port.Bind.String(), wall: w}
			if !w.fromClients(flow, w.clientsOf(group, port), port.Bind, yield) {
				return
			}
		}
	}
}

// clientsOf takes the most particular word on who connects to a port.
func (w *Wall) clientsOf(group *registryv1.ProxyGroup, port routing.TCPPort) []string {
	if own, ok := w.Record.GetListenerClients()[strconv.Itoa(int(port.Number))]; ok {
		return items(own)
	}
	if balancers := group.GetServicePorts().GetProxyProtocolFrom(); len(balancers) > 0 {
		return balancers
	}
	if allowed := port.Spec.GetAllowSources(); len(allowed) > 0 {
		return allowed
	}
	return items(w.Record.GetClients()...)
}
