// Package validator is the service that checks records before they are stored, and rendered
// sections before they go live. It keeps nothing but a cache.
package validator

import (
	"cmp"
	"context"
	"log/slog"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/haproxyexec"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/validator/internal/check"
	"github.com/rattan-dev/rattan/services/validator/internal/rulecheck"
)

const maxRecords = 10_000

// Config says how to run a validator.
type Config struct {
	// HAProxy is the program that checks raw expressions. The default is haproxy on PATH, then
	// in /usr/sbin.
	HAProxy string
	// CheckFile, if set, judges the output of templates in place of "haproxy -c". An error refuses
	// the text, and says why; context.DeadlineExceeded means that there is no verdict.
	CheckFile func(ctx context.Context, text string) error
	// UncheckedAcls takes any expression of one line in a record, for templates that render other
	// files than HAProxy's. Groups without a template still have their rules checked.
	UncheckedAcls bool
	// Log defaults to slog.Default().
	Log *slog.Logger
}

// Service is rattan.validator.v1.ValidatorService.
type Service struct {
	server server
	output *outputServer
}

// New returns a validator. Without HAProxy it logs a warning, and checks all but raw expressions.
func New(cfg Config) (*Service, error) {
	if _, err := haproxyexec.Find(cfg.HAProxy); err != nil && !cfg.UncheckedAcls {
		cmp.Or(cfg.Log, slog.Default()).Warn("ACLs with a raw expression will be refused until HAProxy is installed", "error", err)
	}
	haproxy, err := rulecheck.New(cfg.HAProxy)
	if err != nil {
		return nil, err
	}
	checker := check.New(haproxy)
	checker.UncheckedAcls = cfg.UncheckedAcls
	return &Service{server: server{checker: checker}, output: newOutputServer(cfg)}, nil
}

// Register adds the service to a server.
func (s *Service) Register(registrar grpc.ServiceRegistrar) {
	validatorv1.RegisterValidatorServiceServer(registrar, &s.server)
	validatorv1.RegisterOutputServiceServer(registrar, s.output)
}

// Run calls ready once the rules are compiled, and returns when ctx ends.
func (s *Service) Run(ctx context.Context, ready func()) error {
	check.Warm()
	ready()
	<-ctx.Done()
	return nil
}

type server struct {
	validatorv1.UnimplementedValidatorServiceServer
	checker *check.Checker
}

func (s *server) ValidateRecords(ctx context.Context, request *validatorv1.ValidateRecordsRequest) (*validatorv1.ValidateRecordsResponse, error) {
	if n := len(request.GetRecords()); n > maxRecords {
		return nil, status.Errorf(codes.InvalidArgument, "the request has %d records, and the most is %d; send them in several", n, maxRecords)
	}
	results := s.checker.Records(ctx, request.GetRecords())
	if err := ctx.Err(); err != nil {
		return nil, status.FromContextError(err).Err()
	}
	return &validatorv1.ValidateRecordsResponse{Results: results}, nil
}

func (s *server) ValidateSections(ctx context.Context, request *validatorv1.ValidateSectionsRequest) (*validatorv1.ValidateSectionsResponse, error) {
	results := s.checker.Sections(ctx, request.GetSections())
	if err := ctx.Err(); err != nil {
		return nil, status.FromContextError(err).Err()
	}
	return &validatorv1.ValidateSectionsResponse{Results: results}, nil
}
