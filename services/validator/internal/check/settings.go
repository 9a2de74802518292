package check

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/routing"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

func (r *report) checkSettings(app *registryv1.App) {
	if cookie := app.GetSticky().GetCookie(); cookie != "" {
		r.failText(checkCookie(cookie), finding.CookieInvalid, "sticky.cookie", cookie, "a name for the cookie", "give one such as SHOP_TASK, or leave it out")
	}
	if app.GetTimeouts().GetQueue() != nil && app.GetMaxConnectionsPerTask() == 0 {
		r.warn(finding.SettingUnused, "timeouts.queue", "nothing queues without a limit", "set maxConnectionsPerTask, or leave it out")
	}
	if services := routing.TCPServices(app); len(services) < max(1, len(app.GetPorts())) {
		return
	}
	const httpOnly = "every port of the app is a TCP port, and this applies only to the requests that an ACL sends there"
	if app.GetSticky() != nil {
		r.warn(finding.SettingUnused, "sticky", httpOnly, "use balance: source to keep a TCP client with one task")
	}
	if app.GetBalance() == registryv1.Balance_BALANCE_URI {
		r.warn(finding.SettingUnused, "balance", httpOnly, "choose another; TCP connections now go to each task in turn")
	}
	if app.GetTimeouts().GetServer() != nil {
		r.warn(finding.SettingUnused, "timeouts.server", httpOnly, "use timeouts.tunnel for a silent TCP connection")
	}
}

func checkCookie(name string) error {
	if lower := strings.ToLower(name); strings.HasPrefix(lower, "__secure-") || strings.HasPrefix(lower, "__host-") {
		return errors.New("browsers take such a cookie only if it is marked Secure, and this one is not")
	}
	if !plainKeyword.MatchString(strings.TrimLeft(name, "_")) {
		return errors.New("it may have only ASCII letters, digits, '-', '_' and '.', and cannot start with '-' or '.'")
	}
	return nil
}

// checkBackendSection is checkBackend, and then the backend's snippet.
func (r *report) checkBackendSection(s *typesv1.Section, facts *haproxyv1.Backend) error {
	if err := errors.Join(checkSettingsFacts(facts), checkBackend(s, facts)); err != nil {
		return err
	}
	r.tryBackendSnippet(facts)
	return nil
}

func checkSettingsFacts(facts *haproxyv1.Backend) error {
	settings := facts.GetSettings()
	switch {
	case settings.GetTcp() != strings.HasPrefix(facts.GetName(), haproxycfg.TCPPrefix):
		return errors.New("its name is that of a backend of another mode")
	case slices.Max([]uint32{facts.GetServerTimeout(), facts.GetTunnelTimeout(), settings.GetConnectTimeout(), settings.GetQueueTimeout(), settings.GetRetries()}) > math.MaxInt32:
		return errors.New("it has a timeout or retries beyond what HAProxy takes")
	case len(settings.GetSnippet()) > maxSnippetBytes:
		return fmt.Errorf("its snippet is longer than %d bytes", maxSnippetBytes)
	case settings.GetCookie() != "":
		if err := checkCookie(settings.GetCookie()); err != nil {
			return fmt.Errorf("its cookie: %w", err)
		}
	}
	return nil
}
