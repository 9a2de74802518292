package renderer

import (
	"context"

	"github.com/rattan-dev/rattan/internal/telemetry"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
)

// readMetrics counts only the renderer's own agents, so that the replicas' figures add up.
func (s *Service) readMetrics(_ context.Context, r *telemetry.Reading) {
	state := s.server.Feed.State()
	r.PutBool(telemetry.RendererStalled, state.Stalled != "")
	if state.Position != nil {
		r.Put(telemetry.RendererRevision, float64(state.Position.GetRevision()))
	}
	agents, findings, lags := map[telemetry.Labels]float64{}, map[telemetry.Labels]float64{}, s.journeys.Lags()
	for target := range state.Targets {
		if target != feed.Newest(target) {
			continue
		}
		r.Put(telemetry.AgentLag, lags[target].Seconds(), target)
		findings[telemetry.Labels{target}] = 0
		for number := range rendererv1.Agent_State_name {
			if number != 0 {
				agents[telemetry.Labels{target, telemetry.EnumLabel(rendererv1.Agent_State(number))}] = 0
			}
		}
	}
	for _, agent := range s.server.Fleet.Agents(state, "", "") {
		if agent.GetRenderer() != s.id {
			continue
		}
		target := agent.GetTarget()
		if state.Targets[target] == nil || target != feed.Newest(target) {
			target = telemetry.Other
		}
		agents[telemetry.Labels{target, telemetry.EnumLabel(agent.GetState())}]++
		if agent.GetState() != rendererv1.Agent_STATE_DISCONNECTED {
			findings[telemetry.Labels{target}] += float64(len(agent.GetFindings()))
		}
	}
	r.PutAll(telemetry.Agents, agents)
	r.PutAll(telemetry.FleetFindings, findings)
}
