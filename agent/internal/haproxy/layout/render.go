// Package layout turns sections into the files of an agent's directory, with the agent's own
// parts added, and writes them.
package layout

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/cli"
	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/section"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// The files of the directory that are not rendered.
const (
	PIDFile      = "haproxy.pid"
	MasterSocket = "master.sock"
	AdminSocket  = "admin.sock"
	LogFile      = "haproxy.log"
	OldLogFile   = "haproxy.log.1"
)

const (
	// StampNote is the key, in the notes, of the stamp that the description has too. If the two
	// differ, HAProxy read the files while they were being replaced.
	StampNote = ":stamp"

	// descriptionFormat changes when an agent can no longer drive what an earlier one loaded.
	descriptionFormat = "rattan-1 frame %s stamp %s place %s"
	directSpares      = 16
)

// CheckFile refuses a rendered file that would take the place of one of the agent's.
func CheckFile(name string) error {
	top, _, nested := strings.Cut(name, "/")
	if slices.Contains([]string{PIDFile, MasterSocket, AdminSocket, LogFile, OldLogFile}, top) || nested && top == haproxycfg.ConfigFile {
		return fmt.Errorf("%q is among the agent's own files", name)
	}
	return nil
}

// ParseDescription reads the description of a config, if Render made it for that place.
func ParseDescription(description, place string) (frame, stamp string, ok bool) {
	var found string
	if _, err := fmt.Sscanf(description, descriptionFormat, &frame, &stamp, &found); err != nil || found != place {
		return "", "", false
	}
	return frame, stamp, true
}

// Options is what the agent's own parts depend on.
type Options struct {
	Spares int
	// SocketDir is where HAProxy is to make the admin socket; "" for its working directory.
	SocketDir string
	// Resolve returns the address of a host name, if it has one.
	Resolve func(name string) (addr netip.Addr, waiting bool)
	Busy    Busy
}

// Place tells the configs of one attached agent from those of another.
func (o Options) Place() string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(o.SocketDir))) }

// Files is each file by its name in the directory.
type Files map[string]File

// File is a file's text, and whether that holds a credential.
type File struct {
	Text   []byte
	Secret bool
}

type renderer struct {
	Options
	config, notes *bytes.Buffer
	// frame is the digest of the sections that only a reload can change.
	frame            section.Digest
	defaults         string
	demand           demand
	backends, checks int
	whole            bool
}

// Render returns the files of some sections.
func Render(sections *section.Set, options Options) Files {
	sizes := map[string]int{haproxycfg.ConfigFile: 32 << 10, plan.NotesMap: 0, plan.ChecksMap: 0, plan.DirectMap: 0, plan.ServerTimeoutsMap: 0, plan.TunnelTimeoutsMap: 0}
	secret := map[string]bool{}
	for s := range sections.All() {
		sizes[s.GetFile()] += len(s.GetText())
		if section.IsSecret(s) {
			secret[s.GetFile()] = true
		}
	}
	texts := map[string]*bytes.Buffer{}
	for name, size := range sizes {
		texts[name] = bytes.NewBuffer(make([]byte, 0, size))
	}
	r := renderer{Options: options, config: texts[haproxycfg.ConfigFile], notes: texts[plan.NotesMap], demand: newDemand(), whole: IsWhole(sections)}
	r.notes.WriteString("# What HAProxy cannot be asked about its config, for the next agent that picks it up.\n")
	fmt.Fprint(texts[plan.ChecksMap], "# SPARE PATH: what spare backends' health checks ask for. The entries exist only at run time.\n")
	fmt.Fprint(texts[plan.DirectMap], "# SPARE IP,PORT: where a replaced worker sends its last requests. The entries exist only at run time.\n")
	for _, name := range []string{plan.ServerTimeoutsMap, plan.TunnelTimeoutsMap} {
		fmt.Fprint(texts[name], "# SPARE MILLISECONDS: the timeouts of the apps in spare backends. The entries exist only at run time.\n")
	}

	for s := range sections.All() {
		if backend := plan.BackendOf(s); backend != nil {
			r.backend(s.GetText(), backend)
			if authorities := backend.GetAuthorities(); authorities != "" {
				texts[haproxycfg.AuthoritiesFile(authorities)] = bytes.NewBufferString(authorities)
			}
			continue
		}
		text := texts[s.GetFile()]
		text.WriteString(s.GetText())
		if certificate := plan.CertificateOf(s); certificate != nil {
			r.certificate(texts[haproxycfg.CertificateList], certificate)
		} else if plan.EntryOf(s) == nil {
			r.framePart(s)
		}
	}
	r.ownParts(texts[haproxycfg.MovedMap] != nil)

	files := make(Files, len(texts))
	for name, text := range texts {
		files[name] = File{Text: text.Bytes(), Secret: secret[name]}
	}
	return files
}

func (r *renderer) framePart(s *typesv1.Section) {
	r.frame = r.frame.With(s)
	r.bind(s)
	if _, rest, found := strings.Cut("\n"+s.GetText(), "\ndefaults\n"); found && s.GetFile() == haproxycfg.ConfigFile {
		r.defaults = ""
		for line := range strings.Lines(rest) {
			if words := strings.TrimSpace(line); words == "" || words[0] == '#' {
				continue
			} else if line[0] != ' ' {
				break
			}
			r.defaults += line
		}
	}
}

func (r *renderer) backend(text string, b *haproxyv1.Backend) {
	kind := plan.KindOf(b)
	r.demand.add(kind, b)
	r.backends++
	usual := plan.NoOptions
	if servers := b.GetServers(); len(servers) > 0 {
		usual = plan.OptionsOf(servers[0])
	}
	r.notes.WriteString(b.GetName() + " " + plan.BackendNote(kind, b.GetCheckPath(), usual, plan.TimeoutsOf(b)) + "\n")
	for _, s := range b.GetServers() {
		options := plan.OptionsOf(s)
		if options != usual {
			fmt.Fprintf(r.notes, "%s/%s %s\n", b.GetName(), s.GetName(), options)
		}
		if options.Checked() {
			r.checks++
		}
		if !plan.IsName(s.GetHost()) {
			continue
		}
		// With an address on the line, neither "haproxy -c" nor a reload waits on DNS.
		initial := "none"
		if addr, _ := r.Resolve(s.GetHost()); addr.IsValid() {
			initial = addr.String()
		}
		line := "  server " + s.GetName() + " " + haproxycfg.ServerArguments(s)
		if before, after, found := strings.Cut(text, line+"\n"); found {
			r.config.WriteString(before + line + " init-addr " + initial + "\n")
			text = after
		}
	}
	r.config.WriteString(text)
}

const ownText = `
# The rest is the agent's own.
global
%s  description ` + descriptionFormat + `
%s
defaults ` + plan.SparePrefix + `defaults
%s
# Nothing is routed here. It makes HAProxy load the agent's maps.
backend agent:maps from ` + plan.SparePrefix + `defaults
  acl noted be_name,map_str(` + plan.NotesMap + `) -m found
  acl checked be_name,map_str(` + plan.ChecksMap + `) -m found
`

func (r *renderer) ownParts(canMove bool) {
	var spares strings.Builder
	if canMove {
		r.pools(&spares)
		r.directPool(&spares)
	}
	stamp := fmt.Sprintf("%.8x", sha256.Sum256(r.notes.Bytes()))
	fmt.Fprintf(r.notes, "%s %s\n", StampNote, stamp)

	// Where the path will not do for a socket, the agent goes through the master.
	socket := ""
	if path := filepath.Join(r.SocketDir, AdminSocket); len(path) <= cli.MaxSocketPath && !strings.ContainsAny(path, "',$\r\n") {
		socket = "  stats socket 'unix@" + path + "' mode 600 level admin\n"
	}
	// The limit also squeezes the first checks after a load, so it grows with their number.
	global := fmt.Sprintf("  # The longest that a new server waits for its first health check.\n  max-spread-checks %dms\n", max(20, r.checks/5))
	if r.whole {
		global, r.defaults = wholeGlobal, wholeDefaults
	}
	fmt.Fprintf(r.config, ownText, socket, r.frame, stamp, r.Place(), global, r.defaults)
	r.config.WriteString(spares.String())
}

const directText = `
# Used only by a replaced worker, for apps whose tasks have changed since.
defaults ` + plan.SparePrefix + plan.Direct + ` from ` + plan.SparePrefix + `defaults
  http-request set-var(txn.direct) be_name,map_str(` + plan.DirectMap + `)
  http-request deny deny_status 503 unless { var(txn.direct) -m found }
  http-request set-dst 'var(txn.direct),field(1,",")'
  http-request set-dst-port 'var(txn.direct),field(2,",")'
`

func (r *renderer) directPool(text *strings.Builder) {
	text.WriteString(directText)
	for i := range directSpares {
		name := fmt.Sprintf("%s%s:%03d", plan.SparePrefix, plan.Direct, i+1)
		fmt.Fprintf(text, "backend %s\n  server task 0.0.0.0:0\n", name)
		fmt.Fprintf(r.notes, "%s %s\n", name, plan.BackendNote(plan.Kind{Balance: plan.Direct}, "", plan.NoOptions, plan.Timeouts{}))
	}
}
