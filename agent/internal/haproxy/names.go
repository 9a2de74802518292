package haproxy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
	"github.com/rattan-dev/rattan/agent/internal/resolve"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/section"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// firstLookupWait is how long an update that brings a new name waits for its address. A slower
// name goes live by itself later.
const firstLookupWait = time.Second

// names is the host names of tasks, and which sections use them.
type names struct {
	cache *resolve.Cache
	// users holds, for each name, the record of each section that uses it.
	users map[string]map[string]string
	used  map[string][]string
	// Since the last step, added holds the names that are new and unused those that may be gone.
	added, unused []string
	// troubled holds the finding of each name that has one; sorted is those in order, or nil.
	troubled map[string]*typesv1.Finding
	sorted   []*typesv1.Finding
}

func newNames(cfg Config) *names {
	return &names{
		cache: resolve.New(cfg.Lookup, cfg.ResolveInterval),
		users: map[string]map[string]string{}, used: map[string][]string{}, troubled: map[string]*typesv1.Finding{},
	}
}

// resolve may be called from any goroutine.
func (n *names) resolve(name string) (addr netip.Addr, waiting bool) {
	answer := n.cache.Get(name)
	return answer.Addr, answer == resolve.Answer{}
}

// tracker follows the names of the sections that a model takes.
func (n *names) tracker(ctx context.Context) observer {
	return func(key, record string, backend *haproxyv1.Backend) { n.track(ctx, key, record, backend) }
}

func (n *names) track(ctx context.Context, key, record string, backend *haproxyv1.Backend) {
	before := n.used[key]
	delete(n.used, key)
	for _, name := range before {
		delete(n.users[name], key)
	}
	for _, server := range backend.GetServers() {
		name := server.GetHost()
		if !plan.IsName(name) {
			continue
		}
		if n.cache.Watch(ctx, name) {
			n.users[name], n.added = map[string]string{}, append(n.added, name)
		}
		n.users[name][key], n.used[key] = record, append(n.used[key], name)
	}
	n.unused = append(n.unused, before...)
}

// awaitNew forgets the names that are no longer used, and waits a little for the new ones.
func (n *names) awaitNew(ctx context.Context) {
	// Not before now, since a name may have gone from one section to another.
	for _, name := range n.unused {
		if len(n.users[name]) == 0 {
			n.cache.Forget(name)
			delete(n.users, name)
			n.judge(name)
		}
	}
	n.unused = nil
	if len(n.added) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, firstLookupWait)
	defer cancel()
	for _, name := range n.added {
		for n.users[name] != nil && n.cache.Get(name) == (resolve.Answer{}) && ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-n.cache.Changed():
			}
		}
		n.judge(name)
	}
	n.added = nil
}

// takeChanged returns the keys of the sections whose names have new answers.
func (n *names) takeChanged() []string {
	var keys []string
	for _, name := range n.cache.TakeChanged() {
		n.judge(name)
		keys = slices.AppendSeq(keys, maps.Keys(n.users[name]))
	}
	return keys
}

// assume takes the addresses that HAProxy is using for names that have none yet, so that an
// agent which restarts while DNS is down removes no server.
func (n *names) assume(state *plan.State, good *section.Set) {
	for key := range n.used {
		backend := plan.BackendOf(good.Get(key))
		home := state.Backends[state.Home(backend.GetName())]
		if home == nil {
			continue
		}
		addrs := map[string]netip.Addr{}
		for name, server := range home.Servers {
			if !server.Maint {
				addrs[plan.ServerID{Name: name}.Task()] = server.Address.Addr()
			}
		}
		for _, server := range backend.GetServers() {
			if addr := addrs[server.GetName()]; addr.IsValid() && n.users[server.GetHost()] != nil {
				n.cache.Assume(server.GetHost(), addr)
				n.judge(server.GetHost())
			}
		}
	}
}

func (n *names) judge(name string) {
	answer := n.cache.Get(name)
	if n.troubled[name] != nil {
		delete(n.troubled, name)
		n.sorted = nil
	}
	if len(n.users[name]) == 0 || answer.Addr.IsValid() && answer.Failure == "" {
		return
	}
	effect := "its tasks get no traffic"
	if answer.Addr.IsValid() {
		effect = "its tasks stay at " + answer.Addr.String()
	}
	n.sorted, n.troubled[name] = nil, finding.TaskHostUnresolved.Warning(
		finding.At{Record: slices.Min(slices.Collect(maps.Values(n.users[name])))},
		fmt.Sprintf("%s does not resolve (%s), so %s", name, cmp.Or(answer.Failure, "no answer yet"), effect),
		"fix the name or this host's DNS, or give the task an IP address")
}

func (n *names) findings() []*typesv1.Finding {
	if n.sorted == nil {
		for _, name := range slices.Sorted(maps.Keys(n.troubled)) {
			n.sorted = append(n.sorted, n.troubled[name])
		}
	}
	return n.sorted
}
