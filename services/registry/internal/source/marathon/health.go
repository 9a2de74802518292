package marathon

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rattan-dev/rattan/internal/finding"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// The bounds of HealthCheck's fields.
const (
	maxCheckSeconds = 86400
	maxFall         = 1000
)

// healthCheck returns the check for proxies to repeat: the first over HTTP, else the first over TCP.
func (t *translation) healthCheck() *registryv1.HealthCheck {
	var tcp *registryv1.HealthCheck
	for i, given := range t.app.HealthChecks {
		protocol, byMesos := strings.CutPrefix(strings.ToUpper(cmp.Or(given.Protocol, "HTTP")), "MESOS_")
		// For Marathon, one success makes a task healthy.
		check := &registryv1.HealthCheck{Rise: 1}
		switch protocol {
		case "HTTP":
			check.Protocol = registryv1.HealthCheck_PROTOCOL_HTTP
		case "HTTPS":
			check.Protocol = registryv1.HealthCheck_PROTOCOL_HTTPS
		case "TCP":
			check.Protocol = registryv1.HealthCheck_PROTOCOL_TCP
		default:
			continue
		}
		if err := t.aim(check, given, byMesos); err != nil {
			t.warn(finding.MarathonCheckUnusable, "health_check", fmt.Sprintf("proxies cannot repeat Marathon's health check %d: %v", i, err),
				"give the check the portIndex of one of the app's ports")
			continue
		}
		if given.IntervalSeconds > 0 {
			check.Interval = checkSeconds(given.IntervalSeconds)
		}
		check.Fall = uint32(max(0, min(given.MaxConsecutiveFailures, maxFall))) //nolint:gosec // At most maxFall.
		if protocol != "TCP" {
			check.Path = "/" + strings.TrimPrefix(given.Path, "/")
			// Proxies must not take out a task that Marathon finds healthy. Unless told, they wait one interval.
			if given.TimeoutSeconds > given.IntervalSeconds {
				check.Timeout = checkSeconds(given.TimeoutSeconds)
			}
			return check
		}
		tcp = cmp.Or(tcp, check)
	}
	return tcp
}

func checkSeconds(seconds int64) *durationpb.Duration {
	return durationpb.New(time.Duration(min(seconds, maxCheckSeconds)) * time.Second)
}

// aim sets the port of a check.
func (t *translation) aim(check *registryv1.HealthCheck, given healthCheck, byMesos bool) error {
	if given.Port == 0 {
		index := 0
		var name string
		if json.Unmarshal(given.PortIndex, &name) == nil && name != "" {
			index = indexByName(t.ports, name)
		} else if len(given.PortIndex) > 0 && json.Unmarshal(given.PortIndex, &index) != nil {
			index = -1
		}
		if index < 0 || index >= len(t.ports) {
			return errors.New("the app has no such port")
		}
		check.Port = strconv.Itoa(index)
		return nil
	}
	// Mesos checks from inside the container, so its fixed port is not a port of the agent.
	if network := t.app.network(); network == containerNetwork || (network == bridgeNetwork && byMesos) {
		if index := slices.IndexFunc(t.ports, func(p port) bool { return p.containerPort == given.Port }); index >= 0 {
			check.Port = strconv.Itoa(index)
			return nil
		}
		if network == bridgeNetwork || slices.ContainsFunc(t.ports, func(p port) bool { return p.onAgent }) {
			return fmt.Errorf("port %d is inside the container, and is not mapped", given.Port)
		}
	}
	if check.PortNumber = portNumber(given.Port); check.PortNumber == 0 {
		return fmt.Errorf("%d is not a port", given.Port)
	}
	return nil
}
