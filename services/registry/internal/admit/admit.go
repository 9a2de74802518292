// Package admit decides what a write does: it checks it against the other records, and derives
// the ACLs that follow from it. It does no I/O.
package admit

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/roll"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// MaxTasksPerApp keeps a backend within one message of the agents' stream.
const MaxTasksPerApp = 5000

// Batch is the changes of one revision.
type Batch struct {
	Source  string // who writes: record.SourceAPI or the id of a source
	Puts    []Put
	Deletes []Delete
	// Editor, if set, is all that the writer may do. The engine fills it in from the caller.
	Editor *auth.Grant
	// For history: Applied marks an apply or a rollback, and RollbackTo is a rollback's target.
	Applied    bool
	RollbackTo *int64
	// Live, if set, tells what the agents of an ensemble report.
	Live func(ensemble string) roll.Live
}

// Put creates or replaces a record.
type Put struct {
	Record record.Message // as Normalize left it
	// Findings are stored with the record. An error among them refuses an API write, unless that
	// changes nothing.
	Findings   []*typesv1.Finding
	CreateOnly bool
}

// Delete removes a record, if there is one.
type Delete struct {
	Name  record.Name
	Etag  string
	Force bool
}

// Change is what a batch did to one record. Before or After is nil where there is no record.
type Change struct {
	Name          record.Name
	Before, After record.Message
}

// RefusedError says why a batch was not applied.
type RefusedError struct{ Findings []*typesv1.Finding }

func (e *RefusedError) Error() string { return finding.Describe(e.Findings[0]) }

type txn struct {
	*state.State
	base     *state.State
	batch    Batch
	now      *timestamppb.Timestamp
	touched  map[record.Name]bool
	refusals []*typesv1.Finding
}

// Apply returns the state after a batch, and the changes sorted by name. With no changes the
// state is the base. The only error is a *RefusedError.
func Apply(base *state.State, batch Batch, now time.Time) (*state.State, []Change, error) {
	t := &txn{State: base.Copy(), base: base, batch: batch, now: timestamppb.New(now), touched: map[record.Name]bool{}}
	// Each step counts on those before it, and stopping keeps one mistake from showing as many.
	for _, step := range []func(){t.checkEditorsRecords, t.checkRepeats, t.write, t.checkEditorsSnippets, t.checkEditorsPorts, t.deleteDependents, t.checkReferences, t.checkTemplates, t.planRolls, t.placeServicePorts, t.derive, t.checkEditorsRoutes, t.settlePorts, t.checkFirewalls} {
		if step(); len(t.refusals) > 0 {
			return nil, nil, &RefusedError{Findings: t.refusals}
		}
	}
	changes := t.stampChanges()
	if len(changes) == 0 {
		return base, nil, nil
	}
	changes = t.stage(changes)
	t.Head.Revision++
	return t.State, changes, nil
}

func (t *txn) set(name record.Name, m record.Message) {
	t.touched[name] = true
	t.Set(name, m)
}

func (t *txn) refuse(code finding.Code, name record.Name, field, message, fix string, related ...string) {
	f := code.Error(finding.At{Record: name.String(), Field: field}, message, fix)
	f.RelatedRecords = related
	t.refusals = append(t.refusals, f)
}

func (t *txn) fromAPI() bool { return t.batch.Source == record.SourceAPI }

// touchedNames returns the names of one kind that were written so far, sorted.
func (t *txn) touchedNames(kind record.Kind) []record.Name {
	var names []record.Name
	for name := range t.touched {
		if name.Kind == kind {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b record.Name) int { return cmp.Compare(a.ID, b.ID) })
	return names
}

var sortedKinds = slices.Sorted(slices.Values(state.StoredKinds()))

// stampChanges gives each record whose fields changed the new revision. The others keep theirs.
func (t *txn) stampChanges() []Change {
	revision := int64(t.Head.Revision) + 1
	etag := fmt.Sprintf("%.8s-%d-%d", t.Head.ID, t.Head.Epoch, revision)
	var changes []Change
	for _, kind := range sortedKinds {
		for _, name := range t.touchedNames(kind) {
			before, after := t.base.Get(name), t.Get(name)
			// Whatever was set in this transaction is its own copy, which nobody else has seen.
			if r, ok := after.(state.Resource); ok && after != before {
				old := t.base.Resource(name)
				switch {
				case old == nil:
					stamp(r, etag, revision, t.now, t.now)
				case SameSpec(old, r):
					stamp(r, old.GetEtag(), old.GetRevision(), old.GetCreateTime(), old.GetUpdateTime())
				default:
					stamp(r, etag, revision, old.GetCreateTime(), t.now)
				}
			}
			if !proto.Equal(before, after) {
				changes = append(changes, Change{Name: name, Before: before, After: after})
			}
		}
	}
	return changes
}

func stamp(r state.Resource, etag string, revision int64, created, updated *timestamppb.Timestamp) {
	state.SetField(r, "etag", protoreflect.ValueOfString(etag))
	state.SetField(r, "revision", protoreflect.ValueOfInt64(revision))
	state.SetField(r, "create_time", protoreflect.ValueOfMessage(created.ProtoReflect()))
	state.SetField(r, "update_time", protoreflect.ValueOfMessage(updated.ProtoReflect()))
}

// SameSpec reports whether two records agree in all that their author writes.
func SameSpec(a, b record.Message) bool { return proto.Equal(record.Spec(a), record.Spec(b)) }
