package explain

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/routing"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

// request is what a client sends.
type request struct {
	scheme, method string
	// name is the URL's host, and port is 0 unless the URL has one.
	name string
	port uint16
	// target is the path and the query, as typed.
	target  string
	headers http.Header
	// client is not valid if it is not known.
	client netip.Addr
	// tls says that the proxy itself ends TLS, and so may be spoken to in HTTP/2.
	tls bool
	// unsure has the headers whose values cannot be told.
	unsure []string
}

func (r *request) path() string {
	path, _, _ := strings.Cut(r.target, "?")
	return path
}

// host is the Host header as proxies look it up.
func (r *request) host() string { return routing.RequestHost(r.headers.Get("Host")) }

func parseRequest(asked *rendererv1.ExplainRequest) (*request, error) {
	r := &request{method: cmp.Or(strings.ToUpper(asked.GetMethod()), http.MethodGet), headers: http.Header{}}
	for i, line := range asked.GetHeaders() {
		name, value, ok := strings.Cut(line, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			// The line may hold a password.
			return nil, fmt.Errorf(`header %d is not "Name: value"`, i+1)
		}
		r.headers.Add(name, strings.Trim(value, " \t"))
	}
	if len(r.headers.Values("Host")) > 1 {
		return nil, errors.New("a request has one Host header")
	}
	if text := asked.GetClient(); text != "" {
		client, err := netip.ParseAddr(text)
		if err != nil {
			return nil, fmt.Errorf("the client %q is not an IP address", text)
		}
		r.client = client.Unmap().WithZone("")
	}
	if err := r.setURL(strings.TrimSpace(asked.GetUrl())); err != nil {
		return nil, err
	}
	r.unsure = append(r.unsure, r.edited()...)
	return r, nil
}

// setURL leaves the path as it is typed, since a proxy treats each spelling by itself.
func (r *request) setURL(text string) error {
	text, _, _ = strings.Cut(text, "#")
	scheme, rest, found := strings.Cut(text, "://")
	if !found || strings.ContainsAny(scheme, "/?") {
		scheme, rest = "http", text
	}
	schemes := map[string]string{"http": "http", "https": "https", "ws": "http", "wss": "https", "tcp": "tcp"}
	if r.scheme = schemes[strings.ToLower(scheme)]; r.scheme == "" {
		return fmt.Errorf("the URL's scheme is %.20q, and must be http, https, ws, wss or tcp", scheme)
	}
	end := strings.IndexAny(rest+"/", "/?")
	authority, err := url.Parse("//" + rest[:end])
	if err != nil || authority.Hostname() == "" {
		return errors.New("the URL does not start with a host, as in shop.example.com/cart")
	}
	if r.name, r.target = authority.Hostname(), "/"+strings.TrimPrefix(rest[end:], "/"); strings.ContainsFunc(r.name+r.target, isRaw) {
		return errors.New("the URL has a space or a character beyond ASCII; write it as a client sends it, with %20 and xn--")
	}
	if authority.Port() != "" || r.scheme == "tcp" {
		if r.port, found = routing.ParsePort(authority.Port()); !found {
			return errors.New("the URL needs a port from 1 to 65535")
		}
	}
	if r.headers["Host"] == nil {
		// Clients leave out the scheme's own port.
		r.headers.Set("Host", strings.TrimSuffix(authority.Host, map[string]string{"http": ":80", "https": ":443"}[r.scheme]))
	}
	if strings.HasPrefix(strings.ToLower(scheme), "ws") {
		r.openWebSocket()
	}
	if user := authority.User; user != nil && r.headers["Authorization"] == nil {
		password, _ := user.Password()
		(&http.Request{Header: r.headers}).SetBasicAuth(user.Username(), password)
	}
	return nil
}

func isRaw(c rune) bool { return c <= ' ' || c > '~' }

const forwardedFor, forwardedProto, forwardedPort = "X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Port"

func isForwarding(name string) bool {
	return strings.HasPrefix(name, "X-Forwarded-") || name == "Forwarded" || name == "X-Real-Ip"
}

// arrive returns a request as a listener's routes see it: with its real client, and the headers that name it.
func (e *explanation) arrive(sent *request, facts *haproxyv1.Frontend) *request {
	r := *sent
	r.headers, r.tls, r.unsure = sent.headers.Clone(), facts.GetTls(), append(slices.Clone(sent.unsure), forwardedPort)
	trusted := facts.GetTrustedProxies()
	if facts.GetProxyProtocol() {
		e.needsProxyProtocol(trusted)
		trusted = nil
	}
	for name := range sent.headers {
		if isForwarding(name) && !within(trusted, r.client) {
			delete(r.headers, name)
			if len(trusted) > 0 && !r.client.IsValid() {
				e.doubt("forwarding headers count only from %s, and are taken not to; give the client's address", some(trusted))
			}
		}
	}
	if r.scheme == "https" && !r.tls {
		e.step("a trusted proxy (%s) is taken to end TLS, and to say so in %s", some(facts.GetTrustedProxies()), forwardedProto)
	}
	if r.headers[forwardedProto] == nil {
		r.headers.Set(forwardedProto, r.scheme)
	}
	if !r.client.IsValid() {
		r.unsure = append(r.unsure, forwardedFor)
		return &r
	}
	hops := listed(r.headers.Values(forwardedFor))
	r.headers.Add(forwardedFor, r.client.String())
	for _, hop := range slices.Backward(hops[max(0, len(hops)-haproxycfg.TrustedHops):]) {
		if within(trusted, r.client) {
			// What is no address leaves the client unknown, since HAProxy's reading of it is lenient.
			address, _ := netip.ParseAddr(hop)
			r.client = address.Unmap()
		}
	}
	if r.client != sent.client && r.client.IsValid() {
		e.step("%s is a trusted proxy, so the client is %s, from %s", sent.client, r.client, forwardedFor)
	}
	return &r
}

// listed cuts headers' values at their commas.
func listed(lines []string) (values []string) {
	for _, line := range lines {
		for value := range strings.SplitSeq(line, ",") {
			values = append(values, strings.Trim(value, " \t"))
		}
	}
	return values
}

// within matches as HAProxy does, for which an IPv4 address is also its IPv6 spelling.
func within(ranges []string, client netip.Addr) bool {
	return client.IsValid() && slices.ContainsFunc(ranges, func(text string) bool {
		prefix, err := routing.ParseRange(text)
		return err == nil && (prefix.Contains(client) || prefix.Contains(netip.AddrFrom16(client.As16())))
	})
}
