package haproxyexec_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/internal/haproxyexec"
)

const soundConfig = "defaults\n  timeout client 1s\nfrontend f\n  bind 127.0.0.1:1\n"

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func check(t *testing.T, config string) (string, error) {
	t.Helper()
	program, err := haproxyexec.Find("")
	if err != nil {
		t.Fatal(err)
	}
	return haproxyexec.Check(t.Context(), program, write(t, "haproxy.cfg", config))
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*haproxyexec.RefusedError](err)
	return refused
}

func TestFind(t *testing.T) {
	own := write(t, "haproxy", "#!/bin/sh\n")
	t.Setenv("PATH", filepath.Dir(own))
	t.Chdir(filepath.Dir(own))
	for _, program := range []string{"", "haproxy", "./haproxy", own} {
		if got, err := haproxyexec.Find(program); got != own {
			t.Errorf("Find(%q) = %q, %v; want %q", program, got, err, own)
		}
	}
	if got, err := haproxyexec.Find("other"); err == nil {
		t.Errorf("a missing program was replaced by %q", got)
	}
}

func TestHAProxySeesNoEnvironmentAndItsWarningsComeBack(t *testing.T) {
	t.Setenv("RATTAN_SECRET", "hunter2")
	output, err := check(t, soundConfig+".warning \"<$RATTAN_SECRET>\"\n")
	if err != nil || !strings.Contains(output, "'<>'") {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestARefusalHasHAProxysWords(t *testing.T) {
	output, err := check(t, soundConfig+"  nonsense\n")
	if !isRefusal(err) || !strings.Contains(output, "'nonsense'") || !strings.Contains(err.Error(), "'nonsense'") {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestFailingToRunIsNoRefusal(t *testing.T) {
	config := write(t, "haproxy.cfg", soundConfig)
	for _, program := range []string{config + ".missing", write(t, "crash", "#!/bin/sh\nkill -KILL $$\n"), write(t, "unlinked", "#!/bin/sh\nexit 127\n")} {
		if _, err := haproxyexec.Check(t.Context(), program, config); err == nil || isRefusal(err) {
			t.Errorf("%s: got %v", program, err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := haproxyexec.Check(ctx, write(t, "hang", "#!/bin/sh\nexec /bin/sleep 600\n"), config); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a hanging program: got %v", err)
	}
}

func TestOutputIsBounded(t *testing.T) {
	program := write(t, "chatty", "#!/bin/sh\nexec /bin/dd if=/dev/zero bs=1048576 count=6\n")
	output, err := haproxyexec.Check(t.Context(), program, program)
	if err != nil || len(output) != haproxyexec.MaxOutput {
		t.Errorf("got %d bytes, %v", len(output), err)
	}
}

func TestRemarksHaveTheCauseAndNoLineOfTheConfig(t *testing.T) {
	for lines, want := range map[string]string{
		"  http-request set-path %[path,regsub(*,)]\n  http-request set-path %[path,regsub(+,)]\n": "regex '+' is invalid",
		"  stats auth 'admin:hunter2\n": "unmatched quote",
	} {
		output, _ := check(t, "defaults\n  mode http\nfrontend f\n  bind 127.0.0.1:1\n"+lines)
		alerts := ""
		for _, remark := range haproxyexec.Remarks(output) {
			if remark.Alert {
				alerts += remark.Text + "\n"
			}
		}
		if !strings.Contains(alerts, want) || strings.Contains(alerts, "hunter2") {
			t.Errorf("alerts = %q, want %q, from:\n%s", alerts, want, output)
		}
	}
}
