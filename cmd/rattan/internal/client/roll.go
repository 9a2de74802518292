package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/roster"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

const (
	rollPoll = 100 * time.Millisecond
	// quietWait is how long a roll waits before that is worth a line, as it does for every election.
	quietWait = 3 * time.Second
	// glance bounds a question that must not hold up a command while the registry is away.
	glance = 2 * time.Second
)

func retryCommand() *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:     "retry ensemble ID",
		Short:   "Take up an ensemble's roll that has stopped at a failure",
		Example: "  rattan retry ensemble main --wait",
		Args:    expectArgs(2, 2),
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "show the steps, and return once the roll has ended")
	return connectedWithIDs(cmd, arguments{kinds: []kind{ensembleKind()}}, func(ctx context.Context, s *session, args []string) error {
		if _, err := findKind(args[0], []kind{ensembleKind()}); err != nil {
			return err
		}
		ensemble, err := s.registry.RetryEnsemble(ctx, &registryv1.RetryEnsembleRequest{Id: args[1]})
		if err != nil {
			return err
		}
		if s.format != output.Tabular {
			err = s.print(s.format.Message(ensemble))
		} else if !wait {
			err = s.print(output.Line(record.NameOf(ensemble).String()+" is "+rollCell(ensemble.GetStatus().GetRoll()))+"\n", nil)
		}
		if err != nil || !wait {
			return err
		}
		return s.waitForRoll(ctx, record.NameOf(ensemble), ensemble.GetRevision())
	})
}

// waitForRolls waits for the ensembles that a write has named, changed or not.
func (s *session) waitForRolls(ctx context.Context, response *registryv1.ApplyResponse) error {
	for _, result := range response.GetResults() {
		name, _ := record.ParseName(result.GetRecord()) // A kind that is unknown here is no ensemble.
		if name.Kind != record.Ensembles || result.GetAction() == registryv1.ApplyResult_ACTION_DELETED {
			continue
		}
		if err := s.waitForRoll(ctx, name, response.GetRevision()); err != nil {
			return err
		}
	}
	return nil
}

// waitForAllRolls is for a restore, which may have changed any ensemble.
func (s *session) waitForAllRolls(ctx context.Context, revision int64) error {
	ensembles, err := ensembleKind().list(ctx, s, &filters{})
	// A restore into Rattan's own ensemble may have begun to restart it.
	for start := time.Now(); status.Code(err) == codes.Unavailable && time.Since(start) < s.timeout; {
		time.Sleep(rollPoll)
		ensembles, err = ensembleKind().list(ctx, s, &filters{})
	}
	if err != nil {
		return fmt.Errorf("revision %d is stored, but it is not known to be live: %w", revision, err)
	}
	for _, item := range ensembles {
		ensemble, _ := item.(*registryv1.Ensemble)
		if err := s.waitForRoll(ctx, record.NameOf(ensemble), revision); err != nil {
			return err
		}
	}
	return nil
}

// rollWatch tells the user of each change in a roll once.
type rollWatch struct {
	*session
	name record.Name
	// told counts the steps that were shown as done.
	told         int
	last         *registryv1.RollProgress
	moved, since time.Time
	waitTold     bool
}

// waitForRoll gives up when the timeout passes with no step, and outlasts a restart of the control plane.
func (s *session) waitForRoll(ctx context.Context, name record.Name, revision int64) error {
	defer s.busy("waiting for the roll of " + name.String())()
	w := &rollWatch{session: s, name: name, moved: time.Now()}
	for ; ; time.Sleep(rollPoll) {
		ensemble, err := s.registry.GetEnsemble(ctx, &registryv1.GetEnsembleRequest{Id: name.ID})
		switch progress := ensemble.GetStatus().GetRoll(); {
		case status.Code(err) == codes.Unavailable && time.Since(w.moved) < s.timeout:
			continue
		case err != nil:
			return fmt.Errorf("%s is stored, but it is not known how its roll ends: %w", name, err)
		case ensemble.GetRevision() > revision:
			return fmt.Errorf("%s was changed again, at revision %d, before its roll had ended", name, ensemble.GetRevision())
		default:
			w.show(progress)
		}
		switch state := w.last.GetState(); {
		case state == registryv1.RollProgress_STATE_SETTLED:
			s.note("%s: every member serves as the record says", name)
			return nil
		case state == registryv1.RollProgress_STATE_FAILED:
			return fmt.Errorf("%s is stored, but its roll has stopped: %s\napply a record without the cause, or remove the cause and run \"rattan retry ensemble %s\"",
				name, w.last.GetMessage(), name.ID)
		case state == registryv1.RollProgress_STATE_UNATTENDED && !s.hasAgents(ctx, name):
			s.note("%s: no agent is connected, so no member runs yet", name)
			return nil
		case time.Since(w.moved) > s.timeout:
			return fmt.Errorf("%s is stored, but its roll has taken no step in %s, and goes on when it can: %s",
				name, s.timeout, cmp.Or(w.last.GetMessage(), w.last.GetCurrent(), "an agent has not answered"))
		}
	}
}

func (w *rollWatch) show(progress *registryv1.RollProgress) {
	done := progress.GetDone()
	total := len(done) + len(progress.GetRemaining())
	if progress.GetCurrent() != "" {
		done, total = append(slices.Clip(done), progress.GetCurrent()), total+1
	}
	// What an earlier run has shown is not news, and a step that failed is taken again.
	if w.last == nil && !hasSteps(progress) || w.told > len(done) {
		w.told = len(done)
	}
	for ; w.told < len(done); w.told++ {
		w.note("%s: step %d of %d: %s", w.name, w.told+1, total, done[w.told])
		w.moved = time.Now()
	}
	if progress.GetMessage() != w.last.GetMessage() {
		w.since, w.waitTold = time.Now(), false
	}
	if w.last = progress; progress.GetState() == registryv1.RollProgress_STATE_WAITING && !w.waitTold && time.Since(w.since) > quietWait {
		w.note("%s: waiting: %s", w.name, progress.GetMessage())
		w.waitTold = true
	}
}

func hasSteps(roll *registryv1.RollProgress) bool {
	return roll.GetCurrent() != "" || len(roll.GetRemaining()) > 0
}

// noteUnfinishedRoll keeps the files of a roll's present step from being taken for those of the record.
func (s *session) noteUnfinishedRoll(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, glance)
	defer cancel()
	ensemble, _ := s.registry.GetEnsemble(ctx, &registryv1.GetEnsembleRequest{Id: id}) // The files are of use in an outage too.
	roll := ensemble.GetStatus().GetRoll()
	if roll.GetState() != registryv1.RollProgress_STATE_UNATTENDED && hasSteps(roll) {
		s.note("%s: these files may lack some of the record, as its roll has not ended (%s); see \"rattan status\"", record.NameOf(ensemble), rollCell(roll))
	}
}

// hasAgents asks the renderer, which knows of an agent before the registry has its first report.
func (s *session) hasAgents(ctx context.Context, name record.Name) bool {
	page, err := s.renderer.ListAgents(ctx, &rendererv1.ListAgentsRequest{Target: name.String()})
	return err != nil || slices.ContainsFunc(page.GetAgents(), roster.Connected)
}
