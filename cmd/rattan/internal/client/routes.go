package client

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

func routeKind() kind {
	return kind{
		collection: "routes",
		filters:    []string{"group", "app"},
		heading:    []string{"GROUP", "FRONTEND", "MATCH", "BACKEND", "APP", "ORIGIN", "ACL", "TEMPLATE LINE", "POLICY"},
		page: func(ctx context.Context, s *session, f *filters, token string) ([]proto.Message, string, error) {
			page, err := s.renderer.ListRoutes(ctx, &rendererv1.ListRoutesRequest{PageToken: token, Group: f.group, App: f.app})
			return messages(page.GetRoutes()), page.GetNextPageToken(), err
		},
	}
}

func routeMatch(route *rendererv1.Route) string {
	match, condition := route.GetHost()+route.GetPath(), cut(route.GetCondition())
	switch {
	case match == "" && condition == "":
		match = "all"
	case match == "":
		match = condition
	case condition != "":
		match += " with " + condition
	}
	return match
}

func routeCells(route *rendererv1.Route) []string {
	app := route.GetApp()
	if route.GetWeight() > 0 {
		app = fmt.Sprintf("%s=%d", app, route.GetWeight())
	}
	line := ""
	if route.GetTemplateLine() > 0 {
		line = fmt.Sprint(route.GetTemplateLine())
	}
	return []string{route.GetGroup() + stageNote(route.GetStage()), route.GetFrontend(), routeMatch(route), route.GetBackend(), app, output.Enum(route.GetOrigin()), route.GetAcl(), line, strings.Join(route.GetPolicies(), ",")}
}
