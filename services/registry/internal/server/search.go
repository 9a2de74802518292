package server

import (
	"iter"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// search is a text to look for, in lower case. The empty one finds everything.
type search string

func newSearch(text string) search { return search(strings.ToLower(strings.TrimSpace(text))) }

func (s search) inAny(texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), string(s)) })
}

func (s search) inRoutes(acl *registryv1.Acl) bool {
	return s.inAny(acl.GetHosts()...) || s.inAny(acl.GetPaths()...) || s.inAny(acl.GetExpression())
}

func (s search) findsAcl(acl *registryv1.Acl) bool {
	return s == "" || s.inAny(acl.GetId(), acl.GetApp()) || s.inRoutes(acl) ||
		slices.ContainsFunc(acl.GetSplit(), func(share *registryv1.Share) bool { return s.inAny(share.GetApp()) })
}

func (s search) findsApp(in *state.State, app *registryv1.App) bool {
	if s == "" || s.inAny(app.GetId()) {
		return true
	}
	for acl := range in.AclsOf(app.GetId()) {
		if s.inRoutes(acl) {
			return true
		}
	}
	return false
}

// aclsOfAny yields the ACLs that point to any of some apps, each once and in order.
func aclsOfAny(in *state.State, apps []string) iter.Seq[*registryv1.Acl] {
	var acls []*registryv1.Acl
	for _, app := range apps {
		acls = slices.AppendSeq(acls, in.AclsOf(record.AppID(app)))
	}
	slices.SortFunc(acls, func(a, b *registryv1.Acl) int { return strings.Compare(a.GetId(), b.GetId()) })
	return slices.Values(slices.Compact(acls))
}
