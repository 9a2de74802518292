package haproxycfg

import (
	"strings"
)

// The stages of a change to maps. Entries are put in the order of their stages, and removed in the
// reverse. So a route finds its lists and guards in place, and at each moment a request has either
// its old route or its new one, and never a wider one that lies under both.
const (
	// listStage is all that has no effect until an entry of a later stage has.
	listStage = iota
	readStage
	ruleStage
	exactStage
	wildcardStage
	anyHostStage
)

// Stage returns the stage of a map's entry. Within one, the longer key goes first.
func Stage(file, key string) int {
	switch {
	case file == PolicyMap && strings.HasPrefix(key, readPrefix):
		return readStage
	case file == PolicyMap && strings.HasPrefix(key, rulePrefix):
		return ruleStage
	case IsPolicyMap(file):
		return listStage
	case strings.HasPrefix(key, "*"):
		return wildcardStage
	case strings.HasPrefix(key, "/"):
		return anyHostStage
	}
	return exactStage
}

// IsPolicyMap reports whether a file is one of the two maps that policies have beside the routes.
func IsPolicyMap(file string) bool { return file == PolicyMap || file == UsersMap }

// Awaited returns the backend that must be live before an entry is, or "". A restriction waits for
// none, since until it is live its requests go to some other route. Nor does a split, which does
// without a backend that is missing.
func Awaited(file, value string) string {
	action, ok := ParseAction(value)
	switch targets := action.Targets(); {
	case ok && !Restricts(value) && len(targets) == 1:
		return targets[0].Backend
	case ok || IsPolicyMap(file):
		return ""
	}
	return value
}
