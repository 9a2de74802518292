package server

import (
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/record"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
)

// liveRoutes yields the routes that any agent of a target is sent, each with a key by which they
// are sorted. During a rollout, those that only some agents have say so.
func liveRoutes(state *feed.State, target string) iter.Seq2[string, *rendererv1.Route] {
	newest := routesOf(target, state.Targets[target])
	if !state.Staged(target) {
		return newest
	}
	stable := routesOf(target, state.Targets[feed.Stable(target)])
	return func(yield func(string, *rendererv1.Route) bool) {
		inNewest, inStable := identities(newest), identities(stable)
		for key, route := range newest {
			if !inStable[identity(route)] {
				route = staged(route, rendererv1.Stage_STAGE_CANARY)
			}
			if !yield(key, route) {
				return
			}
		}
		for key, route := range stable {
			// The sign sorts after every key.
			if !inNewest[identity(route)] && !yield("~"+key, staged(route, rendererv1.Stage_STAGE_STABLE)) {
				return
			}
		}
	}
}

func staged(route *rendererv1.Route, stage rendererv1.Stage) *rendererv1.Route {
	route = record.Shallow(route)
	route.Stage = stage
	return route
}

func identities(routes iter.Seq2[string, *rendererv1.Route]) map[string]bool {
	set := map[string]bool{}
	for _, route := range routes {
		set[identity(route)] = true
	}
	return set
}

func identity(route *rendererv1.Route) string {
	// This fails only on invalid UTF-8, which no rendered file holds.
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(record.Without(route, "template_line", "output_line"))
	return string(encoded)
}
