package haproxycfg

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/routing"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

const (
	// rangesPerLine is well below the 64 words that a line may have.
	rangesPerLine = 32
	// TrustedHops is how many trusted proxies in a row are looked past for the client.
	TrustedHops = 4
)

// describeEdge adds to a frontend's facts what its listener speaks, and with whom.
func describeEdge(facts *haproxyv1.Frontend, listener *registryv1.Listener) {
	facts.Tls, facts.ProxyProtocol = listener.GetTls(), listener.GetProxyProtocol()
	for _, text := range listener.GetTrustedProxies() {
		// What is no range is trusted in nothing.
		if prefix, err := routing.ParseRange(text); err == nil {
			facts.TrustedProxies = append(facts.TrustedProxies, prefix.String())
		}
	}
}

// bindOptions spells what follows a listener's address.
func bindOptions(facts *haproxyv1.Frontend) (options string) {
	if facts.GetProxyProtocol() {
		options += " accept-proxy"
	}
	if facts.GetTls() {
		options += " ssl crt-list " + CertificateList + " ssl-min-ver TLSv1.2 alpn h2,http/1.1"
	}
	return options
}

const forwardedText = `  http-request del-header x-forwarded- -m beg%[1]s
  http-request del-header forwarded%[1]s
  http-request del-header x-real-ip%[1]s
  http-request add-header x-forwarded-port %%[dst_port]%[2]s
  http-request add-header x-forwarded-proto %[3]s%[2]s
  http-request add-header x-forwarded-for %%[src]
`

// clientText spells the first rules of a listener. After them "src" is the client, and
// X-Forwarded-Proto is what the client spoke.
func clientText(facts *haproxyv1.Frontend) string {
	var text strings.Builder
	scheme := "http"
	if facts.GetTls() {
		scheme = "https"
	}
	trusted := func(name, sample string) {
		for ranges := range slices.Chunk(facts.GetTrustedProxies(), rangesPerLine) {
			fmt.Fprintf(&text, "  acl %s %s %s\n", name, sample, strings.Join(ranges, " "))
		}
	}
	trusted("trusted", "fc_src")
	if facts.GetProxyProtocol() {
		text.WriteString("  tcp-request connection reject unless trusted\n")
	}
	if facts.GetProxyProtocol() || len(facts.GetTrustedProxies()) == 0 {
		fmt.Fprintf(&text, forwardedText, "", "", scheme)
		return text.String()
	}
	fmt.Fprintf(&text, forwardedText, " unless trusted", " unless { req.hdr(x-forwarded-proto) -m found }", scheme)
	text.WriteString("  # The client is the last address that is not a trusted proxy's. The very last is the one just added.\n")
	condition := "trusted"
	for hop := 1; hop <= TrustedHops; hop++ {
		sample, name := fmt.Sprintf("req.hdr_ip(x-forwarded-for,-%d)", hop+1), fmt.Sprintf("trusted:%d", hop)
		fmt.Fprintf(&text, "  http-request set-src %s if %s\n", sample, condition)
		if condition += " " + name; hop < TrustedHops {
			trusted(name, sample)
		}
	}
	return text.String()
}
