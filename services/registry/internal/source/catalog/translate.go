package catalog

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"strings"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/labels"
	"github.com/rattan-dev/rattan/services/registry/internal/source"
)

const (
	// fullWeight is a task's default.
	fullWeight = 100
	// maxParts bounds the apps of one service, which each repeat some of its instances.
	maxParts = 64
)

// translate turns a service into apps. The same input gives the same output.
func translate(name Name, service Service) []source.App {
	id := appID(name)
	var apps []source.App
	for i, p := range split(byAge(service.Instances)) {
		switch {
		case i == 0:
			apps = append(apps, p.app(name, id))
		case p.routes[0].Key == "":
			// As an app of their own, a default ACL would expose them.
			warn(&apps[0], finding.ServiceInstanceUnused,
				fmt.Sprintf("%s and %d more lack the route tags of older instances, and get no traffic", p.members[0].name(), len(p.members)-1),
				"give them the same tags, if they are to take requests")
		case len(apps) == maxParts:
			warn(&apps[0], finding.LimitExceeded, fmt.Sprintf("the instances have over %d different sets of route tags; the newest are left out", maxParts), "split the service")
			return apps
		default:
			apps = append(apps, p.app(name, id+partMark+hash(fmt.Sprint(p.routes[0]))))
		}
	}
	if len(apps) == 0 {
		return nil
	}
	if segment(name.Service) != name.Service {
		warn(&apps[0], finding.ServiceRenamed, fmt.Sprintf("the service %.100q has a name that an id cannot hold", name.Service),
			"use this app's id in ACLs, or rename the service")
	}
	for _, f := range service.Findings {
		apps[0].Findings = append(apps[0].Findings, record.Shallow(f))
	}
	return apps
}

func (p *part) app(name Name, id string) source.App {
	oldest := p.members[0]
	app := source.App{App: &registryv1.App{Id: id, Env: oldest.env()}}
	app.App.Labels, app.Findings = labels.FromTags(oldest.Tags, p.routes)
	app.App.Labels[nameLabel], app.App.Labels[namespaceLabel] = name.Service, name.Namespace

	weights := p.weights()
	for i, m := range p.members {
		task := &registryv1.Task{Id: id[1:], Host: m.Host, State: m.State}
		for _, word := range m.Key {
			task.Id += "/" + segment(word)
		}
		if m.Port < 1 || m.Port > math.MaxUint16 {
			warn(&app, finding.ServiceInstanceUnused, m.name()+" has no port, and gets no traffic", "register it with a port, if it is to take requests")
			continue
		}
		task.Ports = []uint32{uint32(m.Port)} //nolint:gosec // Checked above.
		if weights[i] != fullWeight {
			task.Weight = &weights[i]
		}
		app.Tasks = append(app.Tasks, task)
	}
	return app
}

var variableTag = regexp.MustCompile(`^([A-Z][A-Z0-9_]{0,254})=(.*)$`)

// env includes the tags that are spelled like variables, since Nomad keeps no metadata with a
// service, and one default ACL should do for every source.
func (i *Instance) env() map[string]string {
	env := map[string]string{}
	for _, tag := range i.Tags {
		if match := variableTag.FindStringSubmatch(tag); match != nil {
			env[match[1]] = match[2]
		}
	}
	maps.Copy(env, i.Meta)
	return env
}

func (i *Instance) name() string { return fmt.Sprintf("the instance %.200q", strings.Join(i.Key, "/")) }

// warn adds a finding, unless the app has many.
func warn(app *source.App, code finding.Code, message, fix string) {
	const enough = 10
	if len(app.Findings) < enough {
		app.Findings = append(app.Findings, code.Warning(finding.At{}, message, fix))
	}
}
