package labels

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

const fabioPrefix = "urlprefix-"

// fabioTag is "urlprefix-HOST:PORT/PATH OPTIONS", as a label whose value is the options.
type fabioTag struct {
	label, host, port, path string
	options                 map[string]string
}

func (r *reader) parseFabio(label string) fabioTag {
	t := fabioTag{label: label, options: map[string]string{}}
	authority, path, _ := strings.Cut(strings.TrimPrefix(label, fabioPrefix), "/")
	t.host, t.port, _ = strings.Cut(strings.ToLower(authority), ":")
	t.path = strings.TrimSuffix("/"+path, "/")
	for option := range strings.FieldsSeq(r.value(label)) {
		name, value, _ := strings.Cut(option, "=")
		if earlier, twice := t.options[name]; twice && earlier != value && name == "allow" {
			r.withhold(label, "the route has two different lists of allowed addresses")
		}
		t.options[name] = value
	}
	return t
}

// redirectsToHTTPS reports whether the tag is Fabio's idiom for that, which is no route to the app.
func (t fabioTag) redirectsToHTTPS() bool {
	_, target, _ := strings.Cut(t.options["redirect"], ",")
	target, whole := strings.CutSuffix(target, "$path")
	target = strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(target), "/"), ":443")
	return whole && t.port == "80" && t.path == "" && (target == "https://$host" || target == "https://"+t.host)
}

func (r *reader) readFabio(labels []string) {
	var tags []fabioTag
	redirected := map[string]bool{}
	for _, label := range labels {
		r.noDefault = true
		if t := r.parseFabio(label); t.redirectsToHTTPS() {
			redirected[t.host] = true
		} else {
			tags = append(tags, t)
		}
	}
	for _, t := range tags {
		policy := r.fabioPolicy(t)
		if policy.RedirectToHttps = redirected[t.host]; policy.GetRedirectToHttps() && t.port == "443" {
			t.port = "" // The redirect is for the other listeners.
		}
		if why := r.addFabio(t, policy); why != "" {
			r.leaveOut(t.label, policy, why)
		}
	}
}

func (r *reader) fabioPolicy(t fabioTag) *registryv1.Policy {
	policy := &registryv1.Policy{}
	for _, name := range slices.Sorted(maps.Keys(t.options)) {
		switch value := t.options[name]; name {
		case "allow":
			policy.AllowSources = r.allowed(t.label, 0, list(strings.ReplaceAll(value, "ip:", "")))
		case "deny", "auth":
			r.withhold(t.label, "the option "+name+" is not supported")
		case "strip", "prepend":
			from, to := strings.TrimSuffix(t.options["strip"], "/"), strings.TrimSuffix(t.options["prepend"], "/")
			if from != to {
				policy.Rewrite = &registryv1.Rewrite{From: cmp.Or(from, "/"), To: to}
			}
		case "host":
			if value == "dst" {
				r.unsupported(t.label, "host=dst is not supported: tasks get the client's Host header", "give a name")
			} else {
				policy.RequestHeaders = &registryv1.HeaderChanges{Set: map[string]string{"Host": value}}
			}
		case "proto", "tlsskipverify", "pxyproto", "redirect":
		default:
			r.unknown(t.label, name, value, fmt.Sprintf("the option %.32q is not supported", name))
		}
	}
	return policy
}

// addFabio returns why the tag cannot be used, if so.
func (r *reader) addFabio(t fabioTag, policy *registryv1.Policy) string {
	number, ok := routing.ParsePort(t.port)
	protocol := cmp.Or(t.options["proto"], "http")
	switch _, redirects := t.options["redirect"]; {
	case redirects:
		return "the only redirect that is supported is from HOST:80/ to https://HOST$path"
	case t.port != "" && !ok:
		return "what follows the colon is not a port number"
	case strings.Contains(t.label, "$"):
		return "variables are not supported"
	case t.label == fabioPrefix:
		return "it has neither host nor path"
	case protocol == "tcp" && ok && t.host+t.path == "":
		r.listen(service{wish: wish{label: t.label}, tcp: &registryv1.TcpService{Port: uint32(number), AllowSources: policy.GetAllowSources()}})
		if t.options["pxyproto"] == "true" {
			r.set(t.label, "ports[].proxyProtocol", func(app *registryv1.App) { portOf(app, 0).ProxyProtocol = registryv1.Port_PROXY_PROTOCOL_V1 })
		}
		return ""
	case !slices.Contains([]string{"http", "https", "grpc", "grpcs"}, protocol):
		return "its proto is not http, https, grpc or grpcs, nor tcp with a port alone"
	case protocol == "https" || protocol == "grpcs":
		tls := &registryv1.TaskTls{InsecureSkipVerify: t.options["tlsskipverify"] == "true"}
		if name := cmp.Or(t.options["host"], t.host); name != "dst" && !strings.HasPrefix(name, "*") && routing.CheckHost(name) == nil {
			tls.ServerName = name
		} else if !tls.GetInsecureSkipVerify() {
			return "it has no host name to check the tasks' certificates against; add host=NAME"
		}
		r.set(t.label, "ports[].tls", func(app *registryv1.App) {
			if port := portOf(app, 0); port.GetTls() == nil {
				port.Tls = tls
			}
		})
	}
	if strings.HasPrefix(protocol, "grpc") {
		r.set(t.label, "ports[].protocol", func(app *registryv1.App) { portOf(app, 0).Protocol = registryv1.Port_PROTOCOL_GRPC })
	}
	acl := &registryv1.Acl{Policy: policy}
	if t.host != "" && t.host != "*" {
		acl.Hosts = []string{t.host}
	}
	if t.path != "" || len(acl.GetHosts()) == 0 {
		acl.Paths = []string{cmp.Or(t.path, "/")}
	}
	r.add(route{wish: wish{label: t.label}, key: fmt.Sprintf("urlprefix-%.6x", sha256.Sum256([]byte(t.label))), acl: acl, hostPort: number})
	return ""
}
