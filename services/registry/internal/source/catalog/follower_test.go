package catalog

import (
	"context"
	"testing"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/source"
)

// denyingSession has one instance of each service, and denies one service.
type denyingSession struct {
	Session
	denied    Name
	wasDenied bool
}

func (s *denyingSession) Read(_ context.Context, name Name, wasDenied bool) (Service, error) {
	if name != s.denied {
		return Service{Instances: []Instance{{Key: []string{"1"}, Host: "127.0.0.1", Port: 1, Weight: 1}}}, nil
	}
	s.wasDenied = wasDenied
	return Service{}, ErrDenied
}

// emptySink is a registry from which an operator deletes every app.
type emptySink struct{ source.Sink }

func (emptySink) Update(context.Context, []source.App, []string) error { return nil }

func (emptySink) Stored() map[string]*registryv1.App { return nil }

func TestADenialIsForgottenWithItsService(t *testing.T) {
	web, session := Name{DefaultNamespace, "web"}, &denyingSession{}
	f := &follower{session: session, changes: newChanges(), sink: emptySink{}, known: map[Name]*known{}}
	step := func(names ...Name) {
		t.Helper()
		for _, name := range names {
			f.changes.Add(name)
		}
		if err := f.step(t.Context(), false); err != nil {
			t.Fatal(err)
		}
	}
	step(web, Name{DefaultNamespace, "other"})
	session.denied = web
	if step(web); session.wasDenied {
		t.Error("a service that could be read counts as denied")
	}
	if step(web); !session.wasDenied {
		t.Error("the next read is not told of a denial")
	}
	f.startSweep()
	if step(); f.known[web] != nil || f.denied != 0 {
		t.Errorf("after its app was deleted, the service is kept as %v, and %d are denied", f.known[web], f.denied)
	}
	if step(web); session.wasDenied {
		t.Error("a denial has outlived its service")
	}
}
