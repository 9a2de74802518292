package feed

import (
	"slices"

	"github.com/rattan-dev/rattan/internal/section"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// An agent that is further behind than this gets a snapshot.
const (
	maxSteps    = 4096
	maxStepKeys = 100_000
)

// Version is the files of one target. It is never altered.
type Version struct {
	Sections *section.Set
	Digest   string
	// Withheld, if not empty, says why no agent may be sent these files.
	Withheld string
	// Shown is set if the files are a template's. They may hold credentials, and are for agents alone.
	Shown *Shown
	// Rollout is set in both targets of a group with a rollout policy.
	Rollout *registryv1.Rollout
	// Outdated is closed when the target has a newer version, or is gone.
	Outdated chan struct{}

	steps    []step // that led here, oldest first
	stepKeys int
}

// Shown is a template's output as replies show it.
type Shown struct {
	Text   string
	Routes []*rendererv1.Route
	// Scrub masks the output's credentials in a message.
	Scrub func(string) string
}

// Scrub masks the credentials of a target's files in a message, such as HAProxy's, that may quote them.
func (s *State) Scrub(target, message string) string {
	if version := s.Targets[target]; version != nil && version.Shown != nil {
		return version.Shown.Scrub(message)
	}
	return message
}

type step struct {
	from string   // a digest
	keys []string // of the sections that then changed
}

// Next returns the version that follows another, which is nil for a target's first, and from
// which it differs in these keys. A version may be followed only once.
func Next(previous *Version, sections *section.Set, keys []string) *Version {
	v := &Version{Sections: sections, Digest: sections.Digest().String(), Outdated: make(chan struct{})}
	if previous == nil {
		return v
	}
	// Versions share one array, of which each reads only the part that it was made with.
	v.steps = append(previous.steps, step{from: previous.Digest, keys: keys}) //nolint:gocritic // See above.
	v.stepKeys = previous.stepKeys + len(keys)
	for len(v.steps) > maxSteps || v.stepKeys > maxStepKeys {
		v.stepKeys -= len(v.steps[0].keys)
		v.steps = v.steps[1:]
	}
	return v
}

// Changes is what takes an agent to a version.
type Changes struct {
	Snapshot bool
	Sections []*typesv1.Section
	Removed  []string
}

// Since returns what an agent needs that holds the files with a digest.
func (v *Version) Since(digest string) Changes {
	if digest == v.Digest {
		return Changes{}
	}
	for i, s := range slices.Backward(v.steps) {
		if s.from == digest {
			return v.changesIn(v.steps[i:])
		}
	}
	return Changes{Snapshot: true, Sections: slices.Collect(v.Sections.All())}
}

func (v *Version) changesIn(steps []step) Changes {
	var keys []string
	for _, s := range steps {
		keys = append(keys, s.keys...)
	}
	slices.Sort(keys)
	var changes Changes
	for _, key := range slices.Compact(keys) {
		if s := v.Sections.Get(key); s != nil {
			changes.Sections = append(changes.Sections, s)
		} else {
			changes.Removed = append(changes.Removed, key)
		}
	}
	return changes
}
