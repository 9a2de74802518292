package marathon

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rattan-dev/rattan/internal/record"
)

var errNoTasks = errors.New("the reply leaves out the tasks; a proxy on the way may be dropping ?embed=")

// definition is the part of one version of an app that says how to reach and judge its tasks.
type definition struct {
	ID              string
	Networks        []struct{ Mode string } // from 1.5
	PortDefinitions []portDefinition
	Ports           []int64 // until 1.4
	Container       struct {
		PortMappings []portMapping // from 1.5
		Docker       struct {      // until 1.4
			Network      string
			PortMappings []portMapping
		}
	}
	IPAddress *struct { // until 1.4
		Discovery struct{ Ports []discoveryPort }
	}
	HealthChecks    []healthCheck
	ReadinessChecks []readinessCheck
}

type readinessCheck struct {
	Path           string
	TimeoutSeconds int32
}

type portDefinition struct {
	Name, Protocol string
	Port           int64
}

type portMapping struct {
	Name, Protocol             string
	ContainerPort, ServicePort int64
	HostPort                   *int64
}

type discoveryPort struct {
	Name, Protocol string
	Number         int64
}

type healthCheck struct {
	Protocol, Path string
	// PortIndex is an index or, in 1.4, also a name.
	PortIndex              json.RawMessage
	Port                   int64
	IntervalSeconds        int64
	TimeoutSeconds         int64
	MaxConsecutiveFailures int64
}

// app is an app with its embeds, as a read returns it.
type app struct {
	definition
	Env, Labels           map[string]json.RawMessage
	VersionInfo           struct{ LastConfigChangeAt string }
	Deployments           []struct{}
	ReadinessCheckResults []readinessResult
	Tasks                 []task
	Instances             *int64
	TasksRunning          *int64

	// unreadable says why nothing but the id can be trusted.
	unreadable error
	// past holds the definitions of outdated tasks, by version.
	past map[string]*definition
}

type readinessResult struct {
	TaskID string
	Ready  bool
}

type task struct {
	ID, Host, State    string
	Version, StartedAt string
	Ports              []int64
	IPAddresses        []struct{ IPAddress string }
	HealthCheckResults []healthResult
}

type healthResult struct {
	Alive               bool
	ConsecutiveFailures *int64
}

// decodeApp never fails: the app is unreadable, and at worst has no id.
func decodeApp(data []byte) *app {
	a := &app{}
	// After a value of the wrong type, Unmarshal goes on with the others, the id among them.
	err := json.Unmarshal(data, a)
	a.ID = record.AppID(a.ID)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		a.unreadable = fmt.Errorf("%.100s has the wrong type: %.32s", strings.TrimPrefix(mistyped.Field, "definition."), mistyped.Value)
	} else if err != nil {
		a.unreadable = err
	} else if a.Tasks == nil && !a.idle() {
		a.unreadable = errNoTasks
	}
	return a
}

// idle reports whether the app is known to run nothing. Only then may its tasks be left out.
func (a *app) idle() bool {
	count := cmp.Or(a.TasksRunning, a.Instances)
	return count != nil && *count == 0
}

// outdated reports whether a task was started before the definition last changed. Scaling makes a
// new version too, but changes nothing for a task.
func (a *app) outdated(t task) bool {
	started, err := time.Parse(time.RFC3339, t.Version)
	if err != nil {
		return false
	}
	changed, err := time.Parse(time.RFC3339, a.VersionInfo.LastConfigChangeAt)
	return err == nil && started.Before(changed)
}

func (a *app) pastVersions() []string {
	if a.unreadable != nil || record.CheckID(record.Apps, a.ID) != nil {
		return nil
	}
	var versions []string
	for _, t := range a.Tasks {
		if a.outdated(t) {
			versions = append(versions, t.Version)
		}
	}
	slices.Sort(versions)
	return slices.Compact(versions)
}
