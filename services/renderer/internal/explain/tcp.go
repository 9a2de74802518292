package explain

import (
	"iter"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// throughPort follows a connection to an app's TCP port, which has a route for each range that it allows.
func (e *explanation) throughPort(port *haproxyv1.Frontend, allowed iter.Seq[*typesv1.Section], r *request) {
	if e.proxied = port.GetProxyProtocol(); e.proxied {
		e.needsProxyProtocol(port.GetTrustedProxies())
		e.admitted.Balancers = port.GetTrustedProxies()
	}
	e.leadTo(r, []haproxycfg.Target{{Backend: port.GetTcpBackend()}})
	var ranges []string
	for s := range allowed {
		for _, route := range e.routesOf(s) {
			source, limited := strings.CutPrefix(route.GetCondition(), "src ")
			if !limited || within([]string{source}, r.client) {
				e.Route = route
				return
			}
			if ranges = append(ranges, source); e.GetRoute() == nil {
				e.Route = route
			}
		}
	}
	e.admitted.Sources = ranges
	if r.client.IsValid() {
		e.refuse(0, "the port allows only %s, and not %s", some(ranges), r.client)
	} else {
		e.doubt("clients outside %s are cut off; give the client's address", some(ranges))
	}
}
