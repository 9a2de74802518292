package haproxy

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const (
	// ownFiles allows for HAProxy's listeners, pollers and pipes: 29 with two threads.
	ownFiles = 100
	// leastConnections is what HAProxy insists on if it is given no maxconn.
	leastConnections = 100

	checkOption = "check"
	fewFilesFix = "raise HAProxy's hard limit on open files (LimitNOFILE) and restart it, or check fewer tasks"
)

// openFilesLimit returns the hard limit of a process, such as "self", or 0 if it has none or that
// cannot be read.
func openFilesLimit(process string) int {
	limits, _ := os.ReadFile("/proc/" + process + "/limits")
	_, line, _ := strings.Cut(string(limits), "Max open files")
	var soft, hard int
	_, _ = fmt.Sscan(line, &soft, &hard)
	return hard
}

func isChecked(server *haproxyv1.Server) bool {
	return slices.Contains(server.GetOptions(), checkOption)
}

func checkedServers(backend *haproxyv1.Backend) (count int) {
	for _, server := range backend.GetServers() {
		if isChecked(server) {
			count++
		}
	}
	return count
}

// openFiles is what HAProxy will ask for at its next load, which "haproxy -c" does not test: a
// file for each checked server, and two for each connection.
type openFiles struct {
	limit, checks int
	// connections is 0 if HAProxy is to take as many as the checks leave room for.
	connections int
}

func (d *driver) openFiles() openFiles {
	return openFiles{limit: d.fileLimit, checks: d.model.checks, connections: haproxycfg.MaxConnections(&d.model.frame)}
}

func (o openFiles) need() int { return o.checks + 2*cmp.Or(o.connections, leastConnections) + ownFiles }

// excess returns how many files too many are needed.
func (o openFiles) excess() int {
	if o.limit == 0 {
		return 0
	}
	return max(0, o.need()-o.limit)
}

func (o openFiles) shortage() string {
	return fmt.Sprintf("HAProxy needs about %d open files for %d health checks and %d connections, and may have %d",
		o.need(), o.checks, cmp.Or(o.connections, leastConnections), o.limit)
}

func (o openFiles) findings() []*typesv1.Finding {
	switch {
	case o.limit == 0:
	case o.excess() > 0:
		return []*typesv1.Finding{finding.AgentFewOpenFiles.Error(finding.At{}, o.shortage(), fewFilesFix)}
	case o.connections == 0 && o.checks > o.limit/2, o.need() > o.limit/10*9:
		return []*typesv1.Finding{finding.AgentFewOpenFiles.Warning(finding.At{}, fmt.Sprintf(
			"%d health checks leave room for %d connections in HAProxy's %d open files", o.checks, (o.limit-o.checks-ownFiles)/2, o.limit), fewFilesFix)}
	}
	return nil
}

// refuseChecks refuses the backends whose new checks would leave HAProxy unable to load its files.
// Those that add the most go first, and those that add the same number fare alike.
func (d *driver) refuseChecks(c *change) {
	files := d.openFiles()
	excess := files.excess()
	if excess == 0 {
		return
	}
	byGrowth, admitted := map[int][]string{}, 0
	for key := range c.keys {
		if growth := d.model.checksIn[key] - checkedServers(plan.BackendOf(d.model.good.Get(key))); growth > 0 {
			byGrowth[growth], admitted = append(byGrowth[growth], key), admitted+growth
		}
	}
	c.Refused = map[string]string{}
	for _, growth := range slices.Backward(slices.Sorted(maps.Keys(byGrowth))) {
		// What is admitted cannot have a reload, which more checks than this would need.
		if excess <= 0 && admitted <= d.worker.maxConnections {
			break
		}
		for _, key := range byGrowth[growth] {
			name := c.keys[key]
			c.Refused[name] = fmt.Sprintf("backend %s gets no further health checks: %s; %s", name, files.shortage(), fewFilesFix)
			withholdChecks(c.Backends[name], plan.BackendOf(d.model.good.Get(key)))
			excess, admitted = excess-growth, admitted-growth
		}
	}
}

// withholdChecks leaves a backend with all its servers, and no more checks than its old form has.
func withholdChecks(backend, old *haproxyv1.Backend) {
	known := map[string]*haproxyv1.Server{}
	for _, server := range old.GetServers() {
		known[server.GetName()] = server
	}
	free := checkedServers(old)
	var added []*haproxyv1.Server
	for _, server := range backend.GetServers() {
		before := known[server.GetName()]
		if before.GetHost() != server.GetHost() || before.GetPort() != server.GetPort() {
			added = append(added, server)
		} else if server.Options = before.GetOptions(); isChecked(server) {
			free--
		}
	}
	for _, server := range added {
		if free > 0 && isChecked(server) {
			free--
		} else {
			server.Options = slices.DeleteFunc(server.Options, func(word string) bool { return word == checkOption })
		}
	}
}
