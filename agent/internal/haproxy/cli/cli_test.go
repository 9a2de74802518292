package cli

import (
	"context"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
)

const showProc = `#<PID>          <type>          <reloads>       <uptime>        <version>
10              master          12 [failed: 2]  0d00h00m02s     2.6.12
# workers
14              worker          2               0d00h00m01s     2.6.12
# old workers
12              worker          3               0d00h00m01s     2.6.12
# programs
13              helper          0               0d00h00m01s     -
`

func TestParseProcesses(t *testing.T) {
	got, err := parseProcesses(showProc)
	if diff := cmp.Diff(Processes{Master: 10, Reloads: 12, Failed: 2, Worker: 14, Old: []int{12}}, got); err != nil || diff != "" {
		t.Errorf("error %v, diff %s", err, diff)
	}
	if _, err := parseProcesses("Unknown command: 'show'\n"); err == nil {
		t.Error("an admin socket was taken for a master")
	}
}

func TestAnUnansweredCommandIsQuotedWithoutItsValue(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = conn.Read(make([]byte, 1))
		}
		cancel()
	}()
	_, err = Replies(ctx, Master(socket).Through(7), "add map policies.map key hunter2")
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("error = %v", err)
	}
}

func FuzzReplies(f *testing.F) {
	f.Add(showProc)
	f.Add("2 b 2 n - 0 32 100 100 1 1 0 0 0 0 0 0 foo.invalid 38472 - 0 0 - - 0")
	f.Add("0x563f772fbda0 a/ b")
	f.Fuzz(func(t *testing.T, reply string) {
		// A pid of 0 or less would signal a whole process group.
		if p, err := parseProcesses(reply); err == nil && p.Master <= 0 {
			t.Errorf("master = %d", p.Master)
		}
		ParseInfo(reply)
		dump := Dump{Maps: map[string]map[string]string{"m": {}}, Servers: map[plan.ServerID]plan.Server{}}
		dump.addServer(reply)
		if dump.addEntry("m", reply) && (!dump.addEntry("m", reply) || len(dump.Duplicates) != 1) {
			t.Error("an entry that came twice is no duplicate")
		}
	})
}
