package fleet

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/roster"
	"github.com/rattan-dev/rattan/internal/section"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
	"github.com/rattan-dev/rattan/services/renderer/internal/journey"
)

const (
	heartbeatInterval = 10 * time.Second
	// answerDeadline is far above a check and a reload at any size that HAProxy can run.
	answerDeadline = 3 * time.Minute
)

var (
	errReplaced = status.Error(codes.Aborted, "another stream took this agent's id; give each agent of a target its own")
	errSilent   = status.Error(codes.DeadlineExceeded, "the agent did not answer an update")
	errAged     = status.Error(codes.Unavailable, "the stream has reached its greatest age; connect again, to any renderer")
	errProtocol = status.Error(codes.InvalidArgument, "the first message must be a hello, and every later one a report")
)

// Stream is an agent's end of Subscribe.
type Stream = grpc.BidiStreamingServer[rendererv1.SubscribeRequest, rendererv1.SubscribeResponse]

// session is one agent's stream, and after that has ended the last that was known of the agent.
type session struct {
	hello             *rendererv1.Hello
	renderer, address string
	connectTime       time.Time
	end               context.CancelCauseFunc
	reported          chan struct{}
	journey           *journey.Agent

	// Guarded by Fleet.mu.
	report         *rendererv1.Report
	reportTime     time.Time
	sent           *rendererv1.Version // the last that the agent was sent, or came with
	updates, bytes int64
	forget         *time.Timer            // set once the stream has ended
	moving         *timestamppb.Timestamp // when it ended, while the agent is expected back
}

func (s *session) key() string { return roster.Key(s.hello.GetTarget(), s.hello.GetAgentId()) }

// scrub masks the credentials of both forms of the agent's files, since it may have run either.
func (s *session) scrub(state *feed.State, message string) string {
	return state.Scrub(feed.Stable(s.hello.GetTarget()), state.Scrub(s.hello.GetTarget(), message))
}

func (s *session) identity() (target, id string) { return s.hello.GetTarget(), s.hello.GetAgentId() }

// Serve runs an agent's stream until it or ctx ends. Errors are gRPC errors.
func (f *Fleet) Serve(ctx context.Context, stream Stream) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if first.GetHello() == nil {
		return errProtocol
	}
	if err := auth.CheckTarget(ctx, first.GetHello().GetTarget()); err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	s := &session{
		hello: first.GetHello(), report: cmp.Or(first.GetHello().GetReport(), &rendererv1.Report{}), sent: first.GetHello().GetReport().GetReceived(),
		renderer: f.id, connectTime: time.Now(), reportTime: time.Now(), end: end, reported: make(chan struct{}, 1),
	}
	s.report.Sequence, s.report.Rejection = 0, s.scrub(f.feed.State(), s.report.GetRejection())
	if from, ok := peer.FromContext(stream.Context()); ok {
		s.address = from.Addr.String()
	}
	log := f.log.With("agent", s.hello.GetAgentId(), "target", s.hello.GetTarget())
	log.Info("agent connected", "address", s.address)
	s.journey = f.Journeys.Follow(s.hello, f.feed.State().Targets[s.hello.GetTarget()] != nil)
	defer s.journey.Close()
	f.join(s)

	// Only returning from here unblocks a Send or a Recv, so neither may run in this goroutine.
	go func() { end(f.receive(s, stream)) }()
	go func() { end(f.send(ctx, s, stream)) }()
	<-ctx.Done()
	err = context.Cause(ctx)
	f.leave(s, errors.Is(err, errAged) || errors.Is(err, io.EOF))
	log.Info("agent disconnected", "cause", err)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (f *Fleet) receive(s *session, stream Stream) error {
	for rejection := ""; ; {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		report := request.GetReport()
		if report == nil {
			return errProtocol
		}
		report.Rejection = s.scrub(f.feed.State(), report.GetRejection())
		if report.GetRejection() != "" && report.GetRejection() != rejection {
			f.log.Warn("an agent rejected its files", "agent", s.hello.GetAgentId(), "target", s.hello.GetTarget(), "rejection", report.GetRejection())
		}
		rejection = report.GetRejection()
		s.journey.Report(report)
		f.update(func() { s.report, s.reportTime = report, time.Now() })
		select {
		case s.reported <- struct{}{}:
		default:
		}
	}
}

// send keeps one update in flight. However slow the agent, nothing queues up for it: the next
// update is made from the newest version when the last has been answered.
func (f *Fleet) send(ctx context.Context, s *session, stream Stream) error {
	heartbeat := time.NewTicker(heartbeatInterval)
	defer heartbeat.Stop()
	deadline := time.AfterFunc(answerDeadline, func() { s.end(errSilent) })
	defer deadline.Stop()
	// The jitter keeps agents that came together from coming back together.
	retirement := time.NewTimer(f.maxStreamAge/2 + rand.N(f.maxStreamAge/2+1)) //nolint:gosec // Nothing is secret.
	defer retirement.Stop()
	aged := false
	var asked []*rendererv1.Question
	for beat, lastReason := true, ""; ; {
		if aged && f.answered(s) {
			return errAged
		}
		next := f.next(s)
		if next.answered {
			deadline.Stop()
		}
		if beat || next.withheld != lastReason {
			message := &rendererv1.Heartbeat{Position: next.position, Withheld: next.withheld}
			if err := stream.Send(&rendererv1.SubscribeResponse{Message: &rendererv1.SubscribeResponse_Heartbeat{Heartbeat: message}}); err != nil {
				return err
			}
			beat, lastReason = false, next.withheld
		}
		if next.update != nil {
			deadline.Reset(answerDeadline)
			if err := f.sendUpdate(s, stream, next.update()); err != nil {
				return err
			}
		}
		open := f.questions.Load()
		if questions := open.about(s.hello.GetTarget()); !sameQuestions(questions, asked) {
			asked = questions
			if err := stream.Send(&rendererv1.SubscribeResponse{Message: &rendererv1.SubscribeResponse_Inspect{Inspect: &rendererv1.Inspect{Questions: asked}}}); err != nil {
				return err
			}
		}
		select {
		case <-open.outdated:
		case <-next.outdated:
		case <-s.reported:
		case <-heartbeat.C:
			beat = true
		case <-retirement.C:
			aged = true
		case <-ctx.Done():
			return nil
		}
	}
}

func (f *Fleet) answered(s *session) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return s.report.GetSequence() >= s.updates
}

// move is what a stream does next.
type move struct {
	position *typesv1.Position
	withheld string
	answered bool                        // no update is in flight
	update   func() []*rendererv1.Update // makes the update to send, if there is one
	outdated chan struct{}               // closed when there may be another move to make
}

// next reads the feed and notes what the agent will be sent in one step, so that no one takes the
// agent for current while an older version is on its way to it.
func (f *Fleet) next(s *session) move {
	f.mu.Lock()
	defer f.mu.Unlock()
	state := f.feed.State()
	m := move{position: state.Position, withheld: s.withheld(state, s.sent), answered: s.report.GetSequence() >= s.updates}
	switch version := s.desired(state); {
	case !m.answered:
	case m.withheld != "":
		m.outdated = state.Outdated
	// The same files are sent from a new store or epoch, as an empty update, for the agent to note where they are from.
	case version.Digest == s.sent.GetDigest() && (section.SameHistory(state.Position, s.sent.GetPosition()) || section.Older(state.Position, s.sent.GetPosition())):
		m.outdated = version.Outdated
		s.journey.Current(state.PositionOf(s.target(state)))
	default:
		from, to, sequence := s.sent.GetDigest(), &rendererv1.Version{Digest: version.Digest, Position: state.PositionOf(s.target(state))}, s.updates+1
		s.sent, s.updates = to, sequence
		m.update = func() []*rendererv1.Update {
			return s.journey.Send(s.target(state), updateParts(sequence, to, version.Since(from)))
		}
	}
	return m
}

func (f *Fleet) sendUpdate(s *session, stream Stream, parts []*rendererv1.Update) error {
	size := 0
	for _, part := range parts {
		size += proto.Size(part)
	}
	f.mu.Lock()
	s.bytes += int64(size)
	f.mu.Unlock()
	for _, part := range parts {
		if err := stream.Send(&rendererv1.SubscribeResponse{Message: &rendererv1.SubscribeResponse_Update{Update: part}}); err != nil {
			return err
		}
	}
	return nil
}
