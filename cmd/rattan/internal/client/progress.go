package client

import (
	"fmt"
	"io"
	"sync/atomic"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/terminal"
)

// busy tells a person at a terminal what takes so long, until done is called.
func (s *session) busy(doing string) (done func()) {
	return terminal.Busy(s.stderr, func() string { return output.Line(doing) })
}

// busyReading is busy with a count of the bytes that are read through the reader which it returns.
func (s *session) busyReading(doing string, from io.Reader) (counted io.Reader, done func()) {
	r := &countingReader{Reader: from}
	return r, terminal.Busy(s.stderr, func() string { return fmt.Sprintf("%s: %.1f MB", doing, float64(r.bytes.Load())/1e6) })
}

type countingReader struct {
	io.Reader
	bytes atomic.Int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.bytes.Add(int64(n))
	return n, err
}
