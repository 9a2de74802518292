package explain

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/registrytest"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

func TestARequestThatHAProxyCannotParseHasAFlaw(t *testing.T) {
	address, long := startJudge(t), "a: "+strings.Repeat("b", 6900)
	for name, c := range map[string]struct {
		method  string
		headers []string
		sound   bool
	}{
		"connect":      {method: "CONNECT"},
		"no length":    {headers: []string{"Content-Length: abc"}},
		"two lengths":  {headers: []string{"Content-Length: 0", "Content-Length: 1"}},
		"gzip":         {headers: []string{"Transfer-Encoding: gzip"}},
		"no key":       {headers: []string{"Connection: upgrade", "Upgrade: websocket"}},
		"long name":    {headers: []string{strings.Repeat("a", maxHeaderName+1) + ": b"}},
		"many":         {headers: slices.Repeat([]string{"a: b"}, 100)},
		"large":        {headers: []string{long, long, long}},
		"chunked":      {headers: []string{"Transfer-Encoding: Chunked"}, sound: true},
		"nearly many":  {headers: slices.Repeat([]string{"a: b"}, maxHeaders-1), sound: true},
		"nearly large": {headers: []string{long, long}, sound: true},
	} {
		r := registrytest.Must(parseRequest(&rendererv1.ExplainRequest{Url: "a.test", Method: c.method, Headers: c.headers, Client: "127.0.0.1"}))(t)
		if status, _ := judged(t, address, r); c.sound != (status == http.StatusOK) || c.sound != (r.flaw() == "") {
			t.Errorf("%s: HAProxy answers %d, and the flaw is %q", name, status, r.flaw())
		}
	}
}

func TestAURLStandsForWhatAClientSends(t *testing.T) {
	for url, condition := range map[string]string{
		"wss://a.test":       "{ hdr(upgrade) -i websocket } { hdr(connection) -i upgrade }",
		"https://a.test:443": "{ hdr(host) a.test } !{ hdr(upgrade) -m found }",
		"https://a.test:80":  "{ hdr(host) a.test:80 }",
		"[::80]:80":          "{ hdr(host) [::80] }",
	} {
		if r := registrytest.Must(parseRequest(&rendererv1.ExplainRequest{Url: url}))(t); r.meets(condition) != yes || r.flaw() != "" {
			t.Errorf("%s is read as %v", url, r)
		}
	}
}
