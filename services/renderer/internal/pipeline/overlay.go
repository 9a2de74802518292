package pipeline

import (
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// overlay turns a watch into that of one group's stable config, in which its baselines stand in for
// the records that they name. It must begin with a snapshot.
type overlay struct {
	group string
	// covered has the newest form of each record with a baseline; nil for one that does not exist.
	covered map[record.Name]*registryv1.Record
}

// translate returns one snapshot or revision as the stable config sees it.
func (o *overlay) translate(parts []*registryv1.WatchResponse) []*registryv1.WatchResponse {
	last := parts[len(parts)-1]
	out := &registryv1.WatchResponse{Position: last.GetPosition(), Snapshot: parts[0].GetSnapshot(), Complete: true, Current: last.GetCurrent()}
	if out.GetSnapshot() {
		o.covered = map[record.Name]*registryv1.Record{}
	}
	emit := func(name record.Name, envelope *registryv1.Record) {
		if envelope != nil {
			out.Records = append(out.Records, envelope)
		} else if !out.GetSnapshot() {
			out.Deletes = append(out.Deletes, name.String())
		}
	}
	// Baselines come first, since one is stored in the same revision as the change that it covers.
	var promoted []record.Name
	for name, envelope := range changesIn(parts) {
		if name.Kind != record.Baselines {
			continue
		}
		group, of, err := record.ParseBaselineID(name.ID)
		switch _, covered := o.covered[of]; {
		case err != nil || group != o.group:
		case envelope == nil:
			promoted = append(promoted, of)
		case !covered:
			if o.covered[of] = nil; out.GetSnapshot() {
				emit(of, envelope.GetBaseline().GetBefore())
			}
		}
	}
	for name, envelope := range changesIn(parts) {
		switch _, covered := o.covered[name]; {
		case covered:
			o.covered[name] = envelope
		case name.Kind.IsProgress(), name.Kind == record.Groups && name.ID != o.group:
		default:
			emit(name, envelope)
		}
	}
	for _, name := range promoted {
		emit(name, o.covered[name])
		delete(o.covered, name)
	}
	return []*registryv1.WatchResponse{out}
}
