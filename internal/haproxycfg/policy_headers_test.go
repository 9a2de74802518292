package haproxycfg_test

import (
	"maps"
	"testing"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/section"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

func TestWhatIsShownDoesNotDependOnAHeadersCredential(t *testing.T) {
	render := func(app, request, response string) *section.Set {
		acl := &registryv1.Acl{Id: "a", App: app, Hosts: []string{"a.test"}, Policy: &registryv1.Policy{
			RequestHeaders:  &registryv1.HeaderChanges{Set: map[string]string{"X-Token": request}},
			ResponseHeaders: &registryv1.HeaderChanges{Set: map[string]string{"X-Token": response}},
		}}
		lookup := func(id string) *registryv1.App { return &registryv1.App{Id: id} }
		sections := &section.Set{}
		own, shared := haproxycfg.PolicyParts(acl, lookup, []string{"http"})
		for _, set := range shared {
			own = append(own, set.Render()...)
		}
		for _, s := range append(own, haproxycfg.AclRoutes(acl, lookup, "http")...) {
			sections.Put(s)
		}
		return sections
	}
	first := render("/a", "one", "two")
	for _, other := range []*section.Set{render("/a", "three", "two"), render("/a", "one", "three")} {
		if !maps.Equal(first.ShownFiles(), other.ShownFiles()) || maps.Equal(first.Files(), other.Files()) {
			t.Errorf("only the real files may differ:\n%q\n%q", first.ShownFiles(), other.ShownFiles())
		}
	}
	for s := range render("/b", "one", "two").All() {
		if section.IsSecret(s) && first.Get(s.GetKey()) != nil {
			t.Errorf("%s is also the key for another app, whose route would get the new value for a moment", s.GetKey())
		}
	}
}
