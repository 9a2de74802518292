package fleet

import (
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/internal/binding"
	"github.com/rattan-dev/rattan/internal/section"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
)

// target names the files that the agent should run: those that it asked for, or their stable form.
func (s *session) target(state *feed.State) string {
	return state.TargetOf(s.hello.GetTarget(), s.hello.GetAgentId())
}

// desired returns the files that the agent should run, or nil if its target does not exist.
func (s *session) desired(state *feed.State) *feed.Version { return state.Targets[s.target(state)] }

// withheld says why the agent, holding a version, is to be sent nothing; it is empty otherwise.
func (s *session) withheld(state *feed.State, held *rendererv1.Version) string {
	target, version, at := s.hello.GetTarget(), s.desired(state), held.GetPosition()
	switch bound := s.hello.GetStoreId(); {
	case state.Position == nil:
		return state.Stalled
	case bound != "" && bound != state.Position.GetStoreId():
		return binding.Refusal("agent", bound, state.Position.GetStoreId()).Error()
	case version == nil:
		return target + " does not exist"
	case version.Digest == held.GetDigest():
	case section.Older(state.Position, at) && !section.SameHistory(state.Position, at):
		return fmt.Sprintf("the agent has epoch %d, and this renderer only %d; if the store was put back from a copy, start the registry once with --new-epoch",
			at.GetEpoch(), state.Position.GetEpoch())
	case section.Older(state.Position, at):
		return fmt.Sprintf("the agent has revision %d, and this renderer only %d; if the store was put back from a copy, start the registry once with --new-epoch",
			at.GetRevision(), state.Position.GetRevision())
	case version.Withheld == "" && section.Older(state.PositionOf(s.target(state)), at):
		return "the template of " + target + " is being rendered"
	}
	return version.Withheld
}

func (s *session) describe(state *feed.State) *rendererv1.Agent {
	report := s.report
	agent := &rendererv1.Agent{
		Id: s.hello.GetAgentId(), Target: s.hello.GetTarget(), Address: s.address, Version: s.hello.GetVersion(),
		LiveRevision: report.GetLive().GetPosition().GetRevision(), LiveDigest: report.GetLive().GetDigest(),
		Findings: report.GetFindings(), Program: report.GetProgram(),
		Reloads: report.GetReloads(), ReloadReason: report.GetReloadReason(), Repairs: report.GetRepairs(),
		ConnectTime: timestamppb.New(s.connectTime), ReportTime: timestamppb.New(s.reportTime),
		UpdatesSent: s.updates, BytesSent: s.bytes, Message: report.GetRejection(), Renderer: s.renderer,
		Canary: state.IsCanary(s.hello.GetTarget(), s.hello.GetAgentId()),
	}
	if version := s.desired(state); version != nil {
		agent.DesiredRevision, agent.DesiredDigest = state.Position.GetRevision(), version.Digest
	}
	switch reason := s.withheld(state, report.GetReceived()); {
	case s.moving != nil:
		agent.State, agent.Message = rendererv1.Agent_STATE_UNKNOWN, "it is moving to another renderer"
	case s.forget != nil:
		agent.State = rendererv1.Agent_STATE_DISCONNECTED
	case reason != "":
		agent.State, agent.Message = rendererv1.Agent_STATE_WAITING, reason
	case report.GetRejection() != "":
		agent.State = rendererv1.Agent_STATE_REJECTED
	case agent.GetLiveDigest() == agent.GetDesiredDigest() && s.sent.GetDigest() == agent.GetDesiredDigest():
		agent.State, agent.LiveRevision = rendererv1.Agent_STATE_LIVE, state.PositionOf(s.target(state)).GetRevision()
		if first := state.Rollout(agent.GetTarget()).GetFirstRevision(); !agent.GetCanary() && state.Staged(agent.GetTarget()) {
			agent.State, agent.LiveRevision = rendererv1.Agent_STATE_STAGED, min(agent.GetLiveRevision(), first-1)
			agent.Message = fmt.Sprintf("its tasks are current; config changes from revision %d on are with the canaries", first)
		}
	default:
		agent.State = rendererv1.Agent_STATE_UPDATING
	}
	return agent
}
