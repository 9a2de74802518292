package client

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

func promoteCommand() *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:     "promote group ID",
		Short:   "Send the config changes that are with a group's canaries to all its agents now",
		Long:    "Send the config changes that are with a group's canaries to all its agents now,\neven if a canary has rejected them or the pause has not passed.",
		Example: "  rattan promote group edge --wait",
		Args:    expectArgs(2, 2),
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "return once every connected agent has answered")
	return connectedWithIDs(cmd, arguments{kinds: []kind{groupKind()}}, func(ctx context.Context, s *session, args []string) error {
		if _, err := findKind(args[0], []kind{groupKind()}); err != nil {
			return err
		}
		if err := s.prepareToWait(ctx, writeFlags{wait: wait}); err != nil {
			return err
		}
		done, err := s.registry.PromoteProxyGroup(ctx, &registryv1.PromoteProxyGroupRequest{Id: args[1]})
		switch {
		case err != nil:
		case s.format != output.Tabular:
			err = s.print(s.format.Message(done))
		case done.GetPromoted() == 0:
			err = s.print(output.Line("groups/"+args[1]+" has no rollout under way")+"\n", nil)
		default:
			err = s.print(output.Line(fmt.Sprintf("promoted %s in groups/%s", output.Count(done.GetPromoted(), "changed record"), args[1]))+"\n", nil)
		}
		if err != nil || !wait {
			return err
		}
		return s.waitForAgents(ctx, done.GetRevision())
	})
}

// rolloutReport is about the groups that have a rollout policy.
func (s *session) rolloutReport(ctx context.Context) (report, error) {
	items, err := groupKind().list(ctx, s, &filters{})
	var r report
	var groups []*registryv1.ProxyGroup
	for _, item := range items {
		group, _ := item.(*registryv1.ProxyGroup)
		if progress := group.GetStatus().GetRollout(); progress != nil {
			groups = append(groups, &registryv1.ProxyGroup{Id: group.GetId(), Rollout: group.GetRollout(), Status: group.GetStatus()})
			r.sections = append(r.sections, describeRollout(group.GetId(), progress))
		}
	}
	if len(groups) > 0 {
		r.members = append(r.members, output.List("rollouts", groups))
	}
	return r, err
}

func describeRollout(group string, progress *registryv1.RolloutProgress) string {
	lines := []string{fmt.Sprintf("Rollout of group %s: %s; %s", group, output.Enum(progress.GetState()), progress.GetMessage())}
	if canaries := progress.GetCanaries(); len(canaries) > 0 {
		lines = append(lines, "  canaries: "+listCell(canaries))
	}
	if progress.GetChanged() > 0 {
		lines = append(lines, fmt.Sprintf("  %s since revision %d: %s", output.Count(progress.GetChanged(), "changed record"), progress.GetFirstRevision(), listCell(progress.GetRecords())))
	}
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(output.Line(line) + "\n")
	}
	return text.String()
}

// stageNote follows a group's id where something holds for only some of its agents.
func stageNote(stage rendererv1.Stage) string {
	switch stage {
	case rendererv1.Stage_STAGE_CANARY:
		return " (canaries)"
	case rendererv1.Stage_STAGE_STABLE:
		return " (not canaries)"
	default:
		return ""
	}
}
