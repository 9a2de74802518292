package state

import (
	"iter"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// Use is an ACL's hold on a host and a path, in whichever group, with or without an expression.
type Use struct {
	Acl        *registryv1.Acl
	Host, Path string
}

// useKey sorts the hosts that one wildcard covers together, and a path before those under it.
func useKey(host, path string) string {
	label, parent, _ := strings.Cut(host, ".")
	return parent + " " + label + path + "/"
}

// indexUses leaves out the routes that a derived ACL only waits for.
func (s *State) indexUses(acl *registryv1.Acl, present bool) {
	routes := routing.Routes(acl)
	if len(acl.GetYieldedRoutes()) > 0 {
		routes = nil
		for _, listener := range acl.GetListeners() {
			routes = append(routes, routing.LiveRoutes(acl, listener)...)
		}
	}
	for _, route := range routes {
		s.uses.set(useKey(route.Host, route.Path), acl.GetId(), present)
	}
}

func (s *State) usesFrom(prefix string) iter.Seq[Use] {
	return func(yield func(Use) bool) {
		s.uses.ascend(prefix, func(entry string, _ struct{}) bool {
			if !strings.HasPrefix(entry, prefix) {
				return false
			}
			key, id, _ := strings.Cut(entry, "/"+separator)
			parent, rest, _ := strings.Cut(key, " ")
			label, _, _ := strings.Cut(rest, "/")
			return yield(Use{Acl: s.Acl(id), Host: strings.TrimSuffix(label+"."+parent, "."), Path: rest[len(label):]})
		})
	}
}

// UsesBelow yields the uses of a host at a path or under it. The empty host is that of ACLs without hosts.
func (s *State) UsesBelow(host, path string) iter.Seq[Use] { return s.usesFrom(useKey(host, path)) }

// UsesAbove returns the uses of a host at a path or at one that holds it, the longest first.
func (s *State) UsesAbove(host, path string) []Use {
	var uses []Use
	for ; ; path = path[:strings.LastIndexByte(path, '/')] {
		if uses = slices.AppendSeq(uses, s.usesFrom(useKey(host, path)+separator)); !strings.Contains(path, "/") {
			return uses
		}
	}
}

// UsesWithin yields the uses of a wildcard host, and of every host that it covers.
func (s *State) UsesWithin(wildcard string) iter.Seq[Use] {
	return s.usesFrom(strings.TrimPrefix(wildcard, "*.") + " ")
}
