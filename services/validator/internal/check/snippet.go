package check

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	"github.com/rattan-dev/rattan/internal/section"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/validator/internal/rulecheck"
)

const (
	// As in the contracts.
	maxSnippetBytes = 16384
	// One call leaves places to others.
	snippetsAtOnce = 2
	// anyName stands for a listener or a backend that a snippet does not name, so that equal
	// snippets share a verdict.
	anyName = "any"
)

// snippetTrial is a snippet that HAProxy has still to judge.
type snippetTrial struct {
	field, place, directives string
	// global, listener and backend are what it stands among.
	global, listener string
	backend          *haproxyv1.Backend
}

func (r *report) trySnippet(trial snippetTrial) {
	if trial.directives == "" || r.failed(trial.field) {
		return
	}
	if cause, fix := inspectSnippet(trial.place, trial.directives); cause != "" {
		r.fail(finding.SnippetForbidden, trial.field, cause, fix)
		return
	}
	r.snippets = append(r.snippets, trial)
}

// checkAppSnippet tries it in each mode that the app's backends can have.
func (r *report) checkAppSnippet(app *registryv1.App) {
	if app.GetSnippet() == "" || finding.HasError(r.findings) {
		return // HAProxy would see the fields that are at fault.
	}
	r.tryBackendSnippet(haproxycfg.BackendFacts(app, 0, nil, false))
	if services := routing.TCPServices(app); len(services) > 0 {
		r.tryBackendSnippet(haproxycfg.BackendFacts(app, services[0].Index, nil, true))
	}
}

// tryBackendSnippet leaves the servers out, so a change of tasks finds the verdict that is known.
func (r *report) tryBackendSnippet(backend *haproxyv1.Backend) {
	if snippet := backend.GetSettings().GetSnippet(); snippet != "" {
		backend = record.Without(backend, "servers")
		if !strings.Contains(snippet, backend.GetName()) {
			backend.Name = anyName
		}
		r.trySnippet(snippetTrial{field: "snippet", place: haproxycfg.InBackend, directives: snippet, backend: backend})
	}
}

func (r *report) checkGroupSnippets(group *registryv1.ProxyGroup) {
	if group.GetTemplate() != "" {
		return
	}
	global := haproxycfg.NormalSnippet(group.GetSnippet())
	if r.trySnippet(snippetTrial{field: "snippet", place: haproxycfg.InGlobal, directives: global, global: global}); r.failed("snippet") {
		return
	}
	for i, listener := range group.GetListeners() {
		if field := item("listeners", i); !r.failed(field + ".name") {
			r.trySnippet(snippetTrial{
				field: field + ".snippet", place: haproxycfg.InFrontend, directives: haproxycfg.NormalSnippet(listener.GetSnippet()),
				global: global, listener: listener.GetName(),
			})
		}
	}
}

func (r *report) checkSnippetSection(s *typesv1.Section, facts *haproxyv1.Snippet) error {
	trial := snippetTrial{field: "snippet", place: facts.GetPlace(), directives: facts.GetDirectives(), global: facts.GetDirectives()}
	if trial.place == haproxycfg.InFrontend {
		trial.global, trial.listener = facts.GetGlobal(), haproxycfg.ListenerOfKey(s.GetKey())
		if cause, _ := inspectSnippet(haproxycfg.InGlobal, trial.global); cause != "" || record.CheckSegment(trial.listener) != nil {
			return errors.New("its listener or its global snippet is not valid")
		}
	}
	if max(len(trial.directives), len(trial.global)) > maxSnippetBytes {
		return fmt.Errorf("it is longer than %d bytes", maxSnippetBytes)
	}
	for _, rendered := range haproxycfg.Snippets(trial.group()) {
		if rendered.GetKey() == s.GetKey() && rendered.GetFile() == s.GetFile() && rendered.GetText() == s.GetText() {
			r.trySnippet(trial)
			return nil
		}
	}
	return errTextDiffers
}

// group has one listener, without which HAProxy refuses a config. A check binds nothing.
func (t snippetTrial) group() *registryv1.ProxyGroup {
	listener := &registryv1.Listener{Name: anyName, Bind: "127.0.0.1:1"}
	if t.place == haproxycfg.InFrontend {
		listener.Name, listener.Snippet = t.listener, t.directives
	}
	return &registryv1.ProxyGroup{Id: anyName, Snippet: t.global, Listeners: []*registryv1.Listener{listener}}
}

func (t snippetTrial) scaffold() rulecheck.Snippet {
	var sections section.Set
	group := t.group()
	// HAProxy tries the global defaults for TLS, such as ciphers, only on a listener that uses them.
	secure := t.place == haproxycfg.InGlobal && strings.Contains(t.directives, "ssl")
	if group.GetListeners()[0].Tls = secure; secure {
		sections.Put(haproxycfg.DefaultCertificate(group, nil))
	}
	for _, s := range haproxycfg.Frame(group) {
		sections.Put(s)
	}
	files := sections.Files()
	if secure {
		files[haproxycfg.CertificateList] = haproxycfg.DefaultCertificateFile + "\n"
	}
	if t.backend != nil {
		files[haproxycfg.ConfigFile] += haproxycfg.BackendText(t.backend)
	}
	return rulecheck.Snippet{Files: files, Text: haproxycfg.SnippetText(t.place, t.directives)}
}

// trySnippets has HAProxy judge them, but only for a caller who may store them: a snippet can make
// "haproxy -c" read files and run code.
func (c *Checker) trySnippets(ctx context.Context, reports []report, unchecked typesv1.Severity) {
	role := auth.From(ctx).Role
	var group errgroup.Group
	group.SetLimit(snippetsAtOnce)
	for i := range reports {
		switch r := &reports[i]; {
		case len(r.snippets) == 0:
		case role != auth.Admin && role != auth.Service:
			r.add(finding.SnippetUnchecked.Unknown(r.at(r.snippets[0].field), "HAProxy checks snippets only for admins", "have an admin check it"))
		default:
			group.Go(func() error {
				r.judgeSnippets(ctx, c.haproxy, unchecked)
				return nil
			})
		}
	}
	_ = group.Wait() // None returns an error.
}

func (r *report) judgeSnippets(ctx context.Context, haproxy *rulecheck.Checker, unchecked typesv1.Severity) {
	const fix = "correct it; see docs/snippets.md and HAProxy's configuration manual"
	warned := map[string]bool{}
	for _, trial := range r.snippets {
		switch verdict := haproxy.CheckSnippet(ctx, trial.scaffold()); {
		case verdict.Err != nil:
			f := finding.SnippetUnchecked.Error(r.at(trial.field), "the snippet could not be checked: "+verdict.Err.Error(),
				"install HAProxy 2.6 or later where the validator runs, or try again if it is there")
			f.Severity = unchecked
			r.add(f)
			return
		case verdict.Refusal != "":
			if r.fail(finding.SnippetInvalid, trial.field, withoutControls(verdict.Refusal), fix); trial.place == haproxycfg.InGlobal {
				return // The listeners' would fail with it.
			}
		case verdict.Warning != "" && !warned[verdict.Warning]:
			warned[verdict.Warning] = true
			r.warn(finding.SnippetInvalid, trial.field, withoutControls(verdict.Warning), fix)
		}
	}
}
