package plan

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
)

const (
	// ServerTimeoutsMap holds "SPARE MILLISECONDS" for the spares whose app has its own "timeout server".
	ServerTimeoutsMap = "agent/server-timeouts.map"
	// TunnelTimeoutsMap is the same for "timeout tunnel".
	TunnelTimeoutsMap = "agent/tunnel-timeouts.map"
)

// Settings is one word for a backend's fixed directives and its snippet, such as "sticky.1f3a09c4d2e7",
// or "" if it has none.
type Settings string

const stickyLabel = "sticky."

// SettingsOf returns a backend's settings.
func SettingsOf(b *haproxyv1.Backend) Settings {
	label := "tuned."
	switch settings := b.GetSettings(); {
	case settings == nil:
		return ""
	case settings.GetTcp():
		label = "tcp."
	case settings.GetCookie() != "":
		label = stickyLabel
	}
	return Settings(fmt.Sprintf("%s%.6x", label, sha256.Sum256([]byte(haproxycfg.FixedText(b)+"\n"+b.GetSettings().GetSnippet()))))
}

func (s Settings) sticky() bool { return strings.HasPrefix(string(s), stickyLabel) }

// Timeouts is those that a spare takes from maps, in milliseconds; 0 for the group's.
type Timeouts struct{ Server, Tunnel uint32 }

// TimeoutsOf returns a backend's timeouts. Those of a TCP backend are among its Settings.
func TimeoutsOf(b *haproxyv1.Backend) Timeouts {
	if b.GetSettings().GetTcp() {
		return Timeouts{}
	}
	return Timeouts{Server: b.GetServerTimeout(), Tunnel: b.GetTunnelTimeout()}
}

// settingsNote is the fourth word of a backend's note, which most do without: "SETTINGS,SERVER,TUNNEL".
func settingsNote(settings Settings, timeouts Timeouts) string {
	if settings == "" && timeouts == (Timeouts{}) {
		return ""
	}
	return fmt.Sprintf(" %s,%d,%d", settings, timeouts.Server, timeouts.Tunnel)
}

func (b *Backend) readSettingsNote(word string) {
	settings, timeouts, _ := strings.Cut(word, ",")
	b.Kind.Settings = Settings(settings)
	_, _ = fmt.Sscanf(timeouts, "%d,%d", &b.Timeouts.Server, &b.Timeouts.Tunnel)
}

// timeouts gives a spare those of its tenant, and takes away those of an earlier one.
func (p *planner) timeouts(name, spare string, timeouts Timeouts) {
	set := func(file string, milliseconds uint32) {
		value := ""
		if milliseconds > 0 {
			value = strconv.FormatUint(uint64(milliseconds), 10)
		}
		p.put(&p.Fill, name, EntryID{file, spare}, value)
	}
	set(ServerTimeoutsMap, timeouts.Server)
	set(TunnelTimeoutsMap, timeouts.Tunnel)
}

// addServer adds a server in maintenance.
//
// HAProxy 2.6 gives an added server no cookie, but works one out when its address changes, so a
// sticky one starts on another port. "enable dynamic-cookie" would do too, but it frees the cookies
// of all the others while requests are being matched against them.
func (p *planner) addServer(name string, id ServerID, want Server) {
	add := Command{Op: AddServer, For: name, ID: id, Server: want}
	if !p.state.Backends[id.Backend].Kind.Settings.sticky() {
		p.Fill = append(p.Fill, add)
		return
	}
	elsewhere := uint16(1)
	if want.Address.Port() == elsewhere {
		elsewhere++
	}
	add.Server.Address = netip.AddrPortFrom(want.Address.Addr(), elsewhere)
	p.Fill = append(p.Fill, add, Command{Op: SetPort, For: name, ID: id, Server: want})
}

// whyBlocked says why a backend that has no place needs a reload.
func (p *planner) whyBlocked(name string, facts *haproxyv1.Backend) string {
	switch kind := KindOf(facts); {
	case facts.GetSettings().GetSnippet() != "":
		return name + " is new or has changed, and no spare backend can take its snippet"
	case kind.Settings != "" && len(p.state.spares[kind]) == 0:
		return "no spare backend has the settings of " + name
	default:
		return fmt.Sprintf("no spare %s backend is left for %s", kind, name)
	}
}
