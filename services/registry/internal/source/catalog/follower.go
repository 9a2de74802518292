package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rattan-dev/rattan/internal/finding"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/source"
)

const (
	// MaxReads is how many services are read at once.
	MaxReads = 8
	// sweepStep is how many unchanged services may stand before a change.
	sweepStep = 32
)

// errNotStored is a failure of the sink, which knows of it. The orchestrator is not at fault.
var errNotStored = errors.New("the records were not stored")

// follower gives a sink what one session finds.
type follower struct {
	source  *Source
	session Session
	changes *Changes
	sink    source.Sink
	known   map[Name]*known
	// denied counts the known services that the token may not read.
	denied int
	// sweep holds the services that are yet to be given to the sink again.
	sweep []Name
}

// known is the last read of a service.
type known struct {
	service Service
	refusal error
	// apps are the ids under which it was last given to the sink.
	apps []string
	// seen means that this session has found instances of it. Then their end is no lost catalog.
	seen bool
}

func (f *follower) run(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-f.changes.listed:
	}
	f.adopt(f.sink.Stored())
	resync := time.NewTicker(f.source.link.Resync)
	defer resync.Stop()
	for whole := true; ; whole = false {
		if err := f.step(ctx, whole); err != nil {
			return err
		}
		if len(f.sweep) > 0 {
			Signal(f.changes.waiting)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-f.source.refresh:
			return fmt.Errorf("%w, on request", ErrStartOver)
		case <-f.changes.waiting:
		case <-resync.C:
			f.startSweep()
		}
	}
}

// adopt has the stored services asked for by name, since a list leaves out what the token may not see.
func (f *follower) adopt(stored map[string]*registryv1.App) {
	for id, app := range stored {
		if name := nameOf(app); name.Service != "" && !slices.Contains(f.entry(name).apps, id) {
			f.entry(name).apps = append(f.entry(name).apps, id)
			f.changes.Add(name)
		}
	}
}

func (f *follower) entry(name Name) *known {
	if f.known[name] == nil {
		f.known[name] = &known{}
	}
	return f.known[name]
}

// startSweep looks for what nothing announces: other rights for the token, an app that was deleted
// or restored in the registry, an id that another source has given up.
func (f *follower) startSweep() {
	stored := f.sink.Stored()
	f.adopt(stored)
	for name, k := range f.known {
		if k.refusal == nil && k.seen {
			continue
		}
		had := len(k.apps)
		if k.apps = slices.DeleteFunc(k.apps, func(id string) bool { return stored[id] == nil }); had > 0 && len(k.apps) == 0 {
			f.remember(name, Service{}, nil) // An operator has settled it.
		} else if k.refusal != nil {
			f.changes.Add(name)
		}
	}
	if len(f.sweep) == 0 {
		f.sweep = slices.Collect(maps.Keys(f.known))
	}
}

// step reads the services that have changed, and gives the sink those and the next of the sweep.
func (f *follower) step(ctx context.Context, whole bool) error {
	names := f.changes.take()
	if err := f.read(ctx, names); err != nil {
		return err
	}
	next := f.sweep[:min(len(f.sweep), sweepStep)]
	f.sweep = f.sweep[len(next):]
	for _, name := range next {
		if f.known[name] != nil && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	var apps []source.App
	var removed []string
	for _, name := range names {
		current, gone := f.report(name)
		apps, removed = append(apps, current...), append(removed, gone...)
	}
	if f.denied > 0 && f.denied == len(f.known) {
		return fmt.Errorf("%w for every service", ErrDenied)
	}
	var err error
	if whole {
		err = f.sink.Replace(ctx, apps)
	} else {
		err = f.sink.Update(ctx, apps, removed)
	}
	if err != nil {
		return errors.Join(errNotStored, err)
	}
	return nil
}

func (f *follower) read(ctx context.Context, names []Name) error {
	results := make([]known, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(MaxReads)
	for i, name := range names {
		wasDenied := f.known[name] != nil && errors.Is(f.known[name].refusal, ErrDenied)
		group.Go(func() (err error) {
			if results[i].service, err = f.session.Read(ctx, name, wasDenied); errors.Is(err, ErrDenied) || errors.Is(err, ErrUnreadable) {
				results[i].refusal, err = err, nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, name := range names {
		f.remember(name, results[i].service, results[i].refusal)
	}
	return nil
}

func (f *follower) remember(name Name, service Service, refusal error) {
	k := f.entry(name)
	if errors.Is(k.refusal, ErrDenied) {
		f.denied--
	}
	if errors.Is(refusal, ErrDenied) {
		f.denied++
	}
	k.service, k.refusal, k.seen = service, refusal, k.seen || len(service.Instances) > 0
}

// report returns a service's apps, and the ids of those that were missing when the session began.
func (f *follower) report(name Name) (apps []source.App, missing []string) {
	k := f.known[name]
	if k.refusal != nil {
		return refused(name, k), nil
	}
	before := k.apps
	if k.seen {
		apps, k.apps = translate(name, k.service), nil
	}
	for _, app := range apps {
		k.apps = append(k.apps, app.App.GetId())
	}
	if len(k.apps) == 0 {
		delete(f.known, name)
	}
	if !k.seen {
		return nil, before
	}
	for _, id := range before {
		if !slices.Contains(k.apps, id) {
			apps = append(apps, source.App{App: &registryv1.App{Id: id}, Ended: true})
		}
	}
	return apps, nil
}

func refused(name Name, k *known) []source.App {
	code, fix := finding.ServiceUnreadable, "rename the service"
	if errors.Is(k.refusal, ErrDenied) {
		code, fix = finding.ServiceDenied, "let the token read it; until then the app is served as last seen, unless you delete it by force"
	}
	ids := k.apps
	if len(ids) == 0 {
		ids = []string{appID(name)}
	}
	var apps []source.App
	for _, id := range ids {
		why := code.Warning(finding.At{}, fmt.Sprintf("the service %.100q cannot be read: %v", name.Service, k.refusal), fix)
		apps = append(apps, source.App{App: &registryv1.App{Id: id}, Unreadable: true, Findings: []*typesv1.Finding{why}})
	}
	return apps
}
