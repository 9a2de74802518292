package haproxycfg

import (
	"strings"

	"github.com/rattan-dev/rattan/internal/record"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// The kinds of HAProxy section that can have a snippet.
const (
	InGlobal   = "global"
	InFrontend = "frontend"
	InBackend  = "backend"
)

const snippetKey = "/snippet"

// NormalSnippet spells a snippet with plain line ends and no last one. Its lines keep their numbers.
func NormalSnippet(snippet string) string {
	return strings.TrimRight(strings.ReplaceAll(strings.TrimPrefix(snippet, "\ufeff"), "\r\n", "\n"), " \t\r\n")
}

// SnippetText spells a normal snippet: one line of comment, then each of its own.
func SnippetText(place, snippet string) string {
	if snippet == "" {
		return ""
	}
	var text strings.Builder
	text.WriteString("  # The " + place + " snippet:\n")
	for line := range strings.SplitSeq(snippet, "\n") {
		if line = strings.TrimLeft(line, " \t"); line != "" {
			text.WriteString("  " + line)
		}
		text.WriteString("\n")
	}
	return text.String()
}

// Snippets renders those of a group and of its listeners.
func Snippets(group *registryv1.ProxyGroup) []*typesv1.Section {
	var sections []*typesv1.Section
	add := func(key, head string, facts *haproxyv1.Snippet) {
		if facts.GetDirectives() != "" {
			sections = append(sections, &typesv1.Section{
				Key: key + snippetKey, File: ConfigFile, Record: record.NameOf(group).String(),
				Text: head + SnippetText(facts.GetPlace(), facts.GetDirectives()), Facts: pack(facts),
			})
		}
	}
	global := NormalSnippet(group.GetSnippet())
	add(globalKey, "\nglobal\n", &haproxyv1.Snippet{Place: InGlobal, Directives: global})
	for _, listener := range group.GetListeners() {
		add(frontendsKey+listener.GetName()+frontendStart, "", &haproxyv1.Snippet{Place: InFrontend, Directives: NormalSnippet(listener.GetSnippet()), Global: global})
	}
	return sections
}

// ListenerOfKey returns the name of the listener in whose frontend a section stands.
func ListenerOfKey(key string) string {
	listener, _, _ := strings.Cut(strings.TrimPrefix(key, frontendsKey), "/")
	return listener
}
