package haproxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/cli"
	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
)

// maxInspected is the most servers that an Inspection holds.
const maxInspected = 200

// inspect returns what is wrong with each of a backend's tasks, which is nothing for one that is up.
// It asks HAProxy by itself, and uses none of the driver's state.
func (d *driver) inspect(ctx context.Context, backend string) (map[string]string, error) {
	if !plan.IsIdentifier(backend) {
		return nil, fmt.Errorf("%.100q is not a backend's name", backend)
	}
	processes, err := d.master.Processes(ctx)
	if err != nil || processes.Worker == 0 {
		return nil, errors.New("HAProxy is not running, or is being reloaded")
	}
	worker := d.master.Through(processes.Worker)
	err = worker.Do(ctx, []string{"show map " + haproxycfg.MovedMap}, func(_ int, line string) {
		// "0x55d0c0 BACKEND SPARE"
		if words := strings.Fields(line); len(words) == 3 && words[1] == backend && plan.IsIdentifier(words[2]) {
			backend = words[2]
		}
	})
	if err != nil {
		return nil, err
	}
	servers, err := cli.ReadHealth(ctx, worker, backend)
	problems := map[string]string{}
	for _, s := range servers {
		// A task that has moved has its retired server beside the new one.
		task := plan.ServerID{Name: s.Server}.Task()
		if _, seen := problems[task]; !seen || !strings.HasPrefix(s.Status, "MAINT") {
			problems[task] = problemOf(s)
		}
	}
	if names := slices.Sorted(maps.Keys(problems)); len(names) > maxInspected {
		for _, name := range names[maxInspected:] {
			delete(problems, name)
		}
	}
	return problems, err
}

func problemOf(s cli.Health) string {
	switch word, _, _ := strings.Cut(s.Status, " "); word {
	case "DOWN":
		return strings.TrimSuffix("down, "+s.Check, ", ")
	case "MAINT":
		return "out of service"
	case "DRAIN", "NOLB":
		return "takes no new clients"
	}
	return ""
}
