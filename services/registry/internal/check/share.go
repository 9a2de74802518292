package check

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
)

// Sharing returns a client on which the tasks that arrive during one call share the next, as writes
// share a commit. Other records go by themselves, since checking one may take a run of HAProxy.
func Sharing(validator validatorv1.ValidatorServiceClient) validatorv1.ValidatorServiceClient {
	return &sharing{ValidatorServiceClient: validator}
}

type sharing struct {
	validatorv1.ValidatorServiceClient

	mu      sync.Mutex
	calling bool
	queue   []*sharer
}

type sharer struct {
	task     *registryv1.Record
	response validatorv1.ValidateRecordsResponse
	done     chan error
}

func (s *sharing) ValidateRecords(ctx context.Context, request *validatorv1.ValidateRecordsRequest, options ...grpc.CallOption) (*validatorv1.ValidateRecordsResponse, error) {
	// A shared call could be part of only one trace.
	if records := request.GetRecords(); len(records) != 1 || records[0].GetTask() == nil || trace.SpanFromContext(ctx).IsRecording() {
		return s.ValidatorServiceClient.ValidateRecords(ctx, request, options...)
	}
	s.mu.Lock()
	if !s.calling {
		s.calling = true
		s.mu.Unlock()
		defer s.callNext()
		return s.ValidatorServiceClient.ValidateRecords(ctx, request, options...)
	}
	own := &sharer{task: request.GetRecords()[0], done: make(chan error, 1)}
	s.queue = append(s.queue, own)
	s.mu.Unlock()
	select {
	case err := <-own.done:
		return &own.response, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// callNext starts the call of those that wait, if any do.
func (s *sharing) callNext() {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue := s.queue
	if s.queue, s.calling = nil, len(queue) > 0; s.calling {
		go func() {
			defer s.callNext()
			for chunk := range serving.Chunks(queue, func(q *sharer) int { return proto.Size(q.task) }) {
				s.callFor(chunk)
			}
		}()
	}
}

func (s *sharing) callFor(sharers []*sharer) {
	ctx, cancel := context.WithTimeout(context.Background(), callDeadline)
	defer cancel()
	request := &validatorv1.ValidateRecordsRequest{}
	for _, q := range sharers {
		request.Records = append(request.Records, q.task)
	}
	response, err := s.ValidatorServiceClient.ValidateRecords(ctx, request)
	for _, result := range response.GetResults() {
		q := sharers[result.GetIndex()]
		q.response.Results, result.Index = []*validatorv1.Result{result}, 0
	}
	for _, q := range sharers {
		q.done <- err
	}
}
