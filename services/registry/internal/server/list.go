package server

import (
	"context"
	"iter"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/credential"
	"github.com/rattan-dev/rattan/internal/paging"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/describe"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

type listRequest interface {
	paging.Request
	GetIdPrefix() string
	GetWithFindings() bool
}

// listing is one List call.
type listing[M state.Resource] struct {
	kind    record.Kind
	request listRequest
	// only, if set, yields the few records that can match, so that the others are not looked at.
	only    iter.Seq[M]
	matches func(M) bool
}

func (l listing[M]) page(s *Server, in *state.State) ([]M, string, error) {
	prefix := l.kind.Name(l.request.GetIdPrefix()).ID
	return paging.Page(l.request, func(start string) iter.Seq2[string, M] {
		return func(yield func(string, M) bool) {
			for m := range l.candidates(in, max(start, prefix)) {
				if !strings.HasPrefix(m.GetId(), prefix) {
					return
				}
				wanted := l.matches(m) && (!l.request.GetWithFindings() || s.hasFindings(in, m))
				if wanted && !yield(m.GetId(), show[M](s, in, m)) {
					return
				}
			}
		}
	})
}

func (s *Server) hasFindings(in *state.State, m record.Message) bool {
	if ensemble, ok := m.(*registryv1.Ensemble); ok {
		return len(s.Rolls.Status(in, ensemble.GetId()).GetFindings()) > 0
	}
	if group, ok := m.(*registryv1.ProxyGroup); ok {
		return len(show[*registryv1.ProxyGroup](s, in, group).GetStatus().GetFindings()) > 0
	}
	return len(describe.Findings(in, m)) > 0
}

func (l listing[M]) candidates(in *state.State, from string) iter.Seq[M] {
	return func(yield func(M) bool) {
		if l.only != nil {
			l.only(func(m M) bool { return m.GetId() < from || yield(m) })
			return
		}
		for m := range in.From(l.kind, from) {
			if typed, _ := m.(M); !yield(typed) {
				return
			}
		}
	}
}

// passes reports whether a value gets through a filter, which is off while it is zero.
func passes[T comparable](filter, value T) bool {
	var off T
	return filter == off || filter == value
}

// filterGroup returns the group that a filter names, or nil if it is off.
func filterGroup(in *state.State, id string) (*registryv1.ProxyGroup, error) {
	group := in.Group(id)
	if id != "" && group == nil {
		return nil, notFound(record.Groups.Name(id))
	}
	return group, nil
}

// ListApps implements RegistryService.
func (s *Server) ListApps(_ context.Context, r *registryv1.ListAppsRequest) (*registryv1.ListAppsResponse, error) {
	in := s.Engine.View().State
	group, err := filterGroup(in, r.GetGroup())
	if err != nil {
		return nil, err
	}
	text := newSearch(r.GetSearch())
	page, next, err := listing[*registryv1.App]{kind: record.Apps, request: r, matches: func(app *registryv1.App) bool {
		return passes(r.GetSource(), app.GetSource()) && routing.Serves(group, app.GetId(), app) && hasLabels(app, r.GetLabels()) && text.findsApp(in, app)
	}}.page(s, in)
	return &registryv1.ListAppsResponse{Apps: page, NextPageToken: next, Revision: int64(in.Head.Revision)}, err
}

func hasLabels(app *registryv1.App, filters []string) bool {
	for _, filter := range filters {
		key, want, byValue := strings.Cut(filter, "=")
		if value, ok := app.GetLabels()[key]; !ok || byValue && (value != want || credential.Looks(key, value)) {
			return false
		}
	}
	return true
}

// ListTasks implements RegistryService.
func (s *Server) ListTasks(_ context.Context, r *registryv1.ListTasksRequest) (*registryv1.ListTasksResponse, error) {
	in := s.Engine.View().State
	l := listing[*registryv1.Task]{kind: record.Tasks, request: r, matches: func(task *registryv1.Task) bool {
		return passes(r.GetSource(), task.GetSource()) && passes(r.GetState(), task.GetState())
	}}
	if r.GetApp() != "" {
		l.only = in.TasksOf(record.AppID(r.GetApp()))
	}
	page, next, err := l.page(s, in)
	return &registryv1.ListTasksResponse{Tasks: page, NextPageToken: next, Revision: int64(in.Head.Revision)}, err
}

// ListAcls implements RegistryService.
func (s *Server) ListAcls(_ context.Context, r *registryv1.ListAclsRequest) (*registryv1.ListAclsResponse, error) {
	in := s.Engine.View().State
	group, err := filterGroup(in, r.GetGroup())
	if err != nil {
		return nil, err
	}
	text := newSearch(r.GetSearch())
	l := listing[*registryv1.Acl]{kind: record.Acls, request: r, matches: func(acl *registryv1.Acl) bool {
		if r.GetHost() != "" {
			if hosts, _ := routing.Match(acl); !slices.Contains(hosts, routing.NormalHost(r.GetHost())) {
				return false
			}
		}
		return passes(r.GetOrigin(), acl.GetOrigin()) && (group == nil || len(in.Listeners(group, acl)) > 0) && text.findsAcl(acl)
	}}
	switch {
	case r.GetApp() != "" && len(r.GetApps()) > 0:
		return nil, status.Error(codes.InvalidArgument, "give app or apps, not both")
	case r.GetApp() != "":
		l.only = in.AclsOf(record.AppID(r.GetApp()))
	case len(r.GetApps()) > 0:
		l.only = aclsOfAny(in, r.GetApps())
	}
	page, next, err := l.page(s, in)
	return &registryv1.ListAclsResponse{Acls: page, NextPageToken: next, Revision: int64(in.Head.Revision)}, err
}

// ListProxyGroups implements RegistryService.
func (s *Server) ListProxyGroups(_ context.Context, r *registryv1.ListProxyGroupsRequest) (*registryv1.ListProxyGroupsResponse, error) {
	in := s.Engine.View().State
	all := func(*registryv1.ProxyGroup) bool { return true }
	page, next, err := listing[*registryv1.ProxyGroup]{kind: record.Groups, request: r, matches: all}.page(s, in)
	return &registryv1.ListProxyGroupsResponse{Groups: page, NextPageToken: next, Revision: int64(in.Head.Revision)}, err
}
