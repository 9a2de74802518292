package server

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/paging"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/engine"
	"github.com/rattan-dev/rattan/services/registry/internal/secret"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// maxTokens bounds the list that every server keeps.
const maxTokens = 10_000

// GetCaller implements RegistryService.
func (s *Server) GetCaller(ctx context.Context, _ *registryv1.GetCallerRequest) (*registryv1.Caller, error) {
	caller := auth.From(ctx)
	shown := &registryv1.Caller{Name: caller.Name, Grant: caller.Proto()}
	if !caller.Expires.IsZero() {
		shown.ExpireTime = timestamppb.New(caller.Expires)
	}
	return shown, nil
}

// CreateToken implements RegistryService.
func (s *Server) CreateToken(ctx context.Context, r *registryv1.CreateTokenRequest) (*registryv1.CreateTokenResponse, error) {
	if err := auth.CheckName(r.GetId()); err != nil {
		return nil, invalid(finding.FieldInvalid, finding.At{Field: "id"}, err.Error(), "")
	}
	grant, err := auth.GrantOf(r.GetGrant()).Normal()
	if err == nil && grant.Role.IsServer() {
		err = fmt.Errorf("a %s needs a certificate, not a token", grant.Role)
	}
	if err != nil {
		return nil, invalid(finding.FieldInvalid, finding.At{Field: "grant"}, err.Error(), "")
	}
	now := time.Now()
	text, hash := auth.NewSecret()
	token := &registryv1.Token{Id: r.GetId(), Grant: grant.Proto(), CreateTime: timestamppb.New(now), Hash: hash}
	if r.GetTtl() != nil {
		token.ExpireTime = timestamppb.New(now.Add(r.GetTtl().AsDuration()))
	}
	shown, err := writeAccess(ctx, s, func(in *state.State) (*registryv1.Token, []admit.Delete, error) {
		old := in.Token(token.GetId())
		if old != nil && state.TokenWorks(old, now) {
			return nil, nil, status.Errorf(codes.AlreadyExists, "the token %s exists; revoke it first, or choose another name", old.GetId())
		}
		if old != nil || in.Count(record.Tokens) < maxTokens {
			return token, nil, nil
		}
		room, err := makeRoom(in, now)
		return token, room, err
	})
	return &registryv1.CreateTokenResponse{Token: shown, Secret: text}, err
}

// makeRoom drops the oldest token that no longer works.
func makeRoom(in *state.State, now time.Time) ([]admit.Delete, error) {
	var oldest *registryv1.Token
	for token := range in.Tokens() {
		if !state.TokenWorks(token, now) && (oldest == nil || token.GetCreateTime().AsTime().Before(oldest.GetCreateTime().AsTime())) {
			oldest = token
		}
	}
	if oldest == nil {
		return nil, invalid(finding.LimitExceeded, finding.At{}, fmt.Sprintf("there are %d tokens, which is the limit", maxTokens), "revoke some")
	}
	return []admit.Delete{{Name: record.NameOf(oldest)}}, nil
}

// RevokeToken implements RegistryService.
func (s *Server) RevokeToken(ctx context.Context, r *registryv1.RevokeTokenRequest) (*registryv1.Token, error) {
	return writeAccess(ctx, s, func(in *state.State) (*registryv1.Token, []admit.Delete, error) {
		token := in.Token(r.GetId())
		if token == nil {
			return nil, nil, notFound(record.Tokens.Name(r.GetId()))
		}
		if token.GetRevokeTime() == nil {
			token = record.Shallow(token)
			token.RevokeTime = timestamppb.Now()
		}
		return token, nil, nil
	})
}

// RevokeCertificate implements RegistryService.
func (s *Server) RevokeCertificate(ctx context.Context, r *registryv1.RevokeCertificateRequest) (*registryv1.Revocation, error) {
	if err := auth.CheckName(r.GetId()); err != nil {
		return nil, invalid(finding.FieldInvalid, finding.At{Field: "id"}, err.Error(), "")
	}
	return writeAccess(ctx, s, func(in *state.State) (*registryv1.Revocation, []admit.Delete, error) {
		if old, ok := in.Get(record.Revocations.Name(r.GetId())).(*registryv1.Revocation); ok {
			return old, nil, nil
		}
		return &registryv1.Revocation{Id: r.GetId(), RevokeTime: timestamppb.Now()}, nil, nil
	})
}

// writeAccess stores the record that a plan returns, and returns it as replies have it. The
// plan's errors are gRPC errors.
func writeAccess[M record.Message](ctx context.Context, s *Server, plan func(*state.State) (M, []admit.Delete, error)) (written M, err error) {
	if s.Services.Path != nil {
		return written, status.Error(codes.FailedPrecondition, "this server stands in for Bamboo and stores nothing itself, so it has no tokens")
	}
	_, err = s.Engine.WritePlanned(ctx, func(in *state.State) (batch admit.Batch, err error) {
		written, batch.Deletes, err = plan(in)
		batch.Source, batch.Puts = record.SourceAPI, []admit.Put{{Record: written}}
		return batch, err
	}, false)
	if _, ofPlan := status.FromError(err); !ofPlan {
		return written, toStatus(err)
	} else if err != nil {
		return written, err
	}
	written, _ = secret.Hide(written).(M)
	return written, nil
}

// ListTokens implements RegistryService.
func (s *Server) ListTokens(_ context.Context, r *registryv1.ListTokensRequest) (*registryv1.ListTokensResponse, error) {
	page, next, err := pageOfAccess[*registryv1.Token](s, record.Tokens, r)
	return &registryv1.ListTokensResponse{Tokens: page, NextPageToken: next}, err
}

// ListRevocations implements RegistryService.
func (s *Server) ListRevocations(_ context.Context, r *registryv1.ListRevocationsRequest) (*registryv1.ListRevocationsResponse, error) {
	page, next, err := pageOfAccess[*registryv1.Revocation](s, record.Revocations, r)
	return &registryv1.ListRevocationsResponse{Revocations: page, NextPageToken: next}, err
}

func pageOfAccess[M record.Message](s *Server, kind record.Kind, request paging.Request) ([]M, string, error) {
	return paging.Page(request, func(start string) iter.Seq2[string, M] {
		return func(yield func(string, M) bool) {
			for m := range s.Engine.View().From(kind, start) {
				if shown, _ := secret.Hide(m).(M); !yield(m.GetId(), shown) {
					return
				}
			}
		}
	})
}

// WatchAccess implements RegistryService. It stays open while the store cannot be reached, so that
// its client hears of a revocation as soon as this replica does.
func (s *Server) WatchAccess(_ *registryv1.WatchAccessRequest, stream grpc.ServerStreamingServer[registryv1.WatchAccessResponse]) error {
	var sent *state.State
	for {
		view := s.Engine.View()
		if sent == nil || !view.SameAccess(sent) {
			if err := sendAccess(view.State, stream.Send); err != nil {
				return err
			}
		}
		sent = view.State
		select {
		case <-view.Outdated:
		case <-s.Engine.Stopped():
			return toStatus(engine.ErrStopped)
		case <-stream.Context().Done():
			return toStatus(stream.Context().Err())
		}
	}
}

func sendAccess(of *state.State, send func(*registryv1.WatchAccessResponse) error) error {
	for tokens := range serving.MessageChunks(slices.Collect(of.Tokens())) {
		if err := send(&registryv1.WatchAccessResponse{Tokens: tokens}); err != nil {
			return err
		}
	}
	for revocations := range serving.MessageChunks(slices.Collect(of.Revocations())) {
		if err := send(&registryv1.WatchAccessResponse{Revocations: revocations}); err != nil {
			return err
		}
	}
	return send(&registryv1.WatchAccessResponse{Complete: true})
}
