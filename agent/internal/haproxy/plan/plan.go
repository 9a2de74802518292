// Package plan works out the runtime commands that take an HAProxy worker from what it runs to
// what is wanted. It does no I/O, and a plan costs only as much as the things that it is asked about.
package plan

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
)

// Wanted is some backends and map entries as they should be.
type Wanted struct {
	// Backends holds nil for one that is gone.
	Backends map[string]*haproxyv1.Backend
	// Entries holds "" for one that is gone.
	Entries map[EntryID]string
	// Certificates are by their files, and hold nil for one that is gone.
	Certificates map[string]*Certificate
	// Refused says why some backends may change nothing but their servers.
	Refused map[string]string
	// Resolve returns the address of a host name, if it has one, and whether its first lookup is
	// still under way.
	Resolve func(name string) (addr netip.Addr, waiting bool)
	// Whole says that there should be no other backends, and no other entries in WholeMaps.
	Whole     bool
	WholeMaps map[string]bool
}

// Plan is commands in three phases, so that no request finds a route without servers.
type Plan struct {
	// Fill adds servers, Switch changes routes, and Drain removes servers and backends.
	Fill, Switch, Drain []Command
	// Blocked says, for each backend that needs a reload, why it does.
	Blocked map[string]string
}

// Phases returns the phases in order.
func (p Plan) Phases() [][]Command { return [][]Command{p.Fill, p.Switch, p.Drain} }

// Len returns the number of commands.
func (p Plan) Len() int { return len(p.Fill) + len(p.Switch) + len(p.Drain) }

// NewChecks returns the number of health checks that the plan starts.
func (p Plan) NewChecks() int {
	n := 0
	for _, c := range p.Fill {
		if c.Op == EnableChecks {
			n++
		}
	}
	return n
}

// String spells the plan, a command to a line.
func (p Plan) String() string {
	var text strings.Builder
	for _, c := range slices.Concat(p.Phases()...) {
		fmt.Fprintln(&text, c)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Blocked)) {
		fmt.Fprintln(&text, "reload:", p.Blocked[name])
	}
	return text.String()
}

type planner struct {
	Plan
	state  *State
	wanted Wanted
	// visited holds the running backends whose servers have been planned.
	visited map[string]bool
	// searched is how far each pool of spares has been looked through.
	searched map[Kind]int
	// loading holds the files of certificates that the plan loads.
	loading map[string]bool
}

// Make returns the plan. It alters neither argument.
func Make(state *State, wanted Wanted) Plan {
	p := planner{Plan: Plan{Blocked: map[string]string{}}, state: state, wanted: wanted, visited: map[string]bool{}, searched: map[Kind]int{}}
	p.certificates()
	for _, name := range slices.Sorted(maps.Keys(wanted.Backends)) {
		if state.Stopping {
			p.divert(name, wanted.Backends[name])
		} else {
			p.backend(name, wanted.Backends[name])
		}
	}
	var strangers []EntryID
	if wanted.Whole {
		strangers = p.strangers()
	}
	p.entries(strangers)
	if len(p.Switch) > 0 && len(p.Drain) > 0 {
		// Another thread may have read an old route, and not yet chosen a server.
		p.Switch = append(p.Switch, Command{Op: AwaitThreads})
	}
	return p.Plan
}

func compareEntries(a, b EntryID) int {
	return cmp.Or(cmp.Compare(a.Map, b.Map), cmp.Compare(a.Key, b.Key))
}

// strangers retires the servers, and returns the entries, that nothing wanted accounts for.
func (p *planner) strangers() []EntryID {
	for _, name := range slices.Sorted(maps.Keys(p.state.Backends)) {
		if !p.visited[name] {
			p.servers(cmp.Or(p.state.tenants[name], name), name, nil)
		}
	}
	var ids []EntryID
	for file, entries := range p.state.Maps {
		for key := range entries {
			id := EntryID{file, key}
			_, isEntry := p.wanted.Entries[id]
			_, isBackend := p.wanted.Backends[key]
			if file == haproxycfg.MovedMap && !isBackend || file != haproxycfg.MovedMap && p.wanted.WholeMaps[file] && !isEntry {
				ids = append(ids, id)
			}
		}
	}
	slices.SortFunc(ids, compareEntries)
	return ids
}

// put gives an entry a value, or removes it for "". A map that HAProxy has not loaded is not in use.
func (p *planner) put(phase *[]Command, backend string, id EntryID, value string) {
	entries, loaded := p.state.Maps[id.Map]
	current, exists := entries[id.Key]
	c := Command{Op: AddEntry, For: backend, Entry: id, Value: value}
	switch {
	case !loaded || exists == (value != "") && current == value:
		return
	case value == "":
		c.Op = DeleteEntry
	case exists:
		c.Op = SetEntry
	}
	*phase = append(*phase, c)
}

func (p *planner) backend(name string, facts *haproxyv1.Backend) {
	moved, current := EntryID{haproxycfg.MovedMap, name}, p.state.Home(name)
	home := ""
	if facts != nil {
		if !p.authorities(name, facts) {
			p.visited[current] = true // It keeps the servers that it has.
			return
		}
		if why := p.wanted.Refused[name]; why != "" {
			p.Blocked[name] = why
		} else if home = p.place(name, facts); home == "" {
			p.Blocked[name] = p.whyBlocked(name, facts)
		}
		if home == "" {
			if current != "" {
				// Its tasks can still change where it is.
				p.servers(name, current, facts.GetServers())
			}
			return
		}
		p.fill(name, home, facts)
	}
	switch home {
	case "":
		// Routes lead to it until the switch is over.
		p.put(&p.Drain, name, moved, "")
	case name:
		p.put(&p.Switch, name, moved, "")
	default:
		p.put(&p.Switch, name, moved, home)
	}
	if current != "" && current != home {
		p.servers(name, current, nil)
	}
}

// place returns the running backend that should hold a rendered one, or "" if there is none.
func (p *planner) place(name string, facts *haproxyv1.Backend) string {
	kind := KindOf(facts)
	if home := p.state.Home(name); home != "" && home != name && p.state.Backends[home].Kind == kind {
		return home
	}
	if own := p.state.Backends[name]; own != nil && own.Kind == kind && own.CheckPath == facts.GetCheckPath() && own.Timeouts == TimeoutsOf(facts) {
		return name
	}
	if spare := p.state.former[name]; p.state.Backends[spare] != nil && p.state.Backends[spare].Kind == kind && !p.visited[spare] {
		return spare
	}
	return p.takeSpare(kind)
}

func (p *planner) takeSpare(kind Kind) string {
	for pool := p.state.spares[kind]; p.searched[kind] < len(pool); {
		spare := pool[p.searched[kind]]
		p.searched[kind]++
		if p.state.isFree(spare) && !p.visited[spare] {
			return spare
		}
	}
	return ""
}

func (p *planner) fill(name, home string, facts *haproxyv1.Backend) {
	if home != name && facts.GetCheckPath() != "" {
		p.put(&p.Fill, name, EntryID{ChecksMap, home}, facts.GetCheckPath())
	}
	if home != name {
		p.timeouts(name, home, TimeoutsOf(facts))
	}
	p.servers(name, home, facts.GetServers())
}

func (p *planner) resolve(s *haproxyv1.Server) (server Server, waiting bool) {
	addr, err := netip.ParseAddr(s.GetHost())
	if err != nil {
		addr, waiting = p.wanted.Resolve(s.GetHost())
	}
	port := uint16(s.GetPort()) //nolint:gosec // BackendOf has checked the range.
	return Server{Address: netip.AddrPortFrom(addr, port), Options: OptionsOf(s), Weight: s.GetWeight()}, waiting
}

// servers makes a running backend's servers the wanted ones.
//
// A task that moves gets a new server. With "set server addr" it would inherit the health of its
// old address, and connections that were busy at that moment would go on being used.
func (p *planner) servers(name, home string, wanted []*haproxyv1.Server) {
	p.visited[home] = true
	running := p.state.Backends[home].Servers
	names := slices.Sorted(maps.Keys(running))
	byTask := make(map[string][]string, len(names))
	for _, n := range names {
		task := ServerID{Name: n}.Task()
		byTask[task] = append(byTask[task], n)
	}
	keep := make(map[string]bool, len(wanted))
	served, awaited := false, false
	for _, s := range wanted {
		want, waiting := p.resolve(s)
		served, awaited = served || want.Address.IsValid() && want.Weight > 0, awaited || waiting
		candidates := byTask[s.GetName()]
		if !want.Address.IsValid() {
			for _, n := range candidates {
				keep[n] = waiting
			}
			continue
		}
		match := ""
		for _, n := range candidates {
			if have := running[n]; have.Address == want.Address && have.Options == want.Options && (match == "" || !have.Maint) {
				match = n
			}
		}
		if match == "" {
			p.add(name, ServerID{home, freeName(running, s.GetName())}, want)
		} else {
			keep[match] = true
			p.adjust(name, ServerID{home, match}, running[match], want)
		}
	}
	if awaited && !served {
		return // The end of the lookup brings another plan, and until then the old servers beat none.
	}
	for _, n := range names {
		if !keep[n] && !running[n].Maint {
			p.Drain = append(p.Drain, Command{Op: Retire, For: name, ID: ServerID{home, n}})
		}
	}
}

func freeName(running map[string]Server, task string) string {
	name := task
	for generation := 2; ; generation++ {
		if _, taken := running[name]; !taken {
			return name
		}
		name = task + generationMark + strconv.Itoa(generation)
	}
}

func (p *planner) add(name string, id ServerID, want Server) {
	if p.state.notedOptions(id) != want.Options {
		p.put(&p.Fill, name, EntryID{NotesMap, id.String()}, string(want.Options))
	}
	p.addServer(name, id, want)
	p.adjust(name, id, Server{Weight: want.Weight, Maint: true}, want)
}

func (p *planner) adjust(name string, id ServerID, have, want Server) {
	do := func(needed bool, op Op) {
		if needed {
			p.Fill = append(p.Fill, Command{Op: op, For: name, ID: id, Server: want})
		}
	}
	// A weight of 0 is a removal, so it waits until what replaces the server is in place.
	if have.Weight != want.Weight && want.Weight == 0 && !have.Maint {
		p.Drain = append(p.Drain, Command{Op: SetWeight, For: name, ID: id, Server: want})
	} else {
		do(have.Weight != want.Weight, SetWeight)
	}
	do(want.Options.Checked() && !have.Checking, EnableChecks)
	do(have.Maint || have.Drain, Enable)
	do(have.Stranded, MarkUp)
}
