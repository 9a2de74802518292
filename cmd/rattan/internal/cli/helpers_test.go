package cli_test

import (
	"context"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/cli"
	"github.com/rattan-dev/rattan/internal/serving/servingtest"
)

const (
	anyPort  = "127.0.0.1:0"
	patience = time.Minute
)

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// process is a command line that runs inside the test.
type process struct {
	stdout, stderr lockedText
	code           int
	done           chan struct{}
	cancel         context.CancelFunc
}

// start runs a command line. Leading words such as A=b are its environment.
func start(t *testing.T, stdin string, args ...string) *process {
	env := map[string]string{}
	for len(args) > 0 && strings.Contains(args[0], "=") {
		name, value, _ := strings.Cut(args[0], "=")
		env[name], args = value, args[1:]
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	p := &process{done: make(chan struct{}), cancel: cancel}
	go func() {
		defer close(p.done)
		p.code = cli.Run(ctx, cli.Process{
			Args: args, Getenv: func(name string) string { return env[name] }, Stdin: strings.NewReader(stdin), Stdout: &p.stdout, Stderr: &p.stderr,
		})
	}()
	t.Cleanup(func() { p.stop() })
	return p
}

func (p *process) stop() *process {
	p.cancel()
	<-p.done
	return p
}

func run(t *testing.T, stdin string, args ...string) *process {
	p := start(t, stdin, args...)
	<-p.done
	return p
}

// expect checks the exit code, and that each text is in stdout or stderr.
func (p *process) expect(t *testing.T, code int, texts ...string) *process {
	t.Helper()
	all := p.stdout.String() + p.stderr.String()
	if p.code != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(all, text) }) {
		t.Fatalf("want exit code %d and %q, got %d and:\n%.4000s", code, texts, p.code, all)
	}
	return p
}

// await returns the first group of a pattern, once the process has printed it.
func (p *process) await(t *testing.T, pattern string) string {
	t.Helper()
	var match []string
	eventually(t, "the output "+pattern, func() bool {
		select {
		case <-p.done:
			t.Fatalf("it ended with code %d:\n%s", p.code, p.stderr.String())
		default:
		}
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.stdout.String() + p.stderr.String())
		return match != nil
	})
	return match[1]
}

func (p *process) address(t *testing.T, protocol string) string {
	t.Helper()
	return p.await(t, `msg=listening.* `+protocol+`=(\S+)`)
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// serve starts a server, and returns the variable that leads clients to it.
func serve(t *testing.T, flags ...string) string {
	t.Helper()
	server := start(t, "", append([]string{"serve", "--data", t.TempDir(), "--grpc", anyPort, "--http", anyPort}, flags...)...)
	server.await(t, "(rendering the registry)")
	return "RATTAN_SERVER=" + server.address(t, "grpc")
}

// occupy listens on a free port, and never answers.
func occupy(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", anyPort)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func freeAddress(t *testing.T) string { return "127.0.0.1:" + servingtest.FreePort(t) }

func group(bind string) string {
	return "{kind: ProxyGroup, id: default, listeners: [{name: http, bind: '" + bind + "'}]}"
}
