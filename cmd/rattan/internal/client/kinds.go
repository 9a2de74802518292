package client

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

// kind is something that get can list. Records can also be deleted.
type kind struct {
	collection string // as in REST; without its last letter, the singular
	alias      string // another singular
	filters    []string
	page       func(ctx context.Context, s *session, f *filters, token string) ([]proto.Message, string, error)
	get        func(ctx context.Context, s *session, id string) (proto.Message, error)
	remove     func(ctx context.Context, s *session, id string, d *deletion) (*registryv1.DeleteResponse, error)
	heading    []string
}

func (k kind) isRecord() bool { return k.remove != nil }

func (k kind) singular() string { return strings.TrimSuffix(k.collection, "s") }

func gettableKinds() []kind { return append(recordKinds(), routeKind(), agentKind(), sourceKind()) }

func recordKinds() []kind {
	return []kind{groupKind(), appKind(), taskKind(), aclKind(), certificateKind(), ensembleKind(), firewallKind()}
}

func findKind(text string, kinds []kind) (kind, error) {
	singular := strings.TrimSuffix(strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(text)), "s")
	i := slices.IndexFunc(kinds, func(k kind) bool { return singular+"s" == k.collection || singular != "" && singular == k.alias })
	if i >= 0 {
		return kinds[i], nil
	}
	var names []string
	for _, k := range kinds {
		names = append(names, k.collection)
	}
	return kind{}, fmt.Errorf("%.64q is not a kind that this command takes; use %s", text, strings.Join(names, ", "))
}

// list follows every page.
func (k kind) list(ctx context.Context, s *session, f *filters) ([]proto.Message, error) {
	var all []proto.Message
	for token := ""; ; {
		page, next, err := k.page(ctx, s, f, token)
		if err != nil {
			return nil, err
		}
		if all, token = append(all, page...), next; token == "" {
			return all, nil
		}
	}
}

func groupKind() kind {
	return kind{
		collection: string(record.Groups), alias: "proxygroup",
		filters: []string{"id-prefix", "with-findings"},
		heading: []string{"GROUP", "LISTENERS", "APPS", "DEFAULT ACL", "SOURCE", "FINDINGS"},
		page: func(ctx context.Context, s *session, f *filters, token string) ([]proto.Message, string, error) {
			page, err := s.registry.ListProxyGroups(ctx, &registryv1.ListProxyGroupsRequest{PageToken: token, IdPrefix: f.idPrefix, WithFindings: f.withFindings})
			return messages(page.GetGroups()), page.GetNextPageToken(), err
		},
		get: func(ctx context.Context, s *session, id string) (proto.Message, error) {
			return s.registry.GetProxyGroup(ctx, &registryv1.GetProxyGroupRequest{Id: id})
		},
		remove: func(ctx context.Context, s *session, id string, d *deletion) (*registryv1.DeleteResponse, error) {
			return s.registry.DeleteProxyGroup(ctx, &registryv1.DeleteProxyGroupRequest{Id: id, Etag: d.etag, ValidateOnly: d.dryRun})
		},
	}
}

func appKind() kind {
	return kind{
		collection: string(record.Apps),
		filters:    []string{"id-prefix", "with-findings", "source", "group", "label"},
		heading:    []string{"APP", "SOURCE", "RUNNING", "PORTS", "ACLS", "FINDINGS"},
		page: func(ctx context.Context, s *session, f *filters, token string) ([]proto.Message, string, error) {
			page, err := s.registry.ListApps(ctx, &registryv1.ListAppsRequest{
				PageToken: token, IdPrefix: record.AppID(f.idPrefix), WithFindings: f.withFindings, Source: f.source, Group: f.group, Labels: f.labels,
			})
			return messages(page.GetApps()), page.GetNextPageToken(), err
		},
		get: func(ctx context.Context, s *session, id string) (proto.Message, error) {
			return s.registry.GetApp(ctx, &registryv1.GetAppRequest{Id: id})
		},
		remove: func(ctx context.Context, s *session, id string, d *deletion) (*registryv1.DeleteResponse, error) {
			return s.registry.DeleteApp(ctx, &registryv1.DeleteAppRequest{Id: id, Etag: d.etag, ValidateOnly: d.dryRun, Force: d.force})
		},
	}
}

func taskKind() kind {
	return kind{
		collection: string(record.Tasks),
		filters:    []string{"id-prefix", "with-findings", "source", "app", "state"},
		heading:    []string{"TASK", "APP", "HOST", "PORTS", "STATE", "WEIGHT", "SOURCE", "FINDINGS"},
		page: func(ctx context.Context, s *session, f *filters, token string) ([]proto.Message, string, error) {
			page, err := s.registry.ListTasks(ctx, &registryv1.ListTasksRequest{
				PageToken: token, IdPrefix: f.idPrefix, WithFindings: f.withFindings, Source: f.source, App: f.app, State: f.state.value,
			})
			return messages(page.GetTasks()), page.GetNextPageToken(), err
		},
		get: func(ctx context.Context, s *session, id string) (proto.Message, error) {
			return s.registry.GetTask(ctx, &registryv1.GetTaskRequest{Id: id})
		},
		remove: func(ctx context.Context, s *session, id string, d *deletion) (*registryv1.DeleteResponse, error) {
			return s.registry.DeleteTask(ctx, &registryv1.DeleteTaskRequest{Id: id, Etag: d.etag, ValidateOnly: d.dryRun, Force: d.force})
		},
	}
}

func aclKind() kind {
	return kind{
		collection: string(record.Acls),
		filters:    []string{"id-prefix", "with-findings", "origin", "app", "group", "host"},
		heading:    []string{"ACL", "ORIGIN", "APP", "PORT", "HOSTS", "PATHS", "EXPRESSION", "GROUPS", "SOURCE", "POLICY", "FINDINGS"},
		page: func(ctx context.Context, s *session, f *filters, token string) ([]proto.Message, string, error) {
			page, err := s.registry.ListAcls(ctx, &registryv1.ListAclsRequest{
				PageToken: token, IdPrefix: f.idPrefix, WithFindings: f.withFindings, Origin: f.origin.value, App: f.app, Group: f.group, Host: f.host,
			})
			return messages(page.GetAcls()), page.GetNextPageToken(), err
		},
		get: func(ctx context.Context, s *session, id string) (proto.Message, error) {
			return s.registry.GetAcl(ctx, &registryv1.GetAclRequest{Id: id})
		},
		remove: func(ctx context.Context, s *session, id string, d *deletion) (*registryv1.DeleteResponse, error) {
			return s.registry.DeleteAcl(ctx, &registryv1.DeleteAclRequest{Id: id, Etag: d.etag, ValidateOnly: d.dryRun})
		},
	}
}

func agentKind() kind {
	return kind{
		collection: "agents",
		filters:    []string{"group"},
		heading:    []string{"AGENT", "TARGET", "STATE", "DESIRED", "LIVE", "RELOADS", "REPAIRS", "PROGRAM", "FINDINGS"},
		page: func(ctx context.Context, s *session, f *filters, token string) ([]proto.Message, string, error) {
			request := &rendererv1.ListAgentsRequest{PageToken: token}
			if f.group != "" {
				request.Target = record.Groups.Name(f.group).String()
			}
			page, err := s.renderer.ListAgents(ctx, request)
			return messages(page.GetAgents()), page.GetNextPageToken(), err
		},
	}
}

func sourceKind() kind {
	return kind{
		collection: "sources",
		heading:    []string{"SOURCE", "STATE", "APPS", "HELD", "LAST READ", "FINDINGS"},
		page: func(ctx context.Context, s *session, _ *filters, _ string) ([]proto.Message, string, error) {
			page, err := s.registry.ListSources(ctx, &registryv1.ListSourcesRequest{})
			return messages(page.GetSources()), "", err
		},
	}
}
