package haproxy

import (
	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
)

// unprotects reports whether a pending section takes away an entry that a rule of the running frame
// may need, or that a rule of the next frame is to stand in for.
func (m *model) unprotects(key string, id plan.EntryID, value string) bool {
	return m.sections.Get(key) == nil && plan.Protects(id, value)
}

// shutPendingRules has a worker of an earlier frame refuse the requests that a rule it lacks would
// keep clients out of.
func (m *model) shutPendingRules(wanted plan.Wanted) {
	for key := range m.pending {
		for _, entry := range haproxycfg.Shut(m.sections, m.frame.Get(key)) {
			wanted.Entries[plan.EntryID{Map: haproxycfg.PolicyMap, Key: entry.GetKey()}] = entry.GetValue()
		}
	}
}
