package admit_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

func tcpApp(id, tcp string) string {
	return fmt.Sprintf("{kind: App, id: %s, ports: [{tcp: {%s}}]}", id, tcp)
}

func groupOn(id, bind, more string) string {
	return fmt.Sprintf("{kind: ProxyGroup, id: %s, listeners: [{name: http, bind: %q}], %s}", id, bind, more)
}

func TestWhoMayHaveATCPPortOrASnippet(t *testing.T) {
	const (
		conflict, routes, records = finding.TCPPortConflict, finding.RouteForbidden, finding.RecordForbidden
		guarded                   = `{kind: App, id: /shop/x, snippet: "http-request deny"}`
	)
	team, anyApp := &auth.Grant{Role: auth.Editor, Prefix: "/shop"}, &auth.Grant{Role: auth.Editor}
	withHosts := &auth.Grant{Role: auth.Editor, Prefix: "/shop", Hosts: []string{"shop.test"}}
	for name, c := range map[string]struct {
		before, batch string
		editor        *auth.Grant
		want          finding.Code
	}{
		"a free port":               {batch: tcpApp("/a", "port: 5433")},
		"another app's":             {batch: tcpApp("/a", "port: 5432"), want: conflict},
		"by the variable":           {batch: `{kind: App, id: /a, env: {BAMBOO_TCP_PORT: "5432"}}`, want: conflict},
		"by the service port":       {batch: `{kind: App, id: /a, ports: [{servicePort: 5432, tcp: {}}]}`, want: conflict},
		"a service port alone":      {batch: `{kind: App, id: /a, ports: [{servicePort: 5432}]}`},
		"on another address":        {batch: tcpApp("/a", "port: 5432, address: 127.0.0.2")},
		"on every address":          {batch: tcpApp("/a", "port: 5432, address: 0.0.0.0"), want: conflict},
		"in another group":          {batch: tcpApp("/a", "port: 5432, groups: [later]")},
		"a listener's":              {batch: tcpApp("/a", "port: 8080"), want: conflict},
		"twice in one apply":        {batch: tcpApp("/a", "port: 1") + "\n" + tcpApp("/b", "port: 1"), want: conflict},
		"handed over in one apply":  {batch: tcpApp("/a", "port: 5432") + "\n" + tcpApp("/db", "port: 5433")},
		"a listener on an app's":    {batch: groupOn("edge", ":5432", ""), want: conflict},
		"a group that brings two":   {before: tcpApp("/a", "port: 5432, groups: [later]"), batch: groupOn("later", ":80", ""), want: conflict},
		"a group without TCP ports": {batch: groupOn("later", ":5432", "servicePorts: {disabled: true}")},
		"a group with a template":   {batch: groupOn("later", ":5432", "template: x")},

		"a team's port":             {editor: team, batch: tcpApp("/shop/a", "port: 1024")},
		"a team's low port":         {editor: team, batch: `{kind: App, id: /shop/a, env: {BAMBOO_TCP_PORT: "443"}}`, want: routes},
		"a team's address":          {editor: team, batch: tcpApp("/shop/a", "port: 2000, address: 0.0.0.0"), want: routes},
		"a team with hosts":         {editor: withHosts, batch: tcpApp("/shop/a", "port: 2000"), want: routes},
		"what an admin gave":        {editor: withHosts, before: tcpApp("/shop/a", "port: 25"), batch: tcpApp("/shop/a", "port: 25, allowSources: [10.0.0.1]")},
		"the same in another group": {editor: team, before: tcpApp("/shop/a", "port: 25, groups: [later]"), batch: tcpApp("/shop/a", "port: 25"), want: routes},
		"no prefix":                 {editor: anyApp, batch: tcpApp("/a", "port: 25, address: 0.0.0.0")},

		"setting a snippet":  {editor: anyApp, batch: guarded, want: records},
		"changing a snippet": {editor: anyApp, before: guarded, batch: strings.Replace(guarded, "deny", "allow", 1), want: records},
		"dropping a snippet": {editor: anyApp, before: guarded, batch: "{kind: App, id: /shop/x}", want: records},
		"deleting its app":   {editor: team, before: guarded, batch: "delete apps/shop/x", want: records},
		"keeping a snippet":  {editor: team, before: guarded, batch: strings.Replace(guarded, "snippet", "retries: 1, snippet", 1)},
	} {
		base := registrytest.Must(write(t, &state.State{}, nil, groupOn("edge", "127.0.0.1:8080", "")+"\n"+tcpApp("/db", "port: 5432")+"\n"+c.before))(t)
		got := finding.Code("")
		_, err := write(t, base, c.editor, c.batch)
		if refused, ok := errors.AsType[*admit.RefusedError](err); ok {
			got = finding.Code(refused.Findings[0].GetCode())
		}
		if got != c.want {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

// Whatever is written, and by whom: no port has two holders, none is left free while an app waits
// for it, no app of the API waits, and no app loses a port unless it or a group changes.
func TestTCPPortsUnderRandomWrites(t *testing.T) {
	random, s, takeovers := rand.New(rand.NewPCG(1, 2)), &state.State{}, 0
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for step := range 2000 {
		source := pick(record.SourceAPI, "marathon", "marathon")
		id := fmt.Sprint("/", source, random.IntN(4))
		text := tcpApp(id, pick("port: 1", "port: 2")+pick("", "", ", address: 0.0.0.0", ", address: 127.0.0.2")+pick("", "", ", groups: [a]"))
		if source == record.SourceAPI && random.IntN(2) == 0 {
			text = groupOn(pick("a", "b"), pick("127.0.0.1:80", "127.0.0.2:80", "127.0.0.1:1"), pick("", "", "apps: {idPrefixes: [/marathon1, /api1]}"))
		}
		m := record.Unwrap(registrytest.Records(t, text)[0])
		name, batch := record.NameOf(m), admit.Batch{Source: source, Puts: []admit.Put{{Record: m}}}
		if random.IntN(5) == 0 {
			batch = admit.Batch{Source: source, Deletes: []admit.Delete{{Name: name}}}
		}
		after, changes, err := admit.Apply(s, batch, time.Now())
		if err != nil && source == record.SourceAPI {
			continue
		} else if err != nil {
			t.Fatalf("step %d: an orchestrator was refused: %v", step, err)
		}
		for _, change := range changes {
			if app, _ := change.After.(*registryv1.App); change.Name != name {
				if takeovers++; app.GetEtag() != s.App(app.GetId()).GetEtag() {
					t.Fatalf("step %d moved the etag of %s", step, change.Name)
				}
			}
		}
		for group := range after.Groups() {
			for app := range after.Apps() {
				if fault := portFault(s, after, group, app, record.NameOf(app) != name); fault != "" {
					t.Fatalf("step %d, %s: in group %s, %v %s", step, text, group.GetId(), app, fault)
				}
			}
		}
		s = after
	}
	if takeovers < 100 {
		t.Errorf("only %d ports changed hands", takeovers)
	}
}

func portFault(before, after *state.State, group *registryv1.ProxyGroup, app *registryv1.App, unchanged bool) string {
	for _, port := range routing.TCPPorts(group, app) {
		taken, yields := routing.ListenerOn(group, port.Bind) >= 0, routing.Yields(app, group.GetId(), port.Bind)
		for other := range after.Apps() {
			for _, held := range routing.LiveTCPPorts(group, other) {
				taken = taken || other != app && routing.Overlap(held.Bind, port.Bind)
			}
		}
		switch {
		case taken != yields:
			return fmt.Sprintf("yields: %t, though the port is taken: %t", yields, taken)
		case yields && app.GetSource() == record.SourceAPI:
			return "waits"
		case yields && unchanged && len(routing.LiveTCPPorts(before.Group(group.GetId()), before.App(app.GetId()))) > 0:
			return "has lost its port"
		}
	}
	return ""
}

func TestAPortThatChangesHandsIsStagedForBothApps(t *testing.T) {
	s := &state.State{}
	write := func(batch admit.Batch, text string) {
		t.Helper()
		if text != "" {
			batch.Puts = []admit.Put{{Record: record.Unwrap(registrytest.Records(t, text)[0])}}
		}
		var err error
		if s, _, err = admit.Apply(s, batch, time.Now()); err != nil {
			t.Fatal(err)
		}
	}
	api, marathon := admit.Batch{Source: record.SourceAPI}, admit.Batch{Source: "marathon"}
	write(api, groupOn("a", "127.0.0.1:80", ""))
	write(marathon, tcpApp("/holder", "port: 1"))
	write(marathon, tcpApp("/waiter", "port: 1"))
	write(api, groupOn("a", "127.0.0.1:80", "rollout: {}"))
	marathon.Deletes = []admit.Delete{{Name: record.Apps.Name("/holder")}}
	write(marathon, "")
	newest, stable := s.App("/waiter"), s.Baseline("a", record.Apps.Name("/waiter")).GetBefore().GetApp()
	if len(newest.GetYieldedPorts()) != 0 || len(stable.GetYieldedPorts()) != 1 {
		t.Errorf("the canaries have %v, and the others %v", newest, stable)
	}
}
