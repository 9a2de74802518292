package plan

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// maxPayload is what fits in HAProxy's buffer of 15,360 bytes beside its command. With more, a session hangs.
const maxPayload = 14_800

// Certificate is a file of a chain and its key, as it should be.
type Certificate struct {
	File, Text string
	// Names follow the file in the list.
	Names       string
	Fingerprint string
}

// CertificateOf returns a section's certificate, or nil if it is none.
func CertificateOf(s *typesv1.Section) *Certificate {
	facts := &haproxyv1.Certificate{}
	if !s.GetFacts().MessageIs(facts) || s.GetFacts().UnmarshalTo(facts) != nil || !isWord(s.GetFile(), "-_./+") || !isPayload(s.GetText()) ||
		len(facts.GetNames()) == 0 || slices.ContainsFunc(facts.GetNames(), func(name string) bool { return !isWord(name, "-_.*!") }) {
		return nil
	}
	return &Certificate{File: s.GetFile(), Text: s.GetText(), Names: strings.Join(facts.GetNames(), " "), Fingerprint: facts.GetFingerprint()}
}

// isPayload reports whether a text is whole lines with no empty one, after which HAProxy would read commands.
func isPayload(text string) bool {
	return strings.HasSuffix(text, "\n") && !strings.Contains("\n"+text, "\n\n") && !strings.Contains(text, "\r")
}

// Owner returns what the commands about a certificate's file are for. It is the same for the
// file that replaces it, so the old one stays if the new one fails.
func Owner(file string) string {
	stem := strings.TrimSuffix(file, ".pem")
	return strings.TrimSuffix(stem, path.Ext(stem))
}

// Listing spells the certificate's line in the list.
func (c *Certificate) Listing() string { return c.File + " " + c.Names + "\n" }

// Note is what NotesMap has for the default certificate. The other files are named after their content.
func (c *Certificate) Note() string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(c.Text))) }

// TLS is the certificates and authorities in a running HAProxy.
type TLS struct {
	// Listed has the names of each file in the list. It is nil if no listener has TLS.
	Listed map[string]string
	// Loaded has each file of a certificate or of authorities.
	Loaded map[string]Loaded
	// Unfinished aborts the transactions that somebody left open, of which there can be only one at a time.
	Unfinished []Command
}

// Loaded is a file in a running HAProxy.
type Loaded struct {
	Empty bool
	// Fingerprint is "" where HAProxy does not show it, as for Ed25519.
	Fingerprint string
}

// The stores of HAProxy, as its commands call them.
const (
	CertificateStore = "cert"
	AuthorityStore   = "ca-file"
)

// certificates adds the new before it removes the old, so that a host always has one.
func (p *planner) certificates() {
	tls := &p.state.TLS
	if tls.Listed == nil || p.state.Stopping {
		return
	}
	var gone []string
	for _, file := range slices.Sorted(maps.Keys(p.wanted.Certificates)) {
		if c := p.wanted.Certificates[file]; c == nil {
			gone = append(gone, file)
		} else {
			p.certificate(c)
		}
	}
	if p.wanted.Whole {
		for _, file := range slices.Sorted(maps.Keys(tls.Loaded)) {
			if _, named := p.wanted.Certificates[file]; !named && !haproxycfg.IsAuthoritiesFile(file) {
				gone = append(gone, file)
			}
		}
	}
	for _, file := range gone {
		if _, loaded := tls.Loaded[file]; !loaded || file == haproxycfg.DefaultCertificateFile || p.Blocked[Owner(file)] != "" {
			continue
		}
		if _, listed := tls.Listed[file]; listed {
			p.Drain = append(p.Drain, Command{Op: UnlistFile, For: Owner(file), File: file})
		}
		p.Drain = append(p.Drain, Command{Op: DeleteFile, For: Owner(file), Store: CertificateStore, File: file})
	}
}

func (p *planner) certificate(c *Certificate) {
	loaded, exists := p.state.TLS.Loaded[c.File]
	stale := !exists || loaded.Empty || loaded.Fingerprint != "" && loaded.Fingerprint != c.Fingerprint
	owner, note := Owner(c.File), EntryID{NotesMap, c.File}
	isDefault := c.File == haproxycfg.DefaultCertificateFile
	if stale || isDefault && p.state.Maps[NotesMap][c.File] != c.Note() {
		if isDefault {
			// Were the agent killed after the commit, the old note would be believed.
			p.put(&p.Fill, owner, note, noPath)
		}
		if !p.load(owner, CertificateStore, c.File, c.Text, c.Fingerprint) {
			return
		}
		if isDefault {
			p.Switch = append(p.Switch, Command{Op: SetEntry, For: owner, Entry: note, Value: c.Note()})
		}
	}
	names, listed := p.state.TLS.Listed[c.File]
	if isDefault || names == c.Names {
		return
	}
	if listed {
		p.Fill = append(p.Fill, Command{Op: UnlistFile, For: owner, File: c.File})
	}
	// In the first phase, so that a new route's host has its certificate by the time that it is routed.
	p.Fill = append(p.Fill, Command{Op: ListFile, For: owner, File: c.File, Value: c.Names, Payload: c.Listing()})
}

// authorities loads the file that a backend's servers name, and reports whether they can be added.
// It stays until the next reload, since it is no secret and retired servers still use it.
func (p *planner) authorities(name string, facts *haproxyv1.Backend) bool {
	// HAProxy itself loads only the files that some server names.
	if facts.GetAuthorities() == "" || len(facts.GetServers()) == 0 {
		return true
	}
	file := haproxycfg.AuthoritiesFile(facts.GetAuthorities())
	loaded, exists := p.state.TLS.Loaded[file]
	return exists && !loaded.Empty || p.loading[file] || p.load(name, AuthorityStore, file, facts.GetAuthorities(), "")
}

// load gives a file its text, and reports whether that can be done without a reload.
func (p *planner) load(name, store, file, text, fingerprint string) bool {
	if len(text) > maxPayload {
		p.Blocked[name] = fmt.Sprintf("%s has %d bytes, and the runtime API takes %d", file, len(text), maxPayload)
		return false
	}
	if p.loading == nil {
		p.loading, p.Fill = map[string]bool{}, append(p.Fill, p.state.TLS.Unfinished...)
	}
	p.loading[file] = true
	if _, exists := p.state.TLS.Loaded[file]; !exists {
		p.Fill = append(p.Fill, Command{Op: NewFile, For: name, Store: store, File: file})
	}
	p.Fill = append(p.Fill,
		Command{Op: SetFile, For: name, Store: store, File: file, Payload: text},
		Command{Op: CommitFile, For: name, Store: store, File: file, Value: fingerprint},
		// A commit that fails leaves its transaction open, which would fail the next file too.
		Command{Op: AbortFile, For: name, Store: store, File: file})
	return true
}

// fileCommand spells a command about a file, and returns what its reply has on success.
func (c Command) fileCommand() (line, success string) {
	target := " ssl " + c.Store + " " + escape(c.File)
	switch c.Op {
	case NewFile:
		return "new" + target, "New "
	case SetFile:
		return "set" + target, "ransaction created"
	case CommitFile:
		return "commit" + target, "Success!"
	case AbortFile:
		return "abort" + target, ""
	case DeleteFile:
		return "del" + target, "' deleted!"
	case ListFile:
		return "add ssl crt-list " + haproxycfg.CertificateList, "Success!"
	default:
		return "del ssl crt-list " + haproxycfg.CertificateList + " " + escape(c.File), "' deleted in crtlist"
	}
}

func (t *TLS) apply(c Command) {
	switch c.Op {
	case NewFile:
		t.Loaded[c.File] = Loaded{Empty: true}
	case CommitFile:
		t.Loaded[c.File] = Loaded{Fingerprint: c.Value}
	case AbortFile:
		t.Unfinished = nil
	case DeleteFile:
		delete(t.Loaded, c.File)
	case ListFile:
		t.Listed[c.File] = c.Value
	case UnlistFile:
		delete(t.Listed, c.File)
	default:
	}
}
