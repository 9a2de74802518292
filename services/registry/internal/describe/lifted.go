package describe

import (
	"fmt"
	"strings"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/labels"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// liftedRestrictions warns on a custom ACL that it lets in clients whom the derived ACLs that it
// replaces keep out, so that whoever writes it is told. It looks only at the ACL's own apps.
func liftedRestrictions(s *state.State, acl *registryv1.Acl) (findings []*typesv1.Finding) {
	if routing.IsDerived(acl) {
		return nil
	}
	at := finding.At{Record: record.NameOf(acl).String(), Field: "policy"}
	for _, id := range routing.Apps(acl) {
		app := s.App(id)
		asked := labels.Read(app, s.Groups())
		for group := range s.Groups() {
			if len(s.Listeners(group, acl)) == 0 {
				continue
			}
			for _, f := range asked.Replaced(group, acl) {
				f.Message = fmt.Sprintf("%s of %s: %s", f.GetField(), f.GetRecord(), f.GetMessage())
				f.Record, f.Field, f.RelatedRecords = at.Record, at.Field, []string{f.GetRecord()}
				findings = append(findings, f)
			}
			if lifted := routing.Lifted(group.GetDefaultAcl().GetPolicy(), acl.GetPolicy()); len(lifted) > 0 && s.DueDefaultAcl(group, app, asked) != nil {
				f := finding.DefaultAclReplaced.Warning(at,
					fmt.Sprintf("it takes the place of the default ACL of the app %s in group %s, and lifts its %s", id, group.GetId(), strings.Join(lifted, " and ")),
					"unless that is meant, give it a policy that is as strict as the group's defaultAcl.policy")
				f.RelatedRecords = []string{record.NameOf(group).String(), record.NameOf(app).String()}
				findings = append(findings, f)
			}
		}
	}
	return findings
}
