package firewall

import (
	"iter"
	"net/netip"

	"github.com/rattan-dev/rattan/internal/reach"
)

// FromAddress judges the flow from one client to an address of the proxies.
func (w *Wall) FromAddress(client netip.Addr, bind netip.AddrPort) Flow {
	addresses, _ := reach.ParseAddresses(client.String())
	from := place{ends: []end{{hosts: []reach.Hosts{{Addresses: addresses}}}}, local: client.IsLoopback()}
	return Flow{outcome: w.trace(from, w.listenerPlace(bind.Addr()), int(bind.Port())), From: client.String(), To: bind.String(), wall: w}
}

// FromUsualClients yields the flows to an address of the proxies from the clients that the firewall
// expects there. The key is the listener's name, or a TCP port's number.
func (w *Wall) FromUsualClients(key string, bind netip.AddrPort, only Admitted) iter.Seq[Flow] {
	return func(yield func(Flow) bool) {
		w.fromClients(Flow{To: bind.String(), wall: w}, w.clientsAt(key, only), bind, yield)
	}
}

// Admitted is whom a TCP port takes connections from, if not everybody.
type Admitted struct {
	// Balancers send the PROXY protocol. Sources then limits their clients, whom no firewall sees.
	Balancers, Sources []string
}

// clientsAt takes the most particular word on who connects to a listener or a port.
func (w *Wall) clientsAt(key string, only Admitted) []string {
	switch own, ok := w.Record.GetListenerClients()[key]; {
	case ok:
		return items(own)
	case len(only.Balancers) > 0:
		return only.Balancers
	case len(only.Sources) > 0:
		return only.Sources
	}
	return items(w.Record.GetClients()...)
}
