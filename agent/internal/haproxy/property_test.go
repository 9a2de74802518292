package haproxy

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// running lists the routes, and the servers in service under the names that were rendered. It
// reads HAProxy's answers by itself, so that it shares no mistake with the agent.
func (r *rig) running() string {
	var lines []string
	tenants := map[string]string{}
	for line := range strings.Lines(r.admin("show map moved.map")) {
		words := strings.Fields(line)
		tenants[words[2]], tenants[words[1]] = words[1], "the backend left behind by "+words[1]
	}
	for line := range strings.Lines(r.admin("show map routes/http.map", "show map policies.map", "show map users.map")) {
		lines = append(lines, strings.Join(strings.Fields(line)[1:], " "))
	}
	settings := map[string]string{}
	rows, _ := csv.NewReader(strings.NewReader(r.admin("show stat -1 4 -1"))).ReadAll()
	for _, row := range rows {
		limit, cookie := row[slices.Index(rows[0], "slim")], row[slices.Index(rows[0], "cookie")]
		settings[row[0]+"/"+row[1]] = fmt.Sprintf("limit %s sticky %t", cmp.Or(limit, "0"), cookie != "")
	}
	for line := range strings.Lines(r.admin("show servers state")) {
		if words := strings.Fields(line); len(words) > 18 && words[0] != "#" && words[6] == "0" && words[4] != "0.0.0.0" {
			backend := words[1]
			if tenant := tenants[backend]; tenant != "" {
				backend = tenant
			}
			name, _, _ := strings.Cut(words[3], "::")
			checking := words[13] == "6" || words[13] == "7"
			lines = append(lines, fmt.Sprintf("%s %s %s:%s weight %s checked %t %s", backend, name, words[4], words[18], words[7], checking, settings[words[1]+"/"+words[3]]))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func TestRunningStateFollowsRandomChanges(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			r := newRig(t)
			r.cfg.Spares = 6
			r.start()
			at := []netip.AddrPort{origin(t, "a"), origin(t, "b"), origin(t, "c")}
			expected := map[string][]string{}
			want := func() string {
				var lines []string
				for _, some := range expected {
					lines = append(lines, some...)
				}
				slices.Sort(lines)
				return strings.Join(lines, "\n")
			}
			for step := range 150 {
				name, host := fmt.Sprint("a", random.IntN(6)), fmt.Sprintf("h%d.test", random.IntN(6))
				switch n := random.IntN(40); {
				case n < 22:
					app, tasks, lines := randomApp(random, name, at)
					r.put(name, haproxycfg.Backend(app, 0, tasks))
					expected[name] = lines
				case n < 27:
					r.put(name)
					delete(expected, name)
				case n < 30:
					sections := aclSections(randomPolicyAcl(r, random, host, name))
					r.put(host, sections...)
					expected[host] = entryLines(sections)
				case n < 34:
					r.put(host, route(host, "/"+name)...)
					expected[host] = []string{host + "/ app:" + name}
				case n < 37:
					r.put(host)
					delete(expected, host)
				case n < 38:
					r.put("rule", rule(fmt.Sprint("hdr(x-step) ", step), "/"+name)...)
				default:
					r.stop()
					r.start()
				}
				if random.IntN(3) > 0 {
					continue
				}
				// A change and its undoing can leave the digest as it was while the first is still on its way.
				r.put("step", route("step.test", fmt.Sprint("/", step))...)
				expected["step"] = []string{fmt.Sprint("step.test/ app:", step)}
				if report := r.live(); report.GetRepairs() > 0 {
					t.Fatalf("step %d needed a repair", step)
				}
				// A refill may come between the commands of one reading, so a mismatch is read again in peace.
				if got := r.running(); got != want() {
					if r.stop(); r.running() != want() {
						t.Fatalf("after step %d HAProxy runs\n%s\nwant\n%s", step, got, want())
					}
					r.start()
				}
			}
			r.put("step")
			delete(expected, "step")
			r.live()
			r.stop()
			before := r.processes().Worker
			_, _, _ = r.master().Reload(t.Context())
			r.eventually("a fresh load of the files", func() bool { return r.processes().Worker != before })
			if got := r.running(); got != want() {
				t.Fatalf("a fresh load of the files runs\n%s\nwant\n%s", got, want())
			}
		})
	}
}

func randomApp(random *rand.Rand, name string, at []netip.AddrPort) (app *registryv1.App, tasks []*registryv1.Task, lines []string) {
	app = []*registryv1.App{
		{}, {}, {Balance: registryv1.Balance_BALANCE_LEASTCONN}, checked("", "/"), checked("", "/health"),
		{HealthCheck: &registryv1.HealthCheck{}}, {HealthCheck: &registryv1.HealthCheck{Fall: 5}},
	}[random.IntN(7)]
	app.Id = "/" + name
	switch random.IntN(12) {
	case 0, 1:
		app.Sticky = &registryv1.Sticky{}
	case 2, 3:
		app.Timeouts = &registryv1.AppTimeouts{Server: durationpb.New(time.Duration(1+random.IntN(2)) * time.Hour)}
	case 4:
		app.MaxConnectionsPerTask = 1 + random.Uint32N(2)
	case 5:
		if name == "a0" {
			app.Retries = proto.Uint32(1)
		}
	}
	for i := range 3 {
		if random.IntN(3) > 0 {
			address, weight := at[random.IntN(len(at))], 50*random.Uint32N(3)
			t := task(fmt.Sprint("t", i), address)
			if t.Weight, t.Drain = proto.Uint32(weight), random.IntN(8) == 0; t.GetDrain() {
				weight = 0
			}
			tasks = append(tasks, t)
			lines = append(lines, fmt.Sprintf("app:%s t%d %s weight %d checked %t limit %d sticky %t", name, i, address, weight,
				app.GetHealthCheck() != nil, app.GetMaxConnectionsPerTask(), app.GetSticky() != nil))
		}
	}
	return app, tasks, lines
}
