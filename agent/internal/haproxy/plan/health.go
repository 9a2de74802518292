package plan

import "cmp"

// KeepDown returns the plan that marks down, in a worker that has just been loaded, the servers
// that were down in the one before. As in HoldBack, a backend with nothing else to serve from is
// left as it is: the reload may be what mends its checks.
func KeepDown(before, loaded *State, down []ServerID) (p Plan) {
	still := map[ServerID]bool{}
	for _, id := range down {
		now := ServerID{cmp.Or(before.tenants[id.Backend], id.Backend), id.Task()}
		if before.Backends[id.Backend] == nil || loaded.Backends[now.Backend] == nil {
			continue
		}
		was, is := before.Backends[id.Backend].Servers[id.Name], loaded.Backends[now.Backend].Servers[now.Name]
		if is.Checking && is.Address == was.Address && is.Options == was.Options {
			still[now] = true
		}
	}
	served := map[string]bool{}
	for id := range still {
		if _, seen := served[id.Backend]; !seen {
			for name, server := range loaded.Backends[id.Backend].Servers {
				served[id.Backend] = served[id.Backend] || !server.Maint && server.Weight > 0 && !still[ServerID{id.Backend, name}]
			}
		}
		if served[id.Backend] {
			p.Fill = append(p.Fill, Command{Op: MarkDown, ID: id})
		}
	}
	return p
}
