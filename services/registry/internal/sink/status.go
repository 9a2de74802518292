package sink

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/internal/finding"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/source"
)

const maxSourceFindings = 200

// WarnOfUnencrypted logs each endpoint that lacks TLS, and keeps it for the status. Call it before that is read.
func (s *Sink) WarnOfUnencrypted(endpoints []source.Endpoint) {
	s.unencrypted = source.Unencrypted(s.at(), endpoints)
	for _, f := range s.unencrypted {
		s.log.Warn("the source is read without TLS", "finding", finding.Describe(f))
	}
}

// Stale implements source.Sink.
func (s *Sink) Stale(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil {
		s.log.Warn("the source is stale; its stored records are served", "error", cause)
	}
	s.failure = cause
	s.tell()
}

// Current reports whether the source's records are as it last said, and it can still be read.
func (s *Sink) Current() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.following {
		return s.told.GetState() == registryv1.Source_STATE_CURRENT
	}
	return s.failure == nil && !s.readTime.IsZero()
}

// Status describes the source, whichever replica follows it.
func (s *Sink) Status() *registryv1.Source {
	status := &registryv1.Source{Id: s.id, State: registryv1.Source_STATE_STARTING}
	s.mu.Lock()
	if s.following {
		status = s.progress()
	} else if s.told != nil {
		status = proto.CloneOf(s.told)
	}
	s.mu.Unlock()
	stored := s.engine.View().State
	status.Apps, status.HeldApps = int32(stored.AppsFrom(s.id)), int32(len(loadGuard(stored, s.id).held)) //nolint:gosec // They all fit in memory.
	if status.GetHeldApps() > 0 {
		// After the reason why it is stale, and before those about single apps.
		at := 0
		if status.GetState() == registryv1.Source_STATE_STALE {
			at = min(1, len(status.GetFindings()))
		}
		status.Findings = slices.Insert(status.Findings, at, s.heldFinding(s.at(), "the held ones are"))
	}
	status.Findings = append(status.Findings, s.unencrypted...)
	return status
}

// progress is the part of the status that only the follower knows. The caller holds mu.
func (s *Sink) progress() *registryv1.Source {
	status := &registryv1.Source{Id: s.id, State: registryv1.Source_STATE_STARTING}
	if !s.readTime.IsZero() {
		status.State, status.ReadTime = registryv1.Source_STATE_CURRENT, timestamppb.New(s.readTime)
	}
	if s.failure != nil {
		status.State, status.Findings = registryv1.Source_STATE_STALE, s.staleFindings(s.failure.Error())
	}
	for _, id := range slices.Sorted(maps.Keys(s.unstored)) {
		if len(status.Findings) < maxSourceFindings {
			status.Findings = append(status.Findings, s.unstored[id]...)
		}
	}
	return status
}

func (s *Sink) at() finding.At { return finding.At{Record: "sources/" + s.id} }

func (s *Sink) staleFindings(cause string) []*typesv1.Finding {
	return []*typesv1.Finding{finding.SourceStale.Warning(s.at(), cause, "its stored records are served until it can be read again")}
}
