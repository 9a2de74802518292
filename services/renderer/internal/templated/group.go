package templated

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
)

const (
	callDeadline = 2 * time.Minute
	// maxLogged is the most new findings that one rendering logs.
	maxLogged = 20
)

// Config is what a Group works with.
type Config struct {
	ID string
	// Target names what is rendered, and so owns the holds. The default is the group's name.
	Target string
	// Replaces means that the group has served traffic with a config that its template did not make.
	Replaces  bool
	Registry  registryv1.RegistryServiceClient
	Validator validatorv1.OutputServiceClient
	Log       *slog.Logger
}

// Group renders one group from a mirror of its own. It is for one goroutine.
type Group struct {
	Config
	target  string
	records Records
	// dirty means that something has changed since the last Render.
	dirty bool
	// written is the revision of the last write of holds, and wanted is those holds.
	written int64
	wanted  holds

	before history
	// template is the one that before is from.
	template string
}

// NewGroup returns a group that has seen no records.
func NewGroup(cfg Config) *Group {
	return &Group{Config: cfg, target: cmp.Or(cfg.Target, record.Groups.Name(cfg.ID).String()), before: history{replaces: cfg.Replaces}}
}

// Take applies one whole snapshot or revision.
func (g *Group) Take(parts []*registryv1.WatchResponse) {
	if parts[0].GetSnapshot() {
		g.dirty, g.written = true, 0
	}
	g.records.Take(parts, func(name record.Name, envelope *registryv1.Record) {
		switch hold := envelope.GetHold(); name.Kind {
		case record.Holds:
			// Another replica has stored a last good form, which this one is to serve too.
			foreign := len(hold.GetKept()) > 0 && !bytes.Equal(hold.GetKept(), g.wanted[hold.GetKey()].GetKept())
			g.dirty = g.dirty || hold.GetTarget() == g.target && foreign
		case record.Groups:
			g.dirty = g.dirty || name.ID == g.ID
		default:
			g.dirty = true
		}
	})
}

// Retry makes the next Render try again what a check has refused, since the cause may have passed.
func (g *Group) Retry() {
	g.dirty = true
	for id, held := range g.before.held {
		if held.cause.code == finding.TemplateOutputRefused {
			g.before.held[id] = heldUnit{}
		}
	}
}

// Ready reports whether the mirror has all that the group has written, and so can be rendered.
func (g *Group) Ready() bool {
	return g.records.Position != nil && g.records.Position.GetRevision() >= g.written && g.records.Group(g.ID).GetTemplate() != ""
}

// Result is a group as of one position.
type Result struct {
	Position *typesv1.Position
	// Output is the last that was good, and nil if none was.
	Output *Output
	// Rendered means that something had changed. Only then are the others set.
	Rendered bool
	// Changed means that the output's text is new, and Failed that the template is at fault.
	Changed, Failed bool
	// Retry means that something failed which may pass later.
	Retry bool
}

// Render brings the output up to date. Its holds are stored before it returns, so no last good form
// lives only in this process. After an error it is to be called again.
func (g *Group) Render(ctx context.Context) (Result, error) {
	result := Result{Position: g.records.Position, Output: g.before.output, Rendered: g.dirty}
	if !g.dirty {
		return result, nil
	}
	group, stored := g.records.Group(g.ID), holds(g.records.holds(g.target))
	before := g.before
	before.proven = before.output != nil && group.GetTemplate() == g.template
	before.adopt(stored)
	o, err := render(ctx, g.Validator, &g.records, group, before)
	if err != nil {
		return result, err
	}
	var wanted holds
	next, template := g.before, g.template
	if o.failure == nil {
		wanted, template = holdsOf(g.target, o), group.GetTemplate()
		next = history{good: o.served, output: o.output, held: o.held, replaces: true}
		for _, held := range o.held {
			result.Retry = result.Retry || held.cause.code == finding.TemplateOutputRefused
		}
	} else {
		if wanted, next.output, err = g.holdLastGood(ctx, group, *o.failure, stored); err != nil {
			return result, err
		}
		next.replaces = next.replaces || next.output != nil
		result.Failed, result.Retry = true, o.failure.mayPass()
	}
	if err := g.store(ctx, stored, wanted); err != nil {
		return result, err
	}
	result.Changed = next.output != nil && (result.Output == nil || result.Output.Text != next.output.Text)
	g.before, g.template, g.dirty, result.Output = next, template, false, next.output
	return result, nil
}

// holdLastGood returns the holds of a template that has failed, and the output to serve meanwhile.
func (g *Group) holdLastGood(ctx context.Context, group *registryv1.ProxyGroup, failure fault, stored holds) (holds, *Output, error) {
	// What was found about the last good output is still true of it.
	wanted := maps.Clone(stored)
	maps.DeleteFunc(wanted, func(_ string, hold *registryv1.Hold) bool { return !OwnsHold(hold) })
	output := g.before.output
	kept := stored.output()
	if kept != nil && (output == nil || output.Text != kept.Text) {
		// The registry's form wins, but it was stored by whoever called, so it must pass its own check.
		ctx, cancel := context.WithTimeout(ctx, callDeadline)
		defer cancel()
		verdict, err := check(ctx, g.Validator, kept.Text)
		if err != nil {
			return nil, nil, err
		}
		if verdict.GetVerdict() == validatorv1.CheckOutputResponse_VERDICT_PASSED {
			output = kept
		}
	}
	if output != nil && (kept == nil || kept.Text != output.Text) {
		maps.DeleteFunc(wanted, func(key string, _ *registryv1.Hold) bool { return strings.HasPrefix(key, outputKey) })
		wanted.keepOutput(g.target, output)
	}
	effect := "its proxies are sent nothing, and keep what they have"
	if output != nil {
		effect = "its proxies keep the last good output, and get no changes"
	}
	wanted.add(g.target, SectionKey, g.target).Findings = []*typesv1.Finding{
		failed(group, failure),
		finding.SectionHeld.Error(finding.At{Record: g.target}, "the group's template has failed, so "+effect, "correct what the other findings name"),
	}
	return wanted, output, nil
}

// store makes the registry's holds the wanted ones.
func (g *Group) store(ctx context.Context, stored, wanted holds) error {
	var puts []*registryv1.Hold
	var releases []string
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if !proto.Equal(wanted[key], stored[key]) {
			puts = append(puts, wanted[key])
		}
	}
	for key, hold := range stored {
		if wanted[key] == nil {
			releases = append(releases, hold.GetId())
		}
	}
	var requests []*registryv1.HoldSectionsRequest
	for chunk := range serving.MessageChunks(puts) {
		requests = append(requests, &registryv1.HoldSectionsRequest{Holds: chunk})
	}
	for chunk := range serving.TextChunks(releases) {
		requests = append(requests, &registryv1.HoldSectionsRequest{Releases: chunk})
	}
	ctx, cancel := context.WithTimeout(ctx, callDeadline)
	defer cancel()
	g.wanted = wanted
	for _, request := range requests {
		response, err := g.Registry.HoldSections(ctx, request)
		if err != nil {
			return fmt.Errorf("the registry does not store last good forms: %s", status.Convert(err).Message())
		}
		g.written = response.GetRevision()
	}
	g.log(puts)
	return nil
}

func (g *Group) log(changed []*registryv1.Hold) {
	var findings []*typesv1.Finding
	for _, hold := range changed {
		findings = append(findings, hold.GetFindings()...)
	}
	// Errors come first.
	slices.SortStableFunc(findings, func(a, b *typesv1.Finding) int { return int(a.GetSeverity() - b.GetSeverity()) })
	for _, f := range findings[:min(len(findings), maxLogged)] {
		g.Log.Warn("a template has a finding", "group", g.ID, "code", f.GetCode(), "finding", finding.Describe(f))
	}
	if len(findings) > maxLogged {
		g.Log.Warn("a template has more findings", "group", g.ID, "count", len(findings)-maxLogged)
	}
}
