package plan

import (
	"net/netip"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// running has web with one server and one route, and one spare of each of three kinds.
func running() *State {
	return NewState(map[string]map[string]string{
		"r.map": {"web/": "web"}, haproxycfg.MovedMap: {}, ChecksMap: {}, DirectMap: {},
		NotesMap: {"web": "roundrobin - -", "spare:a": "roundrobin - -", "spare:h": "roundrobin / -", "spare:d": "direct - -"},
	}, map[ServerID]Server{{"web", "t"}: {Address: netip.MustParseAddrPort("127.0.0.1:1"), Weight: 1}})
}

func backend(name, path, host string, port, weight uint32, options ...string) *haproxyv1.Backend {
	return &haproxyv1.Backend{Name: name, Balance: "roundrobin", CheckPath: path, Servers: []*haproxyv1.Server{{Name: "t", Host: host, Port: port, Weight: weight, Options: options}}}
}

func TestMake(t *testing.T) {
	type backends = map[string]*haproxyv1.Backend
	const ip = "127.0.0.1"
	for name, test := range map[string]struct {
		wanted   Wanted
		stopping bool
		want     string
	}{
		"nothing changes": {wanted: Wanted{Backends: backends{"web": backend("web", "", ip, 1, 1)}}},
		"a weight changes": {wanted: Wanted{Backends: backends{"web": backend("web", "", ip, 1, 7)}}, want: `
set server web/t weight 7`},
		"a task moves": {wanted: Wanted{Backends: backends{"web": backend("web", "", "::1", 2, 1)}}, want: `
add server web/t::2 [::1]:2 weight 1
set server web/t::2 state ready
set server web/t state maint`},
		"a check path appears": {wanted: Wanted{Backends: backends{"web": backend("web", "/up", ip, 1, 1, "check")}}, want: `
add map agent/checks.map spare:h /up
add map agent/notes.map spare:h/t check
add server spare:h/t 127.0.0.1:1 weight 1 check
enable health spare:h/t
set server spare:h/t state ready
add map moved.map web spare:h
del server spare:none/none
set server web/t state maint`},
		"more new apps than spares": {wanted: Wanted{
			Backends: backends{"a": backend("a", "", ip, 1, 1), "b": backend("b", "", ip, 1, 1)},
			Entries:  map[EntryID]string{{"r.map", "a/"}: "a", {"r.map", "web/"}: "b"},
		}, want: `
add server spare:a/t 127.0.0.1:1 weight 1
set server spare:a/t state ready
add map moved.map a spare:a
add map r.map a/ a
reload: no spare roundrobin backend is left for b`},
		"a name that is being looked up keeps its server": {wanted: Wanted{
			Backends: backends{"web": backend("web", "", "slow.test", 1, 1)},
			Resolve:  func(string) (netip.Addr, bool) { return netip.Addr{}, true },
		}},
		"the last server stays while its successor's name is looked up": {wanted: Wanted{
			Backends: backends{"web": {Name: "web", Balance: "roundrobin", Servers: []*haproxyv1.Server{{Name: "next", Host: "slow.test", Port: 1, Weight: 1}}}},
			Resolve:  func(string) (netip.Addr, bool) { return netip.Addr{}, true },
		}},
		"nothing is wanted": {wanted: Wanted{Whole: true, WholeMaps: map[string]bool{"r.map": true}}, want: `
del map r.map web/
del server spare:none/none
set server web/t state maint`},
		"a stopping worker's server is gone": {stopping: true, wanted: Wanted{Backends: backends{"web": backend("web", "", ip, 2, 1)}}, want: `
add map agent/direct.map spare:d 127.0.0.1,2
add map moved.map web spare:d`},
		"a stopping worker's server stays": {stopping: true, wanted: Wanted{Backends: backends{"web": backend("web", "", ip, 1, 5)}}},
	} {
		t.Run(name, func(t *testing.T) {
			state := running()
			state.Stopping = test.stopping
			p := Make(state, test.wanted)
			if got := strings.TrimSpace(p.String()); got != strings.TrimSpace(test.want) {
				t.Fatalf("got\n%s\nwant%s", got, test.want)
			}
			for _, phase := range p.Phases() {
				for _, c := range phase {
					state.Apply(c)
				}
			}
			if again := Make(state, test.wanted); again.Len() > 0 {
				t.Errorf("once applied, the plan is still\n%s", again)
			}
		})
	}
}

func TestSparesThatStillHaveServersAreNotCountedAsLeft(t *testing.T) {
	notes := map[string]string{}
	for _, name := range []string{"spare:1", "spare:2", "spare:3", "spare:4"} {
		notes[name] = "roundrobin - -"
	}
	state := NewState(map[string]map[string]string{NotesMap: notes, haproxycfg.MovedMap: {"web": "spare:1"}},
		map[ServerID]Server{{"spare:2", "t"}: {Maint: true}, {"spare:3", "t"}: {Maint: true}})
	if _, share := state.MostUsed(); share != 0.5 {
		t.Errorf("share = %v, want 0.5", share)
	}
}

func FuzzFactsStayArguments(f *testing.F) {
	for i, bad := range []string{"a;b", "a b", "a\nb", `a\`, "#1", "<<", "a/b"} {
		words := []string{"app:a", "/up", "127.0.0.1", "check", "k/", "v"}
		f.Add(words[0], words[1], words[2], words[3], words[4], words[5])
		for j := range words {
			mixed := append([]string(nil), words...)
			mixed[(i+j)%len(words)] += bad
			f.Add(mixed[0], mixed[1], mixed[2], mixed[3], mixed[4], mixed[5])
		}
	}
	f.Fuzz(func(t *testing.T, name, path, host, option, key, value string) {
		wanted := Wanted{
			Backends: map[string]*haproxyv1.Backend{}, Entries: map[EntryID]string{},
			Resolve: func(string) (netip.Addr, bool) { return netip.IPv6Loopback(), false },
		}
		facts, _ := anypb.New(backend(name, path, host, 1, 1, option))
		if b := BackendOf(&typesv1.Section{File: haproxycfg.ConfigFile, Facts: facts}); b != nil {
			wanted.Backends[name] = b
		}
		facts, _ = anypb.New(&haproxyv1.MapEntry{Key: key, Value: value})
		if EntryOf(&typesv1.Section{File: "r.map", Facts: facts}) != nil {
			wanted.Entries[EntryID{"r.map", key}] = value
		}
		for _, phase := range Make(running(), wanted).Phases() {
			for _, c := range phase {
				if line := c.String(); strings.ContainsAny(line, ";\\\n\r\t#<") || c.Op == AddEntry && len(strings.Fields(line)) != 5 {
					t.Errorf("command %q", line)
				}
			}
		}
	})
}

func TestStoppingWorkerIsDivertedToATaskThatItWasUsing(t *testing.T) {
	state := running()
	state.Stopping = true
	state.Backends["web"].Servers["gone"] = Server{Address: netip.MustParseAddrPort("127.0.0.1:2"), Weight: 1}
	facts := backend("web", "", "127.0.0.1", 1, 1)
	facts.Servers = append([]*haproxyv1.Server{{Name: "starting", Host: "127.0.0.1", Port: 3, Weight: 1}}, facts.GetServers()...)
	if p := Make(state, Wanted{Backends: map[string]*haproxyv1.Backend{"web": facts}}); !strings.Contains(p.String(), "spare:d 127.0.0.1,1\n") {
		t.Errorf("the plan is\n%s", p)
	}
}

func TestDeadServerIsHeldBackOnlyIfAnotherServes(t *testing.T) {
	dead := map[netip.AddrPort]bool{netip.MustParseAddrPort("127.0.0.1:2"): true}
	facts := backend("web", "", "127.0.0.1", 1, 1)
	facts.Servers = append(facts.Servers, &haproxyv1.Server{Name: "u", Host: "127.0.0.1", Port: 2, Weight: 9, Options: []string{"check"}})
	spell := func() string {
		state := running()
		return Make(state, Wanted{Backends: map[string]*haproxyv1.Backend{"web": facts}}).HoldBack(state, dead).String()
	}
	if got := spell(); !strings.HasSuffix(got, `
set server web/u weight 0
set server web/u state ready
set server web/u health down
set server web/u weight 9
`) {
		t.Errorf("beside another server:\n%s", got)
	}
	facts.Servers = facts.GetServers()[1:]
	if got := spell(); strings.Contains(got, "health down") {
		t.Errorf("in place of the only server:\n%s", got)
	}
}

func TestABackendGoesOnlyAfterItsRouteHasLeft(t *testing.T) {
	for _, stopping := range []bool{false, true} {
		state := running()
		state.Apply(Command{Op: AddEntry, Entry: EntryID{haproxycfg.MovedMap, "old"}, Value: "spare:a"})
		state.Apply(Command{Op: AddEntry, Entry: EntryID{"r.map", "old/"}, Value: "old"})
		state.Stopping = stopping
		p := Make(state, Wanted{Backends: map[string]*haproxyv1.Backend{"old": nil}, Entries: map[EntryID]string{{"r.map", "old/"}: "web"}})
		if first, rest, _ := strings.Cut(p.String(), "\n"); first != "set map r.map old/ web" || !strings.Contains(rest, "map moved.map old") {
			t.Errorf("with stopping %t, the plan is\n%s", stopping, p)
		}
	}
}
