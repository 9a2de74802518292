package labels

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// Replaced returns a warning if a custom ACL takes the place of a restriction in the labels, and
// has none as strict.
func (p Plan) Replaced(group *registryv1.ProxyGroup, custom *registryv1.Acl) []*typesv1.Finding {
	if len(p.guarded) == 0 || !usesLabels(group) {
		return nil
	}
	for _, port := range routing.PortsUsed(custom, p.app) {
		if p.guarded[port] == "" {
			continue
		}
		lifted := p.lifted(group, port, custom.GetPolicy())
		if routing.Private(custom.GetPolicy()) && len(lifted) == 0 {
			continue
		}
		message := fmt.Sprintf("the label restricts nothing in group %s, where %s takes the place of the labels", group.GetId(), record.NameOf(custom))
		if len(lifted) > 0 {
			message += " and lifts their " + strings.Join(lifted, " and ")
		}
		f := finding.LabelReplaced.Warning(p.at(p.guarded[port]), message, "give that ACL a policy that is as strict, or remove the label")
		f.RelatedRecords = []string{record.NameOf(custom).String()}
		return []*typesv1.Finding{f}
	}
	return nil
}

// lifted is routing.Lifted for all routes to a port.
func (p Plan) lifted(group *registryv1.ProxyGroup, port int, replacement *registryv1.Policy) (fields []string) {
	for _, r := range p.routes {
		if r.port == port && p.isFor(r.wish, group) {
			fields = append(fields, routing.Lifted(r.acl.GetPolicy(), replacement)...)
		}
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}
