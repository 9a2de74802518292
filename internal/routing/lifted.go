package routing

import (
	"github.com/rattan-dev/rattan/internal/reach"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// Lifted names the fields by which a policy keeps out clients that its replacement lets in.
// Any users stand in for others, since hashes cannot be compared.
func Lifted(policy, replacement *registryv1.Policy) (fields []string) {
	if was := policy.GetAllowSources(); len(was) > 0 && !admitted(was).Covers(admitted(replacement.GetAllowSources())) {
		fields = append(fields, "allowSources")
	}
	if policy.GetBasicAuth() != nil && replacement.GetBasicAuth() == nil {
		fields = append(fields, "basicAuth")
	}
	return fields
}

// admitted returns the addresses that some allowSources let in: all if there are none, and none
// for a range that is invalid.
func admitted(ranges []string) reach.Set {
	if len(ranges) == 0 {
		return reach.Union(reach.IPv4(), reach.IPv6())
	}
	var sets []reach.Set
	for _, text := range ranges {
		if allowed, err := ParseRange(text); err == nil {
			set, _ := reach.ParsePrefix(allowed.String()) // It takes all that ParseRange returns.
			sets = append(sets, set)
		}
	}
	return reach.Union(sets...)
}
