package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/serving/servingtest"
)

// TestTheManualsCommandsWorkAsWritten types a page's blocks into one shell. An "sh" block must
// succeed. A command of a "console" block must also print the lines under it, where "..." is anything.
func TestTheManualsCommandsWorkAsWritten(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"README.md", "docs/quickstart.md"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			r := startReader(t)
			blocks := regexp.MustCompile("(?ms)^```(sh|console)\n(.*?)^```$").FindAllStringSubmatch(r.local.Replace(fileText(t, "../"+page)), -1)
			if len(blocks) < 2 {
				t.Fatalf("the page has %d blocks of commands", len(blocks))
			}
			for _, block := range blocks {
				switch kind, text := block[1], block[2]; {
				case text == "make run\n":
					r.runAside(text, "Rattan is running")
				case kind == "sh":
					_, err := r.run(text)
					harness.Check(t, err)
				default:
					for _, step := range strings.Split("\n"+text, "\n$ ")[1:] {
						command, shown, _ := strings.Cut(step, "\n")
						r.expect(command, shown)
					}
				}
			}
		})
	}
}

// reader is somebody with a shell in the checkout.
type reader struct {
	t *testing.T
	// local replaces a page's addresses and paths by some that no other test has.
	local   *strings.Replacer
	dir     string
	keys    io.Writer
	results *bufio.Reader
	typed   int
}

func startReader(t *testing.T) *reader {
	// Short, since the path of a socket is limited.
	dir, err := os.MkdirTemp("", "rattan-") //nolint:usetesting // See above.
	harness.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	// Make finds this copy up to date, and links nothing.
	output(t, "install", "-D", binary, dir+"/bin/rattan")
	tools, err := filepath.Abs("../bin/tools")
	harness.Check(t, err)
	ip := harness.OwnIP()
	r := &reader{t: t, dir: dir, local: strings.NewReplacer(
		"127.0.0.1:7400", ip+":17400", "127.0.0.1:7401", ip+":17401", "127.0.0.1:8080", ip+":18080",
		"9001", servingtest.FreePort(t), "9002", servingtest.FreePort(t),
		"$PWD/bin", dir+"/bin", "bin/rattan", dir+"/bin/rattan", "/tmp/shop", dir+"/shop",
	)}

	shell := exec.Command("bash")
	shell.Dir, shell.SysProcAttr = "..", &syscall.SysProcAttr{Setpgid: true}
	shell.Env = append(os.Environ(), "PATH="+tools+":"+os.Getenv("PATH"), "no_proxy=*", "BINARY="+dir+"/bin/rattan",
		"RATTAN_SERVER="+ip+":17400", "RATTAN_GRPC="+ip+":17400", "RATTAN_HTTP="+ip+":17401", "RATTAN_PROXY="+ip+":18080")
	keys, err := shell.StdinPipe()
	harness.Check(t, err)
	results, err := shell.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, shell.Start())
	r.keys, r.results = keys, bufio.NewReader(results)
	// A command that hangs must not hold up the other tests.
	hung := time.AfterFunc(5*time.Minute, func() { _ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) })
	t.Cleanup(func() {
		defer hung.Stop()
		fmt.Fprintf(keys, "kill $(jobs -p); wait; kill $(cat %s/shop/edge/haproxy.pid); exit\n", dir)
		_ = shell.Wait() // The page may have stopped all of that itself.
	})
	return r
}

// run returns the file with the output of some commands, and an error if any of them failed.
func (r *reader) run(commands string) (path string, err error) {
	r.typed++
	path = fmt.Sprint(r.dir, "/output-", r.typed)
	fmt.Fprintf(r.keys, "failed=0; trap failed=1 ERR; {\n%s\n} </dev/null >%s 2>&1; echo $(($? | failed))\n", commands, path)
	result, err := r.results.ReadString('\n')
	if err != nil {
		r.t.Fatalf("the shell ended at %s: %v", commands, err)
	}
	if result != "0\n" {
		return path, fmt.Errorf("%s\nfailed:\n%s", commands, fileText(r.t, path))
	}
	return path, nil
}

// runAside is for a command that has a terminal of its own.
func (r *reader) runAside(command, ready string) {
	path, err := r.run(strings.TrimSpace(command) + " &")
	harness.Check(r.t, err)
	awaitOutput(r.t, func() string { return fileText(r.t, path) }, ready)
}

// expect tries again, since a person is slower than a server's start or a change's way to HAProxy.
func (r *reader) expect(command, shown string) {
	var lines []string
	for line := range strings.Lines(shown) {
		lines = append(lines, strings.ReplaceAll(regexp.QuoteMeta(strings.Join(strings.Fields(line), " ")), `\.\.\.`, ".*"))
	}
	want := regexp.MustCompile(`(?m)^ ?` + strings.Join(lines, `$\n(?s:.*)^ ?`) + `$`)
	harness.Eventually(r.t, func() error {
		path, err := r.run(command)
		if got := fileText(r.t, path); err == nil && !want.MatchString(regexp.MustCompile(` +`).ReplaceAllString(got, " ")) {
			err = fmt.Errorf("%s\nprinted:\n%s\nand the page shows:\n%s", command, got, shown)
		}
		return err
	})
}
