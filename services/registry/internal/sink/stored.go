package sink

import (
	"strings"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// Stored implements source.Sink.
func (s *Sink) Stored() map[string]*registryv1.App {
	apps := map[string]*registryv1.App{}
	for app := range s.engine.View().Apps() {
		if id, ok := strings.CutPrefix(app.GetId(), s.prefix+"/"); ok && app.GetSource() == s.id {
			apps["/"+id] = app
		}
	}
	return apps
}
