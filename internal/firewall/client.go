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
func (w *Wall) FromUsualClients(key string, bind netip.AddrPort) iter.Seq[Flow] {
	return func(yield func(Flow) bool) {
		w.fromClients(Flow{To: bind.String(), wall: w}, w.clientsAt(key), bind, yield)
	}
}

func (w *Wall) clientsAt(key string) []string {
	if own, ok := w.Record.GetListenerClients()[key]; ok {
		return items(own)
	}
	return items(w.Record.GetClients()...)
}
