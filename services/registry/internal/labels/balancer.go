package labels

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// marathon-lb's labels.
const (
	balancerPrefix = "HAPROXY_"
	groupLabel     = balancerPrefix + "GROUP"
	balancerHsts   = 15768000 * time.Second
)

var portLabelName = regexp.MustCompile(`^HAPROXY_(0|[1-9][0-9]{0,2})_(.+)$`)

func balancerLabel(port int, name string) string {
	return balancerPrefix + strconv.Itoa(port) + "_" + name
}

func (p Plan) balancersOf(port int) []string {
	return list(cmp.Or(p.value(balancerLabel(port, "GROUP")), p.value(groupLabel)))
}

// balancerPort reads the labels of one port.
type balancerPort struct {
	*reader
	index int
	// unread are the names that the port has labels for, and that nothing has asked for.
	unread map[string]bool
}

// take returns a label and its value; the label is empty if the app does not have it.
func (b *balancerPort) take(name string) (label, value string) {
	if label = balancerLabel(b.index, name); !b.has(label) {
		return "", ""
	}
	delete(b.unread, name)
	return label, b.value(label)
}

func (b *balancerPort) takeFlag(name string) bool {
	label, _ := b.take(name)
	return b.flag(label)
}

func (r *reader) readBalancer(labels []string) {
	if len(labels) == 0 {
		return
	}
	ports := make([]*balancerPort, max(1, len(r.app.GetPorts())))
	for i := range ports {
		ports[i] = &balancerPort{reader: r, index: i, unread: map[string]bool{}}
	}
	for _, label := range labels {
		match := portLabelName.FindStringSubmatch(label)
		switch {
		case label == groupLabel:
		case label == balancerPrefix+"DEPLOYMENT_GROUP":
			r.unsupported(label, "the apps of a deployment group are not merged: one has the route, and the other takes over once it is gone",
				"shift the traffic with a custom ACL that has a split")
		case strings.HasPrefix(label, balancerPrefix+"DEPLOYMENT_") || label == balancerPrefix+"APP_ID":
			// The deployment script's notes to itself.
		case match == nil:
			r.unknown(label, label, r.value(label), "marathon-lb has no such label")
		default:
			if index, _ := strconv.Atoi(match[1]); index < len(ports) {
				ports[index].unread[match[2]] = true
			} else {
				r.unknown(label, label, r.value(label), fmt.Sprintf("the label is for the port %d, which the app does not have", index))
			}
		}
	}
	for _, port := range ports {
		port.read()
	}
}

func (b *balancerPort) read() {
	if label, _ := b.take("ENABLED"); label != "" && !b.flag(label) {
		b.guarded[b.index] = label
		return
	}
	policy := b.policy()
	label, hosts := b.take("VHOST")
	if hosts != "" {
		b.readRoute(label, hosts, policy)
	} else {
		b.refuseHostless()
	}
	b.readService(hosts != "", policy)
	b.readSettings()
	for _, name := range slices.Sorted(maps.Keys(b.unread)) {
		b.refuse(name)
	}
}

func (b *balancerPort) policy() *registryv1.Policy {
	policy := &registryv1.Policy{}
	if label, ranges := b.take("BACKEND_NETWORK_ALLOWED_ACL"); label != "" {
		policy.AllowSources = b.allowed(label, b.index, list(ranges))
	}
	if label, value := b.take("AUTH"); label != "" {
		b.guarded[b.index] = label
		var err error
		if policy.BasicAuth, err = parseLogin(value); err != nil {
			b.withhold(label, err.Error())
		}
	}
	return policy
}

func (b *balancerPort) readRoute(label, hosts string, policy *registryv1.Policy) {
	acl := &registryv1.Acl{Hosts: list(strings.ToLower(hosts)), Policy: policy}
	pathLabel, paths := b.take("PATH")
	if acl.Paths = strings.Fields(paths); len(acl.GetPaths()) > 1 && acl.GetPaths()[0] == "-i" {
		acl.Paths = acl.GetPaths()[1:]
		b.unsupported(pathLabel, "-i is not supported: paths match only in the case that is given", "list each spelling")
	}
	policy.RedirectToHttps = b.takeFlag("REDIRECT_TO_HTTPS")
	if b.takeFlag("USE_HSTS") {
		policy.Hsts = &registryv1.Hsts{MaxAge: durationpb.New(balancerHsts)}
	}
	if _, prefix := b.take("HTTP_BACKEND_PROXYPASS_PATH"); strings.Trim(prefix, "/") != "" {
		policy.Rewrite = &registryv1.Rewrite{From: strings.TrimSuffix(prefix, "/")}
		const reverse = "HTTP_BACKEND_REVPROXY_PATH"
		if policy.Rewrite.Redirects = strings.TrimSuffix(b.value(balancerLabel(b.index, reverse)), "/") == policy.GetRewrite().GetFrom(); policy.GetRewrite().GetRedirects() {
			b.take(reverse)
		}
	}
	if len(acl.GetHosts()) == 0 {
		b.leaveOut(label, policy, "it names no host")
		return
	}
	b.add(route{wish: wish{label: label, port: b.index, balancers: b.balancersOf(b.index)}, key: strconv.Itoa(b.index), acl: acl})
}

// refuseHostless is for a port with labels that only a route can honour.
func (b *balancerPort) refuseHostless() {
	why := "the label needs " + balancerLabel(b.index, "VHOST")
	if label, _ := b.take("AUTH"); label != "" {
		b.withhold(label, why)
	}
	for _, name := range []string{"PATH", "REDIRECT_TO_HTTPS", "USE_HSTS", "HTTP_BACKEND_PROXYPASS_PATH"} {
		if label, value := b.take(name); value != "" && !strings.EqualFold(value, "false") {
			b.invalid(label, why)
		}
	}
}

// readService opens the service port. A port with a route has to ask for that in so many words,
// since a new TCP port costs a reload.
func (b *balancerPort) readService(routed bool, policy *registryv1.Policy) {
	tcp := &registryv1.TcpService{AllowSources: policy.GetAllowSources()}
	group, _ := b.take("GROUP")
	if group == "" && b.value(groupLabel) != "" {
		group = groupLabel
	}
	modeLabel, mode := b.take("MODE")
	if mode = strings.ToLower(mode); modeLabel != "" && mode != "tcp" && mode != "http" {
		b.invalid(modeLabel, "it is neither tcp nor http")
	}
	if routed {
		if group = ""; mode != "tcp" {
			modeLabel = ""
		}
	}
	if label, address := b.take("BIND_ADDR"); label != "" && address != "*" {
		ip, err := routing.ParseListenAddress(address)
		if tcp.Address = address; err != nil {
			b.withhold(label, "the label is not an IP address")
		}
		// A default ACL would offer the port on other addresses.
		b.noDefault = b.noDefault || !ip.IsUnspecified()
	}
	label, text := b.take("PORT")
	if label != "" {
		number, ok := routing.ParsePort(text)
		if tcp.Port = uint32(number); !ok {
			b.invalid(label, "it is not a port number")
			return
		}
	}
	certificate, _ := b.take("SSL_CERT")
	switch label = cmp.Or(label, modeLabel, group); {
	case certificate != "":
		b.unsupported(certificate, "TLS on a service port is not supported, so that port is not opened", "use a TLS listener with a Certificate, and a VHOST")
	case label == "" || b.withheld:
	case policy.GetBasicAuth() != nil:
		b.unsupported(label, "a service port cannot ask for a password, so it is not opened", "use the VHOST")
	case b.numberOf(service{wish{port: b.index}, tcp}) > 0:
		b.listen(service{wish: wish{label: label, port: b.index, balancers: b.balancersOf(b.index)}, tcp: tcp})
	case label != group:
		b.invalid(label, "the port has no service port, and no "+balancerLabel(b.index, "PORT"))
	}
}

func (b *balancerPort) readSettings() {
	if label, value := b.take("BALANCE"); label != "" {
		if i := slices.IndexFunc(b.settings, func(s setting) bool { return s.field == "balance" }); i < 0 {
			b.setBalance(label)
		} else if !strings.EqualFold(b.value(b.settings[i].label), value) {
			b.unsupported(label, "all ports of an app have one algorithm, that of "+b.settings[i].label, "give them the same")
		}
	}
	sticky, _ := b.take("STICKY")
	b.setSticky(sticky)
	if label, port := b.take("BACKEND_HEALTHCHECK_PORT_INDEX"); label != "" {
		if _, ok := routing.PortIndex(b.app, port); !ok || port == "" {
			b.invalid(label, "the app has no port of that index")
			return
		}
		b.set(label, "healthCheck.port", func(app *registryv1.App) {
			if check := app.GetHealthCheck(); check != nil {
				check.Port, check.PortNumber = port, 0
			}
		})
	}
}
