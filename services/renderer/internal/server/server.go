// Package server is the renderer's gRPC surface.
package server

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/paging"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/serving"
	"github.com/rattan-dev/rattan/internal/zoomember"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/explain"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
	"github.com/rattan-dev/rattan/services/renderer/internal/fleet"
)

const (
	defaultWait = time.Minute
	// catchUp is how long RenderGroup waits for the writes before it.
	catchUp = 15 * time.Second
	// registryPatience leaves time to fail over from a registry that hangs.
	registryPatience = 4 * time.Second
)

var errStopping = status.Error(codes.Unavailable, "the renderer is stopping")

// Server implements RendererService.
type Server struct {
	rendererv1.UnimplementedRendererServiceServer

	Registry registryv1.RegistryServiceClient
	Outputs  validatorv1.OutputServiceClient
	Feed     *feed.Feed
	Fleet    *fleet.Fleet
	// Previewing has a place for each preview that may run at once.
	Previewing chan struct{}
	// Running ends when the renderer stops, and with it every stream and wait.
	Running context.Context
}

func (s *Server) whileRunning(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(s.Running, func() { cancel(errStopping) })
	return ctx, func() {
		unhook()
		cancel(nil)
	}
}

// Subscribe implements RendererService.
func (s *Server) Subscribe(stream fleet.Stream) error {
	ctx, done := s.whileRunning(stream.Context())
	defer done()
	return s.Fleet.Serve(ctx, stream)
}

// RenderGroup implements RendererService.
func (s *Server) RenderGroup(request *rendererv1.RenderGroupRequest, stream grpc.ServerStreamingServer[rendererv1.RenderGroupResponse]) error {
	name := record.Groups.Name(request.GetId()).String()
	state, version, err := s.rendered(stream.Context(), name)
	if err != nil {
		return err
	}
	stage := rendererv1.Stage_STAGE_UNSPECIFIED
	if state.Staged(name) {
		if stage = rendererv1.Stage_STAGE_CANARY; request.GetStable() {
			stage, name = rendererv1.Stage_STAGE_STABLE, feed.Stable(name)
			version = state.Targets[name]
		}
	}
	files := version.Sections.ShownFiles()
	if version.Shown != nil {
		files[haproxycfg.ConfigFile] = version.Shown.Text
	}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		for text := range serving.CutText(files[file]) {
			if err := stream.Send(&rendererv1.RenderGroupResponse{File: file, Text: text, Position: state.PositionOf(name), Digest: version.Digest, Stage: stage}); err != nil {
				return err
			}
		}
	}
	return nil
}

// RenderEnsemble implements RendererService.
func (s *Server) RenderEnsemble(request *rendererv1.RenderEnsembleRequest, stream grpc.ServerStreamingServer[rendererv1.RenderEnsembleResponse]) error {
	state, version, err := s.rendered(stream.Context(), record.Ensembles.Name(request.GetId()).String())
	if err != nil {
		return err
	}
	files := zoomember.Shown(version.Sections)
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if err := stream.Send(&rendererv1.RenderEnsembleResponse{File: file, Text: files[file], Position: state.Position, Digest: version.Digest}); err != nil {
			return err
		}
	}
	return nil
}

// rendered returns the files that a target's agents are sent.
func (s *Server) rendered(ctx context.Context, name string) (*feed.State, *feed.Version, error) {
	state, err := s.current(ctx, func(target string) bool { return target == name })
	if err != nil {
		return nil, nil, err
	}
	version := state.Targets[name]
	if version == nil {
		return nil, nil, status.Errorf(codes.NotFound, "%.300s does not exist", name)
	}
	if version.Withheld != "" {
		return nil, nil, status.Error(codes.FailedPrecondition, version.Withheld)
	}
	return state, version, nil
}

// current returns a state in which the targets that matter have every write that the registry has answered.
func (s *Server) current(ctx context.Context, matters func(target string) bool) (*feed.State, error) {
	ctx, done := s.whileRunning(ctx)
	defer done()
	ctx, cancel := context.WithTimeout(ctx, catchUp)
	defer cancel()
	store, err := s.Registry.GetStore(ctx, &registryv1.GetStoreRequest{})
	if err != nil {
		// In an outage, what the proxies were last sent is just what an operator needs to see.
		if state := s.Feed.State(); state.Position != nil {
			return state, nil
		}
		return nil, status.Errorf(codes.Unavailable, "the registry cannot be read: %s", status.Convert(err).Message())
	}
	state, err := s.Feed.Await(ctx, store.GetPosition(), matters)
	if err != nil {
		return nil, status.Errorf(codes.Unavailable, "revision %d is not rendered yet. %s", store.GetPosition().GetRevision(), state.Stalled)
	}
	return state, nil
}

// ListAgents implements RendererService.
func (s *Server) ListAgents(_ context.Context, request *rendererv1.ListAgentsRequest) (*rendererv1.ListAgentsResponse, error) {
	state := s.Feed.State()
	page, next, err := paging.Page(request, func(from string) iter.Seq2[string, *rendererv1.Agent] {
		return s.Fleet.Agents(state, request.GetTarget(), from)
	})
	response := &rendererv1.ListAgentsResponse{Agents: page, NextPageToken: next, Position: state.Position, Stalled: state.Stalled}
	response.Renderers, response.Incomplete = s.Fleet.Renderers(state)
	return response, err
}

// WaitForAgents implements RendererService.
func (s *Server) WaitForAgents(ctx context.Context, request *rendererv1.WaitForAgentsRequest) (*rendererv1.WaitForAgentsResponse, error) {
	timeout := defaultWait
	if request.GetTimeout() != nil {
		timeout = request.GetTimeout().AsDuration()
	}
	ctx, done := s.whileRunning(ctx)
	defer done()
	at := s.locate(ctx, request.GetRevision())
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response := s.Fleet.Wait(ctx, at)
	// Stopping disconnects every agent, which must not pass for their answers.
	if s.Running.Err() != nil {
		return nil, errStopping
	}
	return response, nil
}

// locate places a revision in the registry's store and epoch. The renderer may still be on others,
// where that revision was something else. Without a registry, its own are all there is to go by.
func (s *Server) locate(ctx context.Context, revision int64) *typesv1.Position {
	ctx, cancel := context.WithTimeout(ctx, registryPatience)
	defer cancel()
	store, _ := s.Registry.GetStore(ctx, &registryv1.GetStoreRequest{})
	return &typesv1.Position{StoreId: store.GetPosition().GetStoreId(), Epoch: store.GetPosition().GetEpoch(), Revision: revision}
}

// Explain implements RendererService.
func (s *Server) Explain(ctx context.Context, request *rendererv1.ExplainRequest) (*rendererv1.ExplainResponse, error) {
	only := record.Groups.Name(request.GetGroup()).String()
	state, err := s.current(ctx, func(target string) bool { return request.GetGroup() == "" || target == only })
	if err != nil {
		return nil, err
	}
	return explain.Explain(ctx, request, state, s.Fleet, s.Registry)
}
