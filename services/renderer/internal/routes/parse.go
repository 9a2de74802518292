// Package routes reads the routes back out of rendered files, so that the list shows what is live.
package routes

import (
	"cmp"
	"slices"
	"strings"
)

const (
	// MaxCondition bounds a condition that has its ACLs spelled out. A longer one is cut, and ends in dots.
	MaxCondition = 4096
	// maxRules bounds the list, which ACLs of many lines could make quadratic.
	maxRules = 1 << 20
)

// Rule is one way in which an HAProxy config sends requests to a backend.
type Rule struct {
	Frontend string
	// Condition is one expression, or a condition with its ACLs spelled out; empty for all requests.
	Condition string
	Backend   string
	// Line is where the condition is written, and BackendLine where the backend begins, if it
	// does. Both count from 1.
	Line, BackendLine int
}

// definition is one "acl" line.
type definition struct {
	expression string
	line       int
}

type parser struct {
	rules    []Rule
	backends map[string]int

	// Of the section that is being read.
	kind, name string
	acls       map[string][]definition
	// fallback takes what no rule does, and inherited is that of the last "defaults".
	fallback, inherited Rule
	bound               bool
}

// Parse returns the rules of a config, by frontend and then in the order that HAProxy tries them.
// It passes over what it does not know, so any text will do.
func Parse(config string) []Rule {
	p := parser{backends: map[string]int{}}
	number := 0
	for line := range strings.Lines(config) {
		number++
		if words := split(line); len(words) > 0 && len(p.rules) < maxRules {
			p.take(words, number)
		}
	}
	p.endSection()
	for i := range p.rules {
		p.rules[i].BackendLine = p.backends[p.rules[i].Backend]
	}
	return p.rules
}

func (p *parser) take(words []string, line int) {
	name := ""
	if len(words) > 1 {
		name = strings.Trim(words[1], `"'`)
	}
	keyword := words[0]
	if opensSection(keyword) {
		p.endSection()
		p.kind, p.name, p.acls, p.fallback, p.bound = keyword, name, map[string][]definition{}, Rule{}, len(words) > 2 && words[2] != "from"
		switch keyword {
		case "backend", "listen":
			p.backends[name] = line
		case "defaults":
			p.inherited = Rule{}
		}
	}
	switch keyword {
	case "bind":
		p.bound = true
	case "server", "server-template":
		if p.kind == "listen" && p.fallback.Backend == "" {
			p.fallback = Rule{Backend: p.name, Line: p.backends[p.name]}
		}
	case "default_backend":
		if p.fallback = (Rule{Backend: name, Line: line}); p.kind == "defaults" {
			p.inherited = p.fallback
		}
	case "acl":
		if len(words) > 2 && takesRequests(p.kind) {
			p.acls[name] = append(p.acls[name], definition{strings.Join(words[2:], " "), line})
		}
	case "use_backend":
		if name != "" && takesRequests(p.kind) {
			p.use(Rule{Frontend: p.name, Backend: name, Line: line}, words[2:])
		}
	}
}

func opensSection(keyword string) bool {
	return slices.Contains([]string{
		"frontend", "listen", "backend", "defaults", "global", "peers", "resolvers", "userlist", "cache", "program", "ring",
		"mailers", "http-errors", "fcgi-app", "log-forward",
	}, keyword)
}

func takesRequests(kind string) bool { return kind == "frontend" || kind == "listen" }

func (p *parser) endSection() {
	if rule := cmp.Or(p.fallback, p.inherited); rule.Backend != "" && takesRequests(p.kind) && p.bound {
		rule.Frontend = p.name
		p.rules = append(p.rules, rule)
	}
}

// use adds the rules of a "use_backend". An ACL of several lines is one rule for each.
func (p *parser) use(rule Rule, condition []string) {
	if len(condition) == 2 && condition[0] == "if" && len(p.acls[condition[1]]) > 0 {
		for _, d := range p.acls[condition[1]] {
			rule.Condition, rule.Line = cut(d.expression), d.line
			p.rules = append(p.rules, rule)
		}
		return
	}
	if len(condition) > 0 && condition[0] == "if" {
		condition = condition[1:]
	}
	if last := len(condition) - 1; last > 1 && condition[0] == "{" && slices.Index(condition, "}") == last {
		condition = condition[1:last]
	} else {
		condition = p.spellOut(condition)
	}
	rule.Condition = cut(strings.Join(condition, " "))
	p.rules = append(p.rules, rule)
}

// spellOut puts each named ACL's expressions in place of its name.
func (p *parser) spellOut(condition []string) (words []string) {
	inline, size := false, 0
	for _, word := range condition {
		name := strings.TrimLeft(word, "!")
		if inline = name == "{" || inline && word != "}"; !inline && len(p.acls[name]) > 0 {
			var choices []string
			for _, d := range p.acls[name] {
				if size > MaxCondition {
					break
				}
				choices, size = append(choices, "{ "+cut(d.expression)+" }"), size+len(d.expression)
			}
			spelled := strings.Join(choices, " || ")
			if len(choices) > 1 {
				spelled = "( " + spelled + " )"
			}
			word = word[:len(word)-len(name)] + spelled
		}
		words = append(words, word)
	}
	return words
}

func cut(text string) string {
	if len(text) <= MaxCondition {
		return text
	}
	return strings.ToValidUTF8(text[:MaxCondition], "") + "..."
}

// split returns the words of a line as they are written, with their quotes and without the comment.
func split(line string) (words []string) {
	var quote byte
	start := 0
	end := func(at int) {
		if at > start {
			words = append(words, line[start:at])
		}
		start = at + 1
	}
	line = strings.TrimRight(line, "\r\n")
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && quote != '\'':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '#':
			end(i)
			return words
		case c == ' ' || c == '\t':
			end(i)
		}
	}
	end(len(line))
	return words
}
