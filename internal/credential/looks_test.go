package credential_test

import (
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/credential"
)

func TestLooks(t *testing.T) {
	for entry, want := range map[string]bool{
		"DB_PASSWORD=x": true, "DBPASS=x": true, "apiKey=x": true, "SLACK_WEBHOOK=https://hooks.test/x": true, "SENTRY_DSN=x": true,
		"DB=postgres://u:p@db/x": true, "DB=redis://:p@db": true, "DB=root:p@tcp(db:3306)/x": true, "OPTS=-Xmx1g -Dpassword=p": true,
		"TLS=-----BEGIN RSA PRIVATE KEY-----": true, "H=Bearer 0123456789abcdef": true, `CONF={"Token": "x"}`: true,
		"DB_PASSWORD=": false, "SUBDOMAIN=token": false, "KEYBOARD=us": false, "BYPASS=1": false, "author=me": false,
		"URL=http://db:80/x": false, "OWNER=mailto:a@b.test": false, "IMAGE=app:1@sha256:00": false,
	} {
		if key, value, _ := strings.Cut(entry, "="); credential.Looks(key, value) != want {
			t.Errorf("%s: want %v", entry, want)
		}
	}
}

func TestInHeader(t *testing.T) {
	for header, want := range map[string]bool{
		"Authorization: x": true, "proxy-authorization: x": true, "X-Api-Key: x": true, "X-APIKEY: x": true, "X-Auth-Token: x": true,
		"Cookie: a=b": true, "Set-Cookie: a=b": true, "X-Hub-Signature: x": true, "CF-Access-Client-Secret: x": true,
		"X-Upstream: Bearer 0123456789abcdef": true, "X-Upstream: https://u:p@db/": true,
		"Authorization: ": false, "Cookie: ": false, "X-Team: shop": false, "Host: token:80": false, "Cache-Control: private": false,
		"Access-Control-Allow-Credentials: true": false, `WWW-Authenticate: Basic realm="x"`: false,
	} {
		if name, value, _ := strings.Cut(header, ": "); credential.InHeader(name, value) != want {
			t.Errorf("%s: want %v", header, want)
		}
	}
}
