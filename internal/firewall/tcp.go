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
			only := Admitted{Balancers: group.GetServicePorts().GetProxyProtocolFrom(), Sources: port.Spec.GetAllowSources()}
			if !w.fromClients(flow, w.clientsAt(strconv.Itoa(int(port.Number)), only), port.Bind, yield) {
				return
			}
		}
	}
}
