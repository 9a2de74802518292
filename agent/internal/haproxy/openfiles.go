package haproxy

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/finding"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const (
	// ownFiles allows for HAProxy's listeners, pollers and pipes: 29 with two threads.
	ownFiles = 100
	// leastConnections is what HAProxy insists on if it is given no maxconn.
	leastConnections = 100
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

func checkedServers(backend *haproxyv1.Backend) (count int) {
	for _, server := range backend.GetServers() {
		if slices.Contains(server.GetOptions(), "check") {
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

func (o openFiles) findings() []*typesv1.Finding {
	const fix = "raise HAProxy's hard limit on open files (LimitNOFILE) and restart it, or check fewer tasks"
	connections := o.connections
	if connections == 0 {
		connections = leastConnections
	}
	switch need := o.checks + 2*connections + ownFiles; {
	case o.limit == 0:
	case need > o.limit:
		return []*typesv1.Finding{finding.AgentFewOpenFiles.Error(finding.At{}, fmt.Sprintf(
			"HAProxy needs about %d open files for %d health checks and %d connections, and may have %d; its next reload or start is likely to fail",
			need, o.checks, connections, o.limit), fix)}
	case o.connections == 0 && o.checks > o.limit/2, need > o.limit/10*9:
		return []*typesv1.Finding{finding.AgentFewOpenFiles.Warning(finding.At{}, fmt.Sprintf(
			"%d health checks leave room for %d connections in HAProxy's %d open files", o.checks, (o.limit-o.checks-ownFiles)/2, o.limit), fix)}
	}
	return nil
}
