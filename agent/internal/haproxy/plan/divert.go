package plan

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
)

const (
	// Direct is the balance, in NotesMap, of the spares that send each request to the one address
	// that DirectMap has for them.
	Direct = "direct"
	// DirectMap holds "SPARE IP,PORT".
	DirectMap = "agent/direct.map"

	// nowhere is no backend, and so answers 503.
	nowhere = SparePrefix + "none"
)

// divert keeps a stopping worker from using servers that are gone. Such a worker refuses all
// changes to servers but takes those to maps, so the backend's last requests go straight to one task.
func (p *planner) divert(name string, facts *haproxyv1.Backend) {
	if strings.HasPrefix(name, haproxycfg.TCPPrefix) {
		return // It takes no new connection.
	}
	var targets, draining []netip.AddrPort
	for _, s := range facts.GetServers() {
		if server, _ := p.resolve(s); server.Address.IsValid() && server.Weight > 0 {
			targets = append(targets, server.Address)
		} else if server.Address.IsValid() && facts.GetSettings().GetCookie() != "" {
			// Its sessions stay, and a direct spare would take them all elsewhere.
			draining = append(draining, server.Address)
		}
	}
	moved, home := EntryID{haproxycfg.MovedMap, name}, p.state.Home(name)
	running := p.state.Backends[home]
	own := running != nil && running.Kind.Balance != Direct && p.state.Maps[moved.Map][name] != nowhere
	if own && len(targets) > 0 && !mayGoDirect(facts) || own && stillServes(running, slices.Concat(targets, draining)) {
		return
	}
	if len(targets) == 0 || !mayGoDirect(facts) {
		p.put(&p.Drain, name, moved, nowhere)
		return
	}
	if running == nil || running.Kind.Balance != Direct {
		if home = p.takeSpare(Kind{Balance: Direct}); home == "" {
			p.Blocked[name] = "no direct spare is left for " + name
			return
		}
	}
	target := p.surest(name, home, targets)
	p.put(&p.Fill, name, EntryID{DirectMap, home}, spellDirect(target))
	p.put(&p.Switch, name, moved, home)
}

// mayGoDirect reports whether a request may reach a backend's tasks without the backend. If not,
// the worker keeps the servers that it has, and tries another where one is gone.
func mayGoDirect(facts *haproxyv1.Backend) bool {
	// A snippet may be what keeps some requests out.
	return facts.GetSettings().GetSnippet() == "" && haproxycfg.IsPlainHTTP(facts)
}

func spellDirect(target netip.AddrPort) string {
	return fmt.Sprintf("%s,%d", target.Addr(), target.Port())
}

// surest prefers a task that the worker has been using. A direct spare has no health check and
// nowhere else to try, and a new task may not be listening yet.
func (p *planner) surest(name, direct string, targets []netip.AddrPort) netip.AddrPort {
	used := map[netip.AddrPort]bool{}
	if running := p.state.Backends[p.state.Home(name)]; running != nil {
		for _, server := range running.Servers {
			used[server.Address] = used[server.Address] || !server.Maint
		}
	}
	current := p.state.Maps[DirectMap][direct]
	i := slices.IndexFunc(targets, func(target netip.AddrPort) bool { return used[target] || spellDirect(target) == current })
	return targets[max(i, 0)]
}

// stillServes reports whether a backend has servers in service, and all of them among the targets.
func stillServes(b *Backend, targets []netip.AddrPort) bool {
	servers := slices.DeleteFunc(slices.Collect(maps.Values(b.Servers)), func(s Server) bool { return s.Maint || s.Weight == 0 })
	wanted := make(map[netip.AddrPort]bool, len(targets))
	for _, target := range targets {
		wanted[target] = true
	}
	return len(servers) > 0 && !slices.ContainsFunc(servers, func(s Server) bool { return !wanted[s.Address] })
}
