package plan

import (
	"cmp"
	"slices"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
)

// Protects reports whether an entry is a restricted route, or a part of any policy.
func Protects(id EntryID, value string) bool {
	return haproxycfg.IsPolicyMap(id.Map) || haproxycfg.Restricts(value)
}

// Restricts reports whether a worker that misses a change could let a request past a restriction.
func (w Wanted) Restricts() bool {
	for id, value := range w.Entries {
		if haproxycfg.Restricts(value) || id.Map == haproxycfg.UsersMap && value != "" {
			return true
		}
	}
	return false
}

// entries plans the changes to rendered maps, and the removal of some strangers.
func (p *planner) entries(strangers []EntryID) {
	var puts, removals []Command
	for id, value := range p.wanted.Entries {
		if value == "" {
			strangers = append(strangers, id)
		} else if backend := haproxycfg.Awaited(id.Map, value); p.Blocked[backend] == "" {
			p.put(&puts, backend, id, value)
		}
	}
	for _, id := range strangers {
		switch {
		case id.Map == haproxycfg.MovedMap:
			p.put(&p.Drain, "", id, "")
		case p.state.Stopping && Protects(id, p.state.Maps[id.Map][id.Key]):
			// The worker's own rules may need it, or the new worker has a rule in its place.
		default:
			p.put(&removals, "", id, "")
		}
	}
	slices.SortFunc(puts, func(a, b Command) int { return compareStages(a.Entry, b.Entry, 1) })
	slices.SortFunc(removals, func(a, b Command) int { return compareStages(a.Entry, b.Entry, -1) })
	// Removals come last, so that a request which changes from one route to another always has one.
	commands := slices.Concat(puts, removals)
	careful := slices.ContainsFunc(commands, func(c Command) bool {
		return Protects(c.Entry, c.Value) || Protects(c.Entry, p.state.Maps[c.Entry.Map][c.Entry.Key])
	})
	for i, c := range commands {
		// A request makes several lookups, and another thread may be between two of them.
		if careful && i > 0 && (i == len(puts) || stage(c.Entry) != stage(commands[i-1].Entry)) {
			p.Switch = append(p.Switch, Command{Op: AwaitThreads})
		}
		p.Switch = append(p.Switch, c)
	}
}

func stage(id EntryID) int { return haproxycfg.Stage(id.Map, id.Key) }

func compareStages(a, b EntryID, direction int) int {
	return cmp.Or(direction*cmp.Or(cmp.Compare(stage(a), stage(b)), cmp.Compare(len(b.Key), len(a.Key))), compareEntries(a, b))
}
