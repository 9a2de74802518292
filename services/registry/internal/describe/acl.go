package describe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

func aclFindings(s *state.State, acl *registryv1.Acl) []*typesv1.Finding {
	if routing.IsDerived(acl) {
		return yields(s, acl)
	}
	findings := BrokenReferences(s, acl)
	if acl.GetBamboo() != nil {
		if findings = append(findings, serviceFindings(s, acl)...); s.App(acl.GetApp()) == nil || acl.GetBamboo().GetStored() != nil {
			return findings
		}
	}
	if len(findings) == 0 && len(groupsUsing(s, acl)) == 0 {
		findings = append(findings, finding.AppNotServed.Warning(finding.At{Record: record.NameOf(acl).String(), Field: "app"},
			fmt.Sprintf("the ACL is not live: no proxy group that it is for serves the app %s", strings.Join(routing.Apps(acl), " or ")),
			"create a ProxyGroup, or widen the apps of one"))
	}
	return findings
}

func groupsUsing(s *state.State, acl *registryv1.Acl) []string {
	var ids []string
	for group := range s.Groups() {
		if len(s.Listeners(group, acl)) > 0 {
			ids = append(ids, group.GetId())
		}
	}
	return ids
}

// BrokenReferences returns an error for each app, port, group or listener that a custom ACL
// names and that does not exist.
func BrokenReferences(s *state.State, acl *registryv1.Acl) []*typesv1.Finding {
	findings := brokenShares(s, acl)
	name := record.NameOf(acl)
	report := func(code finding.Code, field, message, fix string) {
		findings = append(findings, code.Error(finding.At{Record: name.String(), Field: field}, message, fix))
	}
	findings = append(findings, MissingGroups(s, name, acl.GetGroups())...)
	for i, listener := range acl.GetListeners() {
		if !hasListener(s, acl.GetGroups(), listener) {
			report(finding.ListenerMissing, fmt.Sprintf("listeners[%d]", i),
				fmt.Sprintf("no group that the ACL is for has a listener %q", listener), "add the listener, or correct its name")
		}
	}
	return findings
}

// MissingGroups returns an error for each of a record's groups that does not exist.
func MissingGroups(s *state.State, name record.Name, groups []string) (findings []*typesv1.Finding) {
	for i, id := range groups {
		if s.Group(id) == nil {
			findings = append(findings, finding.GroupMissing.Error(finding.At{Record: name.String(), Field: fmt.Sprintf("groups[%d]", i)},
				fmt.Sprintf("the group %s does not exist", id), "create the group, or correct its id"))
		}
	}
	return findings
}

func hasListener(s *state.State, groups []string, name string) bool {
	for group := range s.Groups() {
		if routing.Covers(groups, group.GetId()) && slices.ContainsFunc(group.GetListeners(), func(l *registryv1.Listener) bool { return l.GetName() == name }) {
			return true
		}
	}
	return false
}

func yields(s *state.State, acl *registryv1.Acl) []*typesv1.Finding {
	if len(acl.GetYieldedRoutes()) == 0 {
		return nil
	}
	var findings []*typesv1.Finding
	previous := ""
	for slot, yielded := range state.Slots(acl) {
		if !yielded || len(findings) == maxFindings {
			continue
		}
		holder := record.NameOf(cmp.Or(s.CustomIn(slot), s.Holder(slot))).String()
		message := fmt.Sprintf("the route %s in group %s is held by %s", slot.Route, slot.Group, holder)
		if message != previous { // as on the listener before
			f := finding.RouteYielded.Warning(finding.At{Record: record.NameOf(acl).String()}, message,
				"give the app another value or a custom ACL; otherwise it takes the route over once that is free")
			f.RelatedRecords = []string{holder}
			findings, previous = append(findings, f), message
		}
	}
	return findings
}
