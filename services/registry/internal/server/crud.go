package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/engine"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

const maxDeletedNames = 1000

type putRequest interface {
	GetId() string
	GetValidateOnly() bool
	GetCreateOnly() bool
}

type updateRequest interface {
	GetId() string
	GetValidateOnly() bool
	GetUpdateMask() *fieldmaskpb.FieldMask
}

func get[M state.Resource](s *Server, name record.Name) (shown M, err error) {
	view := s.Engine.View()
	m := view.Get(name)
	if m == nil {
		return shown, notFound(name)
	}
	return show[M](s, view.State, m), nil
}

func put[M state.Resource](ctx context.Context, s *Server, request putRequest, r M) (shown M, err error) {
	if err := settleID(request.GetId(), r); err != nil {
		return shown, err
	}
	return writeOne[M](ctx, s, admit.Put{Record: r, CreateOnly: request.GetCreateOnly()}, request.GetValidateOnly())
}

func writeOne[M state.Resource](ctx context.Context, s *Server, one admit.Put, validateOnly bool) (shown M, err error) {
	result, err := s.write(ctx, admit.Batch{Puts: []admit.Put{one}}, validateOnly)
	if err != nil {
		return shown, err
	}
	return show[M](s, result.State, result.State.Get(record.NameOf(one.Record))), nil
}

// settleID gives the record the request's id, which over REST is the path.
func settleID(id string, r state.Resource) error {
	if !r.ProtoReflect().IsValid() {
		return invalid(finding.RecordUnnamed, finding.At{}, "the request has no record", "send the record")
	}
	own := record.NameOf(r)
	if named := own.Kind.Name(id); id != "" && own.ID != "" && named != own {
		return invalid(finding.RecordUnnamed, finding.At{Record: named.String(), Field: "id"},
			fmt.Sprintf("the request is for %.255q, but the record's id is %.255q", named.ID, own.ID), "make them agree, or leave the record's out")
	}
	state.SetField(r, "id", protoreflect.ValueOfString(cmp.Or(id, r.GetId())))
	return nil
}

func update[M state.Resource](ctx context.Context, s *Server, request updateRequest, values M) (shown M, err error) {
	if err := settleID(request.GetId(), values); err != nil {
		return shown, err
	}
	name := record.NameOf(values)
	paths, err := maskPaths(request.GetUpdateMask(), values)
	if err != nil {
		return shown, err
	}
	for {
		stored := s.Engine.View().Resource(name)
		if stored == nil {
			return shown, notFound(name)
		}
		merged := proto.CloneOf(stored)
		for _, path := range paths {
			copyField(merged.ProtoReflect(), values.ProtoReflect(), strings.Split(path, "."))
		}
		state.SetField(merged, "etag", protoreflect.ValueOfString(cmp.Or(values.GetEtag(), stored.GetEtag())))
		shown, err = writeOne[M](ctx, s, admit.Put{Record: merged}, request.GetValidateOnly())
		// The stored etag only guards the merge: a caller who gave none wants it done on the newest.
		if status.Code(err) != codes.Aborted || values.GetEtag() != "" {
			return shown, err
		}
	}
}

func maskPaths(mask *fieldmaskpb.FieldMask, values state.Resource) ([]string, error) {
	paths := mask.GetPaths()
	if all := slices.Equal(paths, []string{"*"}); all || len(paths) == 0 {
		paths = nil
		m := values.ProtoReflect()
		for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
			if all || m.Has(fields.Get(i)) {
				paths = append(paths, string(fields.Get(i).Name()))
			}
		}
	}
	for _, path := range paths {
		if _, err := fieldmaskpb.New(values, path); err != nil {
			return nil, invalid(finding.UpdateMaskInvalid, finding.At{Record: record.NameOf(values).String(), Field: "updateMask"},
				fmt.Sprintf("%.100q is no field of the record", path), `name fields as in "health_check.path"; a list or a map is replaced whole`)
		}
	}
	return paths, nil
}

func copyField(to, from protoreflect.Message, path []string) {
	field := to.Descriptor().Fields().ByName(protoreflect.Name(path[0]))
	switch {
	case len(path) > 1 && (from.Has(field) || to.Has(field)):
		copyField(to.Mutable(field).Message(), from.Get(field).Message(), path[1:])
	case from.Has(field):
		to.Set(field, from.Get(field))
	default:
		to.Clear(field)
	}
}

func (s *Server) delete(ctx context.Context, d admit.Delete, validateOnly bool) (*registryv1.DeleteResponse, error) {
	result, err := s.write(ctx, admit.Batch{Deletes: []admit.Delete{d}}, validateOnly)
	if err != nil {
		return nil, err
	}
	if len(result.Changes) == 0 {
		return nil, notFound(d.Name)
	}
	response := &registryv1.DeleteResponse{Revision: revisionAfter(result, validateOnly), Deleted: []string{d.Name.String()}}
	for _, change := range result.Changes {
		if change.After == nil && change.Name != d.Name && !change.Name.Kind.IsProgress() && len(response.Deleted) < maxDeletedNames {
			response.Deleted = append(response.Deleted, change.Name.String())
		}
	}
	return response, nil
}

// revisionAfter is the store's revision after a write. A dry run leaves it where it was.
func revisionAfter(result engine.Result, validateOnly bool) int64 {
	revision := int64(result.State.Head.Revision)
	if validateOnly && len(result.Changes) > 0 {
		revision--
	}
	return revision
}
