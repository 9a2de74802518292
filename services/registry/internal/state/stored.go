package state

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/history"
	"github.com/rattan-dev/rattan/services/registry/internal/store"
)

// Resource is a record of any kind but Hold and Roll.
type Resource interface {
	record.Message
	GetEtag() string
	GetSource() string
	GetRevision() int64
	GetCreateTime() *timestamppb.Timestamp
	GetUpdateTime() *timestamppb.Timestamp
}

// Resource returns a record that is not a Hold, or nil.
func (s *State) Resource(name record.Name) Resource {
	r, _ := s.Get(name).(Resource)
	return r
}

// SetField sets a field that all resources have.
func SetField(r Resource, name protoreflect.Name, value protoreflect.Value) {
	m := r.ProtoReflect()
	m.Set(m.Descriptor().Fields().ByName(name), value)
}

// Findings returns the findings in a record's status. Of a stored record, these are what the
// validator and its source said; what depends on other records is worked out when it is read.
func Findings(m record.Message) []*typesv1.Finding {
	switch m := m.(type) {
	case *registryv1.App:
		return m.GetStatus().GetFindings()
	case *registryv1.Task:
		return m.GetStatus().GetFindings()
	case *registryv1.Acl:
		return m.GetStatus().GetFindings()
	case *registryv1.Ensemble:
		return m.GetStatus().GetFindings()
	case *registryv1.Firewall:
		return m.GetStatus().GetFindings()
	case *registryv1.ProxyGroup:
		return m.GetStatus().GetFindings()
	}
	return nil
}

// WithFindings returns a shallow copy whose status is these findings and nothing else, but for
// a firewall's reading.
func WithFindings(r Resource, findings []*typesv1.Finding) Resource {
	if fw, ok := r.(*registryv1.Firewall); ok {
		fw = record.Shallow(fw)
		fw.Status = &registryv1.FirewallStatus{Findings: findings, Reading: fw.GetStatus().GetReading()}
		return fw
	}
	r = record.Without(r, "status")
	if len(findings) == 0 {
		return r
	}
	switch r := r.(type) {
	case *registryv1.App:
		r.Status = &registryv1.AppStatus{Findings: findings}
	case *registryv1.Task:
		r.Status = &registryv1.TaskStatus{Findings: findings}
	case *registryv1.Acl:
		r.Status = &registryv1.AclStatus{Findings: findings}
	case *registryv1.Ensemble:
		r.Status = &registryv1.EnsembleStatus{Findings: findings}
	case *registryv1.ProxyGroup:
		r.Status = &registryv1.ProxyGroupStatus{Findings: findings}
	}
	return r
}

// Encode spells a record, or the absence of one, as the store keeps it: a Record under its name.
func Encode(name record.Name, m record.Message) (change store.Change, err error) {
	change.Key = name.String()
	if m != nil {
		change.Value, err = proto.Marshal(record.Wrap(m))
	}
	return change, err
}

// Decode is the reverse of Encode.
func Decode(change store.Change) (record.Name, record.Message, error) {
	name, err := record.ParseName(change.Key)
	if err != nil || len(change.Value) == 0 {
		return name, nil, err
	}
	envelope := &registryv1.Record{}
	if err := proto.Unmarshal(change.Value, envelope); err != nil {
		return name, nil, fmt.Errorf("decode %s: %w", name, err)
	}
	m := record.Unwrap(envelope)
	if m == nil || record.NameOf(m) != name {
		return name, nil, fmt.Errorf("decode %s: another record is stored under that name", name)
	}
	return record.NameOf(m), m, nil
}

// TraceKey is no record: a revision whose write was traced sets it to the W3C trace context.
const TraceKey = "trace"

// Take alters a state as one change altered its store.
func (s *State) Take(change store.Change) error {
	if change.Key == TraceKey {
		return nil
	}
	if history.Owns(change.Key) {
		return s.History.Take(change)
	}
	name, m, err := Decode(change)
	if err == nil {
		s.Set(name, m)
	}
	return err
}

// Load reads a whole store.
func Load(ctx context.Context, from store.Store) (*State, error) {
	s := &State{}
	head, err := from.Load(ctx, func(key string, value []byte) error {
		return s.Take(store.Change{Key: key, Value: value})
	})
	s.Head = head
	return s, err
}
