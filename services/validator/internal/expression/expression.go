// Package expression decides whether a raw ACL expression is safe to show to HAProxy, and whether
// it means what it seems to. Whether HAProxy takes it is for "haproxy -c" to say.
package expression

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/finding"
)

// Problem is something wrong with an expression.
type Problem struct {
	Code       finding.Code
	Cause, Fix string
	Warning    bool // the expression may be used all the same
}

func invalid(cause, fix string) *Problem {
	return &Problem{Code: finding.ExpressionInvalid, Cause: cause, Fix: fix}
}

func forbidden(cause, fix string) *Problem {
	return &Problem{Code: finding.ExpressionForbidden, Cause: cause, Fix: fix}
}

func misleading(cause, fix string) *Problem {
	return &Problem{Code: finding.ExpressionMisleading, Cause: cause, Fix: fix}
}

func doubtful(cause, fix string) *Problem {
	return &Problem{Code: finding.ExpressionMisleading, Cause: cause, Fix: fix, Warning: true}
}

const oneConditionFix = "an expression is one fetch and its patterns: list more patterns or add an ACL for OR, add hosts or paths for AND"

// acl is an expression taken apart.
type acl struct {
	sample
	method   string // the argument of -m
	patterns []word
	literal  bool // "--" stands before the patterns
}

// Inspect returns an expression's first error, or else its first warning, or nil. An expression
// with an error must not be given to HAProxy.
func Inspect(text string) *Problem {
	a, problem := parse(text)
	if problem != nil {
		return problem
	}
	// Errors come first.
	for _, check := range []func() *Problem{a.checkOperators, a.checkPatternCount, a.checkAddresses, a.checkDoubts} {
		if problem := check(); problem != nil {
			return problem
		}
	}
	return nil
}

func parse(text string) (*acl, *Problem) {
	words, problem := split(text)
	if problem != nil {
		return nil, problem
	}
	switch first := words[0].Text; {
	case first[0] == '!':
		return nil, invalid("'!' belongs to HAProxy's conditions, and an ACL cannot be negated",
			"route the requests to be left out with an ACL of higher priority, or end a true-or-false fetch with ,not")
	case first[0] == '{' || first == "acl" || first == "if" || first == "unless":
		return nil, invalid(fmt.Sprintf("it starts with %.20q, not with a fetch", first), `give only what follows the name on an "acl" line`)
	}
	a := &acl{}
	if a.sample, problem = parseSample(words[0].Text); problem != nil {
		return nil, problem
	}
	// After a fetch that is no ACL keyword, HAProxy tries the next word as a converter too.
	if _, isKeyword := keywordMethod(a.fetch); !isKeyword && len(words) > 1 {
		if name, rest := cutName(words[1].Text); isConverter(name) || name != "" && strings.HasPrefix(rest, "(") {
			return nil, forbidden(fmt.Sprintf("right after this fetch, HAProxy can take %.80q as a converter", words[1].Text),
				"join a converter to the fetch with a comma, or put -- before a pattern")
		}
	}
	return a, a.parseFlags(words[1:])
}

func (a *acl) parseFlags(words []word) *Problem {
	for len(words) > 0 && words[0].Text[0] == '-' && !a.literal {
		flag := words[0].Text
		words = words[1:]
		switch flag {
		case "-i", "-n":
		case "--":
			a.literal = true
		case "-m":
			if len(words) == 0 || a.method != "" {
				return invalid("-m takes one matching method, once", "write it as in: -m beg")
			}
			a.method, words = words[0].Text, words[1:]
		case "-f", "-M":
			return forbidden(flag+" reads patterns from a file", "list the patterns in the expression, or use hosts and paths")
		case "-u":
			return forbidden("-u claims an id that the whole config shares", "leave it out")
		default:
			return invalid(fmt.Sprintf("%.80q is not a flag", flag), "use -i, -m or -n, and put -- before a pattern that starts with '-'")
		}
	}
	if a.kind == variable && a.method == "" {
		return invalid("the type of this converter's result varies", "choose a matching method, such as -m str")
	}
	a.patterns = words
	return nil
}

// bare returns the patterns that are not marked as meant by quotes or "--".
func (a *acl) bare() []string {
	var texts []string
	for _, pattern := range a.patterns {
		if !pattern.Quoted && !a.literal {
			texts = append(texts, pattern.Text)
		}
	}
	return texts
}

func (a *acl) checkOperators() *Problem {
	for _, pattern := range a.bare() {
		taken := fmt.Sprintf("HAProxy would take %.80q as one more pattern, not as ", pattern)
		name, rest := cutName(strings.TrimPrefix(pattern, "!"))
		switch {
		case IsOperator(pattern):
			return misleading(taken+"an operator", oneConditionFix+"; quote it if it is a pattern")
		case slices.Contains([]string{"-i", "-m", "-n", "-f", "-M", "-u"}, pattern):
			return misleading(taken+"a flag", "put flags before the patterns; quote it if it is a pattern")
		case fetchKind(name) != unlisted && (strings.HasPrefix(rest, "(") || rest == "" && strings.ContainsAny(name, "_.")):
			return misleading(taken+"a second fetch", oneConditionFix+"; quote it if it is a pattern")
		}
	}
	return nil
}

// IsOperator reports whether a word belongs to HAProxy's conditions, which an ACL cannot hold.
func IsOperator(text string) bool {
	return slices.Contains([]string{"||", "|", "&&", "or", "OR", "and", "AND", "!", "{", "}", "if", "unless"}, text)
}

func (a *acl) checkPatternCount() *Problem {
	takesNone := a.method == "found" || a.method == "bool" || a.method == "" && a.kind == boolean
	isComparison := func(w word) bool { return slices.Contains([]string{"eq", "ge", "gt", "le", "lt"}, w.Text) }
	switch {
	case takesNone && len(a.patterns) > 0:
		return misleading(fmt.Sprintf("this test is true or false by itself, so HAProxy would ignore %.80q", a.patterns[0].Text), "leave the patterns out")
	case !takesNone && len(a.patterns) == 0:
		return misleading("it has no pattern, so it would never match", "add a pattern, or -m found to test that the value exists")
	case len(a.patterns) == 1 && isComparison(a.patterns[0]) && len(a.bare()) == 1:
		return doubtful(fmt.Sprintf("%q has no number to compare with", a.patterns[0].Text), "add one; quote it if it is a pattern")
	}
	return nil
}

func (a *acl) checkAddresses() *Problem {
	if a.method != "ip" && (a.method != "" || a.kind != address) {
		return nil
	}
	for _, pattern := range a.patterns {
		// HAProxy judges the mask.
		host, mask, _ := strings.Cut(pattern.Text, "/")
		if ip, err := netip.ParseAddr(host); err != nil || ip.Zone() != "" || strings.Contains(mask, "/") {
			return forbidden(fmt.Sprintf("%.80q is not an IP address or network, and HAProxy would look it up in DNS each time it starts", pattern.Text),
				"give addresses, such as 10.0.0.0/8")
		}
	}
	return nil
}

func (a *acl) checkDoubts() *Problem {
	implied, isKeyword := keywordMethod(a.fetch)
	if isKeyword && implied != "str" && len(a.converters) > 0 && a.method == "" {
		return doubtful(fmt.Sprintf("with a converter, %s no longer matches by %q", a.fetch, implied), "add -m "+implied)
	}
	if strings.HasPrefix(a.fetch, "req.body") && a.fetch != "req.body_size" {
		return doubtful("proxies route a request without waiting for its body, so this may see none of it", "match on a header, the path or the query")
	}
	method := a.method
	if method == "" {
		method = implied
	}
	fromStartOfPath := (a.fetch == "path" || a.fetch == "path_beg") && len(a.converters) == 0 && (method == "str" || method == "beg")
	for i, pattern := range a.bare() {
		switch {
		case i > 0 && slices.Contains([]string{"src", "dst", "path", "url", "base", "query", "method"}, pattern):
			return doubtful(fmt.Sprintf("HAProxy takes %q as one more pattern, not as a second fetch", pattern), oneConditionFix+"; quote it if it is a pattern")
		case pattern[0] == '!':
			return doubtful(fmt.Sprintf("the '!' in %.80q is part of the pattern, and negates nothing", pattern), "quote the pattern if that is meant")
		case fromStartOfPath && pattern[0] != '/':
			return doubtful(fmt.Sprintf("paths start with '/', so %.80q matches none", pattern), "add the slash")
		}
	}
	return nil
}
