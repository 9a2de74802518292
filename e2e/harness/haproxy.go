package harness

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// HAProxy looks at the HAProxy that an agent runs, by HAProxy's own master socket.
type HAProxy struct {
	Dir string
	t   T
}

// WatchHAProxy makes an agent's folder, and at the end stops the HAProxy that outlives the agent.
func WatchHAProxy(t T) *HAProxy {
	// Short, since the path of a socket is limited.
	dir, err := os.MkdirTemp("", "rattan-")
	Check(t, err)
	h := &HAProxy{Dir: dir, t: t}
	t.Cleanup(func() {
		if pid := h.PID(); pid > 0 && syscall.Kill(pid, syscall.SIGTERM) == nil {
			Eventually(t, func() error {
				if _, err := h.ask("show proc"); err == nil {
					return fmt.Errorf("HAProxy %d still runs", pid)
				}
				return nil
			})
		}
		Check(t, os.RemoveAll(dir))
	})
	return h
}

// PID returns the master's process id, or 0.
func (h *HAProxy) PID() int {
	text, _ := os.ReadFile(filepath.Join(h.Dir, "haproxy.pid"))
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}

func (h *HAProxy) ask(command string) (string, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: filepath.Join(h.Dir, "master.sock")})
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	if _, err := fmt.Fprintf(conn, "%s; quit\n", command); err != nil {
		return "", err
	}
	reply, err := io.ReadAll(conn)
	return string(reply), err
}

// Ask sends a command to the current worker.
func (h *HAProxy) Ask(command string) (reply string) {
	h.t.Helper()
	Eventually(h.t, func() (err error) {
		reply, err = h.ask("@1 " + command)
		return err
	})
	return reply
}

// Worker returns the process id of the current worker, which every reload changes.
func (h *HAProxy) Worker() int {
	h.t.Helper()
	info := h.Ask("show info")
	_, rest, _ := strings.Cut(info, "\nPid: ")
	var pid int
	if _, err := fmt.Sscan(rest, &pid); err != nil {
		h.t.Fatalf("no pid in %q", info)
	}
	return pid
}

// Reload has the master load its files again, and returns at once.
func (h *HAProxy) Reload() {
	// The master may hang up without a word.
	_, _ = h.ask("reload")
}

// Workers counts the workers, old ones included.
func (h *HAProxy) Workers() int {
	h.t.Helper()
	return strings.Count(h.Processes(), " worker ")
}

// Processes is the master's list of itself and its workers.
func (h *HAProxy) Processes() string {
	h.t.Helper()
	processes, err := h.ask("show proc")
	Check(h.t, err)
	return processes
}

// Backends returns, for each backend, the sorted addresses of the tasks that HAProxy may send
// requests to, and counts the servers that it keeps in maintenance.
func (h *HAProxy) Backends() (backends map[string][]string, retired int) {
	h.t.Helper()
	const backend, address, adminState, port = 1, 4, 6, 18
	backends = map[string][]string{}
	for line := range strings.Lines(h.Ask("show servers state")) {
		switch fields := strings.Fields(line); {
		case len(fields) <= port || fields[0] == "#" || fields[port] == "0":
		case fields[adminState] == "0":
			backends[fields[backend]] = append(backends[fields[backend]], net.JoinHostPort(fields[address], fields[port]))
		default:
			retired++
		}
	}
	for _, servers := range backends {
		slices.Sort(servers)
	}
	return backends, retired
}

// Servers returns the sorted addresses of all the tasks that HAProxy may send requests to.
func (h *HAProxy) Servers() []string {
	h.t.Helper()
	backends, _ := h.Backends()
	return slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(backends))...)))
}

// Routes returns the tasks that each route of the listener "http" leads to, as in "shop.test/".
func (h *HAProxy) Routes() map[string][]string {
	h.t.Helper()
	backends, _ := h.Backends()
	moved, routes := h.entries("moved.map"), map[string][]string{}
	for route, backend := range h.entries("routes/http.map") {
		routes[route] = backends[cmp.Or(moved[backend], backend)]
	}
	return routes
}

func (h *HAProxy) entries(file string) map[string]string {
	entries := map[string]string{}
	for line := range strings.Lines(h.Ask("show map " + file)) {
		if fields := strings.Fields(line); len(fields) == 3 {
			entries[fields[1]] = fields[2]
		}
	}
	return entries
}
