package state

import (
	"errors"
	"fmt"

	"github.com/rattan-dev/rattan/internal/credential"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	"github.com/rattan-dev/rattan/internal/tree"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/labels"
)

// Derive returns the ACLs that an app is due in a group, and findings that say why it cannot have
// others. A custom ACL replaces those of its labels, and they replace the default. The group and
// the app may be nil.
func (s *State) Derive(group *registryv1.ProxyGroup, app *registryv1.App, asked labels.Plan) ([]*registryv1.Acl, []*typesv1.Finding) {
	if app == nil || group == nil || !routing.Serves(group, app.GetId(), app) {
		return nil, nil
	}
	for acl := range s.AclsOf(app.GetId()) {
		if !routing.IsDerived(acl) && routing.Covers(acl.GetGroups(), group.GetId()) {
			return nil, asked.Replaced(group, acl)
		}
	}
	acls, findings := asked.Acls(group)
	if group.GetDefaultAcl() == nil || !asked.AllowsDefault(group) {
		return acls, findings
	}
	acl, f := s.defaultAcl(group, app)
	if acl == nil {
		return acls, append(findings, f)
	}
	return append(acls, acl), findings
}

// DueDefaultAcl returns the default ACL that an app has in a group while no custom ACL replaces it, or nil.
func (s *State) DueDefaultAcl(group *registryv1.ProxyGroup, app *registryv1.App, asked labels.Plan) *registryv1.Acl {
	if app == nil || group.GetDefaultAcl() == nil || !routing.Serves(group, app.GetId(), app) || !asked.AllowsDefault(group) {
		return nil
	}
	acl, _ := s.defaultAcl(group, app)
	return acl
}

func (s *State) defaultAcl(group *registryv1.ProxyGroup, app *registryv1.App) (*registryv1.Acl, *typesv1.Finding) {
	acl, err := s.fill(group, app)
	if _, missing := errors.AsType[*routing.MissingValueError](err); missing {
		return nil, noRoute(finding.DefaultAclValueMissing, group, app, err, "give the app that value, or a custom ACL")
	}
	if err != nil {
		return nil, noRoute(finding.DefaultAclValueInvalid, group, app, err, "correct the app's value, or give it a custom ACL")
	}
	if _, ok := routing.PortIndex(app, acl.GetPort()); !ok {
		err := fmt.Errorf("defaultAcl.port: the app has no port %q", acl.GetPort())
		return nil, noRoute(finding.DefaultAclValueMissing, group, app, err, "give the app that port, or a custom ACL")
	}
	acl.Listeners = routing.Listeners(group, acl, app)
	return acl, nil
}

func (s *State) fill(group *registryv1.ProxyGroup, app *registryv1.App) (*registryv1.Acl, error) {
	parsed, ok := tree.Open(&s.defaultAcls).Get(group.GetId())
	if !ok {
		_, err := routing.ParseDefaultAcl(group)
		return nil, err
	}
	// A rule is for all to see, so it gets only the values that it names and that replies show too.
	shown := &registryv1.App{Id: app.GetId(), Env: map[string]string{}, Labels: map[string]string{}}
	for key := range parsed.Keys() {
		if credential.Looks(key, app.GetEnv()[key]) || credential.Looks(key, app.GetLabels()[key]) {
			return nil, fmt.Errorf("the value of %s looks like a credential, which a rule would show", key)
		}
		shown.Env[key], shown.Labels[key] = app.GetEnv()[key], app.GetLabels()[key]
	}
	return parsed.For(shown)
}

func noRoute(code finding.Code, group *registryv1.ProxyGroup, app *registryv1.App, cause error, fix string) *typesv1.Finding {
	f := code.Warning(finding.At{Record: record.NameOf(app).String()}, fmt.Sprintf("no route in group %s: %v", group.GetId(), cause), fix)
	f.RelatedRecords = []string{record.NameOf(group).String()}
	return f
}
