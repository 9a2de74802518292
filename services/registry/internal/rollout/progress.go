package rollout

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const maxListedRecords = 100

// Progress says how far the rollout has come. It has a finding if it has stopped.
func (t *Trial) Progress() (*registryv1.RolloutProgress, []*typesv1.Finding) {
	group := t.stored.GetId()
	progress := &registryv1.RolloutProgress{Canaries: t.stored.GetCanaries(), FirstRevision: t.stored.GetFirstRevision()}
	for baseline := range t.in.BaselinesOf(group) {
		if progress.Changed++; len(progress.GetRecords()) < maxListedRecords {
			progress.Records = append(progress.Records, strings.TrimPrefix(baseline.GetId(), group+"/"))
		}
	}
	fix := ""
	switch canary := t.troubled(); {
	case progress.GetFirstRevision() == 0:
		progress.State, progress.Message = registryv1.RolloutProgress_STATE_DONE, "all agents are sent the same config"
	case len(progress.GetCanaries()) == 0:
		progress.State, progress.Message = registryv1.RolloutProgress_STATE_TRYING, "no agent is connected that could be a canary"
	case canary != "" && t.gone(canary):
		progress.State, progress.Message = registryv1.RolloutProgress_STATE_STOPPED, fmt.Sprintf("the canary %s is not connected", canary)
		fix = "bring it back, or name another in the group's rollout.agents"
	case canary != "":
		progress.State = registryv1.RolloutProgress_STATE_STOPPED
		progress.Message = fmt.Sprintf("the canary %s rejected its config: %s", canary, t.agents[canary].GetReport().GetRejection())
		fix = "correct the change or its host, or undo it with rattan rollback"
	case t.stored.GetProvenRevision() > 0:
		at := t.promoteTime(t.stored)
		progress.State, progress.PromoteTime = registryv1.RolloutProgress_STATE_PAUSING, timestamppb.New(at)
		progress.Message = fmt.Sprintf("the canaries run revision %d, which goes to the other agents at %s", t.stored.GetProvenRevision(), at.UTC().Format(time.RFC3339))
	default:
		progress.State, progress.Message = registryv1.RolloutProgress_STATE_TRYING, "the canaries have not yet answered"
	}
	if progress.GetState() != registryv1.RolloutProgress_STATE_STOPPED {
		return progress, nil
	}
	return progress, []*typesv1.Finding{finding.RolloutStopped.Error(finding.At{Record: record.Groups.Name(group).String(), Field: "rollout"},
		fmt.Sprintf("the other agents keep the config from before revision %d, since %s", progress.GetFirstRevision(), progress.GetMessage()),
		fmt.Sprintf("%s; rattan promote group %s sends it to all regardless", fix, group))}
}
