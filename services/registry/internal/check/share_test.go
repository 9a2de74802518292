package check_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/check"
)

// slow answers once it is released, with a finding for each task that has no host.
type slow struct {
	validatorv1.ValidatorServiceClient
	release chan struct{}
	calls   int
}

func (s *slow) ValidateRecords(_ context.Context, request *validatorv1.ValidateRecordsRequest, _ ...grpc.CallOption) (*validatorv1.ValidateRecordsResponse, error) {
	s.calls++
	<-s.release
	response := &validatorv1.ValidateRecordsResponse{}
	for i, r := range request.GetRecords() {
		if r.GetTask().GetHost() == "" {
			response.Results = append(response.Results, &validatorv1.Result{Index: int32(i), Findings: []*typesv1.Finding{{Record: r.GetTask().GetId()}}})
		}
	}
	return response, nil
}

func TestTasksDuringACallShareTheNextAndKeepTheirOwnFindings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		validator := &slow{release: make(chan struct{})}
		client := check.Sharing(validator)
		var writers sync.WaitGroup
		for i := range 30 {
			task := &registryv1.Task{Id: fmt.Sprint(i), Host: []string{"", "a", "b"}[i%3]}
			writers.Go(func() {
				puts := []admit.Put{{Record: task}}
				err := check.Puts(t.Context(), client, puts)
				if found := puts[0].Findings; err != nil || (len(found) == 1 && found[0].GetRecord() == task.GetId()) != (i%3 == 0) || len(found) > 1 {
					t.Errorf("task %d got %v, %v", i, found, err)
				}
			})
			synctest.Wait()
		}
		close(validator.release)
		if writers.Wait(); validator.calls != 2 {
			t.Errorf("%d calls, want 2", validator.calls)
		}
	})
}
