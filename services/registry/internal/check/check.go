// Package check asks the validator about records.
package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
)

const (
	// patience covers a validator that is just starting or being reconnected to.
	patience      = 3 * time.Second
	callDeadline  = 2 * time.Minute
	parallelCalls = 4
)

// ErrValidator means that the validator gave no answer, without which nothing is written.
var ErrValidator = errors.New("the validator did not answer, so nothing was written")

type item struct {
	put    *admit.Put
	record *registryv1.Record
	size   int
}

// Puts normalizes each put's record, and adds the validator's findings to those that it has.
func Puts(ctx context.Context, validator validatorv1.ValidatorServiceClient, puts []admit.Put) error {
	items := make([]item, 0, len(puts))
	for i := range puts {
		put := &puts[i]
		admit.Normalize(put.Record)
		size := proto.Size(put.Record)
		if size > record.MaxSize {
			put.Findings = append(put.Findings, finding.LimitExceeded.Error(finding.At{Record: record.NameOf(put.Record).String()},
				fmt.Sprintf("the record has %d bytes; the limit is %d", size, record.MaxSize), "make it smaller"))
			continue
		}
		items = append(items, item{put: put, record: record.Wrap(shown(ctx, put.Record)), size: size})
	}
	if err := judgeAll(ctx, validator, items); err != nil {
		return errors.Join(ctx.Err(), fmt.Errorf("%w: %s", ErrValidator, status.Convert(err).Message()))
	}
	return nil
}

func judgeAll(ctx context.Context, validator validatorv1.ValidatorServiceClient, items []item) error {
	// Most writes have one record, and starting a goroutine would be a good part of their cost.
	if len(items) == 1 {
		return judge(ctx, validator, items)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCalls)
	for chunk := range serving.Chunks(items, func(i item) int { return i.size }) {
		group.Go(func() error { return judge(ctx, validator, chunk) })
	}
	return group.Wait()
}

func judge(ctx context.Context, validator validatorv1.ValidatorServiceClient, items []item) error {
	request := &validatorv1.ValidateRecordsRequest{}
	for _, i := range items {
		request.Records = append(request.Records, i.record)
	}
	response, err := call(ctx, validator, request)
	for _, result := range response.GetResults() {
		put := items[result.GetIndex()].put
		put.Findings = append(put.Findings, result.GetFindings()...)
		if firewall, ok := put.Record.(*registryv1.Firewall); ok {
			firewall.Status = &registryv1.FirewallStatus{Reading: result.GetFirewallReading()}
		}
	}
	return err
}

// shown keeps an editor's snippets from the validator, which trusts the registry and would have
// HAProxy read them. Such a write is refused later, unless the snippet is the stored one.
func shown(ctx context.Context, m record.Message) record.Message {
	if role := auth.From(ctx).Role; role == auth.Admin || role == auth.Service {
		return m
	}
	m = record.Without(m, "snippet")
	if group, ok := m.(*registryv1.ProxyGroup); ok {
		group.Listeners = slices.Clone(group.GetListeners())
		for i, listener := range group.GetListeners() {
			group.Listeners[i] = record.Without(listener, "snippet")
		}
	}
	return m
}

func call(ctx context.Context, validator validatorv1.ValidatorServiceClient, request *validatorv1.ValidateRecordsRequest) (*validatorv1.ValidateRecordsResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callDeadline)
	defer cancel()
	return backoff.Retry(ctx, func() (*validatorv1.ValidateRecordsResponse, error) {
		response, err := validator.ValidateRecords(ctx, request)
		if err != nil && status.Code(err) != codes.Unavailable {
			err = backoff.Permanent(err)
		}
		return response, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(patience))
}
