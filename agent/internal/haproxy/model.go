package haproxy

import (
	"strings"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
	"github.com/rattan-dev/rattan/agent/internal/stream"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/section"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// model is what should run, and how much of it HAProxy has accepted.
type model struct {
	received *rendererv1.Version
	sections *section.Set
	// frame is the sections that only a reload can change.
	frame section.Set
	// good is each section in the last form that HAProxy accepted. The files are written from it,
	// so they never hold what was rejected.
	good *section.Set
	// pending holds the keys that may differ between sections and good.
	pending map[string]bool
	// bootable says that good has a frame.
	bootable bool
	// checks counts the servers in sections that have a health check, and checksIn those of each section that has any.
	checks   int
	checksIn map[string]int
}

// observer is told of each section that comes, changes or goes. The backend is nil unless it now has one.
type observer func(key, record string, backend *haproxyv1.Backend)

func isFrame(s *typesv1.Section) bool {
	return s != nil && plan.BackendOf(s) == nil && plan.EntryOf(s) == nil && plan.CertificateOf(s) == nil
}

func newModel(state stream.State, observe observer) *model {
	m := &model{received: state.Received, sections: state.Sections, pending: map[string]bool{}, checksIn: map[string]int{}}
	for s := range m.sections.All() {
		m.sort(s.GetKey(), observe)
	}
	m.setGood(state.Good)
	return m
}

func (m *model) take(delivery stream.Delivery, observe observer) {
	m.received, m.sections = delivery.Version, delivery.Sections
	for key := range delivery.Changed {
		m.pending[key] = true
		m.sort(key, observe)
	}
}

// sort takes account of the section under a key. It decodes a backend once, for all who need it.
func (m *model) sort(key string, observe observer) {
	s := m.sections.Get(key)
	backend := plan.BackendOf(s)
	checks := checkedServers(backend)
	m.checks += checks - m.checksIn[key]
	if delete(m.checksIn, key); checks > 0 {
		m.checksIn[key] = checks
	}
	if backend == nil && isFrame(s) {
		m.frame.Put(s)
	} else {
		m.frame.Delete(key)
	}
	observe(key, s.GetRecord(), backend)
}

func (m *model) setGood(good *section.Set) {
	m.good, m.pending, m.bootable = good.Copy(), map[string]bool{}, false
	for s := range m.good.All() {
		m.bootable = m.bootable || isFrame(s)
		if m.sections.Get(s.GetKey()) == nil {
			m.pending[s.GetKey()] = true
		}
	}
	for s := range m.sections.All() {
		if !section.Same(s, m.good.Get(s.GetKey())) {
			m.pending[s.GetKey()] = true
		}
	}
}

// managedMaps returns the files that the frame has, and puts nothing but comments in.
func (m *model) managedMaps() map[string]bool {
	managed := map[string]bool{}
	for s := range m.frame.All() {
		only, seen := managed[s.GetFile()]
		only = only || !seen
		for line := range strings.Lines(s.GetText()) {
			only = only && (line[0] == '#' || line[0] == '\n')
		}
		managed[s.GetFile()] = only
	}
	return managed
}

// change is the pending sections that need no reload.
type change struct {
	plan.Wanted
	// keys holds, for each section, the backend that must go live for the section to do so.
	keys map[string]string
}

func newWanted() plan.Wanted {
	return plan.Wanted{Backends: map[string]*haproxyv1.Backend{}, Entries: map[plan.EntryID]string{}, Certificates: map[string]*plan.Certificate{}}
}

// want adds a section to wanted, and returns the backend that it is or leads to.
func want(wanted plan.Wanted, s *typesv1.Section) string {
	if backend := plan.BackendOf(s); backend != nil {
		wanted.Backends[backend.GetName()] = backend
		return backend.GetName()
	}
	if certificate := plan.CertificateOf(s); certificate != nil {
		wanted.Certificates[certificate.File] = certificate
		return plan.Owner(certificate.File)
	}
	entry := plan.EntryOf(s)
	if entry != nil {
		wanted.Entries[plan.EntryID{Map: s.GetFile(), Key: entry.GetKey()}] = entry.GetValue()
	}
	return haproxycfg.Awaited(s.GetFile(), entry.GetValue())
}

// wantAll asks for some sections and nothing else.
func wantAll(sections *section.Set, managedMaps map[string]bool) plan.Wanted {
	wanted := newWanted()
	wanted.Whole, wanted.WholeMaps = true, managedMaps
	for s := range sections.All() {
		want(wanted, s)
	}
	return wanted
}

// change lays the pending sections over wanted. While HAProxy runs another frame, what goes
// only because the frame changes stays: the old listeners still need it.
func (m *model) change(wanted plan.Wanted, frameIsLive bool) change {
	c := change{Wanted: wanted, keys: make(map[string]string, len(m.pending))}
	var managed map[string]bool
	if !frameIsLive {
		managed = m.managedMaps()
	}
	for key := range m.pending {
		old := m.good.Get(key)
		backend, entry := plan.BackendOf(old), plan.EntryOf(old)
		if !frameIsLive && (m.frame.Get(key) != nil || isFrame(old) ||
			entry != nil && !managed[old.GetFile()] || backend != nil && !managed[haproxycfg.MovedMap]) {
			continue
		}
		if !frameIsLive && entry != nil && m.unprotects(key, plan.EntryID{Map: old.GetFile(), Key: entry.GetKey()}, entry.GetValue()) {
			continue
		}
		if plan.CertificateOf(old) != nil {
			if frameIsLive || managed[haproxycfg.CertificateList] {
				c.keys[key], c.Certificates[old.GetFile()] = plan.Owner(old.GetFile()), nil
			}
			continue
		}
		c.keys[key] = backend.GetName()
		if backend != nil {
			c.Backends[backend.GetName()] = nil
		} else if entry != nil {
			c.Entries[plan.EntryID{Map: old.GetFile(), Key: entry.GetKey()}] = ""
		}
	}
	for key := range c.keys {
		if s := m.sections.Get(key); s != nil {
			c.keys[key] = want(c.Wanted, s)
		}
	}
	return c
}

// settle records that a change is live, but for the backends that are stuck and the routes to them.
func (m *model) settle(c change, stuck map[string]string) {
	for key, backend := range c.keys {
		if stuck[backend] != "" {
			continue
		}
		if s := m.sections.Get(key); s != nil {
			m.good.Put(s)
		} else {
			m.good.Delete(key)
		}
		m.bootable = m.bootable || m.frame.Get(key) != nil
		delete(m.pending, key)
	}
	if len(m.pending) == 0 {
		// A map that was once large stays slow to walk.
		m.pending = map[string]bool{}
	}
}

// frameChange names a section that keeps the frame from being live.
func (m *model) frameChange() string {
	first := ""
	for key := range m.pending {
		if (first == "" || key < first) && (m.frame.Get(key) != nil || isFrame(m.good.Get(key))) {
			first = key
		}
	}
	if first == "" {
		return "HAProxy was not running the current listeners, rules and settings"
	}
	s := m.sections.Get(first)
	if s == nil {
		s = m.good.Get(first)
	}
	return strings.TrimSpace(s.GetRecord() + " changed section " + first)
}
