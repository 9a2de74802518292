package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// randomRoutes returns the entries of some ACLs, and for each route's value what it needs beside it.
func randomRoutes(random *rand.Rand, needs map[string][]EntryID) map[EntryID]string {
	entries, noApp := map[EntryID]string{}, func(string) *registryv1.App { return nil }
	for _, hosts := range [][]string{{"a.test"}, {"*.test"}, nil} {
		for _, path := range []string{"/", "/admin", "/admin/x"} {
			if random.IntN(2) == 0 {
				continue
			}
			acl := &registryv1.Acl{Id: "acl", App: fmt.Sprint("/app", random.Int()), Hosts: hosts, Paths: []string{path}}
			if random.IntN(2) == 0 {
				acl.Policy = &registryv1.Policy{AllowSources: []string{fmt.Sprint("10.0.0.", random.IntN(3))}}
			}
			route := haproxycfg.AclRoutes(acl, noApp, "http")[0]
			value := EntryOf(route).GetValue()
			entries[EntryID{route.GetFile(), EntryOf(route).GetKey()}] = value
			_, shared := haproxycfg.PolicyParts(acl, noApp, []string{"http"})
			for _, set := range shared {
				for _, s := range set.Render() {
					id := EntryID{s.GetFile(), EntryOf(s).GetKey()}
					entries[id], needs[value] = EntryOf(s).GetValue(), append(needs[value], id)
				}
			}
		}
	}
	return entries
}

func routeOf(routes map[string]string, host, path string) string {
	for _, tier := range routing.HostTiers(host) {
		for prefix := path; ; prefix = prefix[:strings.LastIndexByte(prefix, '/')] {
			if value := routes[tier+prefix+"/"]; value != "" {
				return value
			}
			if prefix == "" {
				break
			}
		}
	}
	return ""
}

func TestAfterEachCommandARequestHasItsOldRouteOrItsNewOneWithAllItsParts(t *testing.T) {
	random, file := rand.New(rand.NewPCG(8, 0)), haproxycfg.RoutesMap("http")
	state := NewState(map[string]map[string]string{file: {}, haproxycfg.PolicyMap: {}}, nil)
	needs, previous := map[string][]EntryID{}, map[EntryID]string{}
	for range 300 {
		next, before, after := randomRoutes(random, needs), maps.Clone(state.Maps[file]), map[string]string{}
		wanted := maps.Clone(next)
		for id := range previous {
			wanted[id] = next[id]
		}
		for id, value := range next {
			if id.Map == file {
				after[id.Key] = value
			}
		}
		p := Make(state, Wanted{Entries: wanted})
		for _, c := range slices.Concat(p.Phases()...) {
			state.Apply(c)
			for _, host := range []string{"a.test", "b.test", "other"} {
				for _, path := range []string{"", "/admin", "/admin/x"} {
					got := routeOf(state.Maps[file], host, path)
					if got != routeOf(before, host, path) && got != routeOf(after, host, path) {
						t.Fatalf("after %q, %s%s goes to %q, in\n%s", c, host, path, got, p)
					}
					if i := slices.IndexFunc(needs[got], func(id EntryID) bool { return state.Maps[id.Map][id.Key] == "" }); i >= 0 {
						t.Fatalf("after %q, %s%s lacks %v, in\n%s", c, host, path, needs[got][i], p)
					}
				}
			}
		}
		if previous = next; !maps.Equal(state.Maps[file], after) {
			t.Fatalf("the routes end as %v, want %v", state.Maps[file], after)
		}
	}
}
