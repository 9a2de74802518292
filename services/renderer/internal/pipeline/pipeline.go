// Package pipeline takes changes from the registry, through the model and the validator, to the feed.
package pipeline

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/rattan-dev/rattan/internal/binding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/section"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
	"github.com/rattan-dev/rattan/services/renderer/internal/journey"
	"github.com/rattan-dev/rattan/services/renderer/internal/model"
	"github.com/rattan-dev/rattan/services/renderer/internal/templated"
)

// queuedEvents is how many revisions may wait, and so the most that one pass merges.
const queuedEvents = 1024

// Pipeline renders the registry into a feed.
type Pipeline struct {
	// Outputs checks what templates render, and Rendered, if set, hears how each rendering went.
	// Set them before Run.
	Outputs  validatorv1.OutputServiceClient
	Rendered func(changed, failed bool)
	// Replaces says that the groups have served traffic from elsewhere. Set it before Run.
	Replaces bool
	// Binding is the store to follow. Set it before Run.
	Binding *binding.Binding
	// Journeys hears of each change. Set it before Run.
	Journeys *journey.Log

	registry  registryv1.RegistryServiceClient
	validator validatorv1.ValidatorServiceClient
	feed      *feed.Feed
	log       *slog.Logger

	model    *model.Model
	position *typesv1.Position // of the model
	broken   error             // why the watch is down
	targets  map[string]*target
	stables  map[string]*stable          // by the group's target
	holds    map[string]*registryv1.Hold // as the registry has them, by id
	// sweep means that some holds may be on sections that no longer exist.
	sweep bool

	results    chan templateResult
	background sync.WaitGroup
}

type target struct {
	served    section.Set
	published *feed.Version
	// pending has the sections that await their check, and nil for those to remove.
	pending map[string]*typesv1.Section
	// failing has the newest form of each section that did not pass.
	failing map[string]*typesv1.Section
	// template is nil unless the group has one. Then pending and failing are empty.
	template *template
	// unreadable is why the target's record could not be rendered at all.
	unreadable error
}

// New returns a pipeline that publishes to a feed.
func New(registry registryv1.RegistryServiceClient, validator validatorv1.ValidatorServiceClient, to *feed.Feed, log *slog.Logger) *Pipeline {
	return &Pipeline{
		registry: registry, validator: validator, feed: to, log: log,
		model: model.New(), targets: map[string]*target{}, holds: map[string]*registryv1.Hold{},
		stables: map[string]*stable{}, results: make(chan templateResult),
	}
}

// Run works until ctx ends, and calls ready after each pass that it publishes. Revisions that
// arrive during one pass share the next. A pass that fails publishes nothing and is tried again.
func (p *Pipeline) Run(ctx context.Context, ready func()) {
	events := make(chan event, queuedEvents)
	defer p.background.Wait()
	p.background.Go(func() { p.follow(ctx, p.watchRecords(), events) })

	pause := newBackoff()
	var retry <-chan time.Time
	for {
		select {
		case e := <-events:
			p.take(e)
			for range len(events) {
				p.take(<-events)
			}
		case result := <-p.results:
			result.of.newest = result.Result
		case <-retry:
		case <-ctx.Done():
			return
		}
		err := p.broken
		if retry = nil; err == nil {
			err = p.Journeys.Render(ctx, p.pass)
		}
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			pause.Reset()
			ready()
		default:
			p.stall(err)
			if p.broken == nil {
				retry = time.After(pause.NextBackOff())
			}
		}
	}
}

func (p *Pipeline) stall(cause error) {
	if p.feed.State().Stalled != cause.Error() {
		p.log.Warn("rendering is stalled; agents keep what they have", "cause", cause)
		p.feed.Stall(cause.Error())
	}
}

func (p *Pipeline) take(e event) {
	if p.broken = e.broken; e.broken != nil {
		return
	}
	p.Journeys.Arrived(e.parts[len(e.parts)-1])
	if e.parts[0].GetSnapshot() {
		p.model.Clear()
		for id := range p.holds {
			p.setHold(id, nil)
		}
		p.sweep = true
	}
	for name, envelope := range changesIn(e.parts) {
		p.set(name, record.Unwrap(envelope))
	}
	p.takeStable(e.parts)
	p.position = e.parts[len(e.parts)-1].GetPosition()
}

func (p *Pipeline) set(name record.Name, m record.Message) {
	if name.Kind == record.Holds {
		hold, _ := m.(*registryv1.Hold)
		if hold != nil {
			hold.Kept = nil // Only templates read it, from their own watch.
		}
		p.setHold(name.ID, hold)
		// A template that was stopped may have been writing just then.
		if t := p.targets[hold.GetTarget()]; templated.OwnsHold(hold) && (t == nil || t.template == nil) {
			p.sweep = true
		}
		return
	}
	p.model.Set(name, m)
}

func (p *Pipeline) pass(ctx context.Context) error {
	for _, delta := range append(p.model.Render(), p.renderStables()...) {
		if delta.Gone {
			p.stopTemplate(p.targets[delta.Target])
			delete(p.targets, delta.Target)
			p.sweep = true
			continue
		}
		t := p.targets[delta.Target]
		if t == nil {
			t = &target{pending: map[string]*typesv1.Section{}, failing: map[string]*typesv1.Section{}}
			p.targets[delta.Target] = t
		}
		t.unreadable = delta.Err
		if !delta.Templated {
			p.stopTemplate(t)
		} else if t.template == nil {
			p.startTemplate(ctx, delta.Target, t)
		}
		maps.Copy(t.pending, delta.Sections)
	}
	verdicts, err := p.check(ctx)
	if err != nil {
		return err
	}
	if err := p.storeHolds(ctx, verdicts); err != nil {
		return err
	}
	p.publish(verdicts)
	return nil
}

func (p *Pipeline) publish(verdicts []verdict) {
	changed := map[string][]string{}
	for _, v := range verdicts {
		t, serve := p.targets[v.target], v.section
		delete(t.failing, v.key)
		if v.hold != nil {
			t.failing[v.key], serve = v.section, v.hold.GetLastGood()
		}
		if section.Same(serve, t.served.Get(v.key)) {
			continue
		}
		changed[v.target] = append(changed[v.target], v.key)
		if serve == nil {
			t.served.Delete(v.key)
		} else {
			t.served.Put(serve)
		}
	}

	before := p.feed.State()
	versions := map[string]*feed.Version{}
	for name, previous := range before.Targets {
		// A target that was deleted and made again has nothing in common with its last version.
		if t := p.targets[name]; t == nil || t.published != previous {
			versions[name] = nil
		}
	}
	for name, t := range p.targets {
		if len(t.pending) > 0 {
			t.pending = map[string]*typesv1.Section{}
		}
		if t.template != nil {
			changed[name] = t.applyTemplate(name)
		}
		last, withheld, rollout := t.published, t.withheld(feed.Newest(name)), p.rolloutOf(name)
		if last == nil || len(changed[name]) > 0 || withheld != last.Withheld || t.shown() != last.Shown || rollout != last.Rollout {
			t.published = feed.Next(last, t.served.Copy(), changed[name])
			t.published.Withheld, t.published.Shown, t.published.Rollout, versions[name] = withheld, t.shown(), rollout, t.published
		}
	}
	if before.Stalled != "" {
		p.log.Info("rendering the registry", "revision", p.position.GetRevision(), "targets", len(p.targets))
	}
	p.Journeys.Publish(before, versions, p.behind())
	p.feed.Publish(p.position, versions, p.behind())
}

// withheld says why a target's files are not fit to send: without one of its own sections, such
// as a frontend, they would take a proxy out of service.
func (t *target) withheld(name string) string {
	if t.unreadable != nil {
		return name + " cannot be rendered: " + t.unreadable.Error()
	}
	if t.template != nil && t.served.Len() == 0 {
		return "the template of " + name + " has not passed its check yet; if it has failed, the group's status has the findings"
	}
	for key, s := range t.failing {
		if s.GetRecord() == name && t.served.Get(key) == nil {
			return name + " has never passed its check; its status has the findings"
		}
	}
	return ""
}
