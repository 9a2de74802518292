package haproxycfg

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const (
	// TCPPrefix is what the name of a TCP backend has before that of an HTTP one: "tcp:app:db".
	TCPPrefix = "tcp:"
	// Anybody is the range that has every client: HAProxy matches IPv4 ones against it too.
	Anybody = "::/0"

	// TCPKeys starts the key of each section that opens a TCP port.
	TCPKeys = "2-tcp/"
	// TCPMaps starts the name of each map of a port's clients.
	TCPMaps = "tcp/"
)

// TCPKey is the key of the section that opens a TCP port.
func TCPKey(bind netip.AddrPort) string { return TCPKeys + tcpName(bind) }

// TCPFrontendName names a TCP port's frontend: "port:127.0.0.1:5432".
func TCPFrontendName(bind netip.AddrPort) string { return "port:" + tcpName(bind) }

func tcpName(bind netip.AddrPort) string { return fmt.Sprintf("%s:%d", bind.Addr(), bind.Port()) }

func sourcesMap(bind netip.AddrPort) string { return TCPMaps + tcpName(bind) + ".map" }

// TCPPortOfMap returns the port whose allowed clients a file holds, if it is such a map.
func TCPPortOfMap(file string) (netip.AddrPort, bool) {
	name, ok := strings.CutPrefix(strings.TrimSuffix(file, ".map"), TCPMaps)
	colon := strings.LastIndexByte(name, ':')
	if !ok || colon < 0 {
		return netip.AddrPort{}, false
	}
	address, err := routing.ParseListenAddress(name[:colon])
	port, ok := routing.ParsePort(name[colon+1:])
	bind := netip.AddrPortFrom(address, port)
	return bind, ok && err == nil && sourcesMap(bind) == file
}

// TCPPort renders a port that an app holds in a group: its frontend, its backend, and the map of
// the clients that it allows. Being a map, that can be changed live.
func TCPPort(group *registryv1.ProxyGroup, app *registryv1.App, port routing.TCPPort, tasks []*registryv1.Task) []*typesv1.Section {
	name, file := record.NameOf(app).String(), sourcesMap(port.Bind)
	facts := &haproxyv1.Frontend{
		Name: TCPFrontendName(port.Bind), Bind: port.Bind.String(), TcpBackend: TCPPrefix + BackendName(app.GetId(), strconv.Itoa(port.Index)),
		TrustedProxies: normalRanges(group.GetServicePorts().GetProxyProtocolFrom()),
		ProxyProtocol:  len(group.GetServicePorts().GetProxyProtocolFrom()) > 0,
	}
	sections := []*typesv1.Section{
		{Key: TCPKey(port.Bind), File: ConfigFile, Record: name, Text: "\n# " + name + "\n" + TCPFrontendText(port.Bind, facts), Facts: pack(facts)},
		{Key: mapsKey + file + "/", File: file, Record: name, Text: "# RANGE BACKEND: the clients that " + facts.GetName() + " allows. " + Anybody + " is anybody.\n"},
		backend(app, port.Index, tasks, true),
	}
	sources := []string{Anybody}
	if allowed := port.Spec.GetAllowSources(); len(allowed) > 0 {
		sources = normalRanges(allowed)
	}
	for _, source := range sources {
		entry := &haproxyv1.MapEntry{Key: source, Value: facts.GetTcpBackend()}
		sections = append(sections, &typesv1.Section{Key: mapsKey + file + "/" + source, File: file, Record: name, Text: MapEntryText(entry), Facts: pack(entry)})
	}
	return sections
}

// TCPFrontendText spells the directives of a TCP port's frontend.
func TCPFrontendText(bind netip.AddrPort, facts *haproxyv1.Frontend) string {
	var text strings.Builder
	fmt.Fprintf(&text, "frontend %s\n  mode tcp\n  no option idle-close-on-response\n  bind %s", TCPFrontendName(bind), bind)
	if bind.Addr().Is6() && bind.Addr().IsUnspecified() {
		text.WriteString(" v6only")
	}
	text.WriteString("\n")
	if facts.GetProxyProtocol() {
		for ranges := range slices.Chunk(facts.GetTrustedProxies(), rangesPerLine) {
			fmt.Fprintf(&text, "  acl balancer src %s\n", strings.Join(ranges, " "))
		}
		text.WriteString("  tcp-request connection reject unless balancer\n  tcp-request connection expect-proxy layer4\n")
	}
	fmt.Fprintf(&text, "  tcp-request session reject unless { src,map_ip(%s) -m found }\n", sourcesMap(bind))
	fmt.Fprintf(&text, "  use_backend %%[str(%[1]s),map_str(%[2]s,%[1]s)]\n", facts.GetTcpBackend(), MovedMap)
	return text.String()
}

// normalRanges spells ranges in one way, sorted. One that is none allows nobody.
func normalRanges(texts []string) []string {
	var ranges []string
	for _, text := range texts {
		if prefix, err := routing.ParseRange(text); err == nil {
			ranges = append(ranges, prefix.String())
		}
	}
	slices.Sort(ranges)
	return slices.Compact(ranges)
}
