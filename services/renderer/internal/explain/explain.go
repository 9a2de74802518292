// Package explain says what the proxies would do with a request. It goes by the files that they are
// sent, not by the records, so the answer holds where the two differ. It sends nothing to any task.
package explain

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
	"github.com/rattan-dev/rattan/services/renderer/internal/fleet"
	"github.com/rattan-dev/rattan/services/renderer/internal/routes"
)

const (
	maxExplanations = 100
	// agentPatience and registryPatience are how long an answer waits for their parts of it.
	agentPatience    = 2 * time.Second
	registryPatience = 4 * time.Second
)

// door is somewhere that a group listens.
type door struct {
	name, bind string
	// speaks is the scheme that it is for, and relayed says that a balancer in front may end TLS.
	speaks  string
	relayed bool
	follow  func(*explanation)
	// group, stage and version are whose it is.
	group   string
	stage   rendererv1.Stage
	version *feed.Version
}

// Explain answers from a state of the renderer. Its errors are gRPC statuses.
func Explain(ctx context.Context, asked *rendererv1.ExplainRequest, state *feed.State, agents *fleet.Fleet, registry registryv1.RegistryServiceClient) (*rendererv1.ExplainResponse, error) {
	r, err := parseRequest(asked)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	doors, err := doorsOf(state, asked, r)
	if err != nil {
		return nil, err
	}
	if doors = choose(doors, r); len(doors) > maxExplanations {
		return nil, status.Errorf(codes.InvalidArgument, "%d listeners could take the request, and the most is %d; name a group", len(doors), maxExplanations)
	}
	var all []*explanation
	var backends []fleet.Backend
	for _, d := range doors {
		e := &explanation{Explanation: &rendererv1.Explanation{Group: d.group, Listener: d.name, Bind: d.bind, Stage: d.stage}, version: d.version}
		d.follow(e)
		for _, to := range e.GetDestinations() {
			if backend := (fleet.Backend{Target: e.target(), Name: to.GetBackend()}); len(to.GetTasks()) > 0 && !slices.Contains(backends, backend) {
				backends = append(backends, backend)
			}
		}
		all = append(all, e)
	}
	inspecting, done := context.WithTimeout(ctx, agentPatience)
	defer done()
	sightings := agents.Inspect(inspecting, backends)

	ctx, cancel := context.WithTimeout(ctx, registryPatience)
	defer cancel()
	known, response := readRecords(ctx, registry, r), &rendererv1.ExplainResponse{Position: state.Position}
	for _, e := range all {
		e.deliver(r, e.takeAgents(sightings))
		if e.version.Shown == nil {
			e.addAbsent(known.acls, r)
		}
		for _, wall := range known.walls {
			if wall.Record.GetGroup() == e.GetGroup() {
				e.passFirewall(wall, r)
			}
		}
		e.addFindings(ctx, known)
		response.Explanations = append(response.Explanations, e.Explanation)
	}
	slices.SortStableFunc(response.GetExplanations(), func(a, b *rendererv1.Explanation) int {
		return cmp.Compare(truthOf(a.GetRoute() == nil), truthOf(b.GetRoute() == nil))
	})
	return response, nil
}

// doorsOf returns the doors of the groups and listeners that are asked about.
func doorsOf(state *feed.State, asked *rendererv1.ExplainRequest, r *request) (doors []door, err error) {
	if only := record.Groups.Name(asked.GetGroup()).String(); asked.GetGroup() != "" && state.Targets[only] == nil {
		return nil, status.Errorf(codes.NotFound, "%s does not exist", only)
	}
	for _, target := range slices.Sorted(maps.Keys(state.Targets)) {
		name, _ := record.ParseName(feed.Newest(target)) // The model made it.
		version, stage := state.Targets[target], rendererv1.Stage_STAGE_UNSPECIFIED
		switch staged := state.Staged(name.String()); {
		case name.Kind != record.Groups || cmp.Or(asked.GetGroup(), name.ID) != name.ID || !staged && target != name.String():
			continue
		case staged && target == name.String():
			stage = rendererv1.Stage_STAGE_CANARY
		case staged:
			stage = rendererv1.Stage_STAGE_STABLE
		}
		for _, d := range doorsIn(version, r) {
			if d.group, d.stage, d.version = name.ID, stage, version; d.name == "" || cmp.Or(asked.GetListener(), d.name) == d.name {
				doors = append(doors, d)
			}
		}
	}
	if len(doors) == 0 && asked.GetListener() != "" {
		return nil, status.Errorf(codes.NotFound, "there is no listener %q", asked.GetListener())
	}
	return doors, nil
}

func doorsIn(version *feed.Version, r *request) (doors []door) {
	if version.Withheld != "" {
		return []door{{speaks: r.scheme, follow: func(e *explanation) {
			e.end(rendererv1.Explanation_OUTCOME_UNKNOWN, 0, "the group's proxies keep whatever they had: %s", version.Withheld)
		}}}
	}
	scheme := map[bool]string{false: "http", true: "https"}
	if version.Shown != nil {
		outline := routes.ParseOutline(version.Shown.Text)
		for _, bind := range outline.Binds {
			d := door{name: bind.Frontend, bind: bind.Address, speaks: scheme[bind.TLS], follow: func(e *explanation) { e.throughTemplate(bind, outline, r) }}
			if outline.TCP[bind.Frontend] {
				d.speaks = "tcp"
			}
			doors = append(doors, d)
		}
		return doors
	}
	for _, l := range haproxycfg.Listeners(version.Sections) {
		doors = append(doors, door{
			name: l.Name, bind: l.Facts.GetBind(), speaks: scheme[l.Facts.GetTls()], relayed: endsTLSElsewhere(l),
			follow: func(e *explanation) { e.throughListener(l, r) },
		})
	}
	for port, allowed := range haproxycfg.TCPPorts(version.Sections) {
		doors = append(doors, door{name: port.GetName(), bind: port.GetBind(), speaks: "tcp", follow: func(e *explanation) { e.throughPort(port, allowed, r) }})
	}
	return doors
}

// choose keeps the doors that a URL could mean. A balancer in front may have other ports than the proxies.
func choose(doors []door, r *request) []door {
	onPort := func(d door) bool {
		port, ok := routing.ParsePort(d.bind[strings.LastIndexByte(d.bind, ':')+1:])
		// Only a TCP port passes on whatever it is sent.
		return ok && port == r.port && (d.speaks == "tcp" || r.scheme != "tcp")
	}
	choices := []func(door) bool{onPort}
	if r.scheme != "tcp" {
		choices = append(choices, func(d door) bool { return d.speaks == r.scheme }, func(d door) bool { return d.relayed })
	}
	var chosen []door
	for _, fits := range choices {
		if chosen = slices.DeleteFunc(slices.Clone(doors), func(d door) bool { return d.bind != "" && !fits(d) }); slices.ContainsFunc(chosen, func(d door) bool { return d.bind != "" }) {
			break
		}
	}
	return chosen
}
