package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/terminal"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// maxListed is the most results or warnings that are printed one by one as text.
const maxListed = 1000

// writeFlags are what apply and delete share.
type writeFlags struct{ dryRun, wait bool }

func (w *writeFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&w.dryRun, "dry-run", false, "check and say what would change, but store nothing")
	cmd.Flags().BoolVar(&w.wait, "wait", false, "return once every connected agent has made the change live")
}

func applyCommand() *cobra.Command {
	var (
		in    input
		write writeFlags
	)
	cmd := &cobra.Command{
		Use:        "apply -f FILE",
		Short:      "Create or replace the records of manifests, all or none",
		Example:    "  rattan apply -f examples/shop.yaml --wait\n  rattan apply -f manifests/ --dry-run",
		SuggestFor: []string{"create", "update", "edit"},
	}
	in.addFlags(cmd)
	write.addFlags(cmd)
	return connected(cmd, func(ctx context.Context, s *session, _ []string) error {
		if err := in.read(ctx, s); err != nil {
			return err
		}
		if err := s.prepareToWait(ctx, write); err != nil {
			return err
		}
		response, err := s.apply(ctx, &in, &registryv1.ApplyRequest{Records: in.records(), ValidateOnly: write.dryRun})
		if err != nil {
			return err
		}
		return s.finishWrite(ctx, response, write)
	})
}

// apply streams a request of any size, and joins the answer. Findings are located in the input.
func (s *session) apply(ctx context.Context, in *input, request *registryv1.ApplyRequest) (*registryv1.ApplyResponse, error) {
	doing := "storing "
	if request.GetValidateOnly() {
		doing = "checking "
	}
	defer s.busy(doing + output.Count(len(request.GetRecords())+len(request.GetDeletes()), "record"))()
	stream, err := s.registry.ApplyStream(ctx)
	if err != nil {
		return nil, err
	}
	parts := []*registryv1.ApplyRequest{{ValidateOnly: request.GetValidateOnly(), ReturnRecords: request.GetReturnRecords()}}
	for records := range serving.MessageChunks(request.GetRecords()) {
		parts = append(parts, &registryv1.ApplyRequest{Records: records})
	}
	for deletes := range serving.MessageChunks(request.GetDeletes()) {
		parts = append(parts, &registryv1.ApplyRequest{Deletes: deletes})
	}
	for _, part := range parts {
		// EOF means that the server has ended the call, and Recv will say why.
		if err := stream.Send(part); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	if err := stream.CloseSend(); err != nil {
		return nil, err
	}
	return s.receiveApplied(stream, in, request.GetValidateOnly())
}

// receiveApplied joins the answer to a write, or prints why that was refused.
func (s *session) receiveApplied(stream grpc.ServerStreamingClient[registryv1.ApplyResponse], in *input, dryRun bool) (*registryv1.ApplyResponse, error) {
	response := &registryv1.ApplyResponse{}
	err := receiveAll(stream, func(part *registryv1.ApplyResponse) {
		response.Revision = max(response.GetRevision(), part.GetRevision())
		response.Results = append(response.Results, part.GetResults()...)
		response.Findings = append(response.Findings, part.GetFindings()...)
	})
	if refusal := finding.FromStatus(err); refusal != nil {
		in.locate(refusal.GetFindings())
		return nil, s.refuse(refusal)
	}
	if err != nil && !dryRun {
		return nil, withOutcome(err, "all of the change or none of it was stored; it is safe to run the command again")
	}
	if err != nil {
		return nil, err
	}
	in.locate(response.GetFindings())
	return response, nil
}

// withOutcome says what became of a write that was cut short, or else the words for not knowing.
func withOutcome(err error, unknown string) error {
	switch code := status.Code(err); {
	case serving.DidNothing(err):
		return fmt.Errorf("%w\nnothing was stored", err)
	case code == codes.DeadlineExceeded, code == codes.Canceled, code == codes.Unavailable:
		return fmt.Errorf("%w\n%s", err, unknown)
	}
	return err
}

// refuse prints why a write is not made, and returns the error to end with.
func (s *session) refuse(refusal *typesv1.Findings) error {
	s.printFindings(refusal.GetFindings(), int(refusal.GetOmitted()))
	if s.format != output.Tabular {
		if err := s.print(s.format.Message(refusal)); err != nil {
			return err
		}
	}
	return errors.New("refused; nothing was stored")
}

func (s *session) printFindings(findings []*typesv1.Finding, omitted int) {
	shown := min(len(findings), maxListed+1)
	for _, f := range findings[:shown] {
		s.printFinding(f)
	}
	if more := omitted + len(findings) - shown; more > 0 {
		s.note("and %d more", more)
	}
}

func (s *session) printFinding(f *typesv1.Finding) {
	_ = terminal.Print(s.stderr, output.Finding(f)+"\n") // As for a note, the result matters more.
}

// finishWrite prints what a write did, and waits for the agents if asked to.
func (s *session) finishWrite(ctx context.Context, response *registryv1.ApplyResponse, write writeFlags) error {
	s.printFindings(response.GetFindings(), 0)
	text, err := describeResults(response, write.dryRun), error(nil)
	if s.format != output.Tabular {
		text, err = s.format.Message(response)
	}
	if err := s.print(text, err); err != nil || !write.wait || write.dryRun {
		return err
	}
	if err := s.waitForRolls(ctx, response); err != nil {
		return err
	}
	return s.waitForAgents(ctx, response.GetRevision())
}

func describeResults(response *registryv1.ApplyResponse, dryRun bool) string {
	results := response.GetResults()
	if len(results) == 0 {
		return "nothing to do\n"
	}
	suffix := ""
	if dryRun {
		suffix = " (dry run)"
	}
	var actions []string
	counts := map[string]int{}
	for _, result := range results {
		action := output.Enum(result.GetAction())
		if counts[action]++; counts[action] == 1 {
			actions = append(actions, action)
		}
	}
	// Of thousands, the few that differ from the rest are the ones worth reading.
	var text strings.Builder
	for _, result := range results {
		if action := output.Enum(result.GetAction()); counts[action] <= maxListed {
			fmt.Fprintf(&text, "%s %s%s\n", output.Line(result.GetRecord()), action, suffix)
		}
		if dryRun {
			for i, step := range result.GetSteps() {
				fmt.Fprintf(&text, "  %d. %s\n", i+1, output.Line(step))
			}
		}
	}
	for _, action := range actions {
		if counts[action] > maxListed {
			fmt.Fprintf(&text, "%d records %s%s; -o json names them\n", counts[action], action, suffix)
		}
	}
	return text.String()
}
