package explain

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/fleet"
)

// leadTo notes a route's backends and their tasks.
func (e *explanation) leadTo(r *request, targets []haproxycfg.Target) {
	var total uint32
	for _, target := range targets {
		total += max(1, target.Weight)
	}
	for _, target := range targets {
		to := &rendererv1.Destination{Backend: target.Backend, App: haproxycfg.AppOf(target.Backend), Share: float64(max(1, target.Weight)) / float64(total)}
		facts := haproxycfg.BackendIn(e.version.Sections, target.Backend)
		for _, server := range facts.GetServers() {
			to.Tasks = append(to.Tasks, &rendererv1.TaskHealth{
				Id: strings.ReplaceAll(server.GetName(), ":", "/"), Weight: server.GetWeight(), Unchecked: !slices.Contains(server.GetOptions(), "check"),
				Address: net.JoinHostPort(server.GetHost(), strconv.Itoa(int(server.GetPort()))),
			})
		}
		if facts.GetSettings().GetSnippet() != "" {
			e.doubt("the snippet of apps%s may answer or change the request", to.GetApp())
		}
		e.keepsClients = e.keepsClients || facts.GetSettings().GetCookie() != "" && r.headers["Cookie"] != nil
		e.Destinations = append(e.Destinations, to)
	}
}

// takeAgents lists the agents that are to run the explanation's files, and returns what they have said.
func (e *explanation) takeAgents(all []fleet.Sighting) (own []fleet.Sighting) {
	var live []*rendererv1.Agent
	for _, s := range all {
		agent, canaries := s.Agent, e.GetStage() == rendererv1.Stage_STAGE_CANARY
		if agent.GetTarget() != e.target() || e.GetStage() != rendererv1.Stage_STAGE_UNSPECIFIED && agent.GetCanary() != canaries {
			continue
		}
		if own = append(own, s); agent.GetLiveDigest() == e.version.Digest {
			live = append(live, agent)
			e.LiveAgents++
		} else {
			e.Agents = append(e.Agents, agent)
			e.OtherAgents++
		}
		if e.GetBind() != "" && slices.ContainsFunc(agent.GetFindings(), func(f *typesv1.Finding) bool { return strings.Contains(f.GetMessage(), e.GetBind()) }) {
			e.doubt("the agent %s has trouble with %s; see its findings", agent.GetId(), e.GetBind())
		}
	}
	e.Agents = append(e.Agents, live...)
	e.Agents = e.GetAgents()[:min(len(own), maxAgents)]
	if len(own) == 0 {
		e.doubt("no agent is connected, so it is not known whether any proxy runs these files")
	} else if e.GetOtherAgents() > 0 {
		e.doubt("%d of %d agents do not run these files, and may act otherwise; see: rattan status", e.GetOtherAgents(), len(own))
	}
	return own
}

// observe counts what agents say of a backend's tasks, and returns whether it can take requests.
func (e *explanation) observe(to *rendererv1.Destination, sightings []fleet.Sighting) truth {
	// Agents name the first tasks in this order.
	serverOf := func(task *rendererv1.TaskHealth) string { return task.GetId() }
	if e.version.Shown == nil {
		serverOf = func(task *rendererv1.TaskHealth) string { return haproxycfg.Identifier(task.GetId()) }
	}
	slices.SortFunc(to.GetTasks(), func(a, b *rendererv1.TaskHealth) int { return cmp.Compare(serverOf(a), serverOf(b)) })
	weighs := func(task *rendererv1.TaskHealth) bool { return task.GetWeight() > 0 }
	anyWeighs, unseen := slices.ContainsFunc(to.GetTasks(), weighs), len(to.GetTasks()) > maxTasks
	to.Tasks = to.GetTasks()[:min(len(to.GetTasks()), maxTasks)]
	var serving, idle int
	for _, s := range sightings {
		answer, serves := s.Backends[to.GetBackend()], false
		if answer == nil || answer.GetError() != "" {
			continue
		}
		for _, task := range to.GetTasks() {
			problem, has := answer.GetServers()[serverOf(task)]
			if has && problem == "" {
				task.Up++
				serves = serves || weighs(task)
				continue
			}
			if task.Down++; len(task.GetProblems()) < maxProblems {
				task.Problems = append(task.Problems, s.Agent.GetId()+": "+cmp.Or(problem, "does not have it"))
			}
		}
		if serves {
			serving++
		} else {
			idle++
		}
	}
	switch {
	case !anyWeighs:
		return no
	case e.ended():
	case serving+idle < len(sightings):
		e.doubt("%d of %d agents did not say how the tasks of %s are", len(sightings)-serving-idle, len(sightings), to.GetBackend())
	case idle > 0 && unseen:
		e.doubt("only the first %d tasks of %s were looked at, and some agents find all of those down", maxTasks, to.GetBackend())
	case idle > 0 && serving > 0:
		e.doubt("%d of %d agents find no task of %s up", idle, len(sightings), to.GetBackend())
	}
	if serving == 0 && (idle == 0 || unseen) {
		return maybe
	}
	return truthOf(serving > 0)
}

// deliver ends a request that has come as far as its backends.
func (e *explanation) deliver(r *request, sightings []fleet.Sighting) {
	var serving, idle []*rendererv1.Destination
	for _, to := range e.GetDestinations() {
		if e.observe(to, sightings) == no {
			idle = append(idle, to)
		} else {
			serving = append(serving, to)
		}
	}
	if e.ended() {
		return
	}
	if len(serving) == 0 {
		if e.keepsClients {
			e.doubt("a cookie may keep the client with a task that takes no new ones")
		}
		e.end(rendererv1.Explanation_OUTCOME_UNAVAILABLE, unavailable(r), "%s leads to %s, with no task that can take it", nameOf(e.GetRoute()), describe(idle))
		return
	}
	for _, to := range idle {
		e.step("%s has no task in service, so its share goes to %s", to.GetBackend(), serving[0].GetBackend())
		serving[0].Share, to.Share = serving[0].GetShare()+to.GetShare(), 0
	}
	for _, to := range serving {
		if slices.ContainsFunc(to.GetTasks(), func(task *rendererv1.TaskHealth) bool { return task.GetUnchecked() && task.GetWeight() > 0 }) {
			e.doubt("it is not known whether the tasks of %s answer; give the app a healthCheck", to.GetApp())
		}
	}
	e.end(rendererv1.Explanation_OUTCOME_FORWARDED, 0, "%s sends it to %s", nameOf(e.GetRoute()), describe(serving))
}

// unavailable is how HAProxy answers where it has no server.
func unavailable(r *request) int32 {
	if r.scheme == "tcp" {
		return 0
	}
	return http.StatusServiceUnavailable
}

func describe(destinations []*rendererv1.Destination) string {
	var names []string
	for _, to := range destinations {
		name := cmp.Or(to.GetApp(), to.GetBackend())
		if len(destinations) > 1 {
			name += fmt.Sprintf(" (%.4g%%)", 100*to.GetShare())
		}
		names = append(names, name)
	}
	return strings.Join(names, " or ")
}
