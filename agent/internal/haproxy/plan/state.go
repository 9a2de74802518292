package plan

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
)

const (
	// SparePrefix starts the name of each spare backend.
	SparePrefix = "spare:"
	// ChecksMap holds the path that each spare backend's health checks ask for.
	ChecksMap = "agent/checks.map"
	// NotesMap holds what HAProxy cannot be asked. Being in the process, it is never out of step
	// with it. Its entries are "BACKEND BALANCE PATH OPTIONS", where OPTIONS are those of the
	// backend's servers, and "BACKEND/SERVER OPTIONS" for each server that has others. A backend
	// with settings or timeouts has a fourth word for them.
	NotesMap = "agent/notes.map"

	// generationMark is between a server's name and the number that tells it from its predecessors.
	generationMark = "::"
	noPath         = "-"
)

// Server is a server in a running HAProxy.
type Server struct {
	// Address is not valid if the server's host name had no address when HAProxy loaded it.
	Address netip.AddrPort
	Options Options
	Weight  uint32
	// Maint is how a server is removed; deleting it only frees its memory.
	Maint, Drain bool
	// Checking says that its health checks are switched on.
	Checking bool
	// Stranded says that it has been marked down, and has no check that would bring it back.
	Stranded bool
}

// Backend is a backend in a running HAProxy.
type Backend struct {
	Kind Kind
	// CheckPath is empty for a spare, whose path is in ChecksMap.
	CheckPath string
	// Timeouts is likewise zero for a spare.
	Timeouts Timeouts
	// Usual is the options of the servers that have no note of their own.
	Usual   Options
	Servers map[string]Server
}

// BackendNote spells a backend's value in NotesMap.
func BackendNote(kind Kind, checkPath string, usual Options, timeouts Timeouts) string {
	if !kind.HTTPCheck {
		checkPath = noPath
	}
	return kind.Balance + " " + checkPath + " " + string(usual) + settingsNote(kind.Settings, timeouts)
}

// ServerID names a running server.
type ServerID struct{ Backend, Name string }

func (id ServerID) String() string { return id.Backend + "/" + id.Name }

// Task returns the name that the server has in the rendered config.
func (id ServerID) Task() string {
	name, _, _ := strings.Cut(id.Name, generationMark)
	return name
}

// State is what one HAProxy worker is running.
type State struct {
	// Backends leaves out those that were not rendered with facts; they are never touched.
	Backends map[string]*Backend
	// Maps holds the entries of each map file. Of NotesMap it holds only the notes on servers.
	Maps map[string]map[string]string
	// Stopping says that the worker has been replaced. Its servers can then no longer be changed.
	Stopping bool
	TLS      TLS

	spares map[Kind][]string
	// tenants holds the backend that each spare stands in for, and former the reverse for
	// backends that have left theirs.
	tenants, former map[string]string
}

// NewState puts together a worker's maps and servers. It keeps the maps.
func NewState(entries map[string]map[string]string, servers map[ServerID]Server) *State {
	s := &State{
		Backends: map[string]*Backend{}, Maps: entries,
		spares: map[Kind][]string{}, tenants: map[string]string{}, former: map[string]string{},
	}
	serverNotes := map[string]string{}
	for name, note := range entries[NotesMap] {
		if strings.Contains(name, "/") {
			serverNotes[name] = note
		} else if words := strings.Fields(note); len(words) == 3 || len(words) == 4 {
			b := &Backend{Kind: Kind{Balance: words[0], HTTPCheck: words[1] != noPath}, Usual: Options(words[2]), Servers: map[string]Server{}}
			if len(words) == 4 {
				b.readSettingsNote(words[3])
			}
			if strings.HasPrefix(name, SparePrefix) {
				s.spares[b.Kind] = append(s.spares[b.Kind], name)
			} else if b.Kind.HTTPCheck {
				b.CheckPath = words[1]
			}
			s.Backends[name] = b
		}
	}
	entries[NotesMap] = serverNotes
	for _, pool := range s.spares {
		slices.Sort(pool)
	}
	for id, server := range servers {
		if b := s.Backends[id.Backend]; b != nil && b.Kind.Balance != Direct {
			server.Options = s.notedOptions(id)
			b.Servers[id.Name] = server
		}
	}
	for name, spare := range entries[haproxycfg.MovedMap] {
		s.tenants[spare] = name
	}
	return s
}

func (s *State) notedOptions(id ServerID) Options {
	if note, ok := s.Maps[NotesMap][id.String()]; ok {
		return Options(note)
	}
	return s.Backends[id.Backend].Usual
}

// Home returns the running backend that takes the requests for a rendered one, or "".
func (s *State) Home(name string) string {
	if spare, moved := s.Maps[haproxycfg.MovedMap][name]; moved {
		// An entry that somebody else made may name anything.
		if s.Backends[spare] != nil && strings.HasPrefix(spare, SparePrefix) && s.tenants[spare] == name {
			return spare
		}
	}
	if s.Backends[name] == nil {
		return ""
	}
	return name
}

// MostUsed returns the kind with the largest share of its spares taken, and that share. Spares that
// still have the servers of an app that has left cannot be taken, and do not count.
func (s *State) MostUsed() (most Kind, share float64) {
	used := map[Kind]float64{}
	for spare := range s.tenants {
		if b := s.Backends[spare]; b != nil && strings.HasPrefix(spare, SparePrefix) {
			used[b.Kind]++
		}
	}
	for kind, taken := range used {
		usable := taken
		for _, spare := range s.spares[kind] {
			if s.isFree(spare) {
				usable++
			}
		}
		if taken/usable > share {
			most, share = kind, taken/usable
		}
	}
	return most, share
}

// isFree is false for a spare that still has servers: a request that is retried there must not reach another app.
func (s *State) isFree(spare string) bool {
	return s.tenants[spare] == "" && len(s.Backends[spare].Servers) == 0
}

// Apply records a command that HAProxy has carried out.
func (s *State) Apply(c Command) {
	if c.File != "" {
		s.TLS.apply(c)
		return
	}
	switch c.Op {
	case AddEntry, SetEntry, DeleteEntry:
		s.applyToMap(c)
		return
	case AwaitThreads:
		return
	case DeleteServer:
		delete(s.Backends[c.ID.Backend].Servers, c.ID.Name)
		return
	}
	servers := s.Backends[c.ID.Backend].Servers
	server := servers[c.ID.Name]
	switch c.Op {
	case AddServer:
		server = c.Server
		server.Maint = true
	case EnableChecks:
		server.Checking = true
	case MarkUp:
		server.Stranded = false
	case SetWeight:
		server.Weight = c.Server.Weight
	case SetPort:
		server.Address = c.Server.Address
	case Enable, Retire:
		server.Maint, server.Drain = c.Op == Retire, false
	}
	servers[c.ID.Name] = server
}

func (s *State) applyToMap(c Command) {
	entries := s.Maps[c.Entry.Map]
	if name := c.Entry.Key; c.Entry.Map == haproxycfg.MovedMap {
		if spare := entries[name]; s.tenants[spare] == name {
			delete(s.tenants, spare)
			s.former[name] = spare
		}
		if c.Op != DeleteEntry {
			s.tenants[c.Value] = name
			maps.DeleteFunc(s.former, func(_, spare string) bool { return spare == c.Value })
		}
	}
	if c.Op == DeleteEntry {
		delete(entries, c.Entry.Key)
	} else {
		entries[c.Entry.Key] = c.Value
	}
}
