package expression

import (
	"fmt"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxywords"
)

// MaxWords leaves room for "acl NAME" within the 64 words that HAProxy takes on a line.
const MaxWords = 60

type word = haproxywords.Word

func split(line string) ([]word, *Problem) {
	words, fault := haproxywords.Split(line)
	switch {
	case fault == nil:
		return words, checkWords(words)
	case fault.Environment:
		return nil, forbidden(fault.Cause, fault.Fix)
	}
	return nil, invalid(fault.Cause, fault.Fix)
}

func checkWords(words []word) *Problem {
	if len(words) == 0 {
		return invalid("it is empty", "give a fetch and patterns, such as: hdr(x-beta) -i yes")
	}
	if len(words) > MaxWords {
		return invalid(fmt.Sprintf("it has %d words, and the most is %d", len(words), MaxWords),
			"use hosts and paths, or spread the patterns over several ACLs")
	}
	for _, w := range words {
		if w.Text == "" {
			return invalid("it has an empty word, at which HAProxy stops reading", "to match an empty value, use -m len 0")
		}
		if strings.IndexByte(w.Text, 0) >= 0 {
			return invalid(`it has \x00, at which HAProxy cuts the word`, "to match such bytes, use -m bin with hex digits")
		}
	}
	return nil
}
