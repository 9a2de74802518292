package validator_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/certs/certstest"
	"github.com/rattan-dev/rattan/internal/registrytest"
)

func TestTLSToTasksAndTrustedProxiesMustSayWhomTheyTrust(t *testing.T) {
	t.Parallel()
	c, ca := start(t, ""), certstest.For("ca")
	port := func(tls string) string { return `{kind: App, id: /a, ports: [{tls: ` + tls + `}]}` }
	listener := func(fields string) string {
		return `{kind: ProxyGroup, id: g, listeners: [{name: l, bind: ":80", ` + fields + `}]}`
	}
	for manifest, want := range map[string]string{
		port(`{serverName: a.test}`):                                      "",
		port(fmt.Sprintf(`{ca: %q}`, ca.PEM())):                           "",
		port(`{insecureSkipVerify: true}`):                                "",
		port(`{}`):                                                        "TASK_TLS_INVALID",
		port(`{serverName: "a.test) verify none"}`):                       "TASK_TLS_INVALID",
		port(`{serverName: 127.0.0.1}`):                                   "TASK_TLS_INVALID",
		port(`{ca: /etc/ssl/ca.pem}`):                                     "TASK_TLS_INVALID",
		port(fmt.Sprintf(`{ca: %q}`, ca.PEM()+ca.KeyPEM())):               "TASK_TLS_INVALID",
		port(fmt.Sprintf(`{ca: %q, insecureSkipVerify: true}`, ca.PEM())): "TASK_TLS_INVALID",
		listener(`proxyProtocol: true, trustedProxies: [127.0.0.0/8]`):    "",
		listener(`proxyProtocol: true`):                                   "TRUSTED_PROXY_INVALID",
		listener(`trustedProxies: ["-f list"]`):                           "TRUSTED_PROXY_INVALID",

		`{kind: ProxyGroup, id: g, template: text, listeners: [{name: l, bind: ":80", tls: true}]}`: "TEMPLATE_OVERRIDES",
	} {
		findings := c.records(registrytest.Records(t, manifest)...)[0]
		if got := strings.Join(registrytest.Codes(findings), " "); got != want {
			t.Errorf("%.200s: got %v, want %q", manifest, findings, want)
		}
	}
}
