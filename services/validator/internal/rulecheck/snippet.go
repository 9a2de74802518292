package rulecheck

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/haproxyexec"
)

// Snippet is raw directives in a config around them. HAProxy may run code that they name.
type Snippet struct {
	// Files has the config and its maps, by name.
	Files map[string]string
	// Text is the snippet as the config has it, with the line of comment before it.
	Text string
}

// CheckSnippet returns HAProxy's verdict, whose words start with the snippet's own line if it names one.
//
// Only a pass is remembered: a refusal may be for a file that is about to be put in place.
func (c *Checker) CheckSnippet(ctx context.Context, snippet Snippet) Verdict {
	k := key(sha256.Sum256([]byte(snippet.Text + snippet.Files[haproxycfg.ConfigFile])))
	if verdict, cached := c.verdicts.Get(k); cached {
		return verdict
	}
	output, path, err := c.runFiles(ctx, snippet.Files)
	if err != nil && !isRefusal(err) {
		return Verdict{Err: err}
	}
	verdict := snippet.read(output, path)
	if err == nil {
		verdict.Refusal = ""
		c.verdicts.Add(k, verdict)
	} else if verdict.Refusal == "" {
		verdict.Refusal = "HAProxy refuses it, and does not say why"
	}
	return verdict
}

// runFiles has HAProxy check a config in a folder of its own, and returns the path that its remarks have.
func (c *Checker) runFiles(ctx context.Context, files map[string]string) (output, path string, err error) {
	program, err := haproxyexec.Find(c.program)
	if err != nil {
		return "", "", err
	}
	if err := c.running.Acquire(ctx, 1); err != nil {
		return "", "", err
	}
	defer c.running.Release(1)

	dir, err := os.MkdirTemp("", "rattan-check-")
	if err != nil {
		return "", "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return "", "", err
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return "", "", err
		}
	}
	if path, err = filepath.Abs(filepath.Join(dir, haproxycfg.ConfigFile)); err != nil {
		return "", "", err
	}
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	output, err = haproxyexec.Check(ctx, program, path)
	return output, path, err
}

// read picks the first alert and the first warning out of HAProxy's output.
func (s Snippet) read(output, path string) (verdict Verdict) {
	before, _, _ := strings.Cut(s.Files[haproxycfg.ConfigFile], s.Text)
	comment, lines := strings.Count(before, "\n")+1, strings.Count(s.Text, "\n")-1
	for line := range strings.Lines(output) {
		start := remarkStart.FindStringSubmatch(line)
		// A snippet stands after some of Rattan's rules, and its author can do nothing about that.
		if start == nil || strings.Contains(line, "will still be processed before") {
			continue
		}
		where, words := "", line[len(start[0]):]
		if head, rest, named := strings.Cut(words, "["+path+":"); named {
			digits, after, _ := strings.Cut(rest, "]")
			if number, _ := strconv.Atoi(digits); comment < number && number <= comment+lines {
				where = fmt.Sprintf("line %d: ", number-comment)
			}
			// Most remarks start with their place, but some end with it.
			if words = after; strings.Trim(after, " :.\n") == "" {
				words = strings.TrimSuffix(head, " at ")
			}
		}
		words = strings.Trim(strings.ReplaceAll(words, path, haproxycfg.ConfigFile), " :.\n")
		words = fmt.Sprintf("%sHAProxy says: %.*s", where, maxRemarkLength, words)
		switch {
		case start[1] == "ALERT" && verdict.Refusal == "":
			verdict.Refusal = words
		case start[1] == "WARNING" && verdict.Warning == "":
			verdict.Warning = words
		}
	}
	return verdict
}
