package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/describe"
	"github.com/rattan-dev/rattan/services/registry/internal/engine"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

const (
	maxApplyRecords = 1_000_000
	maxApplyBytes   = 256 << 20
)

// application gathers the parts of one apply.
type application struct {
	batch         admit.Batch
	validateOnly  bool
	returnRecords bool
	bytes         int
}

func (a *application) add(request *registryv1.ApplyRequest) error {
	a.bytes += proto.Size(request)
	count := len(a.batch.Puts) + len(a.batch.Deletes) + len(request.GetRecords()) + len(request.GetDeletes())
	if count > maxApplyRecords || a.bytes > maxApplyBytes {
		return invalid(finding.LimitExceeded, finding.At{},
			fmt.Sprintf("an apply may have %d records and %d MiB", maxApplyRecords, maxApplyBytes>>20), "split it")
	}
	a.validateOnly = a.validateOnly || request.GetValidateOnly()
	a.returnRecords = a.returnRecords || request.GetReturnRecords()
	for _, envelope := range request.GetRecords() {
		r, ok := record.Unwrap(envelope).(state.Resource)
		if !ok {
			return invalid(finding.RecordUnnamed, finding.At{Field: fmt.Sprintf("records[%d]", len(a.batch.Puts))},
				"it is of no kind that can be applied", "set one kind, such as app, task, acl, group or ensemble")
		}
		a.batch.Puts = append(a.batch.Puts, admit.Put{Record: r})
	}
	for _, deletion := range request.GetDeletes() {
		name, err := record.ParseName(deletion.GetRecord())
		if err == nil && name.Kind == record.Holds {
			err = errors.New("a hold ends when its section passes its check")
		} else if err == nil && name.Kind.IsProgress() {
			err = errors.New("it is deleted with its ensemble or its group")
		}
		if err == nil && name.Kind.IsAccess() {
			err = errors.New("a token can only be revoked, and a revocation is for good")
		}
		if err != nil {
			return invalid(finding.RecordUnnamed, finding.At{Field: fmt.Sprintf("deletes[%d].record", len(a.batch.Deletes))}, err.Error(), "")
		}
		a.batch.Deletes = append(a.batch.Deletes, admit.Delete{Name: name, Etag: deletion.GetEtag(), Force: deletion.GetForce()})
	}
	return nil
}

// Apply implements RegistryService.
func (s *Server) Apply(ctx context.Context, request *registryv1.ApplyRequest) (*registryv1.ApplyResponse, error) {
	var a application
	if err := a.add(request); err != nil {
		return nil, err
	}
	return s.apply(ctx, &a)
}

// ApplyStream implements RegistryService.
func (s *Server) ApplyStream(stream grpc.BidiStreamingServer[registryv1.ApplyRequest, registryv1.ApplyResponse]) error {
	var a application
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = a.add(request)
		}
		if err != nil {
			return err
		}
	}
	// A client that fails may still close its side, and its first half must not be applied.
	if err := stream.Context().Err(); err != nil {
		return toStatus(err)
	}
	whole, err := s.apply(stream.Context(), &a)
	if err != nil {
		return err
	}
	return sendInParts(whole, stream.Send)
}

func sendInParts(whole *registryv1.ApplyResponse, send func(*registryv1.ApplyResponse) error) error {
	var parts []*registryv1.ApplyResponse
	for results := range serving.MessageChunks(whole.GetResults()) {
		parts = append(parts, &registryv1.ApplyResponse{Revision: whole.GetRevision(), Results: results})
	}
	for findings := range serving.MessageChunks(whole.GetFindings()) {
		parts = append(parts, &registryv1.ApplyResponse{Revision: whole.GetRevision(), Findings: findings})
	}
	if len(parts) == 0 {
		parts = append(parts, whole)
	}
	for _, part := range parts {
		if err := send(part); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) apply(ctx context.Context, a *application) (*registryv1.ApplyResponse, error) {
	a.batch.Applied = true
	result, err := s.write(ctx, a.batch, a.validateOnly)
	if err != nil {
		return nil, err
	}
	response := &registryv1.ApplyResponse{Revision: revisionAfter(result, a.validateOnly)}
	for _, change := range withUnchanged(a.batch, result) {
		entry := &registryv1.ApplyResult{Record: change.Name.String(), Action: action(change)}
		if a.returnRecords && entry.GetAction() != registryv1.ApplyResult_ACTION_UNCHANGED {
			entry.Before, entry.After = bare(change.Before), bare(change.After)
		}
		if change.Name.Kind == record.Ensembles && change.After != nil {
			entry.Steps = s.Rolls.Steps(result.State, change.Name.ID)
		}
		response.Results = append(response.Results, entry)
		if change.After != nil {
			response.Findings = append(response.Findings, describe.Findings(result.State, change.After)...)
		}
	}
	return response, nil
}

// withUnchanged returns the changes and the records that were named but stay as they are, sorted.
func withUnchanged(batch admit.Batch, result engine.Result) []admit.Change {
	changed := make(map[record.Name]bool, len(result.Changes))
	for _, change := range result.Changes {
		changed[change.Name] = true
	}
	all := slices.DeleteFunc(slices.Clone(result.Changes), func(c admit.Change) bool { return c.Name.Kind.IsProgress() })
	named := func(name record.Name) {
		if !changed[name] {
			stored := result.State.Get(name)
			all = append(all, admit.Change{Name: name, Before: stored, After: stored})
		}
	}
	for _, put := range batch.Puts {
		named(record.NameOf(put.Record))
	}
	for _, d := range batch.Deletes {
		named(d.Name)
	}
	slices.SortFunc(all, func(a, b admit.Change) int {
		return cmp.Or(cmp.Compare(a.Name.Kind, b.Name.Kind), cmp.Compare(a.Name.ID, b.Name.ID))
	})
	return all
}

func action(change admit.Change) registryv1.ApplyResult_Action {
	switch {
	case change.Before == change.After:
		return registryv1.ApplyResult_ACTION_UNCHANGED
	case change.Before == nil:
		return registryv1.ApplyResult_ACTION_CREATED
	case change.After == nil:
		return registryv1.ApplyResult_ACTION_DELETED
	}
	return registryv1.ApplyResult_ACTION_UPDATED
}

// HoldSections implements RegistryService.
func (s *Server) HoldSections(ctx context.Context, r *registryv1.HoldSectionsRequest) (*registryv1.HoldSectionsResponse, error) {
	batch := admit.Batch{Source: record.SourceRegistry}
	for _, hold := range r.GetHolds() {
		hold.Id = record.HoldID(hold.GetTarget(), hold.GetKey())
		batch.Puts = append(batch.Puts, admit.Put{Record: hold})
	}
	for _, id := range r.GetReleases() {
		batch.Deletes = append(batch.Deletes, admit.Delete{Name: record.Holds.Name(id)})
	}
	result, err := s.Engine.Write(ctx, batch, false)
	if err != nil {
		return nil, toStatus(err)
	}
	return &registryv1.HoldSectionsResponse{Revision: int64(result.State.Head.Revision)}, nil
}
