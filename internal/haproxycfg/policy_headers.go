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

// headersKey returns the key of an ACL's changes in one direction, or "" where there are none.
func headersKey(acl *registryv1.Acl, direction string, changes *registryv1.HeaderChanges) string {
	if proto.Size(changes) == 0 {
		return ""
	}
	shown := routing.ShownHeaders(changes)
	if shown == changes {
		return headersPrefix + digest(headerList(changes)) + "/"
	}
	// Viewers see keys, and could try guesses against a digest of the credential. The apps count, so
	// that a credential which comes with another app never reaches the one before.
	return secretPrefix + digest(append([]string{acl.GetId(), direction, headerList(shown)}, routing.Apps(acl)...)...) + "/"
}

func secretHeaders(acl *registryv1.Acl, key string, changes *registryv1.HeaderChanges) *typesv1.Section {
	name := record.NameOf(acl).String()
	shown := strings.ReplaceAll(headerList(routing.ShownHeaders(changes)), routing.Escape(routing.Mask), routing.Mask)
	s := entrySection(PolicyMap, name, &haproxyv1.MapEntry{Key: key, Value: headerList(changes)})
	s.MaskedText = entrySection(PolicyMap, name, &haproxyv1.MapEntry{Key: key, Value: shown}).GetText()
	return s
}

func headerParts(acl *registryv1.Acl, listeners []string) (own []*typesv1.Section, shared []Shared) {
	policy := acl.GetPolicy()
	growth := len(policy.GetRewrite().GetTo()) + len(policy.GetRewrite().GetFrom())
	for _, d := range directions() {
		changes := d.changes(policy)
		key := headersKey(acl, d.name, changes)
		if key == "" {
			continue
		}
		list := headerList(changes)
		growth += len(list)
		if IsSecretEntry(PolicyMap, key) {
			own = append(own, secretHeaders(acl, key, changes))
		} else {
			shared = append(shared, sharedEntry(key, list))
		}
		for name := range routing.HeaderValues(changes) {
			if slices.Contains(d.usual, name) {
				continue
			}
			for _, listener := range listeners {
				key := frontendsKey + listener + frontendHeaders + d.name + "/" + name
				shared = append(shared, sharedSection(&typesv1.Section{Key: key, File: ConfigFile, Text: d.rules(name)}))
			}
		}
	}
	if growth > usualGrowth {
		shared = append(shared, sharedSection(&typesv1.Section{Key: roomKey, File: ConfigFile, Text: roomText}))
	}
	return own, shared
}
