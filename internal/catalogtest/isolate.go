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
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=8m", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$") //nolint:gosec // The test itself.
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
	case err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()+" "):
		t.Fatalf("%v\n%s", err, output)
	}
	t.Logf("%s", output)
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
