// Package e2e_test drives the real binary and real HAProxy as an operator would.
package e2e_test

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/e2e/harness"
)

// binary is rattan, built once for all tests. It has the race detector if GOFLAGS does, as under "make test".
var binary string

// binaryVariable names a binary that is built already, as for a test that runs in a second process.
const binaryVariable = "E2E_BINARY"

func TestMain(m *testing.M) {
	if binary = os.Getenv(binaryVariable); binary != "" {
		m.Run()
		return
	}
	dir, err := os.MkdirTemp("", "rattan-e2e-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if binary, err = harness.Build(dir); err != nil {
		log.Panic(err)
	}
	m.Run()
}

// inBothShapes runs a scenario on "rattan serve", and on four separate processes.
func inBothShapes(t *testing.T, scenario func(t *testing.T, options harness.Options)) {
	t.Run("one process", func(t *testing.T) { scenario(t, harness.Options{Binary: binary}) })
	t.Run("four processes", func(t *testing.T) { scenario(t, harness.Options{Binary: binary, Split: true}) })
}

func grpcurl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "../bin/tools/grpcurl", append([]string{"-plaintext"}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("grpcurl, which \"make test\" builds: %v\n%s", err, output)
	}
	return string(output)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func app(name string) string {
	return fmt.Sprintf(`{kind: App, id: /%s, env: {SUBDOMAIN: %[1]s}, healthCheck: {path: /status}}`, name)
}

// task is both a manifest and the body of a PUT.
func task(id, app string, port int) string {
	return fmt.Sprintf(`{"kind": "Task", "id": %q, "app": "/%s", "host": "127.0.0.1", "ports": [%d]}`, id, app, port)
}
