package source

import (
	"fmt"
	"net/url"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/serving"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// Endpoint is one address of an orchestrator.
type Endpoint struct {
	URL *url.URL
	// Credential names what is sent there, "token" or "password", or is empty.
	Credential string
}

// Unencrypted returns a warning for each endpoint that is reached over a network without TLS.
func Unencrypted(at finding.At, endpoints []Endpoint) (findings []*typesv1.Finding) {
	for _, e := range endpoints {
		if e.URL.Scheme != "http" || serving.IsLoopback(e.URL.Hostname()) {
			continue
		}
		risk := "forge its answers, and so choose routes"
		if e.Credential != "" {
			risk = "read the " + e.Credential + " that is sent to it, and " + risk
		}
		findings = append(findings, finding.SourceUnencrypted.Warning(at,
			fmt.Sprintf("http://%s has no TLS, so whoever is on that network can %s", e.URL.Host, risk), "use https://, or an address on loopback"))
	}
	return findings
}
