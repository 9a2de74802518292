package bambooservice

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

const maxAppID = 255

// IsAppID reports whether an app could have this service's id.
func IsAppID(id string) bool {
	return strings.HasPrefix(id, "/") && len(id) <= maxAppID && record.CheckID(record.Apps, id) == nil
}

// AclID is the id of the ACL that is made for a service.
func AclID(id string) string {
	if IsAppID(id) {
		return "bamboo" + id
	}
	return fmt.Sprintf("bamboo-%.12x", sha256.Sum256([]byte(id)))
}

// ToAcl returns the custom ACL of a service.
func (s Service) ToAcl() *registryv1.Acl {
	details := &registryv1.BambooDetails{Config: maps.Clone(s.Config)}
	delete(details.Config, RuleKey)
	acl := &registryv1.Acl{Id: AclID(s.Id), App: s.Id, Expression: s.Acl, Origin: registryv1.Acl_ORIGIN_CUSTOM, Bamboo: details}
	if !IsAppID(s.Id) {
		acl.App, details.UnusualId = "", s.Id
	}
	if s.Acl == "" {
		details.Stored = s.Proto()
	}
	return acl
}

// IDOf is the id of the service that an ACL is, or could be.
func IDOf(acl *registryv1.Acl) string { return cmp.Or(acl.GetApp(), acl.GetBamboo().GetUnusualId()) }

// Stored returns an ACL as Bamboo's API shows it, refused or not. It is false for an ACL that no
// single rule can express, and for a derived one that has left all of its routes to others.
func Stored(acl *registryv1.Acl) (Service, bool) {
	if stored := acl.GetBamboo().GetStored(); stored != nil {
		return FromProto(stored), true
	}
	return checked(acl)
}

// Live returns an ACL as a template sees it. An app never gets a refused value, but the last one
// that passed, or none. A refused value of no app is shown as stored, unless it could add lines.
func Live(acl *registryv1.Acl, appExists bool) (Service, bool) {
	if !acl.GetBamboo().GetRefused() {
		return Stored(acl)
	}
	if last, ok := checked(acl); ok || appExists {
		return last, ok
	}
	stored, _ := Stored(acl)
	_, unsafe := stored.ControlCharacter()
	return stored, !unsafe
}

func checked(acl *registryv1.Acl) (Service, bool) {
	rule := ruleOf(acl)
	switch {
	case rule == "" || len(acl.GetSplit()) > 0:
		return Service{}, false
	case acl.GetOrigin() == registryv1.Acl_ORIGIN_DEFAULT:
		return Derived(IDOf(acl), rule), true
	}
	config := map[string]string{}
	maps.Copy(config, acl.GetBamboo().GetConfig())
	config[RuleKey] = rule
	return New(IDOf(acl), config), true
}

// Compare orders the ACLs of one app. The first that can be a service is the app's.
func Compare(a, b *registryv1.Acl) int {
	rank := func(acl *registryv1.Acl) int {
		switch {
		case acl.GetBamboo() != nil:
			return 0
		case !routing.IsDerived(acl):
			return 1
		}
		return 2
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.GetId(), b.GetId()))
}

// Collect returns the services of some ACLs by id, as view, which is Stored or calls Live, shows them.
func Collect(acls iter.Seq[*registryv1.Acl], view func(*registryv1.Acl) (Service, bool)) map[string]Service {
	services := map[string]Service{}
	for _, acl := range slices.SortedFunc(acls, Compare) {
		if _, taken := services[IDOf(acl)]; !taken {
			if service, ok := view(acl); ok {
				services[service.Id] = service
			}
		}
	}
	return services
}

// ruleOf spells what an ACL matches as one HAProxy ACL, or is empty if there is no such thing.
func ruleOf(acl *registryv1.Acl) string {
	typed := len(acl.GetHosts())+len(acl.GetPaths()) > 0
	if !typed && len(acl.GetYieldedRoutes()) == 0 {
		return acl.GetExpression()
	}
	routes := routing.Routes(acl)
	if len(acl.GetYieldedRoutes()) > 0 {
		live := map[routing.Route]bool{}
		for _, listener := range acl.GetListeners() {
			for _, route := range routing.LiveRoutes(acl, listener) {
				live[route] = true
			}
		}
		routes = slices.DeleteFunc(routes, func(route routing.Route) bool { return !live[route] })
	}
	switch {
	case len(routes) == 0, typed && routes[0].Expression != "":
		return ""
	case routes[0].Expression != "":
		return acl.GetExpression()
	}
	var hosts, patterns []string
	for _, route := range routes {
		if route.Host != "" && route.Path == "" && route.Host[0] != '*' {
			hosts = append(hosts, route.Host)
		}
		patterns = append(patterns, basePattern(route))
	}
	if len(hosts) == len(routes) {
		return "hdr(host) -i " + strings.Join(hosts, " ")
	}
	return "base_reg " + strings.Join(patterns, " ")
}

// basePattern matches a route in HAProxy's "base", the host and the path. It has no backslashes,
// which the config's own quoting would take for itself.
func basePattern(route routing.Route) string {
	literal := func(text string) string {
		return regexp.MustCompile(`[^\w/-]`).ReplaceAllString(text, "[$0]")
	}
	host := "[^/]*"
	if route.Host != "" {
		host = "(?i:" + strings.Replace(literal(route.Host), "[*]", "[^./]+", 1) + ")(:[0-9]+)?"
	}
	return "^" + host + literal(route.Path) + "(/|$)"
}
