package plan

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/routing"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const (
	// None of these has a meaning in a runtime command.
	nameMarks = "-_.:"
	textMarks = nameMarks + "/~!$&()+,=@%*?[]"

	// maxWord keeps a command well below the 15 KB at which a session hangs.
	maxWord    = 2048
	maxOptions = 64
)

func isWord(text, marks string) bool { return len(text) <= maxWord && isMadeOf(text, marks) }

func isEntryWord(text string) bool {
	return len(text) <= haproxycfg.MaxEntryWord && isMadeOf(text, textMarks+"|")
}

func isMadeOf(text, marks string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		return !alphanumeric && !strings.ContainsRune(marks, r)
	})
}

// BackendOf returns the facts of a backend that can be changed at run time, or else nil.
func BackendOf(s *typesv1.Section) *haproxyv1.Backend {
	b := &haproxyv1.Backend{}
	if s.GetFile() != haproxycfg.ConfigFile || !s.GetFacts().MessageIs(b) || s.GetFacts().UnmarshalTo(b) != nil {
		return nil
	}
	// A fact from a later release may be one that only a reload applies.
	ok := len(b.ProtoReflect().GetUnknown()) == 0 && len(b.GetSettings().ProtoReflect().GetUnknown()) == 0 &&
		isWord(b.GetName(), nameMarks) && !strings.HasPrefix(b.GetName(), SparePrefix) &&
		slices.Contains(haproxycfg.Algorithms(), b.GetBalance()) &&
		(b.GetCheckPath() == "" || routing.CheckHealthPath(b.GetCheckPath()) == nil)
	ok = ok && (b.GetAuthorities() == "" || isPayload(b.GetAuthorities()))
	for i, server := range b.GetServers() {
		ok = ok && isPlain(server) && (i == 0 || b.GetServers()[i-1].GetName() < server.GetName())
	}
	if !ok {
		return nil
	}
	return b
}

func isPlain(s *haproxyv1.Server) bool {
	return len(s.ProtoReflect().GetUnknown()) == 0 &&
		isWord(s.GetName(), nameMarks) && !strings.Contains(s.GetName(), generationMark) &&
		routing.CheckAddress(s.GetHost()) == nil && 0 < s.GetPort() && s.GetPort() <= 65535 && s.GetWeight() <= 256 &&
		len(s.GetOptions()) <= maxOptions && len(OptionsOf(s)) <= maxWord &&
		!slices.ContainsFunc(s.GetOptions(), func(option string) bool { return !isWord(option, nameMarks+"[]()/@") })
}

// EntryOf returns the facts of a map entry that can be changed at run time, or else nil.
func EntryOf(s *typesv1.Section) *haproxyv1.MapEntry {
	e := &haproxyv1.MapEntry{}
	if !s.GetFacts().MessageIs(e) || s.GetFacts().UnmarshalTo(e) != nil || len(e.ProtoReflect().GetUnknown()) > 0 ||
		s.GetFile() == haproxycfg.ConfigFile || s.GetFile() == haproxycfg.MovedMap ||
		!isWord(s.GetFile(), nameMarks+"/") || !isEntryWord(e.GetKey()) || !isEntryWord(e.GetValue()) {
		return nil
	}
	return e
}

// IsName reports whether a server's host has to be resolved.
func IsName(host string) bool {
	_, err := netip.ParseAddr(host)
	return err != nil
}

// Options is a server's options as one word: "check,inter,2s", or "-" for none.
type Options string

// NoOptions is the Options of a server that has none.
const NoOptions Options = "-"

// OptionsOf returns a server's options.
func OptionsOf(s *haproxyv1.Server) Options {
	if len(s.GetOptions()) == 0 {
		return NoOptions
	}
	return Options(strings.Join(s.GetOptions(), ","))
}

func (o Options) words() []string {
	if o == NoOptions {
		return nil
	}
	return strings.Split(string(o), ",")
}

// Checked reports whether the options ask for health checks.
func (o Options) Checked() bool { return strings.Contains(","+string(o)+",", ",check,") }

// Kind is what cannot be changed in a running backend, and so what a spare must match.
type Kind struct {
	Balance   string
	HTTPCheck bool
	Settings  Settings
}

// KindOf returns a backend's kind.
func KindOf(b *haproxyv1.Backend) Kind {
	return Kind{Balance: b.GetBalance(), HTTPCheck: b.GetCheckPath() != "", Settings: SettingsOf(b)}
}

func (k Kind) String() string {
	name := k.Balance
	if k.HTTPCheck {
		name += "-httpchk"
	}
	if k.Settings != "" {
		name += "-" + string(k.Settings)
	}
	return name
}

// IsIdentifier reports whether a text can name a backend or a server in a command.
func IsIdentifier(text string) bool { return isWord(text, nameMarks) }
