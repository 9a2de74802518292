package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/check"
	"github.com/rattan-dev/rattan/services/registry/internal/labels"
	"github.com/rattan-dev/rattan/services/registry/internal/source"
	"github.com/rattan-dev/rattan/services/registry/internal/state"
)

const maxAppFindings = 20

// plan works out the writes that make the stored records match a report. Whatever cannot be used
// becomes a finding and is left out, so that one app never stops the others.
type plan struct {
	stored *state.State
	source string

	reported map[string]bool // app ids
	tasks    map[string]bool // ids of the tasks that are to be kept
	ended    []string        // ids of the stored apps that the source has watched go
	changed  []changedApp
	puts     []admit.Put // of the changed apps and tasks, for the validator to judge
	unstored map[string][]*typesv1.Finding
}

type changedApp struct {
	source.App
	from, to int // its part of puts: the app itself, then its changed tasks
}

func newPlan(stored *state.State, source string) *plan {
	return &plan{stored: stored, source: source, reported: map[string]bool{}, tasks: map[string]bool{}, unstored: map[string][]*typesv1.Finding{}}
}

func (p *plan) report(app source.App) {
	name := record.NameOf(app.App)
	if p.reported[name.ID] {
		return
	}
	p.reported[name.ID] = true
	for _, f := range app.Findings {
		f.Record = name.String()
	}
	stored := p.stored.App(name.ID)
	if app.Ended {
		if stored.GetSource() == p.source {
			p.ended = append(p.ended, name.ID)
		}
		return
	}
	if owned := p.ownedByOther(name); owned != nil {
		p.unstored[name.ID] = []*typesv1.Finding{owned}
		return
	}
	if app.Unreadable {
		if stored == nil {
			p.unstored[name.ID] = app.Findings
			return
		}
		app.App, app.Tasks = record.Spec(stored), nil
		for _, task := range p.ownTasks(name.ID) {
			app.Tasks = append(app.Tasks, record.Spec(task))
		}
	} else {
		labels.Read(app.App, p.stored.Groups()).Configure()
	}

	from := len(p.puts)
	p.puts = append(p.puts, admit.Put{Record: app.App})
	kept := p.reportTasks(&app)
	sameFindings := slices.EqualFunc(app.Findings, state.Findings(stored), func(a, b *typesv1.Finding) bool { return proto.Equal(a, b) })
	if stored != nil && len(p.puts) == from+1 && kept == len(p.ownTasks(name.ID)) && sameFindings && admit.SameSpec(stored, app.App) {
		p.puts = p.puts[:from]
		return
	}
	p.changed = append(p.changed, changedApp{App: app, from: from, to: len(p.puts)})
}

// reportTasks adds the app's changed tasks to the puts, and returns how many tasks it keeps.
func (p *plan) reportTasks(app *source.App) (kept int) {
	at := finding.At{Record: record.NameOf(app.App).String()}
	for _, task := range app.Tasks {
		admit.Normalize(task)
		name := record.NameOf(task)
		if kept == admit.MaxTasksPerApp {
			message := fmt.Sprintf("the app has %d tasks, and only the first %d are used", len(app.Tasks), kept)
			app.Findings = append(app.Findings, finding.LimitExceeded.Error(at, message, "split the app"))
			break
		}
		if p.tasks[name.ID] {
			app.Findings = append(app.Findings, finding.RecordRepeated.Error(at, fmt.Sprintf("%.300s is reported twice, and used once", name), ""))
			continue
		}
		if owned := p.ownedByOther(name); owned != nil {
			app.Findings = append(app.Findings, aboutTask(at, name, owned))
			continue
		}
		p.tasks[name.ID], kept = true, kept+1
		if stored := p.stored.Task(name.ID); stored == nil || !admit.SameSpec(stored, task) {
			p.puts = append(p.puts, admit.Put{Record: task})
		}
	}
	return kept
}

func (p *plan) ownedByOther(name record.Name) *typesv1.Finding {
	stored := p.stored.Resource(name)
	if stored == nil || stored.GetSource() == p.source {
		return nil
	}
	return finding.RecordOwned.Error(finding.At{Record: name.String(), Field: "id"},
		fmt.Sprintf("%s reports this id, but the record belongs to the source %s", p.source, stored.GetSource()),
		"delete that record, or give one of the sources an id prefix")
}

func (p *plan) ownTasks(app string) []*registryv1.Task {
	return slices.DeleteFunc(slices.Collect(p.stored.TasksOf(app)), func(task *registryv1.Task) bool { return task.GetSource() != p.source })
}

// gone returns the source's stored apps that it said were removed, or that a whole report lacks.
func (p *plan) gone(removed []string, whole bool) []string {
	if whole {
		for app := range p.stored.Apps() {
			removed = append(removed, app.GetId())
		}
	}
	return slices.DeleteFunc(slices.Clone(removed), func(id string) bool { return p.reported[id] || p.stored.App(id).GetSource() != p.source })
}

func (p *plan) batch(ctx context.Context, validator validatorv1.ValidatorServiceClient) (batch admit.Batch, err error) {
	if err := check.Puts(ctx, validator, p.puts); err != nil {
		return batch, err
	}
	for _, app := range p.changed {
		batch.Puts = append(batch.Puts, p.usable(app.Findings, p.puts[app.from], p.puts[app.from+1:app.to])...)
	}
	// Only now is it known which tasks moved to another app, and which were left out.
	for _, app := range p.changed {
		for _, task := range p.ownTasks(app.App.App.GetId()) {
			if !p.tasks[task.GetId()] {
				batch.Deletes = append(batch.Deletes, admit.Delete{Name: record.NameOf(task)})
			}
		}
	}
	return batch, nil
}

// usable returns what can be stored of an app and its changed tasks, given the validator's findings.
func (p *plan) usable(reported []*typesv1.Finding, app admit.Put, tasks []admit.Put) []admit.Put {
	name := record.NameOf(app.Record)
	faults := slices.DeleteFunc(slices.Clone(app.Findings), func(f *typesv1.Finding) bool { return !finding.IsError(f) })
	elsewhere := func(f *typesv1.Finding) bool { return !strings.HasPrefix(f.GetField(), "healthCheck") }
	app.Findings = slices.Concat(reported, app.Findings)
	switch stored := p.stored.App(name.ID); {
	case len(faults) == 0:
	case !slices.ContainsFunc(faults, elsewhere):
		// The orchestrator's own verdict on the tasks still holds.
		app.Record = record.Without(app.Record, "health_check")
	case stored != nil:
		// Its tasks are followed all the same, or traffic would go to dead ones.
		app.Record = record.Spec(stored)
	default:
		p.unstored[name.ID] = app.Findings
		return nil
	}
	var puts []admit.Put
	for _, task := range tasks {
		if i := slices.IndexFunc(task.Findings, finding.IsError); i >= 0 {
			app.Findings = append(app.Findings, aboutTask(finding.At{Record: name.String()}, record.NameOf(task.Record), task.Findings[i]))
			delete(p.tasks, task.Record.GetId())
			continue
		}
		puts = append(puts, task)
	}
	app.Findings = app.Findings[:min(len(app.Findings), maxAppFindings)]
	return append(puts, app)
}

// aboutTask restates, for its app, why a task has no record.
func aboutTask(app finding.At, task record.Name, f *typesv1.Finding) *typesv1.Finding {
	message := fmt.Sprintf("%.300s is left out: %s", task, finding.Describe(&typesv1.Finding{Field: f.GetField(), Message: f.GetMessage()}))
	return finding.Code(f.GetCode()).Error(app, message, f.GetFix())
}
