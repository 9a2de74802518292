package labels_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/labels"
)

// FuzzTags takes one tag to a line. Whatever they are, only what proxies can carry out is derived.
func FuzzTags(f *testing.F) {
	f.Add("rattan.host=a.test\nrattan.path=/a\nrattan.strip\nrattan.tcp=7000\nrattan.allow=10.1.1.1/8")
	f.Add("urlprefix-a.test:443/a strip=/a prepend=/b host=c weight=0.5\nurlprefix-:7000 proto=tcp")
	f.Add("HAPROXY_0_VHOST=a.test\nHAPROXY_0_PORT=7000\nHAPROXY_0_AUTH=a:b:c\nHAPROXY_0_HTTP_BACKEND_PROXYPASS_PATH=/a\nHAPROXY_1_MODE=tcp")
	group := &registryv1.ProxyGroup{Id: "default", Listeners: []*registryv1.Listener{{Name: "https", Bind: ":443", Tls: true}}}
	f.Fuzz(func(t *testing.T, text string) {
		tags := strings.Split(strings.ToValidUTF8(text, "?"), "\n")
		var routes []labels.TagRoute
		for _, claim := range labels.Claims(tags) {
			routes = append(routes, claim.Route)
		}
		app := &registryv1.App{Id: "/app"}
		app.Labels, _ = labels.FromTags(tags, routes)
		plan := labels.Read(app, slices.Values([]*registryv1.ProxyGroup{group}))
		if plan.Configure(); plan.Placed() != nil {
			t.Errorf("the TCP ports of %v are not settled", app)
		}
		acls, _ := plan.Acls(group)
		for _, acl := range acls {
			badHost := slices.ContainsFunc(acl.GetHosts(), func(host string) bool { return routing.CheckHost(host) != nil })
			badPath := slices.ContainsFunc(acl.GetPaths(), func(path string) bool { return routing.CheckPath(path) != nil })
			if badHost || badPath || len(acl.GetHosts())+len(acl.GetPaths()) == 0 || len(routing.CheckPolicy(acl)) > 0 {
				t.Errorf("%v is not valid", acl)
			}
			if routing.Private(acl.GetPolicy()) && plan.AllowsDefault(group) {
				t.Errorf("the default ACL gets around %v", acl)
			}
		}
	})
}
