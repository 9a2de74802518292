package pipeline

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/binding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// refusedPause is long, since each look at another store costs a snapshot.
const refusedPause = time.Second

// errReopen means that a watch must be opened again, to get what it had masked or a snapshot.
var errReopen = errors.New("the watch lacks what is needed")

// event is one whole snapshot or revision, or else the news that the watch has broken.
type event struct {
	parts  []*registryv1.WatchResponse
	broken error
}

func newBackoff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: 500 * time.Millisecond}
}

// opener is Watch or WatchUnmasked.
type opener func(context.Context, *registryv1.WatchRequest, ...grpc.CallOption) (grpc.ServerStreamingClient[registryv1.WatchResponse], error)

// follow watches the registry until ctx ends, and resumes where a watch broke off. Nothing from
// another store than the bound one gets through.
func (p *Pipeline) follow(ctx context.Context, open opener, events chan<- event) {
	var position *typesv1.Position
	pause, rollouts := newBackoff(), knownRollouts{}
	deliver := func(e event) {
		select {
		case events <- e:
		case <-ctx.Done():
		}
	}
	for ctx.Err() == nil {
		err := watch(ctx, open, position, func(parts []*registryv1.WatchResponse) error {
			if err := p.Binding.Check(parts[0].GetPosition().GetStoreId(), slices.ContainsFunc(parts, hasTarget)); err != nil {
				return err
			}
			if !rollouts.take(parts) {
				position = nil
				return errReopen
			}
			position = parts[0].GetPosition()
			pause.Reset()
			deliver(event{parts: parts})
			return nil
		})
		if errors.Is(err, errReopen) {
			continue
		}
		wait := refusedPause
		if !errors.Is(err, binding.ErrOtherStore) {
			err, wait = fmt.Errorf("the registry cannot be read: %s", status.Convert(err).Message()), pause.NextBackOff()
		}
		deliver(event{broken: err})
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// changesIn yields the records of a snapshot or a revision by their names, and nil for those that it deletes.
func changesIn(parts []*registryv1.WatchResponse) iter.Seq2[record.Name, *registryv1.Record] {
	return func(yield func(record.Name, *registryv1.Record) bool) {
		// A newer registry has kinds that mean nothing here.
		for _, part := range parts {
			for _, envelope := range part.GetRecords() {
				if m := record.Unwrap(envelope); m != nil && !yield(record.NameOf(m), envelope) {
					return
				}
			}
			for _, text := range part.GetDeletes() {
				if name, err := record.ParseName(text); err == nil && !yield(name, nil) {
					return
				}
			}
		}
	}
}

// hasTarget reports whether a part has something that agents could run.
func hasTarget(part *registryv1.WatchResponse) bool {
	return slices.ContainsFunc(part.GetRecords(), func(r *registryv1.Record) bool { return r.GetGroup() != nil || r.GetEnsemble() != nil })
}

// watch ends when the stream does, or when complete refuses what came. Another registry is then preferred.
func watch(ctx context.Context, open opener, after *typesv1.Position, complete func([]*registryv1.WatchResponse) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := open(ctx, &registryv1.WatchRequest{After: after})
	if err != nil {
		return err
	}
	var parts []*registryv1.WatchResponse
	for {
		part, err := stream.Recv()
		if err != nil {
			return err
		}
		if parts = append(parts, part); part.GetComplete() {
			if err := complete(parts); err != nil {
				if leave := serving.Leaver(stream); leave != nil && !errors.Is(err, errReopen) {
					leave()
				}
				return err
			}
			parts = nil
		}
	}
}
