// Package sink turns what a source reports into records, the same way for every orchestrator.
package sink

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/telemetry"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/engine"
	"github.com/rattan-dev/rattan/services/registry/internal/source"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

var errOvertaken = errors.New("its apps were deleted or restored meanwhile, so it is read again")

// Sink implements source.Sink for one source.
type Sink struct {
	id        string
	prefix    string // "" or as in "/east"
	engine    *engine.Engine
	validator validatorv1.ValidatorServiceClient
	log       *slog.Logger
	// unencrypted is about this replica's own flags, so the follower does not tell it to the others.
	unencrypted []*typesv1.Finding

	// writing orders a source's writes and ConfirmRemoval. It is taken before mu.
	writing sync.Mutex
	guard   removalGuard
	// Unattended is for a registry that may have nobody to confirm a removal. Set it before the first write.
	Unattended bool

	mu sync.Mutex
	// following means that this replica is the elected one. If not, it shows what that one has told.
	following bool
	told      *registryv1.Source
	readTime  time.Time
	failure   error
	unstored  map[string][]*typesv1.Finding // why apps have no record, by id
}

// New returns the sink of a source. A prefix such as "/east" goes in front of all its ids.
func New(id, prefix string, e *engine.Engine, validator validatorv1.ValidatorServiceClient, log *slog.Logger) *Sink {
	return &Sink{
		id: id, prefix: strings.TrimSuffix(record.AppID(prefix), "/"), engine: e, validator: validator,
		log: log.With("source", id),
	}
}

// Replace implements source.Sink.
func (s *Sink) Replace(ctx context.Context, apps []source.App) error {
	return s.write(ctx, apps, nil, true)
}

// Update implements source.Sink.
func (s *Sink) Update(ctx context.Context, apps []source.App, removed []string) error {
	ids := make([]string, len(removed))
	for i, id := range removed {
		ids[i] = s.appID(id)
	}
	return s.write(ctx, apps, ids, false)
}

func (s *Sink) write(ctx context.Context, apps []source.App, removed []string, whole bool) error {
	ctx, span := telemetry.From(ctx).Start(ctx, "source "+s.id)
	defer span.End()
	s.writing.Lock()
	defer s.writing.Unlock()
	p := newPlan(s.engine.View().State, s.id)
	for _, app := range apps {
		p.report(s.withPrefix(app))
	}
	gone := p.gone(removed, whole)
	s.guard = s.guard.withoutTaken(p.stored, s.id)
	guard, deletes := s.guard.decide(gone, p.reported, p.stored.AppsFrom(s.id), time.Now())
	if s.Unattended {
		// An event about an app that is held says no more than the empty list did.
		empty := len(apps) == 0 && (whole || len(s.guard.held) > 0)
		guard, deletes = guard.unattended(s.guard, deletes, empty, time.Now())
	}

	batch, err := p.batch(ctx, s.validator)
	if err == nil {
		batch.Puts = append(batch.Puts, guard.marks(p.stored, s)...)
		err = s.commit(ctx, p.stored, batch, append(deletes, p.ended...))
	}
	if err != nil {
		s.Stale(err)
		return err
	}
	if len(guard.held) > len(s.guard.held) {
		s.log.Warn("the source lost most of its apps, which are still served; "+s.wayOut(), "held", len(guard.held))
	}
	s.guard = guard

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		s.log.Info("the source is current again")
	}
	s.readTime, s.failure = time.Now(), nil
	maps.DeleteFunc(s.unstored, func(id string, _ []*typesv1.Finding) bool {
		return whole || p.reported[id] || slices.Contains(removed, id)
	})
	maps.Copy(s.unstored, p.unstored)
	s.tell()
	return nil
}

func (s *Sink) commit(ctx context.Context, planned *state.State, batch admit.Batch, deletedApps []string) error {
	if batch = s.deleting(batch, deletedApps); len(batch.Puts)+len(batch.Deletes) == 0 {
		return nil
	}
	_, err := s.engine.WritePlanned(ctx, func(current *state.State) (admit.Batch, error) {
		// The batch leaves out what was stored already, so it is wrong for an app that has gone since.
		if current.AppsFrom(s.id) != planned.AppsFrom(s.id) || current.Head.Epoch != planned.Head.Epoch {
			return admit.Batch{}, errOvertaken
		}
		return batch, nil
	}, false)
	return err
}

func (s *Sink) deleting(batch admit.Batch, apps []string) admit.Batch {
	batch.Source = s.id
	for _, id := range apps {
		batch.Deletes = append(batch.Deletes, admit.Delete{Name: record.Apps.Name(id)})
	}
	return batch
}

func (s *Sink) appID(id string) string { return s.prefix + record.AppID(id) }

func (s *Sink) withPrefix(app source.App) source.App {
	app.App.Id = s.appID(app.App.GetId())
	for _, task := range app.Tasks {
		task.App = app.App.GetId()
		if s.prefix != "" {
			task.Id = s.prefix[1:] + "/" + task.GetId()
		}
	}
	return app
}
