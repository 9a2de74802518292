package record

import (
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// The values of a record's source field that are not an orchestrator.
const (
	SourceAPI      = "api"
	SourceRegistry = "registry"
)

// MaxSize is the most bytes that one record may take as protobuf.
const MaxSize = 512 << 10

// Message is an App, Task, Acl, ProxyGroup or Hold.
type Message interface {
	proto.Message
	GetId() string
}

// Unwrap returns the record in an envelope, or nil if it is empty or of an unknown kind.
func Unwrap(r *registryv1.Record) Message {
	switch {
	case r.GetToken() != nil:
		return r.GetToken()
	case r.GetRevocation() != nil:
		return r.GetRevocation()
	case r.GetApp() != nil:
		return r.GetApp()
	case r.GetTask() != nil:
		return r.GetTask()
	case r.GetAcl() != nil:
		return r.GetAcl()
	case r.GetGroup() != nil:
		return r.GetGroup()
	case r.GetCertificate() != nil:
		return r.GetCertificate()
	case r.GetEnsemble() != nil:
		return r.GetEnsemble()
	case r.GetRoll() != nil:
		return r.GetRoll()
	case r.GetRollout() != nil:
		return r.GetRollout()
	case r.GetBaseline() != nil:
		return r.GetBaseline()
	case r.GetFirewall() != nil:
		return r.GetFirewall()
	case r.GetHold() != nil:
		return r.GetHold()
	}
	return nil
}

// Wrap puts a record into an envelope. It returns nil for nil.
func Wrap(m Message) *registryv1.Record {
	switch m := m.(type) {
	case *registryv1.Token:
		return &registryv1.Record{Kind: &registryv1.Record_Token{Token: m}}
	case *registryv1.Revocation:
		return &registryv1.Record{Kind: &registryv1.Record_Revocation{Revocation: m}}
	case *registryv1.App:
		return &registryv1.Record{Kind: &registryv1.Record_App{App: m}}
	case *registryv1.Task:
		return &registryv1.Record{Kind: &registryv1.Record_Task{Task: m}}
	case *registryv1.Acl:
		return &registryv1.Record{Kind: &registryv1.Record_Acl{Acl: m}}
	case *registryv1.ProxyGroup:
		return &registryv1.Record{Kind: &registryv1.Record_Group{Group: m}}
	case *registryv1.Certificate:
		return &registryv1.Record{Kind: &registryv1.Record_Certificate{Certificate: m}}
	case *registryv1.Ensemble:
		return &registryv1.Record{Kind: &registryv1.Record_Ensemble{Ensemble: m}}
	case *registryv1.Roll:
		return &registryv1.Record{Kind: &registryv1.Record_Roll{Roll: m}}
	case *registryv1.Rollout:
		return &registryv1.Record{Kind: &registryv1.Record_Rollout{Rollout: m}}
	case *registryv1.Baseline:
		return &registryv1.Record{Kind: &registryv1.Record_Baseline{Baseline: m}}
	case *registryv1.Firewall:
		return &registryv1.Record{Kind: &registryv1.Record_Firewall{Firewall: m}}
	case *registryv1.Hold:
		return &registryv1.Record{Kind: &registryv1.Record_Hold{Hold: m}}
	}
	return nil
}

// NameOf returns a record's name.
func NameOf(m Message) Name {
	var kind Kind
	switch m.(type) {
	case *registryv1.Token:
		kind = Tokens
	case *registryv1.Revocation:
		kind = Revocations
	case *registryv1.App:
		kind = Apps
	case *registryv1.Task:
		kind = Tasks
	case *registryv1.Acl:
		kind = Acls
	case *registryv1.ProxyGroup:
		kind = Groups
	case *registryv1.Certificate:
		kind = Certificates
	case *registryv1.Ensemble:
		kind = Ensembles
	case *registryv1.Roll:
		kind = Rolls
	case *registryv1.Rollout:
		kind = Rollouts
	case *registryv1.Baseline:
		kind = Baselines
	case *registryv1.Firewall:
		kind = Firewalls
	case *registryv1.Hold:
		kind = Holds
	}
	return kind.Name(m.GetId())
}
