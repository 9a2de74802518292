package layout

import (
	"fmt"
	"net/netip"
	"strings"

	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const (
	// bindNote starts the key of each frontend's address in the notes.
	bindNote = ":bind:"
	// listening is the value of such a note, unless the port is left out. It is then the reason, as one word.
	listening = "-"
)

// Busy holds the TCP ports that this host goes without, each with the reason. It is never altered.
type Busy map[netip.AddrPort]string

// Bind returns the address that a section listens on, if it opens a frontend, and whether that is
// an app's TCP port.
func Bind(s *typesv1.Section) (address netip.AddrPort, tcp, ok bool) {
	frontend := &haproxyv1.Frontend{}
	if !s.GetFacts().MessageIs(frontend) || s.GetFacts().UnmarshalTo(frontend) != nil {
		return netip.AddrPort{}, false, false
	}
	address, err := netip.ParseAddrPort(frontend.GetBind())
	return address, frontend.GetTcpBackend() != "", err == nil
}

// bind follows the text of a section. It notes a frontend's address, and switches off one that is busy.
func (r *renderer) bind(s *typesv1.Section) {
	address, tcp, ok := Bind(s)
	if !ok {
		return
	}
	note := listening
	if reason := r.Busy[address]; tcp && reason != "" {
		note = strings.ReplaceAll(reason, " ", "_")
		fmt.Fprintf(r.config, "  # The agent has left this port out: %s.\n  disabled\n", reason)
	}
	fmt.Fprintf(r.notes, "%s%s %s\n", bindNote, address, note)
}

// ReadBinds returns, from its notes, what a worker listens on and what it goes without.
func ReadBinds(notes map[string]string) (bound []netip.AddrPort, busy Busy) {
	busy = Busy{}
	for key, note := range notes {
		text, ok := strings.CutPrefix(key, bindNote)
		if !ok {
			continue
		}
		if address, err := netip.ParseAddrPort(text); err == nil && note == listening {
			bound = append(bound, address)
		} else if err == nil {
			busy[address] = strings.ReplaceAll(note, "_", " ")
		}
	}
	return bound, busy
}
