package nomad

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"sync"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/rattan-dev/rattan/services/registry/internal/source/catalog"
)

func TestAnAllocationThatNoEventNamesGoesWithItsLastRegistration(t *testing.T) {
	var mu sync.Mutex
	registered := map[string][]*api.ServiceRegistration{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		_ = json.NewEncoder(w).Encode(registered[path.Base(r.URL.Path)])
	}))
	defer server.Close()
	client, err := api.NewClient(&api.Config{Address: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	s := &session{client: client, allocations: newAllocations(nil, nil)}
	s.allocations.set(&api.AllocationListStub{ID: "live", DesiredStatus: api.AllocDesiredStatusRun, ClientStatus: api.AllocClientStatusRunning, ModifyIndex: 1}, false)

	for _, step := range []struct {
		service   string
		has, kept []string
	}{
		{"web", []string{"a", "b", "live"}, []string{"a", "b", "live"}},
		{"api", []string{"b"}, []string{"a", "b", "live"}},
		{"web", []string{"b", "live"}, []string{"b", "live"}},
		{"web", nil, []string{"b", "live"}},
		{"api", nil, []string{"live"}},
	} {
		mu.Lock()
		registered[step.service] = []*api.ServiceRegistration{}
		for _, id := range step.has {
			registered[step.service] = append(registered[step.service], &api.ServiceRegistration{AllocID: id})
		}
		mu.Unlock()
		if _, err := s.Read(t.Context(), catalog.Name{Namespace: catalog.DefaultNamespace, Service: step.service}, false); err != nil {
			t.Fatal(err)
		}
		s.allocations.forgetEnded(-1)
		if kept := slices.Sorted(maps.Keys(s.allocations.byID)); !slices.Equal(kept, step.kept) {
			t.Errorf("once %s has %q, the allocations are %q, not %q", step.service, step.has, kept, step.kept)
		}
	}
	if len(s.allocations.unheard) > 0 {
		t.Errorf("services that are gone still have %v", s.allocations.unheard)
	}
}
