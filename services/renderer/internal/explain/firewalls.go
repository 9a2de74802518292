package explain

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/rattan-dev/rattan/internal/firewall"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// passFirewall says what one of the group's firewalls does on the way in, and on the way to the tasks.
func (e *explanation) passFirewall(wall *firewall.Wall, r *request) {
	name, worst := record.NameOf(wall.Record), firewall.NotMet
	if bind, err := routing.ParseBind(e.GetBind()); err == nil {
		key := e.GetListener()
		if r.scheme == "tcp" {
			key = strconv.Itoa(int(bind.Port()))
		}
		direct := r.client.IsValid() && !e.proxied
		var flows []firewall.Flow
		if direct {
			flows = append(flows, wall.FromAddress(r.client, bind))
		} else {
			flows = slices.Collect(wall.FromUsualClients(key, bind, e.admitted))
		}
		for _, flow := range flows[:min(len(flows), maxProblems)] {
			e.Firewalls, worst = append(e.Firewalls, flow.String()), max(worst, flow.Verdict)
		}
		if direct && worst == firewall.Blocked {
			e.refuse(0, "%s keeps it from the listener; past that, %s", name, e.GetSummary())
			worst = firewall.NotMet
		}
	}
	passed, told := 0, 0
	for _, to := range e.GetDestinations() {
		for _, task := range to.GetTasks() {
			host, number, _ := net.SplitHostPort(task.GetAddress())
			port, ok := routing.ParsePort(number)
			if !ok {
				continue
			}
			flow := wall.ToTask(&registryv1.Task{Id: task.GetId()}, "", host, int(port))
			if worst = max(worst, flow.Verdict); flow.Verdict < firewall.Unknown {
				passed++
			} else if told++; told <= maxProblems {
				e.Firewalls = append(e.Firewalls, flow.String())
			}
		}
	}
	if passed > 0 {
		e.Firewalls = append(e.Firewalls, fmt.Sprintf("%s lets the proxies reach %d of %d tasks", name, passed, passed+told))
	}
	if worst >= firewall.Unknown {
		e.doubt("%s may be in the way", name)
	}
}
