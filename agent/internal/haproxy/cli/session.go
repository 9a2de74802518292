// Package cli speaks to HAProxy's admin and master sockets.
package cli

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	// MaxSocketPath is the longest path that HAProxy binds: it adds a suffix within 108 bytes.
	MaxSocketPath = 95
	// replyTimeout is the longest that HAProxy may take over one reply.
	replyTimeout = 30 * time.Second
	// maxBatch is half of HAProxy's buffer. Early releases of 3.2 stop reading once that has been full.
	maxBatch = 8 << 10
	prompt   = "> "
)

// Worker takes runtime commands.
type Worker interface {
	// Do sends commands in order, and passes each line of each reply to line.
	Do(ctx context.Context, commands []string, line func(command int, text string)) error
}

// Replies sends commands and returns the reply to each.
func Replies(ctx context.Context, w Worker, commands ...string) ([]string, error) {
	replies := make([]string, len(commands))
	err := w.Do(ctx, commands, func(command int, text string) { replies[command] += text + "\n" })
	return replies, err
}

func dial(ctx context.Context, path string) (*net.UnixConn, error) {
	if len(path) > MaxSocketPath {
		dir, err := os.Open(filepath.Dir(path))
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		path = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
	}
	return new(net.Dialer).DialUnix(ctx, "unix", nil, &net.UnixAddr{Net: "unix", Name: path})
}

// Session is a connection to one worker's admin socket. While it is open, that worker cannot exit.
type Session struct {
	conn *net.UnixConn
	in   *bufio.Reader
	// Info is what the worker said of itself when the session began.
	Info Info
}

// Open starts a session.
func Open(ctx context.Context, path string) (*Session, error) {
	conn, err := dial(ctx, path)
	if err != nil {
		return nil, err
	}
	s := &Session{conn: conn, in: bufio.NewReaderSize(conn, 16<<10)}
	replies, err := Replies(ctx, s, "prompt", ShowInfo)
	if err != nil {
		s.Close()
		return nil, err
	}
	s.Info = ParseInfo(replies[1])
	return s, nil
}

// Close ends the session.
func (s *Session) Close() { _ = s.conn.Close() }

// Do sends commands in batches, without waiting for replies within one. After an error the session is closed.
func (s *Session) Do(ctx context.Context, commands []string, line func(int, string)) error {
	defer context.AfterFunc(ctx, s.Close)()
	sent := 0
	for i, command := range commands {
		err := s.conn.SetDeadline(time.Now().Add(replyTimeout))
		if err == nil && i == sent {
			var batch []byte
			for ; sent < len(commands) && (sent == i || len(batch)+len(commands[sent]) < maxBatch); sent++ {
				batch = append(append(batch, commands[sent]...), '\n')
			}
			_, err = s.conn.Write(batch)
		}
		if err == nil {
			err = s.readReply(func(text string) { line(i, text) })
		}
		if err != nil {
			s.Close()
			return fmt.Errorf("HAProxy did not answer %.80q: %w", opening(command), err)
		}
	}
	return nil
}

// opening is as much of a command as an error may quote. The value of a map's entry can be a credential.
func opening(command string) string {
	words := strings.SplitN(command, " ", 5)
	return strings.Join(words[:min(len(words), 4)], " ")
}

// readReply reads up to the next line that starts with a prompt.
func (s *Session) readReply(line func(string)) error {
	for {
		text, err := s.in.ReadString('\n')
		if err != nil {
			return err
		}
		if text != "\n" {
			line(text[:len(text)-1])
		}
		next, err := s.in.Peek(len(prompt))
		if err != nil {
			return err
		}
		if string(next) == prompt {
			_, err = s.in.Discard(len(prompt))
			return err
		}
	}
}
