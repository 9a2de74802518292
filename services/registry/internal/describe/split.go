package describe

import (
	"fmt"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// brokenShares returns an error for each app or port that an ACL names and that does not exist.
func brokenShares(s *state.State, acl *registryv1.Acl) (findings []*typesv1.Finding) {
	name := record.NameOf(acl)
	for i, share := range routing.Shares(acl) {
		app := s.App(share.App)
		if app == nil && acl.GetBamboo() == nil {
			f := AppMissing(name, share.App)
			f.Field = shareField(acl, i, "app")
			findings = append(findings, f)
		} else if _, ok := routing.PortIndex(app, share.Port); app != nil && !ok {
			findings = append(findings, finding.PortMissing.Error(finding.At{Record: name.String(), Field: shareField(acl, i, "port")},
				fmt.Sprintf("the app %s has no port %q", app.GetId(), share.Port),
				"give the name of one of the app's ports, or its index from 0; not a port number"))
		}
	}
	return findings
}

func shareField(acl *registryv1.Acl, index int, field string) string {
	if len(acl.GetSplit()) == 0 {
		return field
	}
	return fmt.Sprintf("split[%d].%s", index, field)
}

// unservedShares warns of the apps of a split that a group which uses it does not serve.
func unservedShares(s *state.State, acl *registryv1.Acl) (findings []*typesv1.Finding) {
	for i, share := range acl.GetSplit() {
		for _, group := range groupsUsing(s, acl) {
			if app := s.App(share.GetApp()); app != nil && !routing.Serves(s.Group(group), app.GetId(), app) {
				findings = append(findings, finding.AppNotServed.Warning(finding.At{Record: record.NameOf(acl).String(), Field: shareField(acl, i, "app")},
					fmt.Sprintf("the group %s does not serve %s, so there its share goes to another app", group, app.GetId()),
					"widen the group's apps, or limit the ACL to other groups"))
			}
		}
	}
	return findings
}
