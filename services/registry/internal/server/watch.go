package server

import (
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/engine"
	"github.com/rattan-dev/rattan/services/registry/internal/history"
	"github.com/rattan-dev/rattan/services/registry/internal/secret"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

// quietInterval keeps proxies between a REST client and the gateway from closing an idle watch.
const quietInterval = 20 * time.Second

// watch reads changes from the store's log, so a slow client holds up nobody and holds no queue.
type watch struct {
	engine *engine.Engine
	stream grpc.ServerStreamingServer[registryv1.WatchResponse]
	sent   *typesv1.Position
	// wrap puts a record into the form that this client may see.
	wrap func(record.Message) *registryv1.Record

	part      *registryv1.WatchResponse
	partBytes int
}

// Watch implements RegistryService.
func (s *Server) Watch(request *registryv1.WatchRequest, stream grpc.ServerStreamingServer[registryv1.WatchResponse]) error {
	return s.watch(request, stream, bare)
}

// WatchUnmasked implements RegistryService.
func (s *Server) WatchUnmasked(request *registryv1.WatchRequest, stream grpc.ServerStreamingServer[registryv1.WatchResponse]) error {
	return s.watch(request, stream, unmasked)
}

func (s *Server) watch(request *registryv1.WatchRequest, stream grpc.ServerStreamingServer[registryv1.WatchResponse], wrap func(record.Message) *registryv1.Record) error {
	w := &watch{engine: s.Engine, stream: stream, sent: request.GetAfter(), wrap: wrap}
	quiet := time.NewTicker(quietInterval)
	defer quiet.Stop()
	for speak := true; ; {
		view := s.Engine.View()
		// Ending the stream lets its client move to a replica that is up to date.
		if view.Err != nil {
			return toStatus(view.Err)
		}
		if err := w.catchUp(view.State, speak); err != nil {
			return err
		}
		select {
		case <-view.Outdated:
			speak = false
		case <-quiet.C:
			speak = true
		case <-s.Engine.Stopped():
			return toStatus(engine.ErrStopped)
		case <-stream.Context().Done():
			return toStatus(stream.Context().Err())
		}
	}
}

// catchUp sends all up to a state. With speak it sends something even if there is nothing new.
func (w *watch) catchUp(to *state.State, speak bool) error {
	head := to.Position()
	if w.sent.GetStoreId() != head.GetStoreId() || w.sent.GetEpoch() != head.GetEpoch() || w.sent.GetRevision() > head.GetRevision() {
		return w.sendSnapshot(to)
	}
	if speak && w.sent.GetRevision() == head.GetRevision() {
		w.begin(head, false)
		return w.end(true)
	}
	for w.sent.GetRevision() < head.GetRevision() {
		txns, err := w.engine.Since(w.stream.Context(), store.Revision(w.sent.GetRevision()))
		if errors.Is(err, store.ErrCompacted) {
			return w.sendSnapshot(to)
		}
		if err != nil {
			return toStatus(errors.Join(engine.ErrStore, err))
		}
		for _, txn := range txns {
			// The log may be ahead of what reads see yet.
			if txn.Revision > to.Head.Revision {
				break
			}
			if err := w.sendRevision(txn, to); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *watch) sendSnapshot(of *state.State) error {
	w.begin(of.Position(), true)
	for _, kind := range state.Kinds() {
		for m := range of.From(kind, "") {
			if err := w.add(record.NameOf(m), m); err != nil {
				return err
			}
		}
	}
	return w.end(true)
}

func (w *watch) sendRevision(txn store.Txn, newest *state.State) error {
	position := newest.Position()
	position.Revision = int64(txn.Revision)
	w.begin(position, false)
	parent := ""
	for _, change := range txn.Changes {
		if change.Key == state.TraceKey {
			parent = string(change.Value)
			continue
		}
		if history.Owns(change.Key) {
			continue
		}
		name, m, err := state.Decode(change)
		if err != nil {
			return toStatus(err)
		}
		if name.Kind.IsAccess() {
			continue
		}
		if err := w.add(name, m); err != nil {
			return err
		}
	}
	w.part.Age, w.part.Traceparent = durationpb.New(w.engine.Age(txn.Revision)), parent
	return w.end(txn.Revision == newest.Head.Revision)
}

func (w *watch) begin(position *typesv1.Position, snapshot bool) {
	w.part, w.partBytes = &registryv1.WatchResponse{Position: position, Snapshot: snapshot}, 0
}

func (w *watch) add(name record.Name, m record.Message) error {
	if w.partBytes >= serving.ChunkSize {
		if err := w.stream.Send(w.part); err != nil {
			return err
		}
		w.begin(w.part.GetPosition(), w.part.GetSnapshot())
	}
	if m == nil {
		w.part.Deletes = append(w.part.Deletes, name.String())
		w.partBytes += len(name.Kind) + len(name.ID) + 4
		return nil
	}
	envelope := w.wrap(m)
	w.part.Records = append(w.part.Records, envelope)
	w.partBytes += proto.Size(envelope) + 4
	return nil
}

func (w *watch) end(current bool) error {
	w.part.Complete, w.part.Current, w.sent = true, current, w.part.GetPosition()
	return w.stream.Send(w.part)
}

// bare returns a record masked and without status, or nil for nil.
func bare(m record.Message) *registryv1.Record {
	if baseline, ok := m.(*registryv1.Baseline); ok {
		return wrapBaseline(baseline, bare)
	}
	if _, isFirewall := m.(*registryv1.Firewall); isFirewall || len(state.Findings(m)) > 0 {
		m = record.Without(m, "status")
	}
	return record.Wrap(secret.Hide(m))
}

// unmasked is bare with what the mask hides. An app stays masked, and its credentials go beside
// it, so that a renderer knows which values it must not show.
func unmasked(m record.Message) *registryv1.Record {
	if baseline, ok := m.(*registryv1.Baseline); ok {
		return wrapBaseline(baseline, unmasked)
	}
	switch m.(type) {
	case *registryv1.Certificate, *registryv1.Hold, *registryv1.Roll:
		return record.Wrap(m)
	case *registryv1.Acl, *registryv1.ProxyGroup:
		if len(state.Findings(m)) > 0 {
			m = record.Without(m, "status")
		}
		return record.Wrap(m)
	}
	envelope := bare(m)
	if app, ok := m.(*registryv1.App); ok {
		envelope.Credentials = secret.Hidden(app, envelope.GetApp())
	}
	if ensemble, ok := m.(*registryv1.Ensemble); ok {
		envelope.Credentials = secret.HiddenSettings(ensemble)
	}
	return envelope
}
