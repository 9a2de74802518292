package explain

import (
	"slices"
	"strconv"
	"strings"

	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/routes"
)

// throughTemplate tries the routes of one of a template's frontends, which is all that can be read of it.
func (e *explanation) throughTemplate(bind routes.Bind, outline routes.Outline, sent *request) {
	e.doubt("only the use_backend and default_backend lines of the group's template are read, and its other lines may answer or change the request; "+
		"see them with: rattan render group %s", e.GetGroup())
	r, mayBeTaken := *sent, false
	r.tls = bind.TLS
	for _, route := range e.version.Shown.Routes {
		if route.GetFrontend() != bind.Frontend {
			continue
		}
		match := r.meets(route.GetCondition())
		if r.scheme == "tcp" && route.GetCondition() != "" && !strings.HasPrefix(route.GetCondition(), "src ") {
			match = maybe
		}
		switch {
		case match == no:
		case e.GetRoute() != nil && match == yes:
			e.lose(route, "%s comes before it", nameOf(e.GetRoute()))
		case e.GetRoute() != nil:
		case match == yes:
			e.Route = route
		default:
			mayBeTaken = true
			e.mayMatch(route, &r)
		}
	}
	backend := e.GetRoute().GetBackend()
	switch {
	case backend == "":
		e.unrouted(mayBeTaken, unavailable(&r))
	case strings.Contains(backend, "%"):
		e.end(rendererv1.Explanation_OUTCOME_UNKNOWN, 0, "%s works its backend out for each request", nameOf(e.GetRoute()))
	default:
		e.Destinations = []*rendererv1.Destination{{Backend: backend, App: e.GetRoute().GetApp(), Share: 1, Tasks: templateTasks(outline.Servers[backend])}}
	}
}

func templateTasks(servers []routes.Server) (tasks []*rendererv1.TaskHealth) {
	for _, server := range servers {
		task := &rendererv1.TaskHealth{Id: server.Name, Address: server.Address, Weight: 1}
		if i := slices.Index(server.Options, "weight"); i >= 0 && i+1 < len(server.Options) {
			if weight, err := strconv.ParseUint(server.Options[i+1], 10, 32); err == nil {
				task.Weight = uint32(weight)
			}
		}
		tasks = append(tasks, task)
	}
	return tasks
}
