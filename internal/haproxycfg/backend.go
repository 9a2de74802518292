package haproxycfg

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const (
	defaultWeight        = 100
	defaultCheckInterval = 2 * time.Second
)

// Backend renders one port of an app, with a server for each running task that has that port.
func Backend(app *registryv1.App, port int, tasks []*registryv1.Task) *typesv1.Section {
	return backend(app, port, tasks, false)
}

func backend(app *registryv1.App, port int, tasks []*registryv1.Task, tcp bool) *typesv1.Section {
	facts, name := BackendFacts(app, port, tasks, tcp), record.NameOf(app).String()
	return &typesv1.Section{
		Key: backendsKey + facts.GetName(), File: ConfigFile, Record: name,
		Text: "\n# " + name + "\n" + BackendText(facts), Facts: pack(facts),
	}
}

// BackendFacts describes the backend of a port, for HTTP requests or for TCP connections.
func BackendFacts(app *registryv1.App, port int, tasks []*registryv1.Task, tcp bool) *haproxyv1.Backend {
	facts := &haproxyv1.Backend{
		Name:      BackendName(app.GetId(), strconv.Itoa(port)),
		Balance:   balance(app.GetBalance()),
		CheckPath: checkPath(app.GetHealthCheck()),
	}
	if tcp {
		facts.Name = TCPPrefix + facts.GetName()
	}
	withSettings(facts, app, tcp)
	for _, task := range tasks {
		if routing.GetsTraffic(task) && port < len(task.GetPorts()) {
			facts.Servers = append(facts.Servers, server(app, port, task))
		}
	}
	withTransport(facts, app, port)
	slices.SortFunc(facts.GetServers(), func(a, b *haproxyv1.Server) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return facts
}

// BackendText spells the directives of a backend.
func BackendText(backend *haproxyv1.Backend) string {
	var text strings.Builder
	fmt.Fprintf(&text, "backend %s\n%s", backend.GetName(), BalanceText(backend.GetBalance()))
	if path := backend.GetCheckPath(); path != "" {
		fmt.Fprintf(&text, "  option httpchk\n  http-check send meth GET uri %s\n", path)
	}
	text.WriteString(settingsText(backend))
	for _, s := range backend.GetServers() {
		fmt.Fprintf(&text, "  server %s %s\n", s.GetName(), ServerArguments(s))
	}
	return text.String()
}

// BalanceText spells the lines that choose a backend's balancing.
func BalanceText(algorithm string) string {
	text := "  balance " + algorithm + "\n"
	if algorithm == "source" || algorithm == "uri" {
		text += "  hash-type consistent\n"
	}
	return text
}

// ServerArguments spells what follows a server's name, in the file and in "add server".
func ServerArguments(s *haproxyv1.Server) string {
	address := net.JoinHostPort(s.GetHost(), decimal(s.GetPort()))
	return strings.Join(append([]string{address, "weight", decimal(s.GetWeight())}, s.GetOptions()...), " ")
}

// Algorithms lists the values of Backend.balance.
func Algorithms() []string { return []string{"roundrobin", "leastconn", "random", "source", "uri"} }

func balance(b registryv1.Balance) string {
	if b == registryv1.Balance_BALANCE_UNSPECIFIED {
		b = registryv1.Balance_BALANCE_ROUNDROBIN
	}
	return strings.ToLower(strings.TrimPrefix(b.String(), "BALANCE_"))
}

func checkPath(check *registryv1.HealthCheck) string {
	switch check.GetProtocol() {
	case registryv1.HealthCheck_PROTOCOL_TCP:
		return ""
	case registryv1.HealthCheck_PROTOCOL_UNSPECIFIED:
		return check.GetPath()
	default:
		return cmp.Or(check.GetPath(), "/")
	}
}

func server(app *registryv1.App, port int, task *registryv1.Task) *haproxyv1.Server {
	s := &haproxyv1.Server{
		Name: Identifier(task.GetId()), Host: portHost(task, port), Port: task.GetPorts()[port],
		Weight: defaultWeight, Options: append(checkOptions(app, port, task), limitOptions(app)...),
	}
	if task.GetDrain() {
		s.Weight = 0
	} else if task.Weight != nil {
		s.Weight = task.GetWeight()
	}
	return s
}

func portHost(task *registryv1.Task, port int) string {
	host := cmp.Or(task.GetPortHosts()[uint32(port)], task.GetHost()) //nolint:gosec // An index into at most 256 ports.
	if ip, err := netip.ParseAddr(host); err == nil {
		// As HAProxy reports it, so that an agent can compare the two.
		return ip.Unmap().String()
	}
	return host
}

func checkOptions(app *registryv1.App, port int, task *registryv1.Task) []string {
	check := app.GetHealthCheck()
	if check == nil {
		return nil
	}
	options := []string{"check", "inter", duration(check.GetInterval(), defaultCheckInterval)}
	if check.GetRise() > 0 {
		options = append(options, "rise", decimal(check.GetRise()))
	}
	if check.GetFall() > 0 {
		options = append(options, "fall", decimal(check.GetFall()))
	}
	if check.GetPortNumber() > 0 {
		return append(options, "port", decimal(check.GetPortNumber()))
	}
	checked, ok := routing.PortIndex(app, check.GetPort())
	if check.GetPort() == "" || checked == port {
		return options
	}
	// Checking some other port in its place would take a sound task out, so it goes unchecked.
	if !ok || checked >= len(task.GetPorts()) {
		return nil
	}
	if host := portHost(task, checked); host != portHost(task, port) {
		// HAProxy cannot resolve a name here at run time.
		ip, err := netip.ParseAddr(host)
		if err != nil {
			return nil
		}
		if ip.Is6() {
			// Otherwise its last group is read as a port.
			host = "[" + host + "]"
		}
		options = append(options, "addr", host)
	}
	return append(options, "port", decimal(task.GetPorts()[checked]))
}

func decimal(n uint32) string { return strconv.FormatUint(uint64(n), 10) }
