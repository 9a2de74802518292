package haproxycfg

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// DefaultCookie is the cookie of a sticky app that names none.
const DefaultCookie = "RATTAN"

// A dynamic cookie is a hash of this key and a task's address. With one key for all, every proxy
// and every spare backend gives a task the same cookie.
const cookieText = "  cookie %s insert indirect nocache httponly dynamic\n  dynamic-cookie-key rattan\n"

// CookieOf returns the name of an app's cookie, or "" if it is not sticky.
func CookieOf(app *registryv1.App) string {
	if app.GetSticky() == nil {
		return ""
	}
	return cmp.Or(app.GetSticky().GetCookie(), DefaultCookie)
}

// withSettings leaves out what HAProxy would warn of in the backend's mode.
func withSettings(facts *haproxyv1.Backend, app *registryv1.App, tcp bool) {
	timeouts := app.GetTimeouts()
	settings := &haproxyv1.BackendSettings{
		Tcp: tcp, Retries: app.Retries, Snippet: NormalSnippet(app.GetSnippet()),
		ConnectTimeout: milliseconds(timeouts.GetConnect()), QueueTimeout: milliseconds(timeouts.GetQueue()),
		CheckTimeout: milliseconds(app.GetHealthCheck().GetTimeout()),
	}
	facts.TunnelTimeout = milliseconds(timeouts.GetTunnel())
	if !tcp {
		settings.Cookie, facts.ServerTimeout = CookieOf(app), milliseconds(timeouts.GetServer())
	} else if facts.GetBalance() == "uri" {
		facts.Balance = "roundrobin"
	}
	if proto.Size(settings) > 0 {
		facts.Settings = settings
	}
}

func milliseconds(d *durationpb.Duration) uint32 {
	return uint32(min(max(d.AsDuration().Milliseconds(), 0), math.MaxInt32)) //nolint:gosec // It is bounded here.
}

// FixedText spells the directives of a backend that nothing can change at run time, but for its
// balancing, its check's request and its snippet. They are valid in a defaults section too.
func FixedText(backend *haproxyv1.Backend) string {
	settings := backend.GetSettings()
	if settings == nil {
		return ""
	}
	var text strings.Builder
	if settings.GetTcp() {
		// Only HTTP has a rule that sets a timeout.
		text.WriteString("  mode tcp\n" + timeoutText("tunnel", backend.GetTunnelTimeout()))
	}
	if cookie := settings.GetCookie(); cookie != "" {
		fmt.Fprintf(&text, cookieText, cookie)
	}
	if settings.Retries != nil {
		fmt.Fprintf(&text, "  retries %d\n", settings.GetRetries())
	}
	return text.String() + timeoutText("connect", settings.GetConnectTimeout()) + timeoutText("queue", settings.GetQueueTimeout()) +
		timeoutText("check", settings.GetCheckTimeout())
}

func settingsText(backend *haproxyv1.Backend) string {
	text := FixedText(backend)
	if !backend.GetSettings().GetTcp() {
		text += timeoutText("server", backend.GetServerTimeout()) + timeoutText("tunnel", backend.GetTunnelTimeout())
	}
	return text + SnippetText(InBackend, backend.GetSettings().GetSnippet())
}

func timeoutText(name string, milliseconds uint32) string {
	if milliseconds == 0 {
		return ""
	}
	return "  timeout " + name + " " + duration(nil, time.Duration(milliseconds)*time.Millisecond) + "\n"
}

// limitOptions names minconn, which HAProxy 2.6 fills in only for servers in the file. Without it,
// the limit of a server that was added at run time rises and falls with the backend's load.
func limitOptions(app *registryv1.App) []string {
	limit := app.GetMaxConnectionsPerTask()
	if limit == 0 {
		return nil
	}
	return []string{"minconn", decimal(limit), "maxconn", decimal(limit)}
}
