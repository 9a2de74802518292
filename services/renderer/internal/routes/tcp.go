package routes

import (
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// tcpRoute returns the route of a section that lets some clients onto a TCP port, or else nil.
func tcpRoute(group string, s *typesv1.Section) *rendererv1.Route {
	bind, ok := haproxycfg.TCPPortOfMap(s.GetFile())
	if !ok {
		return nil
	}
	entry := &haproxyv1.MapEntry{}
	if s.GetFacts() == nil || s.GetFacts().UnmarshalTo(entry) != nil {
		return nil
	}
	route := &rendererv1.Route{
		Group: group, Origin: rendererv1.Route_ORIGIN_TCP, Frontend: haproxycfg.TCPFrontendName(bind),
		Backend: entry.GetValue(), App: haproxycfg.AppOf(entry.GetValue()),
	}
	if entry.GetKey() != haproxycfg.Anybody {
		route.Condition = "src " + entry.GetKey()
	}
	return route
}
