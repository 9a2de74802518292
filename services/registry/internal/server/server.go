// Package server is the registry's gRPC surface.
package server

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/backup"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/archive"
	"github.com/rattan-dev/rattan/services/registry/internal/bamboo"
	"github.com/rattan-dev/rattan/services/registry/internal/check"
	"github.com/rattan-dev/rattan/services/registry/internal/describe"
	"github.com/rattan-dev/rattan/services/registry/internal/engine"
	"github.com/rattan-dev/rattan/services/registry/internal/rollback"
	"github.com/rattan-dev/rattan/services/registry/internal/rolling"
	"github.com/rattan-dev/rattan/services/registry/internal/sealed"
	"github.com/rattan-dev/rattan/services/registry/internal/sink"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

// Server implements RegistryService.
type Server struct {
	registryv1.UnimplementedRegistryServiceServer

	Engine    *engine.Engine
	Validator validatorv1.ValidatorServiceClient
	Sinks     map[string]*sink.Sink // by source id
	// Feeds describe the sources that have no sink.
	Feeds    []func() *registryv1.Source
	Services *bamboo.Services
	Rolls    *rolling.Driver
	// Keys seal backups as they do the store.
	Keys sealed.Keyring
}

// write has a batch of the API's validated, and applies it. Errors are gRPC errors.
func (s *Server) write(ctx context.Context, batch admit.Batch, validateOnly bool) (engine.Result, error) {
	if s.Services.Path != nil && !validateOnly {
		return engine.Result{}, status.Error(codes.FailedPrecondition,
			"this server stands in for Bamboo and stores nothing itself; change Marathon, the template's file or /api/services")
	}
	batch.Source, batch.Live = record.SourceAPI, s.Rolls.Live
	if err := check.Puts(ctx, s.Validator, batch.Puts); err != nil {
		return engine.Result{}, toStatus(err)
	}
	result, err := s.Engine.Write(ctx, batch, validateOnly)
	return result, toStatus(err)
}

// show returns a record as replies have it.
func show[M record.Message](s *Server, in *state.State, m record.Message) M {
	stale := false
	if r, ok := m.(state.Resource); ok && r.GetSource() != record.SourceAPI {
		follower := s.Sinks[r.GetSource()]
		stale = follower == nil || !follower.Current()
	}
	described := describe.Record(in, m, stale)
	if ensemble, ok := described.(*registryv1.Ensemble); ok {
		ensemble.Status = s.Rolls.Status(in, ensemble.GetId())
	}
	if group, ok := described.(*registryv1.ProxyGroup); ok {
		s.Rolls.DescribeRollout(in, group)
	}
	if certificate, ok := described.(*registryv1.Certificate); ok {
		certificate.Status.KeyEncrypted = s.Keys.Seals()
	}
	shown, _ := described.(M)
	return shown
}

func notFound(name record.Name) error {
	return status.Errorf(codes.NotFound, "%.600s does not exist", name)
}

func invalid(code finding.Code, at finding.At, message, fix string) error {
	return finding.Status(codes.InvalidArgument, []*typesv1.Finding{code.Error(at, message, fix)})
}

// toStatus is the one place where the registry's errors become gRPC codes.
func toStatus(err error) error {
	if refused, ok := errors.AsType[*admit.RefusedError](err); ok {
		return finding.Status(refusalCode(refused.Findings[0]), refused.Findings)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	case errors.Is(err, engine.ErrStore), errors.Is(err, bamboo.ErrZooKeeper):
		return status.Error(codes.Unavailable, err.Error())
	case errors.Is(err, check.ErrValidator), errors.Is(err, engine.ErrStopped),
		errors.Is(err, store.ErrUnavailable), errors.Is(err, store.ErrRefused), errors.Is(err, store.ErrDeposed):
		return serving.NothingDone(err)
	case errors.Is(err, bamboo.ErrNoService):
		return status.Error(codes.NotFound, err.Error())
	case errors.Is(err, rollback.ErrOutOfReach):
		return status.Error(codes.OutOfRange, err.Error())
	case errors.Is(err, backup.ErrRefused):
		return status.Error(codes.InvalidArgument, err.Error())
	case errors.Is(err, sink.ErrNothingHeld), errors.Is(err, archive.ErrNotEmpty):
		return status.Error(codes.FailedPrecondition, err.Error())
	case errors.Is(err, sink.ErrOtherCount):
		return status.Error(codes.Aborted, err.Error())
	}
	return status.Error(codes.Internal, err.Error())
}

func refusalCode(f *typesv1.Finding) codes.Code {
	switch finding.Code(f.GetCode()) {
	case finding.RecordForbidden, finding.RouteForbidden:
		return codes.PermissionDenied
	case finding.EtagStale:
		return codes.Aborted
	case finding.RecordExists, finding.RouteConflict, finding.TCPPortConflict:
		return codes.AlreadyExists
	case finding.RecordDerived, finding.RecordInUse, finding.RecordOwned, finding.RollLosesQuorum, finding.RollImpossible, finding.FirewallFlowBlocked:
		return codes.FailedPrecondition
	}
	return codes.InvalidArgument
}
