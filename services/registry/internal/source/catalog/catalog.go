// Package catalog follows an orchestrator that keeps named services, each with tagged instances.
// Nomad and Consul differ only in how they say what has changed, and in how one service is read.
package catalog

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// DefaultNamespace is the namespace whose name is left out of ids.
const DefaultNamespace = "default"

var (
	// ErrDenied means that the token may not read something, whether the orchestrator says so or
	// only leaves it out.
	ErrDenied = errors.New("the token is denied")
	// ErrUnreadable means that the orchestrator works, but refuses the request for one service.
	ErrUnreadable = errors.New("the service cannot be asked for")
	// ErrStartOver ends a session that has not failed, but can no longer tell what has changed.
	ErrStartOver = errors.New("everything is to be read again")
)

// Name identifies a service.
type Name struct{ Namespace, Service string }

// Service is what one read of a service finds. One without instances is gone.
type Service struct {
	Instances []Instance
	Findings  []*typesv1.Finding
}

// Instance is one registration of a service.
type Instance struct {
	// Key is unique within the service, in the orchestrator's own spelling.
	Key []string
	// Created orders instances by age.
	Created uint64
	Host    string
	Port    int
	State   registryv1.Task_State
	Tags    []string
	Meta    map[string]string
	// Weight counts against those of the other instances.
	Weight float64
}

// Session is one unbroken watch of an orchestrator.
type Session interface {
	// Watch tells of every service, calls changes.Listed, and then tells of each one that may have
	// changed. It returns only with an error, once its goroutines have stopped.
	Watch(ctx context.Context) error
	// Read reads one service, and is called only after Listed. ErrDenied and ErrUnreadable concern
	// that service alone; any other error ends the session. wasDenied says that the last read of a
	// service which is still followed ended in ErrDenied.
	Read(ctx context.Context, name Name, wasDenied bool) (Service, error)
}

// Changes collects the services that are to be read again. Nobody who adds to it waits.
type Changes struct {
	listed  chan struct{}
	waiting chan struct{}

	mu    sync.Mutex
	names map[Name]bool
}

func newChanges() *Changes {
	return &Changes{listed: make(chan struct{}), waiting: make(chan struct{}, 1), names: map[Name]bool{}}
}

// Add says that a service may have come, changed or gone.
func (c *Changes) Add(name Name) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.names[name] = true
	Signal(c.waiting)
}

// Listed says, once, that every service has been added.
func (c *Changes) Listed() { close(c.listed) }

func (c *Changes) take() []Name {
	c.mu.Lock()
	defer c.mu.Unlock()
	names := slices.Collect(maps.Keys(c.names))
	c.names = map[Name]bool{}
	return names
}

// Signal wakes the reader of a channel that has room for one value.
func Signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
