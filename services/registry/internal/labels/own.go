package labels

import (
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// Rattan's own labels.
const (
	ownPrefix     = "rattan."
	hostLabel     = ownPrefix + "host"
	pathLabel     = ownPrefix + "path"
	tcpLabel      = ownPrefix + "tcp"
	portLabel     = ownPrefix + "port"
	enableLabel   = ownPrefix + "enable"
	groupsLabel   = ownPrefix + "group"
	listenerLabel = ownPrefix + "listener"
	allowLabel    = ownPrefix + "allow"
	stripLabel    = ownPrefix + "strip"
	httpsLabel    = ownPrefix + "https"
	balanceLabel  = ownPrefix + "balance"
	stickyLabel   = ownPrefix + "sticky"
	protocolLabel = ownPrefix + "protocol"
	checkLabel    = ownPrefix + "check"
)

// ownKey spells one of Rattan's labels as it is looked up.
func ownKey(key string) string {
	if hasPrefixFold(key, ownPrefix) {
		return strings.ToLower(key)
	}
	return key
}

func (r *reader) readOwn(keys []string) {
	// The labels as the app spells them, by their names in lower case.
	given := map[string]string{}
	known := []string{
		hostLabel, pathLabel, tcpLabel, portLabel, enableLabel, groupsLabel, listenerLabel,
		allowLabel, stripLabel, httpsLabel, balanceLabel, stickyLabel, protocolLabel, checkLabel,
	}
	for _, key := range keys {
		switch name := ownKey(key); {
		case !slices.Contains(known, name):
			r.unknown(key, name, r.value(key), "there is no such label")
		case given[name] != "":
			r.withhold(key, "the label is given twice, in different case")
		default:
			given[name] = key
		}
	}
	if label := given[enableLabel]; label != "" && !r.flag(label) {
		r.withheld = true
	}
	for _, name := range []string{groupsLabel, listenerLabel} {
		if label := given[name]; label != "" && len(list(r.value(label))) == 0 {
			r.withhold(label, "the label names nothing")
		}
	}
	r.groups = list(r.value(given[groupsLabel]))
	port, ok := routing.PortIndex(r.app, r.value(given[portLabel]))
	if !ok {
		r.withhold(given[portLabel], "the app has no port of that name or index")
		return
	}
	r.readOwnRoute(given, port)
	r.readOwnSettings(given, port)
}

func (r *reader) readOwnRoute(given map[string]string, port int) {
	policy := &registryv1.Policy{RedirectToHttps: r.flag(given[httpsLabel])}
	if label := given[allowLabel]; label != "" {
		policy.AllowSources = r.allowed(label, port, list(r.value(label)))
	}
	if r.flag(given[stripLabel]) && given[pathLabel] != "" {
		policy.Rewrite = &registryv1.Rewrite{}
	}
	// They would otherwise seem to restrict routes that they are not for.
	for _, name := range []string{allowLabel, listenerLabel} {
		if label := given[name]; label != "" && len(r.routes)+len(r.services) > 0 {
			r.withhold(label, "the label does not hold for the routes of Fabio's or marathon-lb's labels")
		}
	}
	if label := given[tcpLabel]; label != "" {
		r.noDefault = true
		if number, ok := routing.ParsePort(r.value(label)); ok {
			r.listen(service{wish: wish{label: label, port: port}, tcp: &registryv1.TcpService{Port: uint32(number), AllowSources: policy.GetAllowSources()}})
		} else {
			r.invalid(label, "it is not a port number")
		}
	}
	label := given[hostLabel]
	if label == "" {
		label = given[pathLabel]
	}
	if label == "" {
		r.refuseRouteless(given)
		return
	}
	acl := &registryv1.Acl{
		Hosts: list(r.value(given[hostLabel])), Paths: list(r.value(given[pathLabel])), Listeners: list(r.value(given[listenerLabel])), Policy: policy,
	}
	// As after a variable that was not set. The route would be wider than meant.
	if given[hostLabel] != "" && len(acl.GetHosts()) == 0 || given[pathLabel] != "" && len(acl.GetPaths()) == 0 {
		r.leaveOut(label, policy, "its host or its path is empty")
		return
	}
	r.add(route{wish: wish{label: label, port: port}, key: "rattan", acl: acl})
}

// refuseRouteless is for an app whose labels describe a route, and ask for none.
func (r *reader) refuseRouteless(given map[string]string) {
	const why = "the label needs " + hostLabel + " or " + pathLabel
	for _, name := range []string{allowLabel, listenerLabel, stripLabel, httpsLabel} {
		switch label := given[name]; {
		case label == "" || name == allowLabel && given[tcpLabel] != "":
		case name == allowLabel || name == listenerLabel:
			r.withhold(label, why)
		default:
			r.invalid(label, why)
		}
	}
}

func (r *reader) readOwnSettings(given map[string]string, port int) {
	if label := given[balanceLabel]; label != "" {
		r.setBalance(label)
	}
	r.setSticky(given[stickyLabel])
	if label := given[protocolLabel]; label != "" {
		if value := registryv1.Port_Protocol_value["PROTOCOL_"+strings.ToUpper(r.value(label))]; value != 0 {
			r.set(label, "ports[].protocol", func(app *registryv1.App) { portOf(app, port).Protocol = registryv1.Port_Protocol(value) })
		} else {
			r.invalid(label, "it is not http1, http2 or grpc")
		}
	}
	if label := given[checkLabel]; label != "" {
		if path := r.value(label); routing.CheckHealthPath(path) == nil {
			r.set(label, "healthCheck", func(app *registryv1.App) {
				if app.GetHealthCheck().GetPath() != path {
					app.HealthCheck = &registryv1.HealthCheck{Path: path}
				}
			})
		} else {
			r.invalid(label, "it is not the path of a health check")
		}
	}
}
