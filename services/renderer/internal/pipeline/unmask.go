package pipeline

import (
	"context"
	"slices"

	"google.golang.org/grpc"

	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

type watchStream = grpc.ServerStreamingClient[registryv1.WatchResponse]

// watchRecords opens masked watches until there is a record whose files need credentials.
func (p *Pipeline) watchRecords() opener {
	needed := false
	return func(ctx context.Context, request *registryv1.WatchRequest, _ ...grpc.CallOption) (watchStream, error) {
		if needed {
			return p.registry.WatchUnmasked(ctx, request)
		}
		masked, cancel := context.WithCancel(ctx)
		stream, err := p.registry.Watch(masked, request)
		if err != nil {
			cancel()
			return nil, err
		}
		return &maskedWatch{watchStream: stream, end: cancel, needed: &needed}, nil
	}
}

// maskedWatch ends with errReopen at the first such record.
type maskedWatch struct {
	watchStream
	end    context.CancelFunc
	needed *bool
}

func (w *maskedWatch) Recv() (*registryv1.WatchResponse, error) {
	part, err := w.watchStream.Recv()
	if slices.ContainsFunc(part.GetRecords(), hasSecret) {
		*w.needed, err = true, errReopen
	}
	if err != nil {
		w.end()
	}
	return part, err
}

func hasSecret(r *registryv1.Record) bool {
	if before := r.GetBaseline().GetBefore(); before != nil {
		r = before
	}
	policy := r.GetAcl().GetPolicy()
	return r.GetRoll() != nil || r.GetCertificate() != nil || policy.GetBasicAuth() != nil ||
		routing.HasMaskedHeader(policy.GetRequestHeaders()) || routing.HasMaskedHeader(policy.GetResponseHeaders())
}
