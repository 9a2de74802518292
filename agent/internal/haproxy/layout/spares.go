package layout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
)

const (
	// idleSpares bounds the pools of kinds that no app has yet.
	idleSpares = 100
	// backendsPerSpare makes refills rarer where they take longer.
	backendsPerSpare = 20

	// Apps can have any number of different settings, so only the most used get pools, and small ones.
	maxFamilies      = 8
	familySpares     = 32
	idleFamilySpares = 4
)

// A missing entry leaves the group's timeout in force.
const spareTimeoutsText = "  http-request set-timeout server be_name,map_str_int(" + plan.ServerTimeoutsMap + ")\n" +
	"  http-request set-timeout tunnel be_name,map_str_int(" + plan.TunnelTimeoutsMap + ")\n"

// family is the backends that have the same settings.
type family struct {
	// example is any one of them.
	example *haproxyv1.Backend
	count   int
}

// demand is what the rendered backends say about the spares that will be needed.
type demand struct {
	kinds    map[plan.Kind]int
	families map[plan.Settings]family
}

func newDemand() demand {
	return demand{kinds: map[plan.Kind]int{}, families: map[plan.Settings]family{}}
}

func (d demand) add(kind plan.Kind, b *haproxyv1.Backend) {
	// A snippet may name its backend, or have what cannot stand in defaults.
	if d.kinds[kind]++; kind.Settings != "" && b.GetSettings().GetSnippet() == "" {
		d.families[kind.Settings] = family{example: b, count: d.families[kind.Settings].count + 1}
	}
}

// examples returns a backend of each family that gets pools. Plain and plainly sticky ones always do.
func (d demand) examples() []*haproxyv1.Backend {
	sticky := &haproxyv1.Backend{Settings: &haproxyv1.BackendSettings{Cookie: haproxycfg.DefaultCookie}}
	others := slices.SortedFunc(maps.Keys(d.families), func(a, b plan.Settings) int {
		return cmp.Or(cmp.Compare(d.families[b].count, d.families[a].count), cmp.Compare(a, b))
	})
	if i := slices.Index(others, plan.SettingsOf(sticky)); i >= 0 {
		others = slices.Delete(others, i, i+1)
	}
	examples := []*haproxyv1.Backend{{}, sticky}
	for _, settings := range others[:min(len(others), maxFamilies)] {
		examples = append(examples, d.families[settings].example)
	}
	return examples
}

func (r *renderer) pools(text *strings.Builder) {
	for _, example := range r.demand.examples() {
		directives := haproxycfg.FixedText(example)
		if !example.GetSettings().GetTcp() {
			directives += spareTimeoutsText
		}
		for _, balance := range haproxycfg.Algorithms() {
			if balance == "uri" && example.GetSettings().GetTcp() {
				continue
			}
			r.pool(text, plan.Kind{Balance: balance, Settings: plan.SettingsOf(example)}, directives)
			r.pool(text, plan.Kind{Balance: balance, Settings: plan.SettingsOf(example), HTTPCheck: true}, directives)
		}
	}
}

func (r *renderer) poolSize(kind plan.Kind) int {
	used := r.demand.kinds[kind]
	switch likely := used > 0 || kind.Balance == "roundrobin"; {
	case kind.Settings == "" && likely && r.Spares > 0:
		return max(r.Spares, r.backends/backendsPerSpare)
	case kind.Settings == "":
		return min(r.Spares, idleSpares)
	case likely:
		return min(r.Spares, max(familySpares, used))
	}
	return min(r.Spares, idleFamilySpares)
}

func (r *renderer) pool(text *strings.Builder, kind plan.Kind, directives string) {
	count := r.poolSize(kind)
	if count <= 0 {
		return
	}
	fmt.Fprintf(text, "\ndefaults %[1]s%[2]s from %[1]sdefaults\n%[3]s%[4]s", plan.SparePrefix, kind, haproxycfg.BalanceText(kind.Balance), directives)
	if kind.HTTPCheck {
		fmt.Fprintf(text, "  option httpchk\n  http-check send meth GET uri-lf %%[be_name,map_str(%s,/)]\n", plan.ChecksMap)
	}
	for i := range count {
		name := fmt.Sprintf("%s%s:%03d", plan.SparePrefix, kind, i+1)
		fmt.Fprintf(text, "backend %s\n", name)
		fmt.Fprintf(r.notes, "%s %s\n", name, plan.BackendNote(kind, "/", plan.NoOptions, plan.Timeouts{}))
	}
}
