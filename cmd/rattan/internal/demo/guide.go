package demo

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/client"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
)

const guideText = `
Rattan is running. In another terminal, send a request through HAProxy:

  $CURL -H 'Host: web.example.com' $PROXY/

That route is the default ACL of /demo/web, made from its SUBDOMAIN. A custom ACL sends /api elsewhere:

  $CURL -H 'Host: web.example.com' $PROXY/api

See both rules with their origin, why /demo/worker has no route, and what HAProxy runs:

  $RATTAN get acls$SERVER
  $RATTAN status$SERVER
  $RATTAN render group default$SERVER
  $CURL $REST/v1/acls

Delete the custom ACL, and the default one takes its place, with no reload:

  $RATTAN delete acl demo-api --wait$SERVER
  $CURL -H 'Host: api.example.com' $PROXY/

The console is on $CONSOLE, and gRPC on $GRPC.
HAProxy's config is $CONFIG. Ctrl-C stops everything.
`

// guide lists commands that work as they are printed.
func guide(cfg Config, dir string) string {
	curl, server := "curl", ""
	if cfg.CurlHasProxy {
		curl += " --noproxy '*'"
	}
	address := reach(cfg.GRPC)
	if address.String() != client.DefaultServer {
		server = " --server " + shellWord(address.String())
	}
	if !address.Addr().IsLoopback() {
		server += " --insecure"
	}
	return strings.NewReplacer(
		"$CURL", curl, "$RATTAN", shellWord(cfg.Program), "$SERVER", server, "$GRPC", address.String(),
		"$PROXY", shellWord("http://"+reach(cfg.Proxy).String()), "$REST", shellWord("http://"+reach(cfg.HTTP).String()),
		"$CONSOLE", "http://"+reach(cfg.HTTP).String()+"/", "$CONFIG", filepath.Join(dir, haproxycfg.ConfigFile),
	).Replace(guideText)
}

func shellWord(text string) string {
	if regexp.MustCompile(`^[\w./:-]+$`).MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
