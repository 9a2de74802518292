package haproxycfg

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/certs"
	"github.com/rattan-dev/rattan/internal/routing"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// SystemAuthorities is the "ca-file" that stands for those of the proxy's host.
const SystemAuthorities = "@system-ca"

// authoritiesPrefix starts with what no id can.
const authoritiesPrefix = CertificatesDir + "/_ca."

// AuthoritiesFile names the file of some authorities after its content, so apps share it and it never changes.
func AuthoritiesFile(authorities string) string {
	return fmt.Sprintf("%s%.16x.pem", authoritiesPrefix, sha256.Sum256([]byte(authorities)))
}

// IsAuthoritiesFile reports whether AuthoritiesFile made a name.
func IsAuthoritiesFile(name string) bool { return strings.HasPrefix(name, authoritiesPrefix) }

// IsPlainHTTP reports whether a backend's servers take HTTP/1.1 with nothing around it.
func IsPlainHTTP(backend *haproxyv1.Backend) bool {
	return !slices.ContainsFunc(backend.GetServers(), func(s *haproxyv1.Server) bool {
		return slices.ContainsFunc(s.GetOptions(), func(option string) bool {
			return option == "ssl" || option == "proto" || option == "send-proxy" || option == "send-proxy-v2"
		})
	})
}

func portOf(app *registryv1.App, index int) *registryv1.Port {
	if index >= len(app.GetPorts()) {
		return nil
	}
	return app.GetPorts()[index]
}

func speaksHTTP2(port *registryv1.Port) bool {
	return port.GetProtocol() == registryv1.Port_PROTOCOL_HTTP2 || port.GetProtocol() == registryv1.Port_PROTOCOL_GRPC
}

// withTransport gives a backend's servers the options for what their port speaks.
func withTransport(facts *haproxyv1.Backend, app *registryv1.App, index int) {
	port := portOf(app, index)
	options := tlsOptions(facts, port.GetTls())
	switch {
	case !speaksHTTP2(port) || facts.GetSettings().GetTcp():
	case port.GetTls() != nil:
		// With "proto h2" over TLS, HAProxy 2.6 never sends a health check's request.
		options = append(options, "alpn", "h2")
	default:
		options = append(options, "proto", "h2")
	}
	switch port.GetProxyProtocol() {
	case registryv1.Port_PROXY_PROTOCOL_V1:
		options = append(options, "send-proxy")
	case registryv1.Port_PROXY_PROTOCOL_V2:
		options = append(options, "send-proxy-v2")
	default:
	}
	checks := checkTransport(facts, app, index)
	for _, s := range facts.GetServers() {
		if slices.Contains(s.GetOptions(), "check") {
			s.Options = append(s.Options, checks...)
		}
		s.Options = append(s.Options, options...)
	}
}

func tlsOptions(facts *haproxyv1.Backend, tls *registryv1.TaskTls) []string {
	if tls == nil {
		return nil
	}
	options, name := []string{"ssl"}, routing.NormalHost(tls.GetServerName())
	if name != "" {
		options = append(options, "sni", "str("+name+")")
	}
	if tls.GetInsecureSkipVerify() {
		return append(options, "verify", "none")
	}
	file := SystemAuthorities
	if tls.GetCa() != "" {
		// If they cannot be read, the file is of nothing, and the section fails its check.
		facts.Authorities, _ = certs.Authorities(tls.GetCa())
		file = AuthoritiesFile(facts.GetAuthorities())
	}
	if options = append(options, "verify", "required", "ca-file", file); name != "" {
		options = append(options, "verifyhost", name)
	}
	return options
}

// checkTransport returns the options with which a check speaks what the port that it asks does.
// HAProxy has one set of authorities for a server, so a check is verified just as its traffic is.
func checkTransport(facts *haproxyv1.Backend, app *registryv1.App, index int) (options []string) {
	check := app.GetHealthCheck()
	checked := portOf(app, index)
	if other, ok := routing.PortIndex(app, check.GetPort()); ok && check.GetPort() != "" {
		checked = portOf(app, other)
	} else if check.GetPortNumber() > 0 {
		checked = nil
	}
	if checked.GetTls() != nil || check.GetProtocol() == registryv1.HealthCheck_PROTOCOL_HTTPS {
		if options = append(options, "check-ssl"); portOf(app, index).GetTls() == nil {
			options = append(options, "verify", "none")
		}
	}
	if name := checked.GetTls().GetServerName(); name != "" {
		options = append(options, "check-sni", routing.NormalHost(name))
	}
	if facts.GetCheckPath() != "" {
		options = append(options, checkVersion(portOf(app, index), checked, slices.Contains(options, "check-ssl"))...)
	}
	if checked.GetProxyProtocol() != registryv1.Port_PROXY_PROTOCOL_UNSPECIFIED {
		options = append(options, "check-send-proxy")
	}
	return options
}

// checkVersion chooses the HTTP of a check, which would otherwise take over that of its server's own port.
func checkVersion(own, checked *registryv1.Port, overTLS bool) []string {
	switch {
	case !speaksHTTP2(own) && !speaksHTTP2(checked):
		return nil
	case !overTLS && speaksHTTP2(checked):
		return []string{"check-proto", "h2"}
	case !overTLS:
		return []string{"check-proto", "h1"}
	case speaksHTTP2(own) && own.GetTls() == nil:
		return []string{"check-proto", "h1", "check-alpn", "http/1.1"}
	case speaksHTTP2(checked):
		return []string{"check-alpn", "h2"}
	}
	return []string{"check-alpn", "http/1.1"}
}
