package registry

import (
	"context"
	"time"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/telemetry"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/describe"
	"github.com/rattan-dev/rattan/services/registry/internal/server"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

// recountInterval is for the findings that time alone brings, as on a certificate.
const recountInterval = 5 * time.Minute

// meter reads a registry's metrics.
type meter struct {
	server  *server.Server
	started time.Time

	// Counting findings visits every record, so the count is kept while nothing changes.
	findings    map[telemetry.Labels]float64
	countedAt   store.Head
	countedTime time.Time
}

func (m *meter) read(ctx context.Context, r *telemetry.Reading) {
	view := m.server.Engine.View()
	r.PutBool(telemetry.StoreAvailable, view.Err == nil)
	if view.Head.ID == "" {
		return // Not knowing is not being empty.
	}
	r.Put(telemetry.StoreRevision, float64(view.Head.Revision))
	for kind, count := range view.Counts() {
		r.Put(telemetry.Records, float64(count), kind)
	}
	for c := range view.From(record.Certificates, "") {
		if e := view.Certificates.Get(c.GetId()); e != nil {
			r.Put(telemetry.CertificateExpiry, float64(e.Leaf.NotAfter.Unix()), c.GetId())
		}
	}
	m.readFindings(view.State, r)
	m.readSources(ctx, r)
}

func (m *meter) readFindings(s *state.State, r *telemetry.Reading) {
	if s.Head != m.countedAt || time.Since(m.countedTime) > recountInterval {
		m.findings, m.countedAt, m.countedTime = countFindings(s), s.Head, time.Now()
	}
	totals := map[telemetry.Labels]float64{{telemetry.EnumLabel(typesv1.Severity_SEVERITY_ERROR)}: 0, {telemetry.EnumLabel(typesv1.Severity_SEVERITY_WARNING)}: 0}
	for labels, count := range m.findings {
		totals[telemetry.Labels{labels[2]}] += count
	}
	r.PutAll(telemetry.Findings, totals)
	r.PutAll(telemetry.FindingsByCode, m.findings)
}

func countFindings(s *state.State) map[telemetry.Labels]float64 {
	counts := map[telemetry.Labels]float64{}
	for _, kind := range state.Kinds() {
		for m := range s.From(kind, "") {
			// An app has the findings of its derived ACLs.
			if r, ok := m.(state.Resource); !ok || r.GetSource() == record.SourceRegistry {
				continue
			}
			for _, f := range describe.Findings(s, m) {
				counts[telemetry.Labels{string(kind), f.GetCode(), telemetry.EnumLabel(f.GetSeverity())}]++
			}
		}
	}
	return counts
}

func (m *meter) readSources(ctx context.Context, r *telemetry.Reading) {
	list, _ := m.server.ListSources(ctx, &registryv1.ListSourcesRequest{}) // It reads only memory.
	for _, source := range list.GetSources() {
		stale, staleness := source.GetState() != registryv1.Source_STATE_CURRENT, time.Duration(0)
		if stale && source.GetReadTime() != nil {
			staleness = max(0, time.Since(source.GetReadTime().AsTime()))
		} else if stale {
			staleness = time.Since(m.started)
		}
		r.PutBool(telemetry.SourceStale, stale, source.GetId())
		r.Put(telemetry.SourceStaleness, staleness.Seconds(), source.GetId())
		r.Put(telemetry.SourceApps, float64(source.GetApps()), source.GetId())
		r.Put(telemetry.SourceHeldApps, float64(source.GetHeldApps()), source.GetId())
	}
}
