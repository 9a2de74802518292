package e2e_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/zoocfg"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

const (
	// smallJVM starts quickly, and asks no name server.
	smallJVM = "-Xmx96m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -Djdk.net.hosts.file=/etc/hosts"
	// The limits are generous, so that a busy machine causes no election.
	quickTicks = `tickTime: "500", initLimit: "60", syncLimit: "30", preAllocSize: "64"`
)

// zoo is a control plane, and the members of the ensemble "main". Member N has the addresses NET.N and NET.1N.
type zoo struct {
	*harness.Cluster
	t      *testing.T
	net    string
	root   string
	agents map[int]*harness.Process
}

func startZoo(t *testing.T) *zoo {
	ip := harness.OwnIP()
	z := &zoo{t: t, net: ip[:strings.LastIndexByte(ip, '.')], root: t.TempDir(), agents: map[int]*harness.Process{}}
	// It runs once the agents have ended, so that none starts its server again.
	t.Cleanup(func() {
		for id := 1; id <= 5; id++ {
			z.killServer(id)
			if log := z.file(id, "zookeeper.log"); t.Failed() && log != "" {
				t.Logf("member %d ended its log with:\n%s", id, log[max(0, len(log)-3000):])
			}
		}
	})
	z.Cluster = harness.StartControlPlane(t, harness.Options{Binary: binary})
	return z
}

func (z *zoo) ip(id int) string     { return fmt.Sprintf("%s.%d", z.net, id) }
func (z *zoo) second(id int) string { return z.ip(10 + id) }
func (z *zoo) client(id int) string { return z.ip(id) + ":2181" }
func (z *zoo) dir(id int) string    { return filepath.Join(z.root, strconv.Itoa(id)) }

func (z *zoo) file(id int, name string) string {
	text, _ := os.ReadFile(filepath.Join(z.dir(id), name))
	return string(text)
}

func (z *zoo) write(id int, name, text string) {
	path := filepath.Join(z.dir(id), name)
	harness.Check(z.t, os.MkdirAll(filepath.Dir(path), 0o750))
	harness.Check(z.t, os.WriteFile(path, []byte(text), 0o600))
}

func (z *zoo) pids(ids ...int) (pids []string) {
	for _, id := range ids {
		pids = append(pids, strings.TrimSpace(z.file(id, "zookeeper.pid")))
	}
	return pids
}

// killServer makes sure that the pid is still that of the member's JVM.
func (z *zoo) killServer(id int) {
	text := z.pids(id)[0]
	runs := func() bool {
		args, _ := os.ReadFile("/proc/" + text + "/cmdline")
		return strings.Contains(string(args), z.dir(id)+"/")
	}
	if pid, err := strconv.Atoi(text); err == nil {
		for ; runs(); time.Sleep(10 * time.Millisecond) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

func (z *zoo) agentArgs(id int, flags ...string) []string {
	return append([]string{"agent", "zookeeper", "--server", z.Renderer, "--ensemble", "main", "--id", strconv.Itoa(id), "--dir", z.dir(id), "--jvm-flags", smallJVM}, flags...)
}

func (z *zoo) startAgent(id int, flags ...string) {
	z.agents[id] = harness.Start(z.t, fmt.Sprint("agent ", id), append([]string{binary}, z.agentArgs(id, flags...)...)...)
}

// manifest has the members 1 to size.
func (z *zoo) manifest(size int, twoAddresses bool, settings ...string) string {
	var members []string
	for id := 1; id <= size; id++ {
		addresses := z.ip(id)
		if twoAddresses {
			addresses += ", " + z.second(id)
		}
		members = append(members, fmt.Sprintf("{id: %d, addresses: [%s]}", id, addresses))
	}
	return fmt.Sprintf("{kind: Ensemble, id: main, members: [%s], settings: {%s}}", strings.Join(members, ", "), strings.Join(append(settings, quickTicks), ", "))
}

// run returns all that a client command writes. Its own --timeout ends it.
func (z *zoo) run(input string, args ...string) (string, error) {
	command := exec.CommandContext(z.t.Context(), binary, append(args, "--server", z.Registry, "--timeout", "2m")...)
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	return string(output), err
}

func (z *zoo) roll(manifest string) string {
	z.t.Helper()
	start := time.Now()
	output, err := z.run(manifest, "apply", "-f", "-", "--wait")
	if z.t.Logf("after %.1f s:\n%s", time.Since(start).Seconds(), output); err != nil {
		z.t.Fatalf("%v\n%s", err, z.CLI("", "status"))
	}
	return output
}

func (z *zoo) failingRoll(manifest string, parts ...string) {
	z.t.Helper()
	output, err := z.run(manifest, "apply", "-f", "-", "--wait")
	if z.t.Log(output); err == nil {
		z.t.Fatal("the roll did not fail")
	}
	contains(z.t, output, parts...)
}

func (z *zoo) await(what string, holds func(*registryv1.EnsembleStatus) bool) {
	z.t.Helper()
	harness.Eventually(z.t, func() error {
		ensemble := &registryv1.Ensemble{}
		if err := z.REST(http.MethodGet, "/v1/ensembles/main", "", ensemble); err != nil || holds(ensemble.GetStatus()) {
			return err
		}
		time.Sleep(40 * time.Millisecond)
		return fmt.Errorf("it is not so that %s: %v", what, ensemble.GetStatus())
	})
}

func (z *zoo) awaitAgents(n int) {
	z.t.Helper()
	z.await("the agents are connected", func(status *registryv1.EnsembleStatus) bool {
		return len(slices.DeleteFunc(status.GetMembers(), func(m *registryv1.MemberStatus) bool { return !m.GetAgentConnected() })) == n
	})
}

// ask sends a member a four-letter command. Listens is false if its port is closed.
func (z *zoo) ask(id int, command string) (reply string, listens bool) {
	conn, err := net.Dial("tcp", z.client(id))
	if err != nil {
		return "", false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
	_, _ = io.WriteString(conn, command)
	text, _ := io.ReadAll(conn)
	return string(text), true
}

func (z *zoo) membership(id int) (zoocfg.Membership, int64) {
	reply, _ := z.ask(id, "conf")
	_, lines, _ := strings.Cut(reply, "membership:")
	membership, version, _ := zoocfg.ParseMembership([]byte(lines))
	return membership, version
}

// expectMembers asks ZooKeeper, not Rattan.
func (z *zoo) expectMembers(size int, twoAddresses bool) {
	z.t.Helper()
	var lines strings.Builder
	for id := 1; id <= size; id++ {
		more := ""
		if twoAddresses {
			more = "|" + z.second(id) + ":2888:3888"
		}
		fmt.Fprintf(&lines, "server.%d=%s:2888:3888%s:participant;%s\n", id, z.ip(id), more, z.client(id))
	}
	want, _, err := zoocfg.ParseMembership([]byte(lines.String()))
	harness.Check(z.t, err)
	for id := 1; id <= size; id++ {
		harness.Eventually(z.t, func() error {
			if got, _ := z.membership(id); !got.Equal(want) {
				return fmt.Errorf("member %d goes by\n%swant\n%s", id, got, want)
			}
			return nil
		})
	}
}

func (z *zoo) expectSetting(size int, line string) {
	z.t.Helper()
	for id := 1; id <= size; id++ {
		harness.Eventually(z.t, func() error {
			if reply, _ := z.ask(id, "conf"); !strings.Contains(reply, "\n"+line+"\n") {
				return fmt.Errorf("member %d lacks %s:\n%s", id, line, reply)
			}
			return nil
		})
	}
}

func runScript(path string) error { return exec.Command("sh", path).Run() }
