package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/roster"
	"github.com/rattan-dev/rattan/internal/section"
	fleetv1 "github.com/rattan-dev/rattan/proto/rattan/fleet/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
)

const (
	// A change after a quiet time is shared at once. The pause that follows grows with the roster,
	// so sharing costs the same however many agents there are and however often they report.
	sharePause         = 25 * time.Millisecond
	sharePausePerAgent = 250 * time.Microsecond
	shareRetry         = 200 * time.Millisecond
	// lagBeats is how long a renderer may take over a revision before it counts as lagging.
	lagBeats = 3
	// Past maxRosterBytes, further agents are shared with no findings and a short message.
	maxRosterBytes = 4 << 20
	briefMessage   = 200
)

var errRegistrySilent = errors.New("it has gone silent")

type shareStream = grpc.BidiStreamingClient[fleetv1.ShareAgentsRequest, fleetv1.ShareAgentsResponse]

// Share tells a registry of this renderer's agents, and learns of all others, until ctx ends.
func (f *Fleet) Share(ctx context.Context, registry fleetv1.FleetServiceClient) {
	for {
		err := f.share(ctx, registry)
		f.others.SetIncomplete("the registry, through which renderers hear of each other, cannot be reached: " + status.Convert(err).Message())
		for _, r := range f.others.View().Rosters {
			f.others.Lose(r)
		}
		select {
		case <-time.After(shareRetry):
		case <-ctx.Done():
			return
		}
	}
}

func (f *Fleet) share(ctx context.Context, registry fleetv1.FleetServiceClient) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	watchdog := time.AfterFunc(roster.Silence, func() { end(errRegistrySilent) })
	defer watchdog.Stop()
	stream, err := registry.ShareAgents(ctx)
	if err != nil {
		return err
	}
	sending := make(chan struct{})
	go func() {
		defer close(sending)
		f.sendRosters(ctx, stream)
	}()
	defer func() {
		end(nil)
		<-sending
	}()
	for heard := []*typesv1.Position{}; ; {
		response, err := stream.Recv()
		if errors.Is(context.Cause(ctx), errRegistrySilent) {
			return errRegistrySilent
		} else if err != nil {
			return err
		}
		watchdog.Reset(roster.Silence)
		if response.GetRoster() != nil {
			f.others.Put(response.GetRoster())
			f.mu.Lock()
			f.gatherQuestions()
			f.mu.Unlock()
			continue
		}
		f.others.SetIncomplete(response.GetIncomplete())
		if heard = append(heard, response.GetPosition()); len(heard) > lagBeats {
			f.owed.Store(heard[0])
			heard = heard[1:]
		}
	}
}

// Trouble says why agents would be better off with another renderer, if they would.
func (f *Fleet) Trouble() error {
	state, owed := f.feed.State(), f.owed.Load()
	switch incomplete := f.others.View().Incomplete; {
	case state.Stalled != "":
		return errors.New(state.Stalled)
	case incomplete != "":
		return errors.New(incomplete)
	case section.Older(state.Position, owed):
		return fmt.Errorf("it has rendered revision %d, and the registry had %d some seconds ago", state.Position.GetRevision(), owed.GetRevision())
	}
	return nil
}

// sendRosters ends at the first error, whose cause Recv returns.
func (f *Fleet) sendRosters(ctx context.Context, stream shareStream) {
	beat := time.NewTicker(roster.Beat)
	defer beat.Stop()
	var resting <-chan time.Time
	var changed, outdated <-chan struct{}
	for due := true; ; {
		if due && resting == nil {
			var r *fleetv1.Roster
			r, changed, outdated = f.roster()
			if stream.Send(&fleetv1.ShareAgentsRequest{Roster: r}) != nil {
				return
			}
			due, resting = false, time.After(sharePause+time.Duration(len(r.GetAgents()))*sharePausePerAgent)
		}
		select {
		case <-changed:
			due, changed, outdated = true, nil, nil
		case <-outdated:
			due, changed, outdated = true, nil, nil
		case <-resting:
			resting = nil
		case <-beat.C:
			if stream.Send(&fleetv1.ShareAgentsRequest{}) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// roster also returns two channels, of which one is closed when it no longer holds.
func (f *Fleet) roster() (r *fleetv1.Roster, changed, outdated <-chan struct{}) {
	// Agents are described from copies, so that no update waits for this.
	f.mu.Lock()
	state, changed, asking := f.feed.State(), f.changed, f.asking
	sessions := make([]session, 0, len(f.sessions))
	for _, s := range f.sessions {
		sessions = append(sessions, *s)
	}
	f.mu.Unlock()

	r = &fleetv1.Roster{Renderer: f.describe(state), Sequence: f.sequence.Add(1), Questions: asking}
	size := 0
	for i := range sessions {
		report := sessions[i].share(state)
		if size += proto.Size(report); size > maxRosterBytes {
			report.Agent.Findings, report.Agent.Message = nil, fmt.Sprintf("%.*s", briefMessage, report.GetAgent().GetMessage())
			report.Report.Inspections, report.Report.Rejection = nil, fmt.Sprintf("%.*s", briefMessage, report.GetReport().GetRejection())
		}
		r.Agents = append(r.Agents, report)
	}
	return r, changed, state.Outdated
}

func (f *Fleet) describe(state *feed.State) *rendererv1.Renderer {
	return &rendererv1.Renderer{Id: f.id, Position: state.Position, Stalled: state.Stalled}
}

func (s *session) share(state *feed.State) *fleetv1.AgentReport {
	shared := &fleetv1.AgentReport{Agent: s.describe(state), Report: record.Without(s.report, "findings"), UnknownTime: s.moving}
	answered := s.report.GetLive()
	if s.report.GetRejection() != "" {
		answered = s.report.GetReceived()
	}
	shared.Answered = answered.GetPosition()
	desired := shared.GetAgent().GetDesiredDigest()
	if desired != "" && answered.GetDigest() == desired && s.sent.GetDigest() == desired && s.withheld(state, answered) == "" {
		shared.Answered = state.PositionOf(s.target(state))
	}
	return shared
}
