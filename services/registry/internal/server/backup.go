package server

import (
	"bufio"
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/archive"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

var errLateOption = status.Error(codes.InvalidArgument, "only the first request may set replace or validate_only; nothing was restored")

// Backup implements RegistryService.
func (s *Server) Backup(_ *registryv1.BackupRequest, stream grpc.ServerStreamingServer[registryv1.BackupResponse]) error {
	view, err := s.Engine.Fresh(stream.Context())
	if err != nil {
		return toStatus(err)
	}
	pieces := bufio.NewWriterSize(serving.PieceWriter(func(data []byte) error {
		return stream.Send(&registryv1.BackupResponse{Data: data})
	}), serving.ChunkSize)
	if err := archive.Write(pieces, view.State, s.Keys); err != nil {
		return toStatus(err)
	}
	return pieces.Flush()
}

// Restore implements RegistryService.
func (s *Server) Restore(stream grpc.ClientStreamingServer[registryv1.RestoreRequest, registryv1.RestoreResponse]) error {
	if s.Services.Path != nil {
		return status.Error(codes.FailedPrecondition, "this server stands in for Bamboo and stores nothing itself, so nothing can be restored into it")
	}
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	backup, err := archive.Read(&serving.PieceReader{Unread: first.GetData(), Receive: func() ([]byte, error) {
		piece, err := stream.Recv()
		if piece.GetReplace() || piece.GetValidateOnly() {
			return nil, errLateOption
		}
		return piece.GetData(), err
	}}, s.Keys)
	if _, ofStream := status.FromError(err); !ofStream {
		return toStatus(err)
	} else if err != nil {
		return err
	}
	response, err := s.restore(stream.Context(), backup, first)
	if err != nil {
		return toStatus(err)
	}
	return stream.SendAndClose(response)
}

func (s *Server) restore(ctx context.Context, backup *archive.Backup, options *registryv1.RestoreRequest) (*registryv1.RestoreResponse, error) {
	if options.GetValidateOnly() {
		view, err := s.Engine.Fresh(ctx)
		if err != nil {
			return nil, err
		}
		return backup.Onto(view.State, options.GetReplace())
	}
	var response *registryv1.RestoreResponse
	head, err := s.Engine.Replace(ctx, backup.Successor(), func(current *state.State, to store.Head) (_ []store.Change, err error) {
		if response, err = backup.Onto(current, options.GetReplace()); err != nil {
			return nil, err
		}
		return backup.Keys(current, to.Revision, auth.From(ctx).Name)
	})
	if err != nil {
		return nil, err
	}
	response.Position = (&state.State{Head: head}).Position()
	return response, nil
}
