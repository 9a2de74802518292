package haproxycfg

import (
	"strings"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/section"
)

// AppOfBackend returns the id of the app that a backend is rendered for, or "" if there is none.
func AppOfBackend(sections *section.Set, backend string) string {
	name, isApp := strings.CutPrefix(sections.Get(backendsKey+backend).GetRecord(), string(record.Apps))
	if !isApp {
		return ""
	}
	return name
}
