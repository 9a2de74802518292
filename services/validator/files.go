package validator

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/validator/internal/files"
	"github.com/rattan-dev/rattan/services/validator/internal/nsgcheck"
)

func (s *server) ValidateFiles(ctx context.Context, request *validatorv1.ValidateFilesRequest) (*validatorv1.ValidateFilesResponse, error) {
	options, err := nsgcheck.ParseOptions(request.GetNetwork())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	checks := files.Checks{Records: s.checker.Records, Network: options.Check}
	if request.GetReturnFlows() {
		checks.Flows = options.RequiredFlows
	}
	response, err := files.Validate(ctx, checks, request)
	switch {
	case ctx.Err() != nil:
		return nil, status.FromContextError(ctx.Err()).Err()
	case err != nil:
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return response, nil
}
