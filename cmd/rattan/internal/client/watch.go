package client

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

// watchPoll is how often a watch reads what can change without a revision, and tries a lost server again.
const watchPoll = time.Second

// watcher prints how the lists of get differ from one reading to the next. It reads lists, and not
// the registry's Watch, since only they have filters and status.
type watcher struct {
	*session
	kinds   []kind
	id      string // if empty, all
	filters *filters

	// seen has the last reading of each collection, by identity.
	seen map[string]map[string]proto.Message
	// tableOf is the collection whose heading was printed last.
	tableOf string
	table   output.Stream
}

// change is one row of a watch.
type change struct {
	event string
	item  proto.Message
}

// watch runs until ctx ends. Once it has read the lists, it outlasts a server that goes away.
func (w *watcher) watch(ctx context.Context) error {
	var following sync.WaitGroup
	defer following.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	moved := make(chan struct{}, 1)
	following.Go(func() { w.followStore(ctx, moved) })

	w.seen = map[string]map[string]proto.Message{}
	polled := slices.ContainsFunc(w.kinds, func(k kind) bool {
		return !k.isRecord() || k.collection == string(record.Ensembles) && len(w.kinds) == 1
	})
	for first, lost := true, false; ; first = false {
		began := time.Now()
		switch err := w.read(ctx); {
		case ctx.Err() != nil:
			return nil
		case !first && (status.Code(err) == codes.Unavailable || status.Code(err) == codes.DeadlineExceeded):
			if !lost {
				w.note("the server does not answer; the watch goes on when it does")
			}
			lost = true
		case err != nil:
			return err
		case lost:
			w.note("the server answers again")
			lost = false
		}
		// Resting as long as it read keeps a watch of a long list from filling the server's time.
		sleep(ctx, min(time.Since(began), watchPoll))
		var tick <-chan time.Time
		if polled || lost {
			tick = time.After(watchPoll)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-moved:
		case <-tick:
		}
	}
}

// followStore signals each revision, each heartbeat and each end of the stream. The reading that follows reports any failure.
func (w *watcher) followStore(ctx context.Context, moved chan<- struct{}) {
	signal := func(*registryv1.Store) {
		select {
		case moved <- struct{}{}:
		default:
		}
	}
	for ; ctx.Err() == nil; sleep(ctx, watchPoll) {
		if stream, err := w.registry.WatchStore(ctx, &registryv1.WatchStoreRequest{}); err == nil {
			_ = receiveAll(stream, signal)
		}
		signal(nil)
	}
}

func sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
}

func (w *watcher) read(ctx context.Context) error {
	for _, k := range w.kinds {
		items, err := w.items(ctx, k)
		if err != nil {
			return err
		}
		if err := w.show(k, w.compare(k, items)); err != nil {
			return err
		}
	}
	return nil
}

// items takes an id that does not exist for an empty list, since it may come to.
func (w *watcher) items(ctx context.Context, k kind) ([]proto.Message, error) {
	switch {
	case w.id == "":
		return k.list(ctx, w.session, w.filters)
	case k.get == nil:
		return k.listWithID(ctx, w.session, w.id, w.filters)
	}
	item, err := k.get(ctx, w.session, w.id)
	if status.Code(err) == codes.NotFound {
		return nil, nil
	}
	return []proto.Message{item}, err
}

func (w *watcher) compare(k kind, items []proto.Message) (changes []change) {
	before, now := w.seen[k.collection], make(map[string]proto.Message, len(items))
	for _, item := range items {
		findingsOf(item) // It fills in their record, which must not pass for a change later.
		key := identity(item)
		now[key] = item
		if old, known := before[key]; !known {
			changes = append(changes, change{"added", item})
		} else if !proto.Equal(steady(old), steady(item)) {
			changes = append(changes, change{"changed", item})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if now[key] == nil {
			changes = append(changes, change{"deleted", before[key]})
		}
	}
	w.seen[k.collection] = now
	return changes
}

// identity tells the items of one kind apart. A route has no id, so one that changes is another.
func identity(item proto.Message) string {
	switch item := item.(type) {
	case *rendererv1.Agent:
		return item.GetTarget() + " " + item.GetId()
	case record.Message:
		return item.GetId()
	}
	return strings.Join(cells(item), "\t")
}

// steady leaves out what moves while nothing happens.
func steady(item proto.Message) proto.Message {
	switch item := item.(type) {
	case *rendererv1.Agent:
		item = proto.CloneOf(item)
		item.ReportTime, item.UpdatesSent, item.BytesSent = nil, 0, 0
		return item
	case *registryv1.Source:
		item = proto.CloneOf(item)
		item.ReadTime = nil
		return item
	}
	return item
}

func (w *watcher) show(k kind, changes []change) error {
	if w.format == output.Tabular {
		return w.showRows(k, changes)
	}
	for _, c := range changes {
		text, err := w.format.Object(output.String("event", c.event), output.One(k.singular(), c.item))
		if w.format == output.YAML {
			text = "---\n" + text
		}
		if err := w.print(text, err); err != nil {
			return err
		}
	}
	return nil
}

func (w *watcher) showRows(k kind, changes []change) error {
	// The heading of an empty list shows that the watch has begun.
	if len(changes) == 0 && (len(w.kinds) > 1 || w.tableOf != "") {
		return nil
	}
	gap := ""
	if w.tableOf != k.collection {
		if w.tableOf != "" {
			gap = "\n"
		}
		w.tableOf, w.table = k.collection, output.Stream{Heading: append([]string{"EVENT"}, k.heading...)}
	}
	rows := make([][]string, len(changes))
	for i, c := range changes {
		rows[i] = append([]string{c.event}, k.row(c.item)...)
	}
	return w.print(gap+w.table.Add(rows), nil)
}
