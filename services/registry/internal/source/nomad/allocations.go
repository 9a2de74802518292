package nomad

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/source/catalog"
)

// allocations knows the state of each allocation, and which services depend on it.
type allocations struct {
	changes *catalog.Changes
	// unread is signalled when an allocation's checks are first needed.
	unread chan struct{}
	// earlier has the results of the session before, which stand until there are newer ones.
	earlier map[string]results

	mu   sync.Mutex
	byID map[string]*allocation
	// waiting holds the running allocations that have services, and whose checks are not known to pass.
	waiting map[string]bool
	// unheard has, for each service, the allocations in its last read that no event or list had told of.
	unheard map[catalog.Name]map[string]bool
}

type allocation struct {
	index uint64
	seen  time.Time
	// state is what the servers say, which know nothing of checks.
	state registryv1.Task_State
	// vouched means that a deployment found it healthy, or that it is old and in none.
	vouched bool
	// old means that it was there before the session, and may be taking traffic.
	old      bool
	services []catalog.Name
	checks   results
}

// results are an allocation's checks.
type results struct {
	// states has the worst result for each service that has checks. It is nil until they are read.
	states map[string]registryv1.Task_State
	// failed means that the last read did.
	failed bool
}

func newAllocations(changes *catalog.Changes, last *session) *allocations {
	a := &allocations{
		changes: changes, unread: make(chan struct{}, 1), earlier: map[string]results{},
		byID: map[string]*allocation{}, waiting: map[string]bool{}, unheard: map[catalog.Name]map[string]bool{},
	}
	if last != nil {
		if len(last.allocations.byID) == 0 {
			a.earlier = last.allocations.earlier
		}
		for id, alloc := range last.allocations.byID {
			a.earlier[id] = alloc.checks
		}
	}
	return a
}

// allocationOf decodes only the fields that are needed, so that no other can make an event unreadable.
func allocationOf(event api.Event) (*api.AllocationListStub, error) {
	fields, _ := event.Payload["Allocation"].(map[string]any)
	needed := []string{"ID", "DesiredStatus", "ClientStatus", "DeploymentStatus", "ModifyIndex"}
	maps.DeleteFunc(fields, func(name string, _ any) bool { return !slices.Contains(needed, name) })
	text, err := json.Marshal(fields)
	stub := &api.AllocationListStub{}
	if err = errors.Join(err, json.Unmarshal(text, stub)); err == nil && stub.ID == "" {
		err = errors.New("it names no allocation")
	}
	return stub, err
}

func stateOf(stub *api.AllocationListStub) registryv1.Task_State {
	switch {
	case stub.DesiredStatus != api.AllocDesiredStatusRun:
		return registryv1.Task_STATE_STOPPING
	case stub.ClientStatus == api.AllocClientStatusRunning:
		return registryv1.Task_STATE_RUNNING
	case stub.ClientStatus == api.AllocClientStatusPending:
		return registryv1.Task_STATE_STARTING
	case stub.ClientStatus == api.AllocClientStatusUnknown:
		return registryv1.Task_STATE_UNREACHABLE
	}
	return registryv1.Task_STATE_STOPPING
}

// get makes up an allocation that no event has told of yet, or that is long gone. It gets no traffic.
func (a *allocations) get(id string) *allocation {
	if a.byID[id] == nil {
		a.byID[id] = &allocation{state: registryv1.Task_STATE_STOPPING, seen: time.Now(), checks: a.earlier[id]}
	}
	return a.byID[id]
}

func (a *allocations) set(stub *api.AllocationListStub, listed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	alloc := a.get(stub.ID)
	alloc.old = alloc.old || listed
	if stub.ModifyIndex < alloc.index {
		return
	}
	state, vouched := stateOf(stub), alloc.old
	if deployment := stub.DeploymentStatus; deployment != nil {
		vouched = deployment.Healthy != nil && *deployment.Healthy
	}
	changed := state != alloc.state || vouched != alloc.vouched && alloc.checks.states == nil
	alloc.index, alloc.seen, alloc.state, alloc.vouched = stub.ModifyIndex, time.Now(), state, vouched
	if changed {
		a.announce(alloc)
	}
	// An update in place may have given it other checks.
	a.await(stub.ID, alloc)
}

func (a *allocations) announce(alloc *allocation) {
	for _, name := range alloc.services {
		a.changes.Add(name)
	}
}

func (alloc *allocation) polled() bool {
	return alloc.state == registryv1.Task_STATE_RUNNING && len(alloc.services) > 0
}

func (a *allocations) await(id string, alloc *allocation) {
	if !alloc.polled() {
		delete(a.waiting, id)
	} else if !a.waiting[id] {
		a.waiting[id] = true
		catalog.Signal(a.unread)
	}
}

// needsResults reports whether an allocation that may be taking traffic has yet to be asked for its checks.
func (a *allocations) needsResults(id string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	alloc := a.get(id)
	return alloc.old && alloc.state == registryv1.Task_STATE_RUNNING && alloc.checks.states == nil && !alloc.checks.failed
}

// stateFor returns the state of a service's instance, and has the service read again when that changes.
func (a *allocations) stateFor(id string, name catalog.Name) (state registryv1.Task_State, checksUnknown bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	alloc := a.get(id)
	if !slices.Contains(alloc.services, name) {
		if alloc.services = append(alloc.services, name); alloc.checks.states == nil || !alloc.checks.passing() || !alloc.old {
			a.await(id, alloc)
		}
	}
	checked, hasChecks := alloc.checks.states[name.Service]
	switch {
	case alloc.state != registryv1.Task_STATE_RUNNING:
		return alloc.state, false
	case hasChecks:
		return checked, alloc.checks.failed
	case alloc.checks.states != nil:
		return alloc.state, false
	case alloc.checks.failed && alloc.vouched:
		return alloc.state, true
	}
	return registryv1.Task_STATE_STARTING, alloc.checks.failed
}

// setRegistered takes a read of a service, which lets go of the made-up allocations that it no longer has.
func (a *allocations) setRegistered(name catalog.Name, registrations []*api.ServiceRegistration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	unheard := map[string]bool{}
	for _, r := range registrations {
		if a.get(r.AllocID).madeUp() {
			unheard[r.AllocID] = true
		}
	}
	for id := range a.unheard[name] {
		if alloc := a.byID[id]; alloc != nil && alloc.madeUp() && !unheard[id] {
			alloc.services = slices.DeleteFunc(alloc.services, func(other catalog.Name) bool { return other == name })
		}
	}
	if a.unheard[name] = unheard; len(unheard) == 0 {
		delete(a.unheard, name)
	}
}

func (alloc *allocation) madeUp() bool { return alloc.index == 0 }

func (r results) passing() bool {
	for _, state := range r.states {
		if state != registryv1.Task_STATE_RUNNING {
			return false
		}
	}
	return r.states != nil
}

// setResults takes a read of an allocation's checks; nil states if it failed, and then the last ones stand.
func (a *allocations) setResults(id string, states map[string]registryv1.Task_State) {
	a.mu.Lock()
	defer a.mu.Unlock()
	alloc := a.get(id)
	before := alloc.checks
	if alloc.checks.failed = states == nil; states != nil {
		alloc.checks.states = states
	}
	if before.failed != alloc.checks.failed || before.states == nil && states != nil || !maps.Equal(before.states, alloc.checks.states) {
		a.announce(alloc)
	}
	// A client that does not answer is left to the slow round, where it delays no new allocation.
	if alloc.polled() && !alloc.checks.passing() && !alloc.checks.failed {
		a.waiting[id] = true
	} else {
		delete(a.waiting, id)
	}
}

func (a *allocations) waitingIDs() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Keys(a.waiting))
}

// checkedIDs returns the allocations that have checks, or may have, and are not waiting.
func (a *allocations) checkedIDs() (ids []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for id, alloc := range a.byID {
		if alloc.polled() && !a.waiting[id] && (len(alloc.checks.states) > 0 || alloc.checks.failed) {
			ids = append(ids, id)
		}
	}
	return ids
}

// forgetEnded drops the allocations that stopped long enough ago for no older event to follow.
// One that is made up stays while a service has it, so that a late event still reaches that service.
func (a *allocations) forgetEnded(age time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.byID, func(_ string, alloc *allocation) bool {
		awaited := alloc.madeUp() && len(alloc.services) > 0
		return alloc.state == registryv1.Task_STATE_STOPPING && !awaited && time.Since(alloc.seen) > age
	})
}
