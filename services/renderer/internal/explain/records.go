package explain

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/firewall"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/routes"
)

const maxFindings = 100

// records is what the registry knows beyond the files. It remembers the first error, and goes on.
type records struct {
	registry registryv1.RegistryServiceClient
	err      error
	walls    []*firewall.Wall
	// acls name the request's host, or the wildcard over it.
	acls     []*registryv1.Acl
	findings map[record.Name][]*typesv1.Finding
}

func readRecords(ctx context.Context, registry registryv1.RegistryServiceClient, r *request) *records {
	known := &records{registry: registry, findings: map[record.Name][]*typesv1.Finding{}}
	for token, more := "", true; more; more = token != "" {
		page, err := registry.ListFirewalls(ctx, &registryv1.ListFirewallsRequest{PageToken: token})
		for _, fw := range page.GetFirewalls() {
			if fw.GetGroup() != "" {
				known.walls = append(known.walls, firewall.New(fw))
			}
		}
		token, known.err = page.GetNextPageToken(), err
	}
	for _, host := range slices.Compact(routing.HostTiers(r.host())) {
		if host != "" && r.scheme != "tcp" && known.err == nil {
			var page *registryv1.ListAclsResponse
			page, known.err = registry.ListAcls(ctx, &registryv1.ListAclsRequest{Host: host})
			known.acls = append(known.acls, page.GetAcls()...)
		}
	}
	return known
}

func (known *records) findingsOf(ctx context.Context, name record.Name) []*typesv1.Finding {
	found, read := known.findings[name]
	if read || known.err != nil {
		return found
	}
	var err error
	switch name.Kind {
	case record.Acls:
		acl, failure := known.registry.GetAcl(ctx, &registryv1.GetAclRequest{Id: name.ID})
		found, err = acl.GetStatus().GetFindings(), failure
	case record.Apps:
		app, failure := known.registry.GetApp(ctx, &registryv1.GetAppRequest{Id: name.ID})
		found, err = app.GetStatus().GetFindings(), failure
	case record.Certificates:
		certificate, failure := known.registry.GetCertificate(ctx, &registryv1.GetCertificateRequest{Id: name.ID})
		found, err = certificate.GetStatus().GetFindings(), failure
	case record.Groups:
		group, failure := known.registry.GetProxyGroup(ctx, &registryv1.GetProxyGroupRequest{Id: name.ID})
		found, err = group.GetStatus().GetFindings(), failure
	default:
		err = errors.ErrUnsupported
	}
	// The files may be older than the records, as during a rollout.
	if status.Code(err) != codes.NotFound {
		known.err = err
	}
	known.findings[name] = found
	return found
}

// addAbsent lists the ACLs that claim a request, but have no such route in the listener's files.
func (e *explanation) addAbsent(acls []*registryv1.Acl, r *request) {
	for _, acl := range acls {
		claimed := routing.Routes(acl)
		i := slices.IndexFunc(claimed, func(route routing.Route) bool { return covers(route, r) })
		if i < 0 || acl.GetId() == e.GetRoute().GetAcl() || len(e.GetLost()) == maxLost ||
			slices.ContainsFunc(e.GetLost(), func(lost *rendererv1.LostRoute) bool { return lost.GetRoute().GetAcl() == acl.GetId() }) {
			continue
		}
		var reason string
		switch {
		case !slices.Contains(acl.GetStatus().GetGroups(), e.GetGroup()):
			if routing.IsDerived(acl) && !routing.Covers(acl.GetGroups(), e.GetGroup()) {
				continue // Each group has its own.
			}
			reason = "the group does not use it: see its groups and listeners, and the apps that the group serves"
		case !routing.Covers(acl.GetListeners(), e.GetListener()):
			reason = "it is only for the listeners " + some(acl.GetListeners())
		case !slices.Contains(routing.LiveRoutes(acl, e.GetListener()), claimed[i]):
			reason = "it leaves this route to another ACL that claims it too"
		default:
			reason = "this route of it is not in these files: it is held back, or being rolled out"
		}
		e.lose(&rendererv1.Route{
			Group: e.GetGroup(), Origin: routes.Origin(acl.GetOrigin()), Acl: acl.GetId(), Frontend: haproxycfg.FrontendName(e.GetListener()),
			Host: claimed[i].Host, Path: claimed[i].Path, Condition: claimed[i].Expression, App: routing.Apps(acl)[0],
		}, "%s", reason)
		e.concerned = append(e.concerned, record.NameOf(acl))
	}
}

func (e *explanation) addFindings(ctx context.Context, known *records) {
	var names []record.Name
	if acl := e.GetRoute().GetAcl(); acl != "" {
		names = append(names, record.Acls.Name(acl))
	}
	for _, to := range e.GetDestinations() {
		if name := record.Apps.Name(to.GetApp()); to.GetApp() != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, name := range slices.Concat(names, e.concerned, []record.Name{record.Groups.Name(e.GetGroup())}) {
		e.Findings = append(e.Findings, known.findingsOf(ctx, name)...)
	}
	e.Findings = e.GetFindings()[:min(len(e.GetFindings()), maxFindings)]
	if known.err != nil {
		e.doubt("the registry cannot be read, so findings and firewalls are missing: %s", status.Convert(known.err).Message())
	}
}
