package check

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

func (r *report) checkGroup(group *registryv1.ProxyGroup) {
	r.checkID(record.Groups, "id", group.GetId())
	r.checkTemplate(group)
	r.checkListeners(group.GetListeners())
	r.checkEdge(group)
	r.checkServicePorts(group.GetServicePorts())
	r.checkGroupSnippets(group)
	for i, prefix := range group.GetApps().GetIdPrefixes() {
		if prefix != "/" {
			r.failText(record.CheckID(record.Apps, strings.TrimSuffix(prefix, "/")), finding.IDInvalid,
				item("apps.idPrefixes", i), prefix, "the start of an app's id", "give whole segments, such as /shop")
		}
	}
	r.checkKeys("apps.labels", group.GetApps().GetLabels())
	if rollout := group.GetRollout(); rollout.GetCanaries() > 0 && len(rollout.GetAgents()) > 0 {
		r.fail(finding.FieldInvalid, "rollout.canaries", "the canaries are both counted and named", "keep either canaries or agents")
	}
	if group.GetDefaultAcl() != nil {
		r.checkDefaultAcl(group)
	}
}

func (r *report) checkListeners(listeners []*registryv1.Listener) {
	binds := make([]netip.AddrPort, len(listeners))
	for i, listener := range listeners {
		nameField, bindField := item("listeners", i)+".name", item("listeners", i)+".bind"
		r.checkName(nameField, listener.GetName())
		var err error
		binds[i], err = routing.ParseBind(listener.GetBind())
		r.failText(err, finding.BindInvalid, bindField, listener.GetBind(), "an address to listen on", `give one such as "127.0.0.1:8080" or ":80"`)
		for j, earlier := range listeners[:i] {
			if earlier.GetName() == listener.GetName() {
				r.fail(finding.NameRepeated, nameField, fmt.Sprintf("%s is also the name of listeners[%d]", quote(listener.GetName()), j), "give each listener its own name")
				break
			}
		}
		for j, earlier := range binds[:i] {
			if err == nil && routing.Overlap(earlier, binds[i]) {
				r.fail(finding.BindOverlaps, bindField, fmt.Sprintf("%s overlaps %s of listeners[%d]", binds[i], earlier, j), "choose another port or address")
				break
			}
		}
	}
}
