package client

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/internal/finding"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// prepareToWait finds out, before anything is written, whether there is a renderer to ask.
func (s *session) prepareToWait(ctx context.Context, write writeFlags) error {
	if !write.wait || write.dryRun {
		return nil
	}
	if _, err := s.renderer.ListAgents(ctx, &rendererv1.ListAgentsRequest{PageSize: 1}); err != nil {
		return fmt.Errorf("nothing was stored, since --wait needs a renderer: %w", err)
	}
	return nil
}

func (s *session) waitForAgents(ctx context.Context, revision int64) error {
	defer s.busy(fmt.Sprintf("waiting for the agents to run revision %d", revision))()
	answer, err := s.renderer.WaitForAgents(ctx, &rendererv1.WaitForAgentsRequest{Revision: revision, Timeout: durationpb.New(s.timeout)})
	if err != nil {
		return fmt.Errorf("revision %d is stored, but it is not known to be live: %w", revision, err)
	}
	staged := 0
	for _, agent := range answer.GetAgents() {
		switch state := agent.GetState(); {
		case state == rendererv1.Agent_STATE_REJECTED, state == rendererv1.Agent_STATE_WAITING, state == rendererv1.Agent_STATE_UNKNOWN:
			s.note("%s: %s: %s", agentName(agent), output.Enum(state), agent.GetMessage())
		case state == rendererv1.Agent_STATE_STAGED:
			staged++
		case !answer.GetComplete() && agent.GetLiveRevision() < revision:
			s.note("%s: has not answered, and runs revision %d", agentName(agent), agent.GetLiveRevision())
		}
	}
	s.noteAgentErrors(answer.GetAgents())
	if staged > 0 {
		s.note("a rollout keeps config changes from %s; \"rattan status\" says how far it is", output.Count(staged, "agent"))
	}
	if answer.GetIncomplete() != "" {
		s.note("agents of other renderers may not have been waited for: %s", answer.GetIncomplete())
	}
	if err := s.checkTemplates(ctx, revision); err != nil {
		return err
	}
	switch {
	case answer.GetRejected() > 0:
		return fmt.Errorf("revision %d is stored, but %s rejected it", revision, output.Count(answer.GetRejected(), "agent"))
	case !answer.GetComplete() && answer.GetPending() > 0:
		return fmt.Errorf("revision %d is stored, but %s did not answer within %s", revision, output.Count(answer.GetPending(), "agent"), s.timeout)
	case answer.GetStaged() > 0:
		return fmt.Errorf("revision %d is stored, but its rollout did not get past the canaries within %s", revision, s.timeout)
	case !answer.GetComplete():
		return fmt.Errorf("revision %d is stored, but the renderer did not reach it within %s; see \"rattan status\"", revision, s.timeout)
	case len(answer.GetAgents()) == 0:
		s.note("revision %d is stored, but no agent is connected, so nothing runs it yet", revision)
	case s.format == output.Tabular:
		return s.print(fmt.Sprintf("revision %d is live on %s\n", revision, output.Count(answer.GetLive(), "agent")), nil)
	}
	return nil
}

// noteAgentErrors names what agents go without though they run the revision, such as a busy TCP
// port. One agent stands for all that have the same error.
func (s *session) noteAgentErrors(agents []*rendererv1.Agent) {
	noted := map[string]bool{}
	for _, agent := range agents {
		for _, f := range agent.GetFindings() {
			if key := f.GetCode() + " " + f.GetRecord(); f.GetSeverity() == typesv1.Severity_SEVERITY_ERROR && !noted[key] {
				noted[key] = true
				s.note("%s: %s [%s]", agentName(agent), finding.Describe(f), f.GetCode())
			}
		}
	}
}

func agentName(agent *rendererv1.Agent) string {
	return fmt.Sprintf("agent %s of %s", agent.GetId(), agent.GetTarget())
}
