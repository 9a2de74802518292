package registry_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/marathontest"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	"github.com/rattan-dev/rattan/services/registry"
)

const (
	labelHash   = "$1$saltsalt$qjXMvbEw8oaL.CzflDtaK/"
	labelGroups = `{kind: ProxyGroup, id: default, defaultAcl: {hosts: ["{{.Name}}.default.test"]},
  listeners: [{name: http, bind: "127.0.0.1:8080"}, {name: https, bind: "127.0.0.1:8443", tls: true}]}
---
{kind: ProxyGroup, id: internal, listeners: [{name: http, bind: "127.0.0.1:8081"}], apps: {idPrefixes: [/inner]}}`
)

// labelledApp has two ports, whose service ports start at a number. Labels are lines of "NAME=VALUE",
// in which "0_" is short for "HAPROXY_0_" and so on, and "\n" is a line break.
func labelledApp(id string, servicePort int, lines string) string {
	labels := map[string]string{}
	for line := range strings.Lines(lines) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if name[0] <= '9' {
			name = "HAPROXY_" + name
		}
		labels[name] = strings.ReplaceAll(value, `\n`, "\n")
	}
	text, _ := json.Marshal(labels)
	return fmt.Sprintf(`{"id": %q, "portDefinitions": [{"port": %d}, {"port": %d, "name": "admin"}], "labels": %s, "tasks": []}`, id, servicePort, servicePort+1, text)
}

// exposure describes an app's ACLs, its TCP ports and its settings.
func (f *fixture) exposure(id string) (lines []string) {
	app := f.App(id)
	for _, aclID := range app.GetStatus().GetAcls() {
		acl := f.Acl(aclID)
		if acl.GetOrigin() == registryv1.Acl_ORIGIN_DEFAULT {
			lines = append(lines, "default")
			continue
		}
		words := slices.Concat(acl.GetGroups(), acl.GetHosts(), acl.GetPaths(), routing.PolicyNames(acl.GetPolicy()), acl.GetPolicy().GetAllowSources())
		if acl.GetPort() != "" {
			words = append(words, "port", acl.GetPort())
		}
		if acl.GetGroups()[0] == "default" && len(acl.GetListeners()) == 1 {
			words = append(words, "on", acl.GetListeners()[0])
		}
		lines = append(lines, strings.Join(words, " "))
	}
	for i, port := range app.GetPorts() {
		if tcp := port.GetTcp(); tcp != nil {
			lines = append(lines, strings.Join(strings.Fields(fmt.Sprint("tcp ", i, " ", tcp.GetAddress(), " ", tcp.GetPort(), tcp.GetGroups(), tcp.GetAllowSources())), " "))
		}
		if port.GetTls() != nil {
			lines = append(lines, fmt.Sprint("tls ", port.GetTls().GetServerName(), " ", port.GetProtocol()))
		}
	}
	if app.GetBalance() != 0 || app.GetSticky() != nil {
		lines = append(lines, fmt.Sprint(app.GetBalance(), " sticky ", app.GetSticky() != nil))
	}
	slices.Sort(lines)
	return lines
}

func TestWhatLabelsExpose(t *testing.T) {
	t.Parallel()
	const withheld, unsupported, invalid = finding.LabelAppWithheld, finding.LabelUnsupported, finding.LabelInvalid
	const vhost = "HAPROXY_GROUP=external\n0_VHOST=@\n"
	// "@" is a host of the case's own.
	cases := []struct {
		id, labels, want string
		code             finding.Code
	}{
		{labels: "other=x", want: "default"},
		{labels: "0_VHOST=@,B.@\n0_PATH=/a /b\n1_VHOST=admin.@", want: "default admin.@ port 1; default @ b.@ /a /b"},
		{labels: vhost, want: "default @; tcp 1 0 [default] []"},
		{labels: "HAPROXY_GROUP=internal\n0_VHOST=@", code: finding.LabelGroupMissing},
		{labels: "HAPROXY_GROUP=internal", code: finding.LabelGroupMissing},
		{id: "/inner/both", labels: "HAPROXY_GROUP=internal\n0_GROUP=external\n0_VHOST=@\n1_VHOST=admin.@", want: "default @; internal admin.@ port 1"},
		{labels: "0_PORT=7001\n0_BIND_ADDR=127.0.0.2\n0_BACKEND_NETWORK_ALLOWED_ACL=10.1.2.3/8 ::1", want: "tcp 0 127.0.0.2 7001 [default] [10.0.0.0/8 ::1]"},
		{labels: "0_VHOST=@\n0_MODE=TCP", want: "default @; tcp 0 0 [default] []"},
		{labels: "0_PORT=7002\n1_PORT=7002", want: "default; tcp 0 7002 [default] []", code: invalid},
		{labels: "0_VHOST=@\n0_BALANCE=leastconn\n0_STICKY=True", want: "BALANCE_LEASTCONN sticky true; default @"},
		{labels: "0_VHOST=@\n0_REDIRECT_TO_HTTPS=true\n0_USE_HSTS=true\n0_PATH=/a\n0_HTTP_BACKEND_PROXYPASS_PATH=/a/\n0_HTTP_BACKEND_REVPROXY_PATH=/a", want: "default @ /a https rewrite hsts"},
		{labels: "0_VHOST=@\n0_AUTH=Staff:ann:" + labelHash + "\n0_BACKEND_NETWORK_ALLOWED_ACL=10.0.0.0/8", want: "default @ sources auth 10.0.0.0/8"},
		{labels: "0_VHOST=@\n0_PORT=7003\n0_AUTH=Staff:ann:" + labelHash, want: "default @ auth", code: unsupported},
		{labels: vhost + "0_ENABLED=false\n1_ENABLED=no"},
		{labels: "0_VHOST=bad host!", code: invalid},
		{labels: "0_VHOST=@\n0_BALANCE=hdr(x)", want: "default @", code: unsupported},
		{labels: "0_VHOST=@\n0_BACKEND_WEIGHT=2", want: "default @", code: unsupported},
		{labels: "0_VHOST=@\n0_PATH=-i /a", want: "default @ /a", code: unsupported},
		{labels: "0_VHOST=@\n0_PORT=7004\n0_SSL_CERT=/etc/a.pem", want: "default @", code: unsupported},
		{labels: "0_VHOST=@\nHAPROXY_DEPLOYMENT_GROUP=a\nHAPROXY_DEPLOYMENT_COLOUR=blue", want: "default @", code: unsupported},
		{labels: "0_VHOST=@\n" + `0_BACKEND_HTTP_OPTIONS=  option forwardfor\n  timeout server 5s\n`, want: "default @", code: unsupported},
		{labels: vhost + `0_BACKEND_HTTP_OPTIONS=option forwardfor\n http-request deny if { path /a }`, code: withheld},
		{labels: vhost + "0_HTTP_FRONTEND_ACL=use_backend {backend}", code: withheld},
		{labels: vhost + "0_USERLIST_HEAD=userlist a user ann password " + labelHash, code: withheld},
		{labels: vhost + "0_BIND_OPTIONS=ca-file a.pem verify required", code: withheld},
		{labels: vhost + "0_AUTH=Staff:ann:$apr1$saltsalt$abcdefgh", code: withheld},
		{labels: vhost + "0_AUTH=ann", code: withheld},
		{labels: vhost + "0_BACKEND_NETWORK_ALLOWED_ACL=-f /etc/ranges", code: withheld},
		{labels: vhost + "0_BACKEND_NETWORK_ALLOWED_ACL=", code: withheld},
		{labels: vhost + "7_AUTH=Staff:ann:" + labelHash, code: withheld},
		{labels: vhost + "haproxy_0_auth=Staff:ann:" + labelHash, code: withheld},
		{labels: "HAPROXY_GROUP=external\n0_AUTH=Staff:ann:" + labelHash, code: withheld},
		{labels: vhost + "1_VHOST=@\n1_AUTH=Staff:ann:" + labelHash, code: withheld},

		{labels: "rattan.host=@\nRattan.Path=/a,/b\nrattan.port=admin\nrattan.strip=\nrattan.listener=https", want: "default @ /a /b rewrite port 1 on https"},
		{labels: "rattan.tcp=7005\nrattan.allow=10.0.0.0/8", want: "tcp 0 7005 [default] [10.0.0.0/8]"},
		{id: "/inner/own", labels: "rattan.host=@\nrattan.group=internal", want: "internal @"},
		{labels: "rattan.enable=false"},
		{labels: "rattan.host=\nrattan.path=/a", code: invalid},
		{labels: "rattan.host=@\nrattan.colour=red", want: "default @", code: unsupported},
		{labels: "rattan.host=@\nrattan.alow=10.0.0.0/8", code: withheld},
		{labels: "rattan.allow=10.0.0.0/8", code: withheld},
		{labels: "urlprefix-@/=\nrattan.allow=10.0.0.0/8", code: withheld},

		{labels: "urlprefix-@/a=strip=/a prepend=/b host=inner.test\nurlprefix-@/b=allow=ip:10.0.0.0/8,ip:::1", want: "default @ /a rewrite headers; default @ /b sources 10.0.0.0/8 ::1"},
		{labels: "urlprefix-@:80/=redirect=301,https://@$path\nurlprefix-@:443/=", want: "default @ https"},
		{labels: "urlprefix-@:443/=proto=grpcs", want: "default @ on https; tls @ PROTOCOL_GRPC"},
		{labels: "urlprefix-:7006=proto=tcp", want: "tcp 0 7006 [default] []"},
		{labels: "urlprefix-@/a=strip=/other", want: "default @ /a", code: invalid},
		{labels: "urlprefix-@/=proto=tcp+sni", code: invalid},
		{labels: "urlprefix-@/=\nurlprefix-@/admin=auth=staff", code: withheld},
		{labels: "urlprefix-@/=\nurlprefix-@/admin*=allow=ip:10.0.0.0/8", code: withheld},
		{labels: "urlprefix-@/=deny=ip:10.0.0.0/8", code: withheld},
	}
	marathon := marathontest.Start(t)
	for i := range cases {
		c, host := &cases[i], fmt.Sprint("h", i, ".test")
		if c.labels, c.want = strings.ReplaceAll(c.labels, "@", host), strings.ReplaceAll(c.want, "@", host); c.id == "" {
			c.id = fmt.Sprint("/app", i)
		}
		marathon.SetApp(labelledApp(c.id, 10000+2*i, c.labels))
	}
	f := startWith(t, registry.Config{Marathon: &registry.MarathonConfig{Endpoints: []string{marathon.URL}}})
	f.awaitSource(registryv1.Source_STATE_CURRENT, int32(len(cases)), 0)
	f.Put(labelGroups)
	var everything []*registryv1.Record
	for _, c := range cases {
		equal(t, "what is exposed by\n"+c.labels, strings.Join(f.exposure(c.id), "; "), c.want)
		codes := slices.DeleteFunc(f.appCodes(c.id), func(code string) bool { return !strings.HasPrefix(code, "LABEL_") })
		equal(t, "the findings of\n"+c.labels, strings.Join(codes, " "), string(c.code))
		everything = append(everything, record.Wrap(f.App(c.id)))
	}
	for _, id := range f.aclIDs() {
		everything = append(everything, record.Wrap(f.Acl(id)))
	}
	if shown := fmt.Sprint(everything); strings.Contains(shown, "saltsalt") {
		t.Errorf("a hash is shown in %s", shown)
	}

	// Neither writing it all back nor reading it all again changes anything.
	revision := f.Revision()
	registrytest.Must(f.Apply(t.Context(), &registryv1.ApplyRequest{Records: everything}))(t)
	f.restart()
	f.awaitSource(registryv1.Source_STATE_CURRENT, int32(len(cases)), 0)
	equal(t, "revision", f.Revision(), revision)

	f.Put(`{kind: ProxyGroup, id: external, listeners: [{name: http, bind: "127.0.0.1:8082"}]}`)
	equal(t, "with a group of that name", f.exposure("/app2"), []string{"external h2.test", "tcp 1 0 [external] []"})
	f.Remove("groups/external")
	equal(t, "without it again", f.exposure("/app2"), []string{"default h2.test", "tcp 1 0 [default] []"})
}

func TestLabelAclsComeAndGoWithTheirCause(t *testing.T) {
	t.Parallel()
	f := start(t, defaultGroup, shop)
	f.Put(`{kind: App, id: /a-rival, labels: {rattan.host: shop.example.com}}`)
	const labelled = "_label/default/shop/_0"
	revision := f.Revision()
	f.Put(`{kind: App, id: /shop, labels: {HAPROXY_0_VHOST: shop.example.com, HAPROXY_0_BACKEND_NETWORK_ALLOWED_ACL: 10.0.0.0/8, HAPROXY_0_BALANCE: source}}`)
	equal(t, "ACLs", f.aclIDs(), []string{"_label/default/a-rival/_rattan", labelled})
	acl := f.Acl(labelled)
	equal(t, "origin", acl.GetOrigin(), registryv1.Acl_ORIGIN_LABEL)
	equal(t, "revision", acl.GetRevision(), revision+1)
	equal(t, "routes lost on the way from the default ACL", len(acl.GetYieldedRoutes()), 0)
	equal(t, "findings of a setting on the API's app", f.appCodes("/shop"), []string{string(finding.LabelUnsupported)})
	equal(t, "the rival's", f.appCodes("/a-rival"), []string{string(finding.RouteYielded)})

	f.Put(`{kind: Acl, id: custom, app: /shop, hosts: [other.example.com]}`)
	equal(t, "ACLs beside a custom one", f.aclIDs(), []string{"_label/default/a-rival/_rattan", "custom"})
	equal(t, "findings", f.appCodes("/shop"), []string{string(finding.LabelUnsupported), string(finding.LabelReplaced)})
	equal(t, "the custom ACL's", f.Acl("custom").GetStatus().GetFindings()[0].GetCode(), string(finding.LabelReplaced))
	equal(t, "the rival's", f.appCodes("/a-rival"), nil)

	f.Remove("acls/custom", "apps/a-rival")
	equal(t, "findings of the ACL that is back", f.Acl(labelled).GetStatus().GetFindings(), nil)
	f.Remove("groups/default")
	equal(t, "ACLs without a group", f.aclIDs(), nil)
}

func TestATCPPortCannotGetAroundALabel(t *testing.T) {
	t.Parallel()
	f := start(t, defaultGroup)
	app := func(labels string) string {
		return `{kind: App, id: /db, env: {BAMBOO_TCP_PORT: "7000", SUBDOMAIN: db}, labels: {` + labels + `}}`
	}
	for _, labels := range []string{"rattan.enable: 'false'", "HAPROXY_GROUP: internal", "HAPROXY_0_AUTH: x", "rattan.host: db.test, rattan.allow: 10.0.0.1"} {
		f.Put(app(labels))
		equal(t, "closed ports under "+labels, len(f.App("/db").GetYieldedPorts()), 1)
		equal(t, "a finding says so", slices.Contains(f.appCodes("/db"), string(finding.LabelPortClosed)), true)
		f.Put(app("rattan.host: db.test"))
		equal(t, "closed ports after", f.App("/db").GetYieldedPorts(), nil)
	}
}
