package pipeline

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/section"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
	"github.com/rattan-dev/rattan/services/renderer/internal/templated"
)

// template is the pipeline's end of a group that has one. Such a group is rendered by a goroutine
// with a watch of its own, so no other group waits for it, and credentials reach a renderer only
// while it needs them.
type template struct {
	stop context.CancelFunc
	// overlay is set if the target is a stable one. It belongs to the goroutine.
	overlay *overlay
	// newest is the last result, and applied the output that the target serves.
	newest  templated.Result
	applied *templated.Output
	shown   *feed.Shown
}

type templateResult struct {
	templated.Result
	of *template
}

// startTemplate hands a target over to its template. What it serves stays until that has passed.
func (p *Pipeline) startTemplate(ctx context.Context, name string, t *target) {
	parsed, _ := record.ParseName(feed.Newest(name)) // The model made it.
	ctx, stop := context.WithCancel(ctx)
	own := &template{stop: stop, newest: templated.Result{Position: p.feed.State().Position}}
	t.template, t.pending, t.failing = own, map[string]*typesv1.Section{}, map[string]*typesv1.Section{}
	group := templated.NewGroup(templated.Config{ID: parsed.ID, Target: name, Replaces: p.Replaces || t.served.Len() > 0, Registry: p.registry, Validator: p.Outputs, Log: p.log})
	if name != parsed.String() {
		own.overlay = &overlay{group: parsed.ID}
	}
	events := make(chan event, queuedEvents)
	p.background.Go(func() { p.follow(ctx, p.registry.WatchUnmasked, events) })
	p.background.Go(func() { p.runTemplate(ctx, own, group, events) })
}

// stopTemplate ends a target's template, if it has one. All that it serves is to be removed.
func (p *Pipeline) stopTemplate(t *target) {
	if t == nil || t.template == nil {
		return
	}
	t.template.stop()
	t.template, p.sweep = nil, true
	for s := range t.served.All() {
		t.pending[s.GetKey()] = nil
	}
}

// runTemplate renders a group until ctx ends. Revisions that arrive meanwhile share one rendering.
func (p *Pipeline) runTemplate(ctx context.Context, own *template, group *templated.Group, events <-chan event) {
	pause := newBackoff()
	// Replicas need not agree on when, so there is no jitter.
	recheckPause := &backoff.ExponentialBackOff{InitialInterval: time.Second, Multiplier: 2, MaxInterval: time.Minute}
	var again, recheck <-chan time.Time
	take := func(e event) {
		switch {
		case e.broken != nil:
		case own.overlay != nil:
			group.Take(own.overlay.translate(e.parts))
		default:
			group.Take(e.parts)
		}
	}
	for stalled := ""; ; {
		select {
		case e := <-events:
			take(e)
			for range len(events) {
				take(<-events)
			}
		case <-again:
		case <-recheck:
			recheck = nil
			group.Retry()
		case <-ctx.Done():
			return
		}
		if again = nil; !group.Ready() {
			continue
		}
		result, err := group.Render(ctx)
		if err != nil {
			if ctx.Err() == nil && stalled != err.Error() {
				p.log.Warn("rendering a template is stalled; its agents keep what they have", "group", group.ID, "cause", err)
			}
			stalled, again = err.Error(), time.After(pause.NextBackOff())
			continue
		}
		pause.Reset()
		if stalled = ""; result.Retry && recheck == nil {
			recheck = time.After(recheckPause.NextBackOff())
		} else if result.Rendered && !result.Retry {
			recheck = nil
			recheckPause.Reset()
		}
		if result.Rendered && p.Rendered != nil {
			p.Rendered(result.Changed, result.Failed)
		}
		select {
		case p.results <- templateResult{Result: result, of: own}:
		case <-ctx.Done():
		}
	}
}

// applyTemplate serves the newest output of a target's template, and returns the keys that change.
func (t *target) applyTemplate(name string) (changed []string) {
	output := t.template.newest.Output
	if output == t.template.applied {
		return nil
	}
	t.template.applied, t.template.shown = output, &feed.Shown{Text: output.Shown, Routes: output.Routes, Scrub: output.Scrub}
	whole := haproxycfg.WholeConfig(templated.SectionKey, feed.Newest(name), output.Text)
	if t.served.Len() == 1 && section.Same(whole, t.served.Get(whole.GetKey())) {
		return nil
	}
	for s := range t.served.All() {
		changed = append(changed, s.GetKey())
	}
	t.served = section.Set{}
	t.served.Put(whole)
	return append(changed, whole.GetKey())
}

// shown returns how replies show a target's files, or nil if that is as they are.
func (t *target) shown() *feed.Shown {
	if t.template == nil {
		return nil
	}
	return t.template.shown
}

// behind returns the revision of each template's files that are older than the pipeline's position.
func (p *Pipeline) behind() (revisions map[string]int64) {
	for name, t := range p.targets {
		if t.template == nil {
			continue
		}
		at := t.template.newest.Position
		if at.GetStoreId() != p.position.GetStoreId() || at.GetEpoch() != p.position.GetEpoch() {
			at = nil
		}
		if at.GetRevision() < p.position.GetRevision() {
			if revisions == nil {
				revisions = map[string]int64{}
			}
			revisions[name] = at.GetRevision()
		}
	}
	return revisions
}

// Snapshot reads all records, with their credentials.
func Snapshot(ctx context.Context, registry registryv1.RegistryServiceClient) (*templated.Records, error) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	records := &templated.Records{}
	err := watch(ctx, registry.WatchUnmasked, nil, func(parts []*registryv1.WatchResponse) error {
		records.Take(parts, func(record.Name, *registryv1.Record) {})
		done()
		return nil
	})
	if records.Position == nil {
		return nil, fmt.Errorf("the registry cannot be read: %s", status.Convert(err).Message())
	}
	return records, nil
}
