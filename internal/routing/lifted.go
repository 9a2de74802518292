package routing

import (
	"github.com/rattan-dev/rattan/internal/reach"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// Lifted names the fields by which a policy keeps out clients that its replacement lets in.
// Any users stand in for others, since hashes cannot be compared.
func Lifted(policy, replacement *registryv1.Policy) (fields []string) {
	if was, now := policy.GetAllowSources(), replacement.GetAllowSources(); len(was) > 0 && (len(now) == 0 || !addresses(was).Covers(addresses(now))) {
		fields = append(fields, "allowSources")
	}
	if policy.GetBasicAuth() != nil && replacement.GetBasicAuth() == nil {
		fields = append(fields, "basicAuth")
	}
	return fields
}

// addresses leaves out a range that is invalid, which lets nobody in.
func addresses(ranges []string) reach.Set {
	var sets []reach.Set
	for _, text := range ranges {
		if allowed, err := ParseRange(text); err == nil {
			set, _ := reach.ParsePrefix(allowed.String()) // It takes all that ParseRange returns.
			sets = append(sets, set)
		}
	}
	return reach.Union(sets...)
}
