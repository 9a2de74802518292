package check

import (
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/certs"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	"github.com/rattan-dev/rattan/internal/section"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// checkCertificate leaves dates to the registry, since its findings are stored and time goes on.
func (r *report) checkCertificate(c *registryv1.Certificate) {
	r.checkID(record.Certificates, "id", c.GetId())
	for i, group := range c.GetGroups() {
		r.checkID(record.Groups, item("groups", i), group)
	}
	if r.failed("pem") || r.failed("key") {
		return
	}
	if _, _, fault := certs.Settle(c); fault != nil {
		r.fail(finding.Code(fault.GetCode()), fault.GetField(), fault.GetMessage(), fault.GetFix())
	}
}

// checkEdge checks what a group says of TLS, and of the proxies in front of it.
func (r *report) checkEdge(group *registryv1.ProxyGroup) {
	const rangeFix = `list the load balancers' addresses, or ranges such as "10.0.0.0/8"`
	unused := func(set bool, field string) {
		if set && group.GetTemplate() != "" {
			r.warn(finding.TemplateOverrides, field, "the group's template writes the whole config, so this has no effect", "leave it out, and set it in the template")
		}
	}
	if id := group.GetDefaultCertificate(); id != "" {
		r.checkID(record.Certificates, "defaultCertificate", id)
		unused(true, "defaultCertificate")
	}
	for i, listener := range group.GetListeners() {
		field := item("listeners", i) + ".trustedProxies"
		for j, text := range listener.GetTrustedProxies() {
			_, err := routing.ParseRange(text)
			r.failText(err, finding.TrustedProxyInvalid, item(field, j), text, "an address or a range", rangeFix)
		}
		if listener.GetProxyProtocol() && len(listener.GetTrustedProxies()) == 0 {
			r.fail(finding.TrustedProxyInvalid, field, "whoever may send the PROXY protocol can claim any address, and nobody is listed", rangeFix)
		}
		unused(listener.GetTls(), item("listeners", i)+".tls")
		unused(len(listener.GetTrustedProxies()) > 0, field)
	}
}

func (r *report) checkTaskTLS(ports []*registryv1.Port) {
	for i, port := range ports {
		tls, field := port.GetTls(), item("ports", i)+".tls"
		if name := tls.GetServerName(); name != "" {
			r.failText(checkServerName(name), finding.TaskTLSInvalid, field+".serverName", name, "a name to ask for", "give a host name that the tasks' certificates have")
		}
		switch {
		case tls == nil || r.failed(field+".ca"):
		case tls.GetCa() != "" && tls.GetInsecureSkipVerify():
			r.fail(finding.TaskTLSInvalid, field+".ca", "authorities are given, but verification is turned off", "keep one of ca and insecureSkipVerify")
		case tls.GetCa() != "":
			if _, err := certs.Authorities(tls.GetCa()); err != nil {
				r.fail(finding.TaskTLSInvalid, field+".ca", err.Error(), "give the authorities' certificates as PEM text")
			}
		case tls.GetServerName() == "" && !tls.GetInsecureSkipVerify():
			r.fail(finding.TaskTLSInvalid, field, "tasks are verified, and with neither a name nor a ca any public certificate would pass", "give serverName, ca or both")
		}
	}
}

func checkServerName(name string) error {
	if _, err := netip.ParseAddr(name); err == nil || strings.HasPrefix(name, "*") {
		return errors.New("a client cannot ask for an address or a wildcard")
	}
	return routing.CheckHost(name)
}

// checkCertificateSection quotes nothing of the text, which has the key.
func checkCertificateSection(s *typesv1.Section, facts *haproxyv1.Certificate) error {
	name := strings.TrimSuffix(path.Base(s.GetFile()), ".pem")
	if s.GetFile() != haproxycfg.CertificatesDir+"/"+name+".pem" || record.CheckSegment(strings.ReplaceAll(name, "+", "-")) != nil {
		return fmt.Errorf("%s is not the file of a certificate", quote(s.GetFile()))
	}
	if len(facts.GetNames()) == 0 || slices.ContainsFunc(facts.GetNames(), func(name string) bool {
		return name != haproxycfg.NoName && routing.CheckHost(strings.TrimPrefix(name, "!")) != nil
	}) {
		return errors.New("it has no names, or one that is no host")
	}
	chain, key, fault := certs.Settle(&registryv1.Certificate{Pem: s.GetText()})
	switch {
	case fault != nil:
		return errors.New(fault.GetMessage())
	case chain == "" || key == "":
		return errors.New("it lacks its chain or its key")
	case !section.IsSecret(s) || strings.Contains(s.GetMaskedText(), key):
		return errors.New("its key is not masked")
	case !strings.HasPrefix(s.GetText(), haproxycfg.CertificateHeading(s.GetRecord(), facts.GetNames())) || strings.Contains(s.GetText(), "\n\n"):
		// An empty line would end the runtime command that carries it.
		return errTextDiffers
	}
	return nil
}

// checkAuthorities requires that the only file which servers name is the one that the facts fill.
func checkAuthorities(facts *haproxyv1.Backend) error {
	file := haproxycfg.SystemAuthorities
	if text := facts.GetAuthorities(); text != "" {
		if spelled, err := certs.Authorities(text); err != nil || spelled != text {
			return errors.New("its authorities are not certificates alone")
		}
		file = haproxycfg.AuthoritiesFile(text)
	}
	for _, server := range facts.GetServers() {
		for i, option := range server.GetOptions() {
			if i > 0 && server.GetOptions()[i-1] == "ca-file" && option != file {
				return fmt.Errorf("the server %s names other authorities than the backend has", quote(server.GetName()))
			}
		}
	}
	return nil
}

func isTransportFlag(option string) bool {
	return slices.Contains([]string{"ssl", "check-ssl", "send-proxy", "send-proxy-v2", "check-send-proxy"}, option)
}

func isTransportValue(option, value string) bool {
	switch option {
	case "verify":
		return value == "none" || value == "required"
	case "proto", "check-proto":
		return value == "h1" || value == "h2"
	case "alpn", "check-alpn":
		return value == "http/1.1" || value == "h2"
	case "verifyhost", "check-sni":
		return checkServerName(value) == nil
	case "sni":
		name := strings.TrimSuffix(strings.TrimPrefix(value, "str("), ")")
		return value == "str("+name+")" && checkServerName(name) == nil
	}
	return option == "ca-file" // Its value is for checkAuthorities.
}
