package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// maxStatusFindings keeps the rest of the status on the screen.
const maxStatusFindings = 50

// report is what one service says of itself, as text and for JSON or YAML.
type report struct {
	sections []string
	members  []output.Member
}

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show the store, the sources, the ensembles, the agents and every finding",
		Example: "  rattan status\n  rattan status -o json",
		Args:    expectArgs(0, 0),
	}
	return connected(cmd, func(ctx context.Context, s *session, _ []string) error { return s.status(ctx) })
}

// status shows what it can. That a server lacks one of the services is no failure.
func (s *session) status(ctx context.Context) error {
	registry, registryErr := s.registryReport(ctx)
	// A server without its store still knows its agents.
	storeless := serving.DidNothing(registryErr)
	if registryErr != nil && s.rendererAddress == "" && status.Code(registryErr) != codes.Unimplemented && !storeless {
		return registryErr
	}
	renderer, rendererErr := s.rendererReport(ctx)
	if storeless && rendererErr != nil && s.rendererAddress == "" {
		return registryErr
	}
	if registryErr != nil && rendererErr != nil {
		return errors.Join(registryErr, rendererErr)
	}
	text, err := strings.Join(slices.Concat(registry.sections, renderer.sections), "\n"), error(nil)
	if s.format != output.Tabular {
		text, err = s.format.Object(slices.Concat(registry.members, renderer.members)...)
	}
	if err := s.print(text, err); err != nil {
		return err
	}
	err = errors.Join(registryErr, rendererErr)
	if status.Code(err) == codes.Unimplemented && s.rendererAddress == "" {
		s.note("%v", err)
		return nil
	}
	return err
}

func (s *session) registryReport(ctx context.Context) (report, error) {
	store, err := s.registry.GetStore(ctx, &registryv1.GetStoreRequest{})
	if err != nil {
		return report{}, err
	}
	sources, err := sourceKind().list(ctx, s, &filters{})
	if err != nil {
		return report{}, err
	}
	var findings []*typesv1.Finding
	for _, k := range recordKinds() {
		items, err := k.list(ctx, s, &filters{withFindings: true})
		if err != nil {
			return report{}, err
		}
		for _, item := range items {
			findings = append(findings, findingsOf(item)...)
		}
	}
	r := report{
		sections: []string{describeStore(store)},
		members:  []output.Member{output.One("store", store), output.List("sources", sources), output.List("findings", findings)},
	}
	if len(sources) > 0 && s.format == output.Tabular {
		r.sections = append(r.sections, sourceKind().table(sources))
	}
	ensembles, err := ensembleKind().list(ctx, s, &filters{})
	if err != nil {
		return report{}, err
	}
	r.members = append(r.members, output.List("ensembles", ensembles))
	for _, item := range ensembles {
		ensemble, _ := item.(*registryv1.Ensemble)
		r.sections = append(r.sections, describeEnsemble(ensemble))
	}
	rollouts, err := s.rolloutReport(ctx)
	r.sections, r.members = append(r.sections, rollouts.sections...), append(r.members, rollouts.members...)
	r.sections = append(r.sections, describeFindings(findings))
	return r, err
}

func describeStore(store *registryv1.Store) string {
	position := store.GetPosition()
	text := fmt.Sprintf("Store %s, epoch %d, revision %d", position.GetStoreId(), position.GetEpoch(), position.GetRevision())
	separator := ": "
	for _, collection := range slices.Sorted(maps.Keys(store.GetRecords())) {
		if n := store.GetRecords()[collection]; n > 0 {
			text += separator + output.Count(n, strings.TrimSuffix(collection, "s"))
			separator = ", "
		}
	}
	return output.Line(text) + "\n"
}

func describeFindings(findings []*typesv1.Finding) string {
	if len(findings) == 0 {
		return "No record has a finding.\n"
	}
	// Errors come first, so that they are never the ones left out.
	findings = slices.Clone(findings)
	slices.SortStableFunc(findings, func(a, b *typesv1.Finding) int { return int(a.GetSeverity() - b.GetSeverity()) })
	var text strings.Builder
	fmt.Fprintf(&text, "%s on records:\n", output.Count(len(findings), "finding"))
	for _, f := range findings[:min(len(findings), maxStatusFindings)] {
		fmt.Fprintln(&text, output.Finding(f))
	}
	if more := len(findings) - maxStatusFindings; more > 0 {
		fmt.Fprintf(&text, "and %d more; \"rattan get all --with-findings\" lists them\n", more)
	}
	return text.String()
}

func (s *session) rendererReport(ctx context.Context) (report, error) {
	var (
		agents []proto.Message
		page   *rendererv1.ListAgentsResponse
	)
	for page == nil || page.GetNextPageToken() != "" {
		var err error
		if page, err = s.renderer.ListAgents(ctx, &rendererv1.ListAgentsRequest{PageToken: page.GetNextPageToken()}); err != nil {
			return report{}, err
		}
		agents = append(agents, messages(page.GetAgents())...)
	}
	r := report{members: []output.Member{output.List("agents", agents), output.String("stalled", page.GetStalled())}}
	r.members = append(r.members, output.List("renderers", page.GetRenderers()), output.String("incomplete", page.GetIncomplete()))
	switch {
	case page.GetStalled() != "":
		r.sections = append(r.sections, output.Paragraph(fmt.Sprintf("The renderer is stalled at revision %d: %s", page.GetPosition().GetRevision(), page.GetStalled()))+"\n")
	case page.GetPosition() == nil:
		r.sections = append(r.sections, "The renderer has not read the registry yet.\n")
	}
	for _, other := range page.GetRenderers() {
		if other.GetStalled() != "" && other.GetStalled() != page.GetStalled() {
			r.sections = append(r.sections, output.Paragraph(fmt.Sprintf("Renderer %s is stalled at revision %d: %s", other.GetId(), other.GetPosition().GetRevision(), other.GetStalled()))+"\n")
		}
	}
	if page.GetIncomplete() != "" {
		r.sections = append(r.sections, output.Paragraph("Agents of other renderers may be missing: "+page.GetIncomplete())+"\n")
	}
	if len(agents) == 0 {
		r.sections = append(r.sections, "No agent is connected.\n")
	} else if s.format == output.Tabular {
		r.sections = append(r.sections, agentKind().table(agents))
	}
	return r, nil
}
