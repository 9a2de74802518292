package server

import (
	"context"
	"iter"
	"maps"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/paging"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/serving"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
	"github.com/rattan-dev/rattan/services/renderer/internal/pipeline"
	"github.com/rattan-dev/rattan/services/renderer/internal/routes"
	"github.com/rattan-dev/rattan/services/renderer/internal/templated"
)

// PreviewTemplate implements RendererService.
func (s *Server) PreviewTemplate(request *rendererv1.PreviewTemplateRequest, stream grpc.ServerStreamingServer[rendererv1.PreviewTemplateResponse]) error {
	if err := record.CheckID(record.Groups, request.GetId()); err != nil {
		return status.Errorf(codes.InvalidArgument, "%q is not a group's id: %v", request.GetId(), err)
	}
	ctx, done := s.whileRunning(stream.Context())
	defer done()
	select {
	case s.Previewing <- struct{}{}:
		defer func() { <-s.Previewing }()
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
	records, err := pipeline.Snapshot(ctx, s.Registry)
	if err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	text, findings, err := templated.Preview(ctx, s.Outputs, records, request.GetId(), request.GetTemplate())
	if err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	for chunk := range serving.MessageChunks(findings) {
		if err := stream.Send(&rendererv1.PreviewTemplateResponse{Findings: chunk, Position: records.Position}); err != nil {
			return err
		}
	}
	for piece := range serving.CutText(text) {
		if err := stream.Send(&rendererv1.PreviewTemplateResponse{Text: piece, Position: records.Position}); err != nil {
			return err
		}
	}
	return nil
}

// ListRoutes implements RendererService.
func (s *Server) ListRoutes(ctx context.Context, request *rendererv1.ListRoutesRequest) (*rendererv1.ListRoutesResponse, error) {
	only, wanted := record.Groups.Name(request.GetGroup()).String(), routeFilter(request)
	asked := func(target string) bool { return request.GetGroup() == "" || target == only }
	state, err := s.current(ctx, asked)
	if err != nil {
		return nil, err
	}
	if request.GetGroup() != "" && state.Targets[only] == nil {
		return nil, status.Errorf(codes.NotFound, "%s does not exist", only)
	}
	page, next, err := paging.Page(request, func(from string) iter.Seq2[string, *rendererv1.Route] {
		return func(yield func(string, *rendererv1.Route) bool) {
			for _, target := range slices.Sorted(maps.Keys(state.Targets)) {
				if !asked(target) || target != feed.Newest(target) || state.Targets[target].Withheld != "" {
					continue
				}
				if request.GetOrigin() == rendererv1.Route_ORIGIN_TEMPLATE && state.Targets[target].Shown == nil {
					continue
				}
				for key, route := range liveRoutes(state, target) {
					if key = target + " " + key; key >= from && wanted(route) && !yield(key, route) {
						return
					}
				}
			}
		}
	})
	return &rendererv1.ListRoutesResponse{Routes: page, NextPageToken: next}, err
}

func routeFilter(request *rendererv1.ListRoutesRequest) func(*rendererv1.Route) bool {
	app, apps, origin := record.AppID(request.GetApp()), map[string]bool{}, request.GetOrigin()
	for _, id := range request.GetApps() {
		apps[record.AppID(id)] = true
	}
	return func(route *rendererv1.Route) bool {
		return (app == "" || route.GetApp() == app) && (len(apps) == 0 || apps[route.GetApp()]) &&
			(origin == rendererv1.Route_ORIGIN_UNSPECIFIED || route.GetOrigin() == origin)
	}
}

func routesOf(target string, version *feed.Version) iter.Seq2[string, *rendererv1.Route] {
	if version.Shown == nil {
		name, _ := record.ParseName(target) // The model made it.
		return routes.OfSections(name.ID, version.Sections)
	}
	return func(yield func(string, *rendererv1.Route) bool) {
		for i, route := range version.Shown.Routes {
			if !yield(routes.Key(i), route) {
				return
			}
		}
	}
}
