// Package source is the contract between the registry and the orchestrators that it follows.
package source

import (
	"context"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// App is one app as an orchestrator reports it. The sink takes over the records, and has them
// validated: it leaves out a task or a health check that is invalid, with a finding on the app.
type App struct {
	App   *registryv1.App
	Tasks []*registryv1.Task
	// Findings say what the source could not use. The sink fills in their record.
	Findings []*typesv1.Finding
	// Unreadable means that only the id is known. What is stored of the app stays as it is.
	Unreadable bool
	// Ended means that only the id is given, of an app that the source has watched go. Unlike one
	// that is merely missing, it is deleted however many others go.
	Ended bool
}

// Sink takes what a source sees. Calls come from one goroutine. A call that fails has changed
// nothing, and the source owes the sink a Replace.
type Sink interface {
	// Replace gives all apps, from a read that is known to be whole. The sink deletes the others,
	// unless so many are gone that an operator must confirm it.
	Replace(ctx context.Context, apps []App) error
	// Update gives some apps, each with all of its tasks, and the ids of some that are gone.
	Update(ctx context.Context, apps []App, removed []string) error
	// Stale says that the orchestrator cannot be read. The next Replace or Update ends that.
	Stale(cause error)
	// Stored returns the source's apps in the registry, by the ids that it gave them. Any
	// goroutine may call it.
	Stored() map[string]*registryv1.App
}

// Source follows one orchestrator.
type Source interface {
	// ID is the name that the source's records carry.
	ID() string
	// Endpoints returns the addresses that it is configured with.
	Endpoints() []Endpoint
	// Run feeds the sink until ctx ends, and returns once its goroutines have stopped.
	// It may be called again after that.
	Run(ctx context.Context, sink Sink)
	// Refresh asks for a full read soon. It never blocks.
	Refresh()
}
