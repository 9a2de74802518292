package templated

import (
	"maps"
	"slices"
	"testing"

	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/registrytest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// The registry refuses this from the API, but an orchestrator can move an app into the group.
func TestAnAppWithARestrictedAclIsWithheldFromATemplate(t *testing.T) {
	var records Records
	records.Take([]*registryv1.WatchResponse{{Snapshot: true, Records: registrytest.Records(t, `[
		{kind: ProxyGroup, id: own, template: x}, {kind: App, id: /shop}, {kind: App, id: /blog},
		{kind: Acl, id: shop, app: /shop, hosts: [a.test]},
		{kind: Acl, id: admin, app: /shop, hosts: [a.test], paths: [/admin], policy: {allowSources: [10.0.0.1]}},
		{kind: Acl, id: blog, app: /blog, hosts: [b.test], groups: [other], policy: {allowSources: [10.0.0.1]}}]`),
	}}, func(record.Name, *registryv1.Record) {})
	units, findings := records.units(records.Group("own"))
	if ids := slices.Sorted(maps.Keys(units)); !slices.Equal(ids, []string{"/blog"}) {
		t.Errorf("the template sees %v", ids)
	}
	if len(findings) != 1 || findings[0].GetRecord() != "acls/admin" {
		t.Errorf("the findings are %v", findings)
	}
}
