package cli_test

import (
	"context"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/cli"
)

// startOnTerminal is start with a real terminal for both outputs, which are shown as its stdout.
func startOnTerminal(t *testing.T, env map[string]string, args ...string) *process {
	screen, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	p := &process{done: make(chan struct{}), cancel: cancel}
	code := make(chan int, 1)
	go func() {
		defer terminal.Close()
		code <- cli.Run(ctx, cli.Process{Args: args, Getenv: func(name string) string { return env[name] }, Stdin: strings.NewReader(""), Stdout: terminal, Stderr: terminal})
	}()
	go func() {
		defer close(p.done)
		defer screen.Close()
		_, _ = io.Copy(&p.stdout, screen) // It ends with an error once the terminal is closed.
		p.code = <-code
	}()
	t.Cleanup(func() { p.stop() })
	return p
}

func TestOnlyATerminalGetsColourAndItChangesNoText(t *testing.T) {
	t.Parallel()
	server := strings.TrimPrefix(serve(t), "RATTAN_SERVER=")
	run(t, "{kind: App, id: nameless}", "apply", "-f", examples+"/shop.yaml", "-f", "-", "--server", server).expect(t, 0)
	// Progress may come first on a slow machine.
	progress, colours := regexp.MustCompile(`(?s)^.*\r\x1b\[K`), regexp.MustCompile(`\x1b\[\d+m`)
	for line, want := range map[string]string{
		"get tasks":            "\x1b[32mrunning\x1b[0m",
		"get acls":             "\x1b[1mACL  ",
		"status":               "\x1b[33m[DEFAULT_ACL_VALUE_MISSING]\x1b[0m",
		"history 1":            "\x1b[32m+kind: App\x1b[0m",
		"get app none":         "\x1b[31mrattan:\x1b[0m apps/none does not exist; \"rattan get apps\" lists",
		"get tasks -o yaml":    "",
		"render group default": "",
	} {
		args := strings.Fields(line + " --server " + server)
		shown := func(env map[string]string) string {
			p := startOnTerminal(t, env, args...)
			<-p.done
			return strings.ReplaceAll(progress.ReplaceAllString(p.stdout.String(), ""), "\r\n", "\n")
		}
		piped := run(t, "", args...)
		plain, coloured := piped.stdout.String()+piped.stderr.String(), shown(nil)
		if !strings.Contains(coloured, want) || want == "" && coloured != plain || colours.ReplaceAllString(coloured, "") != plain {
			t.Errorf("%s shows %q, want %q in %q", line, coloured, want, plain)
		}
		for _, env := range []map[string]string{{"NO_COLOR": "1"}, {"TERM": "dumb"}} {
			if got := shown(env); got != plain {
				t.Errorf("with %v, %s shows %q, want %q", env, line, got, plain)
			}
		}
	}
}

func TestLongWorkShowsProgressOnlyOnATerminalAndErasesIt(t *testing.T) {
	t.Parallel()
	args := []string{"apply", "-f", examples + "/shop.yaml", "--server", occupy(t).Addr().String()}
	piped, watched := start(t, "", args...), startOnTerminal(t, map[string]string{"NO_COLOR": "1"}, args...)
	watched.await(t, `(storing \d+ records \(\d+s\))`)
	watched.stop().expect(t, 1, "s)\r\x1b[Krattan: interrupted")
	if got := piped.stop().stderr.String(); !strings.HasPrefix(got, "rattan: interrupted") {
		t.Errorf("a pipe got %q", got)
	}
}
