package source_test

import (
	"net/url"
	"testing"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/services/registry/internal/source"
)

func TestOnlyPlainHTTPBeyondLoopbackIsUnencrypted(t *testing.T) {
	for address, want := range map[string]int{
		"http://192.0.2.1:4646": 1, "HTTP://nomad.test": 1, "http://[2001:db8::1]:8500/v": 1, "http://localhost.test": 1, "http://127.0.0.1.test": 1,
		"https://192.0.2.1:4646": 0, "http://127.0.0.1:4646": 0, "http://127.8.9.1": 0, "http://[::1]:8500": 0, "http://localhost:8080": 0,
	} {
		if got := source.Unencrypted(finding.At{}, []source.Endpoint{{URL: registrytest.Must(url.Parse(address))(t)}}); len(got) != want {
			t.Errorf("%s: got %v, want %d", address, got, want)
		}
	}
}
