package haproxycfg

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// headerList spells some changes as a map's value.
func headerList(changes *registryv1.HeaderChanges) string {
	values, list := routing.HeaderValues(changes), "&"
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if list += name; values[name] != nil {
			list += "=" + routing.Escape(*values[name])
		}
		list += "&"
	}
	return list
}

// headerEntry is an ACL's changes in one direction.
type headerEntry struct {
	direction
	key string
	// shown is their headerList, with a mask for each credential.
	shown string
}

// headerEntries leaves out a direction that has no changes.
func headerEntries(acl *registryv1.Acl) (entries []headerEntry) {
	for _, d := range directions() {
		changes := d.changes(acl.GetPolicy())
		if proto.Size(changes) == 0 {
			continue
		}
		shown := routing.ShownHeaders(changes)
		e := headerEntry{direction: d, shown: headerList(shown)}
		if shown == changes {
			e.key = headersPrefix + digest(e.shown) + "/"
		} else {
			// Viewers see keys, and could try guesses against a digest of the credential. The apps count, so
			// that a credential which comes with another app never reaches the one before.
			e.key = secretPrefix + digest(append([]string{acl.GetId(), d.name, e.shown}, routing.Apps(acl)...)...) + "/"
		}
		entries = append(entries, e)
	}
	return entries
}

func secretHeaders(acl *registryv1.Acl, e headerEntry, list string) *typesv1.Section {
	name := record.NameOf(acl).String()
	shown := strings.ReplaceAll(e.shown, routing.Escape(routing.Mask), routing.Mask)
	s := entrySection(PolicyMap, name, &haproxyv1.MapEntry{Key: e.key, Value: list})
	s.MaskedText = entrySection(PolicyMap, name, &haproxyv1.MapEntry{Key: e.key, Value: shown}).GetText()
	return s
}

func headerParts(acl *registryv1.Acl, entries []headerEntry, listeners []string) (own []*typesv1.Section, shared []Shared) {
	policy := acl.GetPolicy()
	growth := len(policy.GetRewrite().GetTo()) + len(policy.GetRewrite().GetFrom())
	for _, e := range entries {
		changes, list := e.changes(policy), e.shown
		if IsSecretEntry(PolicyMap, e.key) {
			list = headerList(changes)
			own = append(own, secretHeaders(acl, e, list))
		} else {
			shared = append(shared, sharedEntry(e.key, list))
		}
		growth += len(list)
		for name := range routing.HeaderValues(changes) {
			if slices.Contains(e.usual, name) {
				continue
			}
			for _, listener := range listeners {
				key := frontendsKey + listener + frontendHeaders + e.name + "/" + name
				shared = append(shared, sharedSection(&typesv1.Section{Key: key, File: ConfigFile, Text: e.rules(name)}))
			}
		}
	}
	if growth > usualGrowth {
		shared = append(shared, sharedSection(&typesv1.Section{Key: roomKey, File: ConfigFile, Text: roomText}))
	}
	return own, shared
}
