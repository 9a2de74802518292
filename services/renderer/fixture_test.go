package renderer_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/internal/section"
	"github.com/rattan-dev/rattan/internal/serving/servingtest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/registry"
	"github.com/rattan-dev/rattan/services/renderer"
	"github.com/rattan-dev/rattan/services/validator"
)

const (
	defaultGroup = `{kind: ProxyGroup, id: default, listeners: [{name: http, bind: "127.0.0.1:8080"}], defaultAcl: {hosts: ["{{.Name}}.test"]}}`
	shop         = `{kind: App, id: /shop}`
)

// link is a connection to a real service that can be cut, and that counts the sections it carries.
type link struct {
	grpc.ClientConnInterface
	down     atomic.Bool
	sections atomic.Int64
	// Calls wait while gate is locked.
	gate sync.RWMutex
	// watched is the last revision that a watch has received.
	watched atomic.Int64
}

func (l *link) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	if l.down.Load() {
		return status.Error(codes.Unavailable, "cut")
	}
	l.gate.RLock()
	defer l.gate.RUnlock()
	if r, ok := request.(*validatorv1.ValidateSectionsRequest); ok {
		l.sections.Add(int64(len(r.GetSections())))
	}
	return l.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
}

func (l *link) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	if l.down.Load() {
		return nil, status.Error(codes.Unavailable, "cut")
	}
	stream, err := l.ClientConnInterface.NewStream(ctx, desc, method, options...)
	if err != nil {
		return nil, err
	}
	return linkStream{stream, l}, nil
}

type linkStream struct {
	grpc.ClientStream
	link *link
}

func (s linkStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if part, ok := message.(*registryv1.WatchResponse); ok && part.GetComplete() {
		s.link.watched.Store(part.GetPosition().GetRevision())
	}
	return err
}

// plane is a real registry and validator, to which renderers are added.
type plane struct {
	registrytest.Client
	t                   *testing.T
	registry, validator *link
}

func startPlane(t *testing.T, manifests ...string) *plane {
	quiet := slog.New(slog.DiscardHandler)
	validatorConn, _ := servingtest.Start(t, registrytest.Must(validator.New(validator.Config{Log: quiet}))(t))
	registryConn, _ := servingtest.Start(t, registrytest.Must(registry.New(registry.Config{DataDir: t.TempDir(), Log: quiet}, validatorConn))(t))
	p := &plane{
		Client: registrytest.NewClient(t, registryConn), t: t,
		registry: &link{ClientConnInterface: registryConn}, validator: &link{ClientConnInterface: validatorConn},
	}
	p.Put(manifests...)
	return p
}

type replica struct {
	rendererv1.RendererServiceClient
	t    *testing.T
	conn *grpc.ClientConn
	stop func()
	// sever cuts it off from the registry for good, with no last word.
	sever func()
}

// severable is a connection whose streams end with a context.
type severable struct {
	grpc.ClientConnInterface
	whole context.Context
}

func (s severable) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	if s.whole.Err() != nil {
		return nil, status.Error(codes.Unavailable, "severed")
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(s.whole, cancel)
	return s.ClientConnInterface.NewStream(ctx, desc, method, options...)
}

func (p *plane) startRenderer() *replica {
	whole, sever := context.WithCancel(context.Background())
	p.t.Cleanup(sever)
	conn, stop := servingtest.Start(p.t, renderer.New(renderer.Config{Log: slog.New(slog.DiscardHandler)}, severable{p.registry, whole}, p.validator))
	return &replica{RendererServiceClient: rendererv1.NewRendererServiceClient(conn), t: p.t, conn: conn, stop: stop, sever: sever}
}

// files returns a group's files, with the digest under ""; nil if the group does not exist.
func (r *replica) files(group string) map[string]string {
	r.t.Helper()
	stream := registrytest.Must(r.RenderGroup(r.t.Context(), &rendererv1.RenderGroupRequest{Id: group}, grpc.MaxCallRecvMsgSize(4<<20)))(r.t)
	files := map[string]string{}
	for {
		part, err := stream.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return files
		case status.Code(err) == codes.NotFound:
			return nil
		case err != nil:
			r.t.Fatal(err)
		}
		files[part.GetFile()] += part.GetText()
		files[""] = part.GetDigest()
	}
}

func (r *replica) agents() *rendererv1.ListAgentsResponse {
	r.t.Helper()
	return registrytest.Must(r.ListAgents(r.t.Context(), &rendererv1.ListAgentsRequest{}))(r.t)
}

func (r *replica) awaitAgent(id string, state rendererv1.Agent_State) (found *rendererv1.Agent) {
	r.t.Helper()
	registrytest.Eventually(r.t, id+" to be "+state.String(), func() bool {
		for _, agent := range r.agents().GetAgents() {
			if agent.GetId() == id && agent.GetState() == state {
				found = agent
			}
		}
		return found != nil
	})
	return found
}

// subscriber speaks the stream one step at a time, as no real agent can be made to.
type subscriber struct {
	t        *testing.T
	stream   grpc.BidiStreamingClient[rendererv1.SubscribeRequest, rendererv1.SubscribeResponse]
	close    context.CancelFunc
	sections section.Set
	report   *rendererv1.Report
}

func (r *replica) subscribe(id string, has *rendererv1.Version) *subscriber {
	s := &subscriber{t: r.t, report: &rendererv1.Report{Received: has, Live: has}}
	s.connect(r, id)
	return s
}

func (s *subscriber) connect(r *replica, id string) {
	ctx, cancel := context.WithCancel(s.t.Context())
	s.stream, s.close = registrytest.Must(r.Subscribe(ctx, grpc.MaxCallRecvMsgSize(4<<20)))(s.t), cancel
	hello := &rendererv1.Hello{AgentId: id, Target: "groups/default", Report: s.report}
	registrytest.Must(0, s.stream.Send(&rendererv1.SubscribeRequest{Message: &rendererv1.SubscribeRequest_Hello{Hello: hello}}))(s.t)
}

// receive takes in the next update, and returns the keys in it. A snapshot's start with "snapshot".
func (s *subscriber) receive() (keys []string) {
	s.t.Helper()
	var sections []*typesv1.Section
	for {
		part := registrytest.Must(s.stream.Recv())(s.t).GetUpdate()
		for _, key := range part.GetRemovedKeys() {
			s.sections.Delete(key)
			keys = append(keys, "-"+key)
		}
		for _, piece := range part.GetSections() {
			if last := len(sections) - 1; last >= 0 && sections[last].GetKey() == piece.GetKey() {
				piece.Text, sections = sections[last].GetText()+piece.GetText(), sections[:last]
			}
			sections = append(sections, piece)
		}
		if !part.GetComplete() {
			continue
		}
		if part.GetSnapshot() {
			s.sections, keys = section.Set{}, []string{"snapshot"}
		}
		for _, whole := range sections {
			s.sections.Put(whole)
			keys = append(keys, whole.GetKey())
		}
		if got := s.sections.Digest().String(); got != part.GetVersion().GetDigest() {
			s.t.Fatalf("after %v the digest is %s, not %s", keys, got, part.GetVersion().GetDigest())
		}
		s.report = &rendererv1.Report{Sequence: part.GetSequence(), Received: part.GetVersion(), Live: s.report.GetLive()}
		return keys
	}
}

// answer reports the received version as live, or as rejected if there is a reason.
func (s *subscriber) answer(rejection string) {
	s.t.Helper()
	s.report = &rendererv1.Report{Sequence: s.report.GetSequence(), Received: s.report.GetReceived(), Live: s.report.GetLive(), Rejection: rejection}
	if rejection == "" {
		s.report.Live = s.report.GetReceived()
	}
	registrytest.Must(0, s.stream.Send(&rendererv1.SubscribeRequest{Message: &rendererv1.SubscribeRequest_Report{Report: s.report}}))(s.t)
}

func (s *subscriber) take() []string {
	s.t.Helper()
	defer s.answer("")
	return s.receive()
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.3000s", part, text)
		}
	}
}
