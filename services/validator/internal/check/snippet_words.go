package check

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
)

var (
	// plainKeyword has no quote, escape or variable, by which a word could turn into another, and
	// is neither a ".if" nor a "[scope]".
	plainKeyword = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]*$`)

	// sectionKeywords open a section wherever they stand, in HAProxy 2.6 or in a later one.
	sectionKeywords = []string{
		"acme", "backend", "cache", "crt-store", "defaults", "fcgi-app", "frontend", "global", "http-errors", "listen", "log-forward",
		"log-profile", "mailers", "namespace_list", "peers", "program", "resolvers", "ring", "traces", "userlist",
	}

	// ownKeywords would undo what Rattan writes, or make rules that it cannot show. Each has its fix.
	ownKeywords = map[string]map[string]string{
		haproxycfg.InGlobal: {
			"daemon": agentRunsIt, "master-worker": agentRunsIt, "pidfile": agentRunsIt, "description": agentRunsIt, "default-path": agentRunsIt,
			"max-spread-checks": agentRunsIt, "quiet": agentRunsIt, "zero-warning": agentRunsIt,
			"maxconn": "set the group's maxConnections",
		},
		haproxycfg.InFrontend: {
			"bind": "add a listener", "mode": "give an app a TCP port", "disabled": "remove the listener", "id": leaveItOut,
			"use_backend": "write an ACL with an expression", "default_backend": "write an ACL with the path /",
		},
		haproxycfg.InBackend: {
			"server": writeTasks, "server-template": writeTasks, "dispatch": writeTasks, "use-server": leaveItOut, "disabled": "drain the tasks", "id": leaveItOut,
			"default-server": "set the app's fields; a server that is added at run time would not inherit this",
			"mode":           "set tcp on the app's port", "balance": "set the app's balance", "hash-type": "set the app's balance",
			"cookie": "set the app's sticky", "dynamic-cookie-key": "set the app's sticky",
		},
	}
)

const (
	agentRunsIt = "leave it out; the agent depends on it"
	writeTasks  = "give the app tasks"
	leaveItOut  = "leave it out"
)

// inspectSnippet says why a normal snippet cannot stand in a place, if it cannot.
func inspectSnippet(place, snippet string) (cause, fix string) {
	for i, line := range strings.Split(snippet, "\n") {
		if cause, fix := inspectSnippetLine(place, strings.ReplaceAll(line, "\t", " ")); cause != "" {
			return fmt.Sprintf("line %d: %s", i+1, cause), fix
		}
	}
	return "", ""
}

func inspectSnippetLine(place, line string) (cause, fix string) {
	if hasControl(line) {
		return "it has a control character", "remove it"
	}
	line, _, _ = strings.Cut(line, "#")
	for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return r == ' ' }) {
		switch {
		case !plainKeyword.MatchString(word):
			return quote(word) + " is not a plain keyword", "start each line with a directive, without quotes, variables or conditions"
		case word == "no" || word == "default":
			continue
		case slices.Contains(sectionKeywords, word):
			return quote(word) + " would open another section", "keep to the directives of a " + place + " section, or give the group a template"
		case ownKeywords[place][word] != "":
			return quote(word) + " is for Rattan to write", ownKeywords[place][word]
		}
		break
	}
	return "", ""
}
