package haproxy

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// greeter starts a task that speaks first, and no HTTP: it says its name, and then echoes.
func greeter(t *testing.T, name string) netip.AddrPort {
	listener := listen(t, "127.0.0.1:0")
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.WriteString(conn, name)
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return netip.MustParseAddrPort(listener.Addr().String())
}

func listen(t *testing.T, address string) net.Listener {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func onPort(id, address string, allowed ...string) *registryv1.App {
	bind := netip.MustParseAddrPort(address)
	tcp := &registryv1.TcpService{Port: uint32(bind.Port()), Address: bind.Addr().String(), AllowSources: allowed}
	return &registryv1.App{Id: id, Ports: []*registryv1.Port{{Tcp: tcp}}}
}

func (r *rig) tcpApp(ports *registryv1.ServicePorts, app *registryv1.App, tasks ...*registryv1.Task) {
	group := &registryv1.ProxyGroup{Listeners: []*registryv1.Listener{{Bind: r.address}}, ServicePorts: ports}
	r.put(app.GetId(), haproxycfg.TCPPort(group, app, routing.TCPPorts(group, app)[0], tasks)...)
}

func (r *rig) wantByte(conn net.Conn, want string) {
	r.Helper()
	got := make([]byte, 1)
	if _, err := conn.Read(got); string(got) != want {
		r.Fatalf("%s says %q (%v), want %q", conn.RemoteAddr(), got, err, want)
	}
}

// wantTurnedAway fails unless the proxy ends a connection, which it may do before the dial returns.
func (r *rig) wantTurnedAway(to, from, sent string) {
	r.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).DialContext(r.Context(), "tcp", to)
	if err == nil {
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(patience))
		_, _ = io.WriteString(conn, sent)
		_, err = conn.Read(make([]byte, 1))
	}
	if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		r.Fatalf("a client at %s was not turned away from %s: %v", from, to, err)
	}
}

func (r *rig) awaitBusy(records ...string) {
	r.Helper()
	r.await(fmt.Sprint("the busy ports are those of ", records), func(report *rendererv1.Report, _ string) bool {
		return slices.EqualFunc(report.GetFindings(), records, func(f *typesv1.Finding, record string) bool {
			return f.GetCode() == string(finding.TCPPortBusy) && f.GetRecord() == record && strings.Contains(f.GetMessage(), "address already in use")
		})
	})
}

func TestTCPPortChangesLiveAndKeepsItsConnections(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.AuditInterval = portInterval / 10
	address, a, b := freeAddress(t), task("a", greeter(t, "a")), task("b", greeter(t, "b"))
	r.tcpApp(nil, onPort("/db", address), a)
	r.startWeb()
	open := r.dial(address, "127.0.0.2")
	r.wantByte(open, "a")

	app := onPort("/db", address, "127.0.0.4/30", "::1")
	app.Balance, app.HealthCheck = registryv1.Balance_BALANCE_LEASTCONN, &registryv1.HealthCheck{}
	r.tcpApp(nil, app, draining(a), b)
	r.live()
	for range 3 {
		r.wantByte(r.dial(address, "127.0.0.5"), "b")
	}
	r.wantTurnedAway(address, "127.0.0.2", "")

	r.admin("add map tcp/" + address + ".map ::/0 tcp:app:db")
	r.await("a repair", func(report *rendererv1.Report, _ string) bool { return report.GetRepairs() == 1 })
	r.wantTurnedAway(address, "127.0.0.2", "")
	r.wantReloads(0)

	r.tcpApp(&registryv1.ServicePorts{ProxyProtocolFrom: []string{"127.0.0.9"}}, app, b)
	r.live()
	const header = "PROXY TCP4 %s 127.0.0.1 1000 2000\r\n"
	balanced := r.dial(address, "127.0.0.9")
	fmt.Fprintf(balanced, header, "127.0.0.5")
	r.wantByte(balanced, "b")
	r.wantTurnedAway(address, "127.0.0.9", fmt.Sprintf(header, "127.0.0.2"))
	r.wantTurnedAway(address, "127.0.0.5", fmt.Sprintf(header, "127.0.0.5"))
	r.wantReloads(1)
	fmt.Fprint(open, "x")
	r.wantByte(open, "x")
	if log := r.file("haproxy.log"); strings.Contains(log, "ignored") {
		t.Errorf("HAProxy warns:\n%.1000s", log)
	}
}

func TestBusyTCPPortHarmsNothingElseAndIsTakenUp(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first, second, free := listen(t, freeAddress(t)), listen(t, freeAddress(t)), freeAddress(t)
	a := task("a", greeter(t, "a"))
	r.tcpApp(nil, onPort("/db", first.Addr().String()), a)
	r.startWeb()
	r.awaitBusy("apps/db")
	finish := r.load("web.test")

	r.tcpApp(nil, onPort("/queue", second.Addr().String()), a)
	r.tcpApp(nil, onPort("/cache", free), a)
	r.put("rule", rule("hdr(host) -m beg rule.", "/web")...)
	r.live()
	r.want("rule.test", "a")
	r.wantByte(r.dial(free, ""), "a")

	// The next agent learns from HAProxy what was left out.
	r.stop()
	reloads := r.processes().Reloads
	r.tcpApp(nil, onPort("/db", first.Addr().String(), "127.0.0.5"), task("b", greeter(t, "b")))
	r.start()
	r.live()
	first.Close()
	r.awaitBusy("apps/queue")
	r.wantByte(r.dial(first.Addr().String(), "127.0.0.5"), "b")
	r.wantTurnedAway(first.Addr().String(), "127.0.0.2", "")
	r.wantReloads(reloads + 1)
	finish()

	r.put("/queue")
	r.awaitBusy()
}

func TestAttachedHAProxyCanStartThoughAPortWasTakenWhileItWasDown(t *testing.T) {
	t.Parallel()
	r, address := newAttachedRig(t), freeAddress(t)
	r.tcpApp(nil, onPort("/db", address), task("a", greeter(t, "a")))
	r.app(plain("/web"), task("t1", origin(t, "a")))
	r.start()
	r.eventually("the files are written", func() bool { return r.file("haproxy.cfg") != "" })
	listen(t, address)
	r.eventually("the port is left out", func() bool { return strings.Contains(r.file("haproxy.cfg"), "  disabled\n") })
	r.supervise(r.path("haproxy.cfg"))
	r.live()
	r.want("web.test", "a")
	r.awaitBusy("apps/db")
}

func TestPortThatATemplateHadIsNotTakenForBusy(t *testing.T) {
	t.Parallel()
	r, address, a := newRig(t), freeAddress(t), greeter(t, "a")
	r.put("group", haproxycfg.WholeConfig("whole", "groups/default", fmt.Sprintf(
		"global\n  maxconn 100\ndefaults\n  timeout connect 5s\n  timeout client 1m\n  timeout server 1m\nlisten db\n  bind %s\n  server a %s\n", address, a)))
	r.start()
	r.live()
	r.stop()
	r.put("group", frame(r.address)...)
	r.tcpApp(nil, onPort("/db", address), task("b", greeter(t, "b")))
	r.start()
	if report := r.live(); len(report.GetFindings()) > 0 {
		t.Errorf("findings: %v", report.GetFindings())
	}
	r.wantByte(r.dial(address, ""), "b")
	r.wantReloads(1)
}
