package bamboo

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rattan-dev/rattan/internal/bambooservice"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/describe"
	"github.com/rattan-dev/rattan/services/registry/internal/engine"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

// ErrNoService means that no service has the id.
var ErrNoService = errors.New("there is no such service")

// Services takes the writes of Bamboo's API. A refusal is an *admit.RefusedError.
type Services struct {
	Engine *engine.Engine
	Judge  Judge
	// Path, if set, is where services are kept. Otherwise they are ACLs like any other.
	Path *Path
}

// shown returns the ACL that Bamboo's API shows for an id, or nil.
func shown(s *state.State, id string) (*registryv1.Acl, bambooservice.Service) {
	acls := slices.SortedFunc(s.AclsOf(id), bambooservice.Compare)
	if !bambooservice.IsAppID(id) {
		acls = []*registryv1.Acl{s.Acl(bambooservice.AclID(id))}
	}
	for _, acl := range acls {
		if service, ok := bambooservice.Stored(acl); ok {
			return acl, service
		}
	}
	return nil, bambooservice.Service{}
}

func isCustom(acl *registryv1.Acl) bool { return acl.GetOrigin() == registryv1.Acl_ORIGIN_CUSTOM }

// Put creates or replaces a service.
func (s *Services) Put(ctx context.Context, request *registryv1.PutBambooServiceRequest) (*registryv1.PutBambooServiceResponse, error) {
	service := bambooservice.FromProto(request.GetService())
	old, current := shown(s.Engine.View().State, service.Id)
	at := finding.At{Record: nameOf(service.Id).String()}
	if etag := request.GetEtag(); etag != "" && etag != old.GetEtag() {
		return nil, changedMeanwhile(service.Id)
	}
	if service.IsDerived() {
		// A form that was saved unchanged must not cut the rule loose from its app.
		if service.Equal(current) {
			return respond(s.Engine.View().State, record.NameOf(old), registryv1.ApplyResult_ACTION_UNCHANGED), nil
		}
		return nil, refusal(finding.RecordDerived.Error(at, "this is a copy of a derived rule that is not in force",
			"leave the setting "+bambooservice.MarkKey+" out to store it as a custom one"))
	}
	service = service.Unmarked()
	action := registryv1.ApplyResult_ACTION_UPDATED
	switch {
	case !isCustom(old):
		action = registryv1.ApplyResult_ACTION_CREATED
	case service.Equal(current):
		action = registryv1.ApplyResult_ACTION_UNCHANGED
	case request.GetCreateOnly():
		return nil, refusal(finding.RecordExists.Error(finding.At{Record: record.NameOf(old).String()},
			fmt.Sprintf("the service %.255q exists with another rule or other settings", service.Id), "replace it, or keep it"))
	}
	warnings, err := s.Judge.admit(ctx, service, current.Acl)
	if err != nil {
		return nil, err
	}
	batch := admit.Batch{Source: record.SourceAPI, Puts: []admit.Put{{Record: service.ToAcl(), Findings: warnings, CreateOnly: !isCustom(old)}}}
	switch {
	case s.Path != nil && !request.GetValidateOnly():
		if request.GetEtag() != "" && isCustom(old) {
			err = s.Path.swap(ctx, current, &service)
		} else {
			err = s.Path.put(ctx, service)
		}
		if err != nil {
			return nil, err
		}
		return respond(s.Engine.View().State, nameOf(service.Id), action), nil
	case s.Path != nil:
		batch.Source, batch.Puts[0].CreateOnly = PathSource, false
	case action == registryv1.ApplyResult_ACTION_UNCHANGED:
		return respond(s.Engine.View().State, record.NameOf(old), action), nil
	case isCustom(old):
		acl := revised(old, current, service)
		// The judge has seen the rule without the policy that the ACL keeps.
		if faults := routing.CheckPolicy(acl); len(faults) > 0 {
			return nil, refusal(finding.PolicyInvalid.Error(finding.At{Record: record.NameOf(old).String(), Field: faults[0].Field},
				"the rule does not go with the ACL's policy: "+faults[0].Err.Error(), "change the ACL through Rattan's own API"))
		}
		acl.Etag, batch.Puts[0].Record = request.GetEtag(), acl
	case s.Engine.View().Acl(bambooservice.AclID(service.Id)) == nil:
		// Of two that create one service at once, the later wins, as in Bamboo.
		batch.Puts[0].CreateOnly = request.GetCreateOnly()
	}
	result, err := s.Engine.Write(ctx, batch, request.GetValidateOnly())
	if err != nil {
		return nil, err
	}
	return respond(result.State, record.NameOf(batch.Puts[0].Record), action), nil
}

// revised returns a custom ACL with a service's rule and settings. It keeps what a service cannot
// say: its id, port, groups, listeners and priority, and its hosts and paths if the rule is the same.
func revised(old *registryv1.Acl, was, service bambooservice.Service) *registryv1.Acl {
	acl := record.Spec(old)
	acl.Bamboo = service.ToAcl().GetBamboo()
	if service.Acl != was.Acl {
		acl.Hosts, acl.Paths, acl.Expression = nil, nil, service.Acl
	}
	return acl
}

func respond(s *state.State, name record.Name, action registryv1.ApplyResult_Action) *registryv1.PutBambooServiceResponse {
	var findings []*typesv1.Finding
	if acl := s.Get(name); acl != nil {
		findings = describe.Findings(s, acl)
	}
	return &registryv1.PutBambooServiceResponse{Result: &registryv1.ApplyResult{Record: name.String(), Action: action}, Findings: findings}
}

func changedMeanwhile(id string) error {
	return refusal(finding.EtagStale.Error(finding.At{Record: nameOf(id).String(), Field: "etag"},
		"the service has changed since it was read", "read it again, and repeat the change"))
}

// Delete deletes a custom service. With an etag, it must be that of the service's ACL.
func (s *Services) Delete(ctx context.Context, id, etag string) error {
	acl, current := shown(s.Engine.View().State, id)
	switch {
	case etag != "" && etag != acl.GetEtag():
		return changedMeanwhile(id)
	case acl != nil && !isCustom(acl):
		return refusal(finding.RecordDerived.Error(finding.At{Record: record.NameOf(acl).String()},
			"the rule is derived from the default ACL, and would come back at once", "store a custom rule for the app, or change the value that it is made from"))
	case s.Path != nil && etag != "":
		return s.Path.swap(ctx, current, nil)
	case s.Path != nil:
		return s.Path.delete(ctx, id)
	case acl == nil:
		return ErrNoService
	}
	_, err := s.Engine.Write(ctx, admit.Batch{Source: record.SourceAPI, Deletes: []admit.Delete{{Name: record.NameOf(acl), Etag: etag}}}, false)
	return err
}
