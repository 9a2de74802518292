package haproxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/layout"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/routing"
	"github.com/rattan-dev/rattan/internal/section"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// portInterval is how often the ports that were left out are tried again.
const portInterval = time.Second

// ports is the apps' TCP ports that this host goes without. A listener that cannot be bound
// rejects a config, but such a port is one app's, and must cost the others nothing.
type ports struct {
	busy  layout.Busy
	tried time.Time
	retry retry
	// takingUp is true during a reload for a port that has become free.
	takingUp bool
}

// holdings is what the running HAProxy listens on, and so what a test would find busy.
type holdings struct {
	// byPort holds the addresses that are known to be its own.
	byPort map[uint16][]netip.AddrPort
	// unknown says that it may have any address.
	unknown bool
}

func holding(addresses []netip.AddrPort) holdings {
	h := holdings{byPort: map[uint16][]netip.AddrPort{}}
	for _, address := range addresses {
		h.byPort[address.Port()] = append(h.byPort[address.Port()], address)
	}
	return h
}

func (h holdings) has(address netip.AddrPort) bool {
	return slices.ContainsFunc(h.byPort[address.Port()], func(own netip.AddrPort) bool { return routing.Overlap(own, address) })
}

// binds returns the addresses of the listeners and of the TCP ports in some sections.
func binds(sections *section.Set) (listeners, tcpPorts []netip.AddrPort) {
	for s := range sections.All() {
		if address, tcp, ok := layout.Bind(s); ok && tcp {
			tcpPorts = append(tcpPorts, address)
		} else if ok {
			listeners = append(listeners, address)
		}
	}
	return listeners, tcpPorts
}

// load is loadWithout, for the TCP ports that cannot be bound. It tries the new addresses, which
// "haproxy -c" does not. On a busy port HAProxy would pause its working listeners for seconds, and
// with another HAProxy's it would share the traffic.
func (d *driver) load(ctx context.Context, sections *section.Set, held holdings, activate func(context.Context) error) error {
	listeners, tcpPorts := binds(sections)
	for _, address := range listeners {
		if held.unknown || held.has(address) {
			continue
		}
		// HAProxy may have rights that the agent lacks.
		if err := testBind(ctx, address); err != nil && !errors.Is(err, os.ErrPermission) {
			return fmt.Errorf("cannot listen on %s: %w", address, err)
		}
	}
	busy, doubtful := d.testPorts(ctx, tcpPorts, held)
	activated := false
	err := d.loadWithout(ctx, sections, busy, func(ctx context.Context) error {
		activated = true
		return activate(ctx)
	})
	if err == nil || !activated || len(doubtful) == 0 {
		return err
	}
	maps.Copy(doubtful, busy)
	return d.loadWithout(ctx, sections, doubtful, activate)
}

// testPorts returns the ports that HAProxy cannot bind, and those that it can though the agent cannot, perhaps.
func (d *driver) testPorts(ctx context.Context, addresses []netip.AddrPort, held holdings) (busy, doubtful layout.Busy) {
	busy, doubtful = layout.Busy{}, layout.Busy{}
	for _, address := range addresses {
		if held.has(address) {
			continue
		}
		switch err := testBind(ctx, address); {
		case err == nil:
		case errors.Is(err, os.ErrPermission) && (d.worker == nil || d.ports.busy[address] == "" && mayBindLowPorts(d.worker.master)),
			errors.Is(err, syscall.EADDRINUSE) && held.unknown && d.ports.busy[address] == "":
			doubtful[address] = err.Error()
		default:
			busy[address] = err.Error()
		}
	}
	return busy, doubtful
}

func testBind(ctx context.Context, address netip.AddrPort) error {
	network := "tcp6"
	if address.Addr().Is4() {
		network = "tcp4"
	}
	listener, err := new(net.ListenConfig).Listen(ctx, network, address.String())
	if err != nil {
		return bare(err)
	}
	_ = listener.Close()
	return nil
}

// mayBindLowPorts is false if a process is known to lack CAP_NET_BIND_SERVICE.
func mayBindLowPorts(pid int) bool {
	const netBindService = 1 << 10
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	_, line, _ := strings.Cut(string(status), "CapEff:")
	var capabilities uint64
	_, err := fmt.Sscanf(line, "%x", &capabilities)
	return err != nil || capabilities&netBindService != 0
}

// takeUpPorts reloads what is already live, once a port that was left out has become free.
func (d *driver) takeUpPorts(ctx context.Context) {
	p := &d.ports
	if d.worker == nil || len(p.busy) == 0 || !d.model.bootable || time.Since(p.tried) < portInterval || !p.retry.allows(section.Digest{}) {
		return
	}
	p.tried = time.Now()
	for address := range p.busy {
		if testBind(ctx, address) != nil {
			continue
		}
		p.takingUp = true
		err := d.reload(ctx, d.model.good, fmt.Sprintf("the TCP port %s became free", address))
		if p.takingUp = false; err != nil {
			d.Log.Error("cannot take up a TCP port", "address", address, "error", err)
			p.retry.failed(section.Digest{})
		} else {
			p.retry = retry{}
		}
		d.due = true
		return
	}
}

// leaveOutPorts is for an HAProxy that something else starts, and that is down: a port that was
// taken meanwhile would keep it from ever starting.
func (d *driver) leaveOutPorts(ctx context.Context) {
	if time.Since(d.absentSince) < portInterval || time.Since(d.ports.tried) < portInterval {
		return
	}
	d.ports.tried = time.Now()
	listeners, tcpPorts := binds(d.model.good)
	// If a listener is taken, HAProxy may be running after all, and have the ports too.
	if len(tcpPorts) == 0 || slices.ContainsFunc(listeners, func(a netip.AddrPort) bool { return errors.Is(testBind(ctx, a), syscall.EADDRINUSE) }) {
		return
	}
	busy, doubtful := d.testPorts(ctx, tcpPorts, holdings{})
	for address, reason := range doubtful {
		if d.ports.busy[address] != "" {
			busy[address] = reason
		}
	}
	if !maps.Equal(busy, d.ports.busy) {
		d.ports.busy, d.disk.unsaved = busy, true
	}
}

func (d *driver) portFindings() (findings []*typesv1.Finding) {
	for _, address := range slices.SortedFunc(maps.Keys(d.ports.busy), netip.AddrPort.Compare) {
		if s := d.model.sections.Get(haproxycfg.TCPKey(address)); s != nil {
			findings = append(findings, finding.TCPPortBusy.Error(finding.At{Record: s.GetRecord()},
				fmt.Sprintf("this host cannot listen on %s (%s), so it serves all but that port", address, d.ports.busy[address]),
				"free the port there, and the agent takes it up by itself; or give the app another port or address"))
		}
	}
	return findings
}
