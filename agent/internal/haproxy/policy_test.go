package haproxy

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const nobody = "policy: {allowSources: [192.0.2.0/25]}"

// acl reads an ACL from the fields of a manifest, and hashes its passwords as the registry does.
func (r *rig) acl(id, fields string) *registryv1.Acl {
	acl := registrytest.Records(r, "{kind: Acl, id: "+id+", "+fields+"}")[0].GetAcl()
	for _, user := range acl.GetPolicy().GetBasicAuth().GetUsers() {
		user.PasswordHash, user.Password = routing.HashPassword(user.GetPassword(), ""), ""
	}
	return acl
}

func aclSections(acls ...*registryv1.Acl) (sections []*typesv1.Section) {
	for _, acl := range acls {
		own, shared := haproxycfg.PolicyParts(acl, plain, []string{"http"})
		sections = slices.Concat(sections, own, haproxycfg.AclRoutes(acl, plain, "http"))
		for _, set := range shared {
			sections = append(sections, set.Render()...)
		}
	}
	return sections
}

// randomPolicyAcl shares no entry with the ACL of another host, since a rig does not count their users.
func randomPolicyAcl(r *rig, random *rand.Rand, host, app string) *registryv1.Acl {
	return r.acl(host, fmt.Sprintf("hosts: [%s], split: [{app: /%s, weight: %d}, {app: /a0, port: '1', weight: 1}], policy: %s", host, app, random.IntN(3), []string{
		"{}", "{rewrite: {to: /v1}}", fmt.Sprintf("{responseHeaders: {set: {server: %s %d}}}", host, random.IntN(3)),
		fmt.Sprintf("{requestHeaders: {set: {host: %s}}}", host),
	}[random.IntN(4)]))
}

func entryLines(sections []*typesv1.Section) (lines []string) {
	for _, s := range sections {
		lines = append(lines, strings.TrimSpace(haproxycfg.MapEntryText(plan.EntryOf(s))))
	}
	return lines
}

func visit(client *http.Client, address, url string) int {
	request, _ := http.NewRequest(http.MethodGet, "http://"+url, nil)
	request.Host, request.URL.Host = request.URL.Host, address
	response, err := client.Do(request)
	if err != nil {
		return 0
	}
	_ = response.Body.Close()
	return response.StatusCode
}

// served is what an origin answers for any path but its root.
const served = http.StatusInternalServerError

func (r *rig) wantStatus(url string, want int) {
	r.Helper()
	if got := visit(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, r.address, url); got != want {
		r.Errorf("%s answered %d, want %d", url, got, want)
	}
}

func TestARestrictedPathIsNeverServedWhileRoutesChangeOrTheAgentIsKilled(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	spawn := r.spawner()
	r.app(plain("/web"), task("t1", origin(t, "a")))
	spawn()
	r.live()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	var clients sync.WaitGroup
	for _, url := range []string{"shop.test/admin", "shop.test/ADMIN", "shop.test/admin/x"} {
		clients.Go(func() {
			client := &http.Client{Transport: &http.Transport{}}
			defer client.CloseIdleConnections()
			for sent := 0; sent < 20_000 && ctx.Err() == nil; sent++ {
				if got := visit(client, r.address, url); !slices.Contains([]int{400, 401, 403, 404}, got) {
					t.Errorf("%s answered %d", url, got)
					return
				}
			}
		})
	}
	defer clients.Wait()
	defer cancel()
	const auth = "policy: {basicAuth: {users: [{name: u, password: p}]}}"
	states := [][]string{
		{},
		{"hosts: [shop.test]", "hosts: [shop.test], paths: [/admin], " + nobody},
		{"paths: [/]", "hosts: ['*.test'], paths: [/admin], " + auth},
		{"hosts: [shop.test], " + nobody},
		{"hosts: [shop.test], paths: [/public], policy: {hsts: {}}"},
		{"hosts: [shop.test], policy: {rateLimit: {requests: 1000000}}", "hosts: [shop.test], paths: [/admin], " + auth},
	}
	random := rand.New(rand.NewPCG(8, 0))
	for step := range 60 {
		acls := []*registryv1.Acl{r.acl("step", fmt.Sprintf("app: /web, hosts: [step%d]", step))}
		for i, fields := range states[random.IntN(len(states))] {
			acls = append(acls, r.acl(fmt.Sprint("acl", i), "app: /web, "+fields))
		}
		sections := aclSections(acls...)
		r.put("acls", sections...)
		if step%15 == 14 {
			time.Sleep(time.Duration(random.Int64N(int64(2 * time.Millisecond))))
			r.stop()
			spawn()
		}
		r.live()
		want := slices.Compact(slices.Sorted(slices.Values(entryLines(sections))))
		if got := slices.DeleteFunc(strings.Split(r.running(), "\n"), func(line string) bool {
			return strings.HasPrefix(line, "app:web ") || strings.HasPrefix(line, "web.test/")
		}); !slices.Equal(got, want) {
			t.Fatalf("after step %d the maps have\n%q\nwant\n%q", step, got, want)
		}
	}
	r.wantReloads(0)
}

// lockedBuffer is a log that a test reads while the agent writes it.
type lockedBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func TestAuditRepairsPoliciesAndShowsNoCredential(t *testing.T) {
	t.Parallel()
	r, log := newRig(t), &lockedBuffer{}
	r.cfg.AuditInterval, r.cfg.Log = 30*time.Millisecond, slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	r.startWeb()
	acl := r.acl("admin", "app: /web, hosts: [web.test], paths: [/admin], policy: {allowSources: [127.0.0.0/8], basicAuth: {users: [{name: u, password: p}]},"+
		" requestHeaders: {set: {Authorization: hunter2}}}")
	r.put("admin", aclSections(acl)...)
	r.live()
	want := r.running()
	_, headers, _ := strings.Cut(want, "\nsecret:")
	headers, _, _ = strings.Cut(headers, " ")
	for _, drift := range []string{
		"clear map users.map", "clear map policies.map", "del map policies.map secret:" + headers, "add map users.map users:x/intruder a+b",
		"add map policies.map " + haproxycfg.ClosedKey + " closed", "set map routes/http.map web.test/admin/ app:web",
	} {
		before := r.live().GetRepairs()
		r.admin(drift)
		r.await("the repair of: "+drift, func(report *rendererv1.Report, _ string) bool { return report.GetRepairs() > before })
		r.eventually("the state is right after: "+drift, func() bool { return r.running() == want })
	}
	r.wantReloads(0)

	// From the files alone.
	r.stop()
	r.stopHAProxy()
	r.renderer.Withhold("the registry is down")
	r.start()
	r.eventually("HAProxy is back", func() bool { return r.get("web.test") == "a" })
	r.wantStatus("web.test/admin", 401)
	r.wantStatus("u:p@web.test/admin", served)
	r.wantStatus("u:p@web.test/Admin", 400)
	r.stop()
	for _, file := range []string{haproxycfg.UsersMap, haproxycfg.PolicyMap} {
		if info, err := os.Stat(r.path(file)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", file, info, err)
		}
	}
	if text := log.text.String(); strings.Contains(text, "hunter2") || !strings.Contains(text, "add map policies.map secret:") {
		t.Errorf("the log must name the repair, and not the header's value:\n%s", text)
	}
	_, digest, _ := routing.SaltedHash(acl.GetPolicy().GetBasicAuth().GetUsers()[0].GetPasswordHash())
	if text := log.text.String(); strings.Contains(text, digest) || !strings.Contains(text, "add map users.map") {
		t.Errorf("the log must name the repair, and not the hash:\n%s", text)
	}
}

func TestAWorkerOfAnEarlierConfigLetsNothingPastARestriction(t *testing.T) {
	t.Parallel()
	const (
		admin  = "app: /web, hosts: [web.test], paths: [/admin], "
		anyone = "expression: always_true, "
	)
	var many []string
	for i := range maxMirrorCommands {
		many = append(many, fmt.Sprintf("192.0.%d.%d", i/250, i%250))
	}
	for name, c := range map[string]struct {
		before, after string
		// What a worker of the earlier config answers for /admin if the reload fails, and once it is replaced.
		running, replaced int
	}{
		"a new restriction":                      {after: admin + nobody, running: 403, replaced: 403},
		"a new restricted rule":                  {after: admin + anyone + nobody, running: 400, replaced: 400},
		"a route becomes a rule":                 {before: admin + nobody, after: admin + anyone + nobody, running: 400, replaced: 400},
		"a rule trades its policy for a new one": {before: admin + anyone + nobody, after: admin + "expression: always_false, policy: {hsts: {}}", running: 403, replaced: 403},
		"a rule goes":                            {before: admin + anyone + nobody, running: 403, replaced: 403},
		"too much to mirror":                     {after: admin + "policy: {allowSources: [" + strings.Join(many, ",") + "]}", running: 403, replaced: 503},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			put := func(fields string) {
				if r.put("admin"); fields != "" {
					r.put("admin", aclSections(r.acl("admin", fields))...)
				}
			}
			put(c.before)
			r.startWeb()
			idle := &http.Client{Transport: &http.Transport{}}
			defer idle.CloseIdleConnections()
			fetch(idle, r.address, "web.test")
			other := freeAddress(t)
			change := func() {
				r.renderer.Withhold("one change")
				r.put("group", frame(r.address, other)...)
				put(c.after)
				r.renderer.Withhold("")
			}
			busy := registrytest.Must(net.Listen("tcp", other))(t)
			change()
			r.rejected("address already in use")
			r.wantStatus("web.test/admin", c.running)
			r.want("web.test", "a")

			r.renderer.Withhold("one change")
			r.put("group", frame(r.address)...)
			put(c.before)
			r.renderer.Withhold("")
			r.live()
			_ = busy.Close()
			change()
			r.live()
			r.wantReloads(1)
			if got := visit(idle, r.address, "web.test/admin"); got != c.replaced {
				t.Errorf("the old worker answered %d, want %d", got, c.replaced)
			}
		})
	}
}
