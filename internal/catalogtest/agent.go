package catalogtest

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// patience ends a wait that would otherwise hang. It measures nothing.
const patience = 40 * time.Second

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until a check returns nil.
func Eventually(t testing.TB, done func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		err := done()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still after %v: %v", patience, err)
		}
	}
}

// program finds Nomad or Consul on PATH, or where scripts/require puts them.
func program(t testing.TB, name string) string {
	candidates := []string{name}
	for dir := "."; len(candidates) < 8; dir = filepath.Join(dir, "..") {
		tool, _ := filepath.Abs(filepath.Join(dir, "bin/tools", name))
		candidates = append(candidates, tool)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf("%s is not installed; run: scripts/require %[1]s", name)
	return ""
}

// startAgent runs an agent in development mode. The function that it returns stops it.
func startAgent(t testing.TB, name, configFlag, config string, signal os.Signal) (stop func()) {
	if os.Getenv(isolatedVariable) == "" {
		t.Fatalf("%s may only be started inside Isolate", name)
	}
	check(t, onlyLoopback())
	// Short, since Nomad makes sockets in it.
	dir, err := os.MkdirTemp("", name) //nolint:usetesting // See above.
	check(t, err)
	file := filepath.Join(dir, "agent.hcl")
	check(t, os.WriteFile(file, []byte("disable_update_check = true\n"+config), 0o600))
	log, err := os.Create(filepath.Join(dir, "log"))
	check(t, err)
	defer log.Close()
	cmd := exec.Command(program(t, name), "agent", "-dev", "-log-level=warn", configFlag, file)
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + dir, "HOME=" + dir, "CHECKPOINT_DISABLE=1"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGINT}
	check(t, cmd.Start())
	stop = func() {
		if !errors.Is(cmd.Process.Signal(signal), os.ErrProcessDone) {
			defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
			_ = cmd.Wait()
		}
	}
	t.Cleanup(func() {
		stop()
		if output, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s ended its output with:\n%s", name, output[max(0, len(output)-3000):])
		}
		check(t, os.RemoveAll(dir))
	})
	return stop
}
