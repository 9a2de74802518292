package labels

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rattan-dev/rattan/internal/finding"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// maxKey is App's limit on the name of a label.
const maxKey = 255

// TagRoute is one route that an instance's tags ask for. Instances share a route only if all of it is equal.
type TagRoute struct {
	// Key and Value are its label. The key is empty for an instance that asks for none.
	Key, Value string
	// Settings are the instance's other "rattan." tags.
	Settings string
}

// Claim is an instance's wish for a route.
type Claim struct {
	Route TagRoute
	// Share is the part of the route's traffic that it asks for, or 0.
	Share float64
}

// labelsOf spells tags as labels: "name=value", "name" alone, or Fabio's "urlprefix-ROUTE OPTIONS".
// The values of a repeated name make a list.
func labelsOf(tags []string) map[string]string {
	labels := map[string]string{}
	for _, tag := range tags {
		tag, separator := strings.TrimSpace(tag), ","
		key, value, _ := strings.Cut(tag, "=")
		if route, ok := strings.CutPrefix(tag, fabioPrefix); ok {
			route, value, _ = strings.Cut(strings.Join(strings.Fields(route), " "), " ")
			key, separator = fabioPrefix+route, " "
		}
		key, value = ownKey(strings.TrimSpace(key)), strings.TrimSpace(value)
		if earlier := labels[key]; earlier != "" && earlier != value {
			value = strings.TrimSuffix(earlier+separator+value, separator)
		}
		labels[key] = value
	}
	delete(labels, "")
	return labels
}

// Claims returns the routes that an instance's tags ask for, in a fixed order; at least one.
func Claims(tags []string) []Claim {
	labels := labelsOf(tags)
	keys := slices.Sorted(maps.Keys(labels))
	var settings string
	for _, key := range keys {
		if strings.HasPrefix(key, ownPrefix) && key != hostLabel {
			settings += fmt.Sprintf("%q=%q ", key, labels[key])
		}
	}
	// A route that it shared with sound instances would reach it without the restriction.
	if Read(&registryv1.App{Labels: labels}, slices.Values([]*registryv1.ProxyGroup{})).withheld {
		settings = fmt.Sprint(labels)
	}
	var claims []Claim
	for _, key := range keys {
		switch _, hasHost := labels[hostLabel]; {
		case key == hostLabel:
			for _, host := range orEmpty(list(labels[key])) {
				claims = append(claims, Claim{Route: TagRoute{Key: key, Value: host, Settings: settings}})
			}
		case !hasHost && (key == pathLabel || key == tcpLabel):
			claims = append(claims, Claim{Route: TagRoute{Key: key, Value: labels[key], Settings: settings}})
		case strings.HasPrefix(key, fabioPrefix):
			options, share := withoutWeight(labels[key])
			claims = append(claims, Claim{Route: TagRoute{Key: key, Value: options, Settings: settings}, Share: share})
		}
	}
	if len(claims) == 0 {
		return []Claim{{Route: TagRoute{Settings: settings}}}
	}
	return claims
}

// withoutWeight takes Fabio's weight, which is the instance's, out of the options, which are the route's.
func withoutWeight(options string) (rest string, share float64) {
	return strings.Join(slices.DeleteFunc(strings.Fields(options), func(option string) bool {
		text, ok := strings.CutPrefix(option, "weight=")
		weight, err := strconv.ParseFloat(text, 64)
		if ok = ok && err == nil && math.Abs(weight) <= math.MaxUint16; ok {
			share = max(0, weight)
		}
		return ok
	}), " "), share
}

// FromTags returns the labels of an app that has these routes, and otherwise an instance's tags.
func FromTags(tags []string, routes []TagRoute) (map[string]string, []*typesv1.Finding) {
	labels := labelsOf(tags)
	if !slices.ContainsFunc(routes, func(route TagRoute) bool { return strings.HasPrefix(route.Key, ownPrefix) }) {
		delete(labels, pathLabel)
		delete(labels, tcpLabel)
	}
	maps.DeleteFunc(labels, func(key, _ string) bool { return key == hostLabel || strings.HasPrefix(key, fabioPrefix) })
	for _, route := range routes {
		if earlier := labels[route.Key]; route.Key == hostLabel && earlier != "" {
			labels[route.Key] = earlier + "," + route.Value
		} else if route.Key != "" {
			labels[route.Key] = route.Value
		}
	}
	var findings []*typesv1.Finding
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if utf8.RuneCountInString(key) <= maxKey {
			continue
		}
		delete(labels, key)
		// Other tools put long texts in tags, which are no loss here.
		if strings.HasPrefix(key, fabioPrefix) || strings.HasPrefix(key, ownPrefix) {
			labels[enableLabel] = "false"
			findings = []*typesv1.Finding{finding.LabelAppWithheld.Error(finding.At{Field: "labels"},
				fmt.Sprintf("the app is not exposed: the tag %.64q has a name of over %d characters", key, maxKey), "shorten it")}
		}
	}
	return labels, findings
}

// orEmpty keeps a tag without a value, which is then reported.
func orEmpty(values []string) []string {
	if len(values) == 0 {
		return []string{""}
	}
	return values
}
