package server

import (
	"context"
	"time"

	"google.golang.org/grpc"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/engine"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// storeWatchPause bounds what a burst of writes costs for each open console.
const storeWatchPause = 100 * time.Millisecond

// GetStore implements RegistryService.
func (s *Server) GetStore(context.Context, *registryv1.GetStoreRequest) (*registryv1.Store, error) {
	return s.describeStore(s.Engine.View().State), nil
}

func (s *Server) describeStore(in *state.State) *registryv1.Store {
	return &registryv1.Store{Position: in.Position(), Records: in.Counts(), Bamboo: s.Services.Path != nil}
}

// WatchStore implements RegistryService.
func (s *Server) WatchStore(_ *registryv1.WatchStoreRequest, stream grpc.ServerStreamingServer[registryv1.Store]) error {
	for {
		view := s.Engine.View()
		if view.Err != nil {
			return toStatus(view.Err)
		}
		if err := stream.Send(s.describeStore(view.State)); err != nil {
			return err
		}
		time.Sleep(storeWatchPause)
		select {
		case <-view.Outdated:
		case <-time.After(quietInterval):
		case <-s.Engine.Stopped():
			return toStatus(engine.ErrStopped)
		case <-stream.Context().Done():
			return toStatus(stream.Context().Err())
		}
	}
}
