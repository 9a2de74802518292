// Package catalogtest runs real Nomad and Consul for tests, where they can reach nothing but loopback.
package catalogtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const isolatedVariable = "CATALOGTEST_ISOLATED"

// Isolate runs a top-level test in a second process, inside a network namespace that has only
// loopback, and with these variables. It takes no privileges where users may make namespaces.
func Isolate(t *testing.T, test func(t *testing.T), env ...string) {
	if os.Getenv(isolatedVariable) != "" {
		check(t, raiseLoopback())
		test(t)
		return
	}
	t.Parallel()
	output := runIsolated(t, env, "-test.v", "-test.timeout=8m", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$")
	if !strings.Contains(output, "--- PASS: "+t.Name()+" ") {
		t.Fatalf("the test did not run:\n%s", output)
	}
	t.Logf("%s", output)
}

// IsolateBenchmark is Isolate for a benchmark, which is run once.
func IsolateBenchmark(b *testing.B, benchmark func(b *testing.B), env ...string) {
	if os.Getenv(isolatedVariable) != "" {
		check(b, raiseLoopback())
		benchmark(b)
		return
	}
	// A benchmark's log would be cut after ten lines.
	_, err := os.Stdout.WriteString(runIsolated(b, env, "-test.run=^$", "-test.benchtime=1x", "-test.bench=^"+regexp.QuoteMeta(b.Name())+"$"))
	check(b, err)
	b.ReportMetric(0, "ns/op")
}

func runIsolated(t testing.TB, env []string, flags ...string) string {
	cmd := exec.CommandContext(t.Context(), os.Args[0], flags...) //nolint:gosec // The test itself.
	cmd.Env = append(append(os.Environ(), isolatedVariable+"=1"), env...)
	// Nomad leaves the machine's cgroups alone only if it does not take itself for root.
	const someone = 1000
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: someone, HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: someone, HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
		AmbientCaps: []uintptr{unix.CAP_NET_ADMIN},
	}
	output, err := cmd.CombinedOutput()
	switch {
	case cmd.ProcessState == nil:
		t.Fatalf("make a network namespace: %v; %s", err, allowNamespaces)
	case err != nil:
		t.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

const allowNamespaces = "this test needs user namespaces, which Ubuntu allows after \"sysctl kernel.apparmor_restrict_unprivileged_userns=0\""

func raiseLoopback() error {
	if err := onlyLoopback(); err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request); err != nil {
		return fmt.Errorf("bring loopback up: %w; %s", err, allowNamespaces)
	}
	return nil
}

// onlyLoopback allows interfaces that are down, such as the tunnels that a kernel gives every namespace.
func onlyLoopback() error {
	interfaces, err := net.Interfaces()
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("the interface %s is up, so this is not the namespace of Isolate", i.Name)
		}
	}
	return err
}
