package cli

import (
	"context"
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
)

// Health is how a worker sees one server.
type Health struct {
	Server string
	// Status starts with UP, DOWN, DRAIN, MAINT or NOLB, or is "no check".
	Status string
	// Check is the outcome of the last health check in words, if there is one.
	Check string
}

// ReadHealth returns the servers of a backend, whose name must be one word.
func ReadHealth(ctx context.Context, w Worker, backend string) ([]Health, error) {
	replies, err := Replies(ctx, w, "show stat "+backend+" 4 -1")
	if err != nil {
		return nil, err
	}
	table, isTable := strings.CutPrefix(replies[0], "# ")
	if !isTable {
		return nil, fmt.Errorf("HAProxy says: %.200s", strings.TrimSpace(replies[0]))
	}
	rows, err := csv.NewReader(strings.NewReader(table)).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("read HAProxy's statistics: %w", err)
	}
	servers := make([]Health, 0, len(rows))
	for _, row := range rows[1:] {
		column := func(name string) string {
			if i := slices.Index(rows[0], name); i >= 0 {
				return row[i]
			}
			return ""
		}
		servers = append(servers, Health{Server: column("svname"), Status: column("status"), Check: strings.TrimSpace(column("check_desc") + " " + column("check_code"))})
	}
	return servers, nil
}
