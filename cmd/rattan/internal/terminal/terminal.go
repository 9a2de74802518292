// Package terminal adds colour and a line of progress where a person watches, and nothing elsewhere.
package terminal

import (
	"io"
	"os"
	"sync"

	"golang.org/x/term"
)

// screen is what standard output and standard error share when they are a terminal.
type screen struct {
	colour bool

	mu sync.Mutex
	// progress is the file on which a line of progress stands, if one does.
	progress *os.File
}

// stream is a terminal that takes the line of progress away before each write.
type stream struct {
	*screen
	file *os.File
}

// Attach returns the writers for Print and Busy. One that is no terminal is returned as it is.
func Attach(stdout, stderr io.Writer, getenv func(string) string) (out, err io.Writer) {
	shared := &screen{colour: getenv("NO_COLOR") == ""}
	wrap := func(w io.Writer) io.Writer {
		if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) && getenv("TERM") != "dumb" {
			return &stream{screen: shared, file: file}
		}
		return w
	}
	return wrap(stdout), wrap(stderr)
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	return s.file.Write(p)
}

// Print writes whole lines of a table, a diff or findings, in colour if that is wanted.
func Print(w io.Writer, text string) error {
	if s, ok := w.(*stream); ok && s.colour {
		text = highlight(text)
	}
	_, err := io.WriteString(w, text)
	return err
}
