package terminal

import (
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	// quiet keeps a quick command from flickering.
	quiet     = 400 * time.Millisecond
	frame     = 100 * time.Millisecond
	eraseLine = "\r\x1b[K"
)

// Busy shows what is being done, and for how long, until done is called. It calls describe from
// another goroutine. One Busy must end before the next begins.
func Busy(w io.Writer, describe func() string) (done func()) {
	s, ok := w.(*stream)
	if !ok {
		return func() {}
	}
	var drawing sync.WaitGroup
	began, stop := time.Now(), make(chan struct{})
	drawing.Go(func() {
		for i, pause := 0, quiet; ; i, pause = i+1, frame {
			select {
			case <-stop:
				return
			case <-time.After(pause):
				s.draw(fmt.Sprintf("%c %s (%s)", `|/-\`[i%4], describe(), time.Since(began).Truncate(time.Second)))
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stop)
		drawing.Wait()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.erase()
	})
}

func (s *stream) draw(line string) {
	// A line that wraps cannot be erased.
	if width, _, err := term.GetSize(int(s.file.Fd())); err == nil && width > 1 {
		line = fmt.Sprintf("%.*s", width-1, line)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progress = s.file
	_, _ = s.file.WriteString(eraseLine + line) // The work goes on without its display.
}

// erase takes the line of progress away. The caller holds mu.
func (s *screen) erase() {
	if s.progress != nil {
		_, _ = s.progress.WriteString(eraseLine) // As in draw.
		s.progress = nil
	}
}
