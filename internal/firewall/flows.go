package firewall

import (
	"fmt"
	"iter"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/reach"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// Flow is traffic that a record needs, and what a firewall does to it.
type Flow struct {
	outcome
	// Record and Field are what the flow goes to.
	Record record.Name
	Field  string
	// From and To are for people, and the same for the same flow of a record.
	From, To string
	wall     *Wall
}

// Finding returns nil unless the flow is blocked or unknown.
func (f Flow) Finding() *typesv1.Finding {
	if f.Verdict < Unknown {
		return nil
	}
	at, name := finding.At{Record: f.Record.String(), Field: f.Field}, record.NameOf(f.wall.Record).String()
	found := finding.FirewallFlowUnknown.Unknown(at, fmt.Sprintf("it is not known whether %s lets %s reach %s: %s", name, f.From, f.To, f.why), f.fix)
	if f.Verdict == Blocked {
		found = finding.FirewallFlowBlocked.Error(at, fmt.Sprintf("%s cuts %s from %s: %s", name, f.From, f.To, f.why), f.fix)
	}
	found.RelatedRecords = []string{name}
	return found
}

// String says in a sentence what the firewall does to the flow.
func (f Flow) String() string {
	name := record.NameOf(f.wall.Record).String()
	switch f.Verdict {
	case NotMet:
		return fmt.Sprintf("%s is not between %s and %s", name, f.From, f.To)
	case Allowed:
		return fmt.Sprintf("%s lets %s reach %s", name, f.From, f.To)
	default:
		return f.Finding().GetMessage()
	}
}

type target struct {
	host string
	port int
}

func (t target) String() string { return net.JoinHostPort(t.host, strconv.Itoa(t.port)) }

// proxyPlace returns the proxies, or those of their addresses that are in a set.
func (w *Wall) proxyPlace(within reach.Set) place {
	if len(w.proxies) > 0 {
		if addresses := w.proxies.Intersect(within); len(addresses) > 0 {
			return w.placeOf(addresses)
		}
		return place{}
	}
	p := w.somewhere("a proxy", "list the proxies' addresses in the firewall's proxies")
	p.ends[0].hosts[0].Addresses = p.ends[0].hosts[0].Addresses.Intersect(within)
	return p
}

// ToTask judges the flow from the group's proxies to one port of a task.
func (w *Wall) ToTask(task *registryv1.Task, field, host string, port int) Flow {
	to := target{host, port}
	result, known := w.tasks.Get(to)
	if !known {
		result = w.trace(w.proxyPlace(reach.AnyAddress().Set), w.hostPlace(host), port)
		w.tasks.Add(to, result)
	}
	return Flow{result, record.Tasks.Name(task.GetId()), field, "the proxies", to.String(), w}
}

// fromClient judges only the way in: a client's own NSG is another firewall's business.
func (w *Wall) fromClient(client string, to place, port int) outcome {
	addresses, _ := reach.ParseAddresses(client)
	hosts := []reach.Hosts{{Addresses: addresses}}
	if IsTag(client) {
		hosts = w.engine.Tagged(client, w.groupsFor(portSet(port))...)
	}
	for i := range hosts {
		hosts[i].Addresses = hosts[i].Addresses.Minus(w.except)
	}
	return w.trace(place{ends: []end{{hosts: hosts}}}, to, port)
}

// ToListeners yields the flows from clients to a group's listeners.
func (w *Wall) ToListeners(group *registryv1.ProxyGroup) iter.Seq[Flow] {
	name := record.NameOf(group)
	return func(yield func(Flow) bool) {
		if group.GetTemplate() != "" && !yield(Flow{
			outcome{Unknown, "the template alone says where the proxies listen and which ports of tasks they use", `ask about those with "rattan flow"`},
			name, "template", "clients", "the proxies", w,
		}) {
			return
		}
		for i, listener := range group.GetListeners() {
			bind, err := routing.ParseBind(listener.GetBind())
			if err != nil {
				continue
			}
			flow := Flow{Record: name, Field: fmt.Sprintf("listeners[%d].bind", i), To: fmt.Sprintf("the listener %s on %s", listener.GetName(), bind), wall: w}
			if !w.fromClients(flow, w.clientsAt(listener.GetName(), Admitted{}), bind, yield) {
				return
			}
		}
	}
}

// fromClients yields a flow for each of some clients to an address of the proxies, and reports whether to go on.
func (w *Wall) fromClients(flow Flow, clients []string, bind netip.AddrPort, yield func(Flow) bool) bool {
	to, port := w.listenerPlace(bind.Addr()), int(bind.Port())
	if len(clients) == 0 {
		flow.From, flow.outcome = "clients", w.fromUnnamedClients(to, port)
		return yield(flow)
	}
	for _, client := range clients {
		if flow.From, flow.outcome = "clients in "+client, w.fromClient(client, to, port); !yield(flow) {
			return false
		}
	}
	return true
}

func (w *Wall) listenerPlace(bind netip.Addr) place {
	switch {
	case !bind.IsUnspecified():
		p := w.hostPlace(bind.String())
		// A load balancer's floating address is none of the proxies' own, but its packets pass their NSG.
		if len(p.ends) > 0 && !w.proxies.Covers(p.ends[0].hosts[0].Addresses) {
			p.ends[0].guarded = p.ends[0].guarded || len(w.proxies) == 0 || w.guards.Overlaps(w.proxies)
		}
		return p
	case bind.Is4():
		return w.proxyPlace(reach.IPv4())
	}
	return w.proxyPlace(reach.AnyAddress().Set)
}

// fromUnnamedClients is sure only where everybody can reach a port, or nobody can.
func (w *Wall) fromUnnamedClients(to place, port int) outcome {
	worst := graver(w.fromClient(reach.Internet, to, port), w.fromClient(reach.VirtualNetwork, to, port))
	if worst.Verdict != Blocked {
		return worst
	}
	groups := w.groupsFor(portSet(port))
	anybody := slices.Concat(w.engine.Tagged(reach.Internet, groups...), w.engine.Tagged(reach.VirtualNetwork), []reach.Hosts{{Addresses: private}})
	for _, end := range to.ends {
		flow := reach.Flow{From: anybody, To: end.hosts, Protocols: reach.TCP(), SourcePorts: reach.ClientPorts(), Ports: portSet(port)}
		if result, err := w.engine.Fork().Trace(flow, pathOf(groups, false, end.guarded)); err == nil && result.Verdict == reach.Blocked {
			return worst
		}
	}
	return outcome{Unknown, "the firewall does not say who the clients are, and " + worst.why, "list them in the firewall's clients, as addresses or as tags such as Internet"}
}

var private, _ = reach.ParseAddresses("10.0.0.0/8,100.64.0.0/10,172.16.0.0/12,192.168.0.0/16,fc00::/7")
