// Package haproxywords cuts a line of haproxy.cfg into words.
package haproxywords

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Fault is why a line is refused.
type Fault struct {
	Cause, Fix string
	// Environment says that the line would read a variable.
	Environment bool
}

func invalid(cause, fix string) *Fault { return &Fault{Cause: cause, Fix: fix} }

// Word is one argument, as HAProxy's keyword parsers get it.
type Word struct {
	Text string
	// Quoted says that some of it was in quotes or escaped, so it is meant as it stands.
	Quoted bool
}

// Split cuts a line into words as HAProxy's parse_line does. It refuses whatever would end the
// line early or bring in other text, and whatever HAProxy's releases read differently.
func Split(line string) ([]Word, *Fault) {
	if fault := checkCharacters(line); fault != nil {
		return nil, fault
	}
	var (
		words          []Word
		current        []byte
		inWord, quoted bool
		quote          byte
	)
	for i := 0; i < len(line); i++ {
		c := line[i]
		switch {
		case quote == 0 && (c == ' ' || c == '\t'):
			if inWord {
				words = append(words, Word{string(current), quoted})
			}
			current, inWord, quoted = current[:0], false, false
			continue
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, quoted = c, true
		case quote == 0 && c == '#':
			return nil, invalid("'#' starts a comment, and HAProxy would drop the rest", `remove it, or write \# to match the character`)
		case quote == '"' && c == '$':
			return nil, &Fault{Cause: "'$' within double quotes expands an environment variable", Fix: `use single quotes, or write \$`, Environment: true}
		case quote != '\'' && c == '\\':
			decoded, length, fault := unescape(line[i+1:], quote == '"')
			if fault != nil {
				return nil, fault
			}
			current, quoted = append(current, decoded), true
			i += length
		default:
			current = append(current, c)
		}
		inWord = true
	}
	if quote != 0 {
		return nil, invalid(fmt.Sprintf("a %c quote is never closed", quote), "close it, or put a backslash before it")
	}
	if inWord {
		words = append(words, Word{string(current), quoted})
	}
	return words, nil
}

func checkCharacters(line string) *Fault {
	if !utf8.ValidString(line) {
		return invalid("it is not UTF-8", `write other bytes as \xNN`)
	}
	for _, r := range line {
		switch {
		case r == '\n' || r == '\r':
			return invalid("it contains a line break", "write one ACL on one line")
		case r != '\t' && !unicode.IsPrint(r):
			return invalid(fmt.Sprintf("it contains the control or invisible character %U", r), `remove it, or write its bytes as \xNN`)
		}
	}
	return nil
}

// unescape reads what follows a backslash, and returns its byte and how much of rest it took.
func unescape(rest string, inDoubleQuotes bool) (decoded byte, length int, fault *Fault) {
	if rest == "" {
		return 0, 0, invalid("it ends in a backslash", `remove it, or write \\ to match one`)
	}
	switch c := rest[0]; {
	case strings.IndexByte(` \#'"`, c) >= 0, c == '$' && inDoubleQuotes:
		return c, 1, nil
	case c == 't':
		return '\t', 1, nil
	case c == 'n':
		return '\n', 1, nil
	case c == 'r':
		return '\r', 1, nil
	case c == 'x':
		value, err := strconv.ParseUint(rest[1:min(3, len(rest))], 16, 8)
		if err != nil || len(rest) < 3 {
			return 0, 0, invalid(`\x is not followed by two hex digits`, "complete it, or put the pattern in single quotes")
		}
		return byte(value), 3, nil
	}
	return '\\', 0, nil
}
