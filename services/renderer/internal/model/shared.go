package model

import (
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// policyParts renders what a record needs beside its routes, if it is an ACL with a split or a policy.
func (m *Model) policyParts(group *registryv1.ProxyGroup, name record.Name) ([]*typesv1.Section, []haproxycfg.Shared) {
	if acl := m.acls.All()[name.ID]; name.Kind == record.Acls && !routing.IsPlain(acl) {
		return haproxycfg.PolicyParts(acl, m.app, routing.ListenersOf(group, acl, m.app))
	}
	return nil, nil
}

// sharing counts, for one group, the ACLs that need each shared set of sections.
type sharing struct {
	needs map[record.Name][]string
	sets  map[string]*sharedSet
}

type sharedSet struct {
	users int
	keys  []string
}

func newSharing() *sharing {
	return &sharing{needs: map[record.Name][]string{}, sets: map[string]*sharedSet{}}
}

// replace notes what a record needs now, and puts into a delta the sets that come and go.
func (s *sharing) replace(name record.Name, needs []haproxycfg.Shared, delta Delta) {
	before := s.needs[name]
	delete(s.needs, name)
	for _, need := range needs {
		set := s.sets[need.Name]
		if set == nil {
			set = &sharedSet{}
			s.sets[need.Name] = set
			for _, section := range need.Render() {
				section.Record = delta.Target
				delta.Sections[section.GetKey()], set.keys = section, append(set.keys, section.GetKey())
			}
		}
		set.users++
		s.needs[name] = append(s.needs[name], need.Name)
	}
	for _, need := range before {
		set := s.sets[need]
		if set.users--; set.users > 0 {
			continue
		}
		delete(s.sets, need)
		for _, key := range set.keys {
			delta.Sections[key] = nil
		}
	}
}
