package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// manualPage is what a Markdown file leads to, and where it can be entered.
type manualPage struct {
	links   []string
	anchors map[string]bool
}

func readManualPage(t *testing.T, path string) manualPage {
	var (
		p    = manualPage{anchors: map[string]bool{"": true}}
		link = regexp.MustCompile(`\]\(([^)\s]+)\)`)
		text = regexp.MustCompile("(?ms)^ *```.*?^ *```$").ReplaceAllString(fileText(t, path), "")
	)
	// GitHub drops a heading's punctuation, and numbers those that repeat.
	punctuation := regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(text, -1) {
		name := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
		anchor := name
		for n := 1; p.anchors[anchor]; n++ {
			anchor = fmt.Sprint(name, "-", n)
		}
		p.anchors[anchor] = true
	}
	for _, match := range link.FindAllStringSubmatch(regexp.MustCompile("`[^`\n]*`").ReplaceAllString(text, ""), -1) {
		if !strings.Contains(match[1], "://") {
			p.links = append(p.links, match[1])
		}
	}
	return p
}

func TestEveryLinkOfTheManualResolvesAndTheReadmeListsEveryPage(t *testing.T) {
	t.Parallel()
	pages := map[string]manualPage{}
	for _, pattern := range []string{"../README.md", "../CONTRIBUTING.md", "../docs/*.md", "../docs/*/*.md"} {
		paths, err := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Fatalf("there is no %s (%v)", pattern, err)
		}
		for _, path := range paths {
			pages[path] = readManualPage(t, path)
		}
	}
	for path, page := range pages {
		if path != "../README.md" && !slices.Contains(pages["../README.md"].links, strings.TrimPrefix(path, "../")) {
			t.Errorf("the README does not list %s", path)
		}
		for _, link := range page.links {
			target, anchor, _ := strings.Cut(link, "#")
			if target == "" {
				target = filepath.Base(path)
			}
			target = filepath.Join(filepath.Dir(path), target)
			if _, err := os.Stat(target); err != nil || anchor != "" && !pages[target].anchors[anchor] {
				t.Errorf("%s links to %s, which does not exist", path, link)
			}
		}
	}
}
