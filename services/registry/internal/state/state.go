// Package state holds all records at one revision, with the indexes that keep a change's cost
// independent of their number.
package state

import (
	"iter"

	"github.com/rattan-dev/rattan/internal/certs"
	"github.com/rattan-dev/rattan/internal/firewall"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	"github.com/rattan-dev/rattan/internal/tree"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/history"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

// State is the registry at one revision. A writer alters only its own Copy, so any number of
// readers share a state without locks. The records in it are never altered.
type State struct {
	Head    store.Head
	History history.Log
	access  access

	apps, tasks, acls, groups, holds table

	ensembles, rolls table
	firewalls        table
	walls            tree.Map[string, *firewall.Wall] // by the firewall's id

	rollouts, baselines table

	certificates table
	// Certificates has the same records, by their hosts.
	Certificates certs.Index

	tasksByApp    index
	aclsByApp     index
	holdsByRecord index
	uses          index // all ACLs by host and path
	customClaims  index // custom ACLs by route
	holders       index // derived ACLs by the slots that they hold
	waiters       index // derived ACLs by the slots that they yield
	tcpPorts      index // apps by the TCP ports that they ask for

	appsBySource tree.Map[string, int]
	defaultAcls  tree.Map[string, *routing.DefaultAcl]
}

// Copy returns an independent state in constant time. Only one goroutine may copy a state.
func (s *State) Copy() *State {
	return &State{
		Head: s.Head, History: s.History.Copy(), access: s.access.copy(),
		apps: s.apps.copy(), tasks: s.tasks.copy(), acls: s.acls.copy(), groups: s.groups.copy(), holds: s.holds.copy(),
		certificates: s.certificates.copy(), Certificates: s.Certificates.Copy(),
		ensembles: s.ensembles.copy(), rolls: s.rolls.copy(), rollouts: s.rollouts.copy(), baselines: s.baselines.copy(),
		firewalls: s.firewalls.copy(), walls: tree.Copy(&s.walls),
		tasksByApp: s.tasksByApp.copy(), aclsByApp: s.aclsByApp.copy(), holdsByRecord: s.holdsByRecord.copy(),
		customClaims: s.customClaims.copy(), holders: s.holders.copy(), waiters: s.waiters.copy(), uses: s.uses.copy(),
		appsBySource: tree.Copy(&s.appsBySource), defaultAcls: tree.Copy(&s.defaultAcls),
		tcpPorts: s.tcpPorts.copy(),
	}
}

// Position is the head as the API spells it.
func (s *State) Position() *typesv1.Position {
	return &typesv1.Position{StoreId: s.Head.ID, Epoch: s.Head.Epoch, Revision: int64(s.Head.Revision)}
}

// Kinds lists the kinds of record that a watch sends.
func Kinds() []record.Kind {
	return []record.Kind{record.Groups, record.Apps, record.Tasks, record.Acls, record.Certificates, record.Ensembles, record.Firewalls, record.Rolls, record.Rollouts, record.Baselines, record.Holds}
}

func (s *State) table(kind record.Kind) *table {
	switch kind {
	case record.Tokens:
		return &s.access.tokens
	case record.Revocations:
		return &s.access.revocations
	case record.Apps:
		return &s.apps
	case record.Tasks:
		return &s.tasks
	case record.Acls:
		return &s.acls
	case record.Groups:
		return &s.groups
	case record.Certificates:
		return &s.certificates
	case record.Ensembles:
		return &s.ensembles
	case record.Rolls:
		return &s.rolls
	case record.Rollouts:
		return &s.rollouts
	case record.Baselines:
		return &s.baselines
	case record.Firewalls:
		return &s.firewalls
	default:
		return &s.holds
	}
}

// Get returns a record, or nil.
func (s *State) Get(name record.Name) record.Message { return s.table(name.Kind).get(name.ID) }

// Set stores a record under its name, or deletes the one of that name if m is nil.
func (s *State) Set(name record.Name, m record.Message) {
	var old record.Message
	if m == nil {
		old = s.table(name.Kind).delete(name.ID)
	} else {
		old = s.table(name.Kind).set(name.ID, m)
	}
	if name.Kind.IsAccess() {
		s.access.version = new(byte)
	}
	s.reindex(old, m)
}

// Count returns the number of records of a kind.
func (s *State) Count(kind record.Kind) int { return s.table(kind).len() }

// Counts returns the number of records of each kind.
func (s *State) Counts() map[string]int32 {
	counts := map[string]int32{}
	for _, kind := range Kinds() {
		if !kind.IsProgress() {
			counts[string(kind)] = int32(s.Count(kind)) //nolint:gosec // They all fit in memory.
		}
	}
	return counts
}

// From yields the records of a kind in order, from an id on.
func (s *State) From(kind record.Kind, id string) iter.Seq[record.Message] {
	return ascend[record.Message](s.table(kind), id)
}

// App returns an app, or nil.
func (s *State) App(id string) *registryv1.App { return get[*registryv1.App](&s.apps, id) }

// Task returns a task, or nil.
func (s *State) Task(id string) *registryv1.Task { return get[*registryv1.Task](&s.tasks, id) }

// Acl returns an ACL, or nil.
func (s *State) Acl(id string) *registryv1.Acl { return get[*registryv1.Acl](&s.acls, id) }

// Group returns a group, or nil.
func (s *State) Group(id string) *registryv1.ProxyGroup {
	return get[*registryv1.ProxyGroup](&s.groups, id)
}

// Ensemble returns an ensemble, or nil.
func (s *State) Ensemble(id string) *registryv1.Ensemble {
	return get[*registryv1.Ensemble](&s.ensembles, id)
}

// Roll returns an ensemble's roll, or nil.
func (s *State) Roll(id string) *registryv1.Roll { return get[*registryv1.Roll](&s.rolls, id) }

// Ensembles yields all ensembles.
func (s *State) Ensembles() iter.Seq[*registryv1.Ensemble] {
	return ascend[*registryv1.Ensemble](&s.ensembles, "")
}

// Walls yields all firewalls, ready to judge flows.
func (s *State) Walls() iter.Seq2[string, *firewall.Wall] { return s.scanWalls }

//go:noinline
func (s *State) scanWalls(yield func(string, *firewall.Wall) bool) { tree.Open(&s.walls).Scan(yield) }

// Wall returns one of them, or nil.
//
//go:noinline
func (s *State) Wall(id string) *firewall.Wall {
	wall, _ := tree.Open(&s.walls).Get(id)
	return wall
}

// Apps yields all apps.
func (s *State) Apps() iter.Seq[*registryv1.App] { return ascend[*registryv1.App](&s.apps, "") }

// Groups yields all groups.
func (s *State) Groups() iter.Seq[*registryv1.ProxyGroup] {
	return ascend[*registryv1.ProxyGroup](&s.groups, "")
}

// AppsFrom returns how many apps belong to a source.
//
//go:noinline
func (s *State) AppsFrom(source string) int {
	n, _ := tree.Open(&s.appsBySource).Get(source)
	return n
}
