package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// ReloadTimeout is the longest that HAProxy may take to load a config.
	ReloadTimeout = 2 * time.Minute
	askTimeout    = 5 * time.Second

	// thenQuit follows a relayed command. If that finds its worker exiting, a master that has not been
	// told to quit may keep the connection until its next reload, and it takes only ten at a time.
	thenQuit = "; quit"
)

var errWorkerGone = errors.New("the master cannot reach the worker")

// IsSilence reports whether an error means that something has the socket, and does not answer on it.
func IsSilence(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, syscall.EAGAIN)
}

// Master is the path of a master socket.
type Master string

func (m Master) ask(ctx context.Context, command string, timeout time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := dial(ctx, string(m))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, command+"\n"); err != nil {
		return "", err
	}
	if !strings.HasSuffix(command, thenQuit) {
		if err := conn.CloseWrite(); err != nil {
			return "", err
		}
	}
	reply, err := io.ReadAll(conn)
	if ctx.Err() != nil {
		err = fmt.Errorf("no answer to %.80q: %w", opening(command), ctx.Err())
	}
	return string(reply), err
}

// Processes is a master and its workers.
type Processes struct {
	Master int
	// Reloads counts attempts, and Failed those since the last success.
	Reloads, Failed int
	// Worker is 0 while there is none that takes new connections.
	Worker int
	Old    []int
}

// Processes asks the master for its workers. Before HAProxy 3.1 this fails during a reload.
func (m Master) Processes(ctx context.Context) (Processes, error) {
	reply, err := m.ask(ctx, "show proc", askTimeout)
	if err != nil {
		return Processes{}, err
	}
	p, err := parseProcesses(reply)
	// After a failed reload, HAProxy 3.2 lists the worker that still serves among the old ones.
	for i := 0; p.Worker == 0 && i < len(p.Old); i++ {
		if replies, err := Replies(ctx, m.Through(p.Old[i]), ShowInfo); err == nil {
			if info := ParseInfo(replies[0]); info.PID == p.Old[i] && !info.Stopping {
				p.Worker, p.Old = info.PID, slices.Delete(p.Old, i, i+1)
			}
		}
	}
	return p, err
}

func parseProcesses(reply string) (Processes, error) {
	var p Processes
	old := false
	for line := range strings.Lines(reply) {
		old = old || strings.HasPrefix(line, "# old workers")
		words := strings.Fields(line)
		if len(words) < 3 {
			continue
		}
		switch pid, err := strconv.Atoi(words[0]); {
		case err != nil || pid <= 0:
		case words[1] == "master":
			p.Master = pid
			p.Reloads, _ = strconv.Atoi(words[2])
			if len(words) > 4 && words[3] == "[failed:" {
				p.Failed, _ = strconv.Atoi(strings.TrimSuffix(words[4], "]"))
			}
		case words[1] != "worker":
		case old:
			p.Old = append(p.Old, pid)
		case p.Worker == 0:
			p.Worker = pid
		}
	}
	if p.Master == 0 {
		return p, fmt.Errorf("%.80q is not a master's answer to \"show proc\"", reply)
	}
	return p, nil
}

// Reload asks for a reload. HAProxy 2.6 just hangs up; later versions answer once they know the
// outcome, with what they logged.
func (m Master) Reload(ctx context.Context) (refused bool, logged string, err error) {
	reply, err := m.ask(ctx, "reload", ReloadTimeout)
	return strings.HasPrefix(reply, "Success=0"), reply, err
}

// Through returns a worker that is reached through the master, as old ones must be.
func (m Master) Through(pid int) Worker { return relayed{m, pid} }

type relayed struct {
	master Master
	pid    int
}

func (r relayed) Do(ctx context.Context, commands []string, line func(int, string)) error {
	for i, command := range commands {
		// Nothing can follow a payload. Only the current worker is sent one.
		if !strings.Contains(command, "\n") {
			command += thenQuit
		}
		reply, err := r.master.ask(ctx, fmt.Sprintf("@!%d %s", r.pid, command), askTimeout)
		if err != nil {
			return err
		}
		// A worker answers with at least an empty line.
		if reply == "" || strings.HasSuffix(reply, "Can't connect to the target CLI!\n") || strings.HasPrefix(reply, "Can't find the target PID") {
			return errWorkerGone
		}
		for text := range strings.SplitSeq(reply, "\n") {
			if text != "" {
				line(i, text)
			}
		}
	}
	return nil
}
