package cli

import (
	"context"
	"hash/maphash"
)

var transcriptSeed = maphash.MakeSeed()

// Transcript is the commands that have read a worker's state, and a checksum of that state.
type Transcript struct {
	calls [][]string
	sum   maphash.Hash
}

// Record returns a worker whose commands and replies go into a new transcript.
func Record(w Worker) (Worker, *Transcript) {
	t := &Transcript{}
	t.sum.SetSeed(transcriptSeed)
	return recorder{w, t}, t
}

// Holds reports whether a worker still has that state. Unlike reading it, this keeps nothing in memory.
func (t *Transcript) Holds(ctx context.Context, w Worker) bool {
	w, now := Record(w)
	for _, commands := range t.calls {
		if w.Do(ctx, commands, func(int, string) {}) != nil {
			return false
		}
	}
	return now.sum.Sum64() == t.sum.Sum64()
}

type recorder struct {
	Worker
	*Transcript
}

func (r recorder) Do(ctx context.Context, commands []string, line func(int, string)) error {
	r.calls = append(r.calls, commands)
	return r.Worker.Do(ctx, commands, func(command int, text string) {
		maphash.WriteComparable(&r.sum, command)
		if commands[command] != showServers {
			maphash.WriteComparable(&r.sum, text)
		} else if id, server, ok := parseServer(text); ok {
			// The rest of the line changes with time, and with each health check.
			maphash.WriteComparable(&r.sum, id)
			maphash.WriteComparable(&r.sum, server)
		}
		line(command, text)
	})
}
