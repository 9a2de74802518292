package renderer_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/marathontest"
	"github.com/rattan-dev/rattan/internal/registrytest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

const (
	goldenFiles     = "../../e2e/testdata/bamboo/"
	exampleTemplate = "../../examples/haproxy.tmpl"
)

func startVhost(t *testing.T) (*templatePlane, *replica) {
	p := startTemplatePlane(t, nil, marathontest.Apps14)
	p.Put(groupWith(readFile(t, goldenFiles+"vhost.tmpl")),
		`{kind: Acl, id: web, app: /shop/web, expression: "hdr(host) -i shop.example.com www.example.com", bamboo: {config: {balance: leastconn}}}`,
		`{kind: Acl, id: v2, app: /api-v2, expression: "path_reg ^/v2/[^<>&]+$"}`,
		`{kind: Acl, id: db, app: /db, hosts: [db.example.com]}`)
	return p, p.startRenderer()
}

func TestTemplateRendersWhatBambooDidAndItsRulesAreListed(t *testing.T) {
	_, r := startVhost(t)
	if got, want := r.config(), readFile(t, goldenFiles+"vhost.out"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	got := r.routes(&rendererv1.ListRoutesRequest{PageSize: 2})
	want := []string{
		"edge hdr(host) -i <no value>.example.com -> pool::api /api ORIGIN_TEMPLATE 15 10",
		"edge path_reg ^/v2/[^<>&]+$ -> pool::api-v2 /api-v2 ORIGIN_CUSTOM v2 13 12",
		"edge hdr(host) -i db.example.com -> pool::db /db ORIGIN_CUSTOM db 13 14",
		"edge hdr(host) -i own.example.com -> pool::net::own-ip /net/own-ip ORIGIN_TEMPLATE 15 16",
	}
	if len(got) != 7 || !slices.Equal(got[:4], want) {
		t.Errorf("the routes are:\n%s", strings.Join(got, "\n"))
	}
}

func TestBambooFault7AMissingSubdomainIsNeverSilent(t *testing.T) {
	p, r := startVhost(t)
	r.config()
	found(t, p.appFindings("/api"), finding.TemplateNoValue, 15, "{{$a.Env.SUBDOMAIN}}")
	if findings := p.appFindings("/paused"); len(findings) > 0 {
		t.Errorf("an app with a subdomain has %v", findings)
	}
	p.Put(groupWith(readFile(t, exampleTemplate) + "{{range .Apps}}# {{.Env.NOPE}}\n{{end}}"))
	lacks(t, r.config(), "<no value>.example.com")
	if findings := p.appFindings("/api"); len(findings) > 0 {
		t.Errorf("a comment has caused %v", findings)
	}
}

func TestBambooFault4ASecretReferenceFreezesNothing(t *testing.T) {
	p := startTemplatePlane(t, passAll, marathontest.Apps15)
	p.Put(groupWith("{{range .Apps}}{{.Id}} {{.Env}} {{len .Tasks}}\n{{end}}"))
	contains(t, p.startRenderer().config(), "/billing map[SUBDOMAIN:billing] 1\n", "/api map[SUBDOMAIN:api] 4\n")
}

func TestBambooFault8Marathon15IsReadRight(t *testing.T) {
	p := startTemplatePlane(t, passAll, marathontest.Apps15)
	p.Put(groupWith(`{{range .Apps}}{{.Id}} {{.ServicePort}} {{.ServicePorts}} {{.HealthCheckProtocol}}:{{.HealthCheckPath}} {{.HealthChecks}} {{.ReadinessCheckPath}} {{.IpAddress}}
{{range .Tasks}}{{.}}
{{end}}{{end}}`))
	contains(t, p.startRenderer().config(),
		"/shop/web 21501 [21501] HTTP:/healthz [{MESOS_HTTP /healthz 0}]  {{[]}}\n"+
			"{shop_web.a-ok 127.0.1.1 21601 [21601] true TASK_RUNNING true}\n"+
			"{shop_web.b-unhealthy 127.0.1.2 21602 [21602] false TASK_RUNNING true}\n"+
			"{shop_web.c-staging 127.0.1.3 21603 [21603] false TASK_STAGING false}\n"+
			"{shop_web.d-killing 127.0.1.4 21604 [21604] true TASK_KILLING false}\n"+
			"{shop_web.e-unreachable 127.0.1.5 21605 [21605] true TASK_UNREACHABLE false}\n"+
			"{shop_web.f-unchecked 127.0.1.6 21606 [21606] false TASK_RUNNING true}\n",
		"/api 21502 [21502] : [] /ready {{[]}}\n"+
			"{api.a-old 127.0.1.1 21611 [21611] true TASK_RUNNING true}\n"+
			"{api.b-ready 127.0.1.2 21612 [21612] true TASK_RUNNING true}\n"+
			"{api.c-notready 127.0.1.3 21613 [21613] true TASK_RUNNING false}\n"+
			"{api.d-juststarted 127.0.1.4 21614 [21614] true TASK_RUNNING false}\n",
		"/net/own-ip 21503 [21503] : []  {{[{21880 p0 tcp}]}}\n{net_own-ip.t1 127.0.9.8 21880 [21880] true TASK_RUNNING true}\n",
		"/net/mixed 21504 [21504 21505] : []  {{[{21880 p0 tcp}]}}\n{net_mixed.t1 127.0.9.9 21880 [21880 21881] true TASK_RUNNING true}\n")
}

func TestEachServicePortHasAPortOfEachTask(t *testing.T) {
	p := startTemplatePlane(t, passAll, marathontest.Apps15)
	p.Put(groupWith(`{{range $app := .Apps}}{{range $i, $port := .ServicePorts}}{{range $app.Tasks}}{{$port}} {{.Host}}:{{index .Ports $i}}
{{end}}{{end}}{{end}}`))
	contains(t, p.startRenderer().config(), "21501 127.0.1.1:21601\n", "21503 127.0.9.8:21880\n", "21504 127.0.9.9:21880\n21505 127.0.9.9:21881\n")
}

func TestRecordsOfTheAPIHaveBamboosShape(t *testing.T) {
	p := startTemplatePlane(t, passAll, "")
	p.Put(groupWith(`{{range .Apps}}{{.}}{{end}} {{range .Services}}{{.Id}} {{.Acl}};{{end}}`, `apps: {idPrefixes: [/a]}, defaultAcl: {hosts: ["{{.Name}}.test"]}`),
		`{kind: App, id: /a/b, ports: [{name: web, servicePort: 7}, {name: admin}], healthCheck: {path: /up, port: admin}}`, `{kind: App, id: /other}`,
		`{kind: Task, id: t1, app: /a/b, host: 127.0.0.1, ports: [1, 2]}`, `{kind: Task, id: t2, app: /a/b, host: 127.0.0.1, ports: [3, 4], weight: 0}`,
		`{kind: Task, id: t3, app: /a/b, host: 127.0.0.1, ports: [5, 6], state: unhealthy}`, `{kind: Task, id: t4, app: /a/b, host: 127.0.0.1}`)
	r := p.startRenderer()
	contains(t, r.config(), "{/a/b b-a ::a::b /up HTTP [{HTTP /up 1}]  [{t1 127.0.0.1 1 [1 2] true TASK_RUNNING true} {t2 127.0.0.1 3 [3 4] true TASK_RUNNING false} "+
		"{t3 127.0.0.1 5 [5 6] false TASK_RUNNING true}] 7 [7 0] map[] map[] [ a b] {{[]}}} /a/b hdr(host) -i b.test;")

	p.Put(`{kind: Task, id: t1, app: /a/b, host: 127.0.0.1, ports: [1, 2], drain: true}`)
	contains(t, r.config(), "{t1 127.0.0.1 1 [1 2] true TASK_RUNNING false}")

	p.Put(`{kind: Acl, id: admin, app: /a/b, port: admin, hosts: [admin.test]}`)
	lacks(t, r.config(), "admin.test")
	found(t, p.Acl("admin").GetStatus().GetFindings(), finding.TemplateAclUnused, 0, "first port")
}

func TestOnlyAgentsSeeCredentials(t *testing.T) {
	const password = "hunter2-swordfish"
	template := strings.Replace(byName, "{{ .Env.SUB }}.test", `{{ .Env.SUB }}.test {{ .Env.PASSWORD }} {{ ToUpper .Env.PASSWORD | printf "%.7s" }} {{ ToInt .Env.PW }}`, 1)
	p := startTemplatePlane(t, nil, "")
	p.Put(groupWith(template), appWith("shop", "PASSWORD: "+password, `PW: "424242"`))
	r := p.startRenderer()
	agent := r.subscribe("a", nil)
	agent.take()
	contains(t, agent.sections.Files()["haproxy.cfg"], "shop.test "+password+" HUNTER2 424242\n")
	contains(t, r.config(), "shop.test ******** ******** ********\n")

	agent.answer("cannot use '" + password + "'")
	rejection := r.awaitAgent("a", rendererv1.Agent_STATE_REJECTED).GetMessage()
	previewed, _ := r.preview(template)
	replies := []string{r.config(), rejection, previewed, fmt.Sprint(r.routes(&rendererv1.ListRoutesRequest{}))}
	for _, broken := range []string{"{{range .Apps}}{{range .Env.PASSWORD}}{{end}}{{end}}", "{{range .Apps}}{{ToUpper .Env.PASSWORD}}\n{{end}}"} {
		p.Put(groupWith(broken))
		replies = append(replies, r.config(), fmt.Sprint(p.groupFindings()))
		contains(t, replies[len(replies)-1], "********")
	}
	for _, envelope := range registrytest.Must(registrytest.Must(p.Watch(t.Context(), &registryv1.WatchRequest{}))(t).Recv())(t).GetRecords() {
		if replies = append(replies, envelope.String()); len(envelope.GetHold().GetKept()) > 0 {
			t.Errorf("Watch has sent what %s keeps", envelope.GetHold().GetId())
		}
	}
	lacks(t, strings.ToLower(strings.Join(replies, "\n")), "hunter2", "swordfish", "424242")
}

func TestASlowTemplateDelaysNoOtherGroupAndItsChangesAreMerged(t *testing.T) {
	release := make(chan struct{})
	p := startTemplatePlane(t, func(ctx context.Context, text string) error {
		if strings.Contains(text, "shop-1") {
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return nil
	}, "")
	p.Put(groupWith(byName), strings.Replace(defaultGroup, "id: default", "id: plain", 1), appWith("shop"))
	r := p.startRenderer()
	agent := r.subscribe("a", nil)
	agent.take()
	p.Put(taskOf("shop", 1))
	registrytest.Eventually(t, "the second check", func() bool { return p.checks.Load() == 2 })
	for port := 2; port <= 20; port++ {
		p.Put(taskOf("shop", port))
		contains(t, r.files("plain")["haproxy.cfg"], fmt.Sprint("server shop-", port))
	}
	wait := &rendererv1.WaitForAgentsRequest{Revision: p.Revision(), Timeout: durationpb.New(50 * time.Millisecond)}
	if registrytest.Must(r.WaitForAgents(t.Context(), wait))(t).GetComplete() {
		t.Error("a revision that the template has not rendered counts as live")
	}
	close(release)
	contains(t, r.config(), "server shop-20 ")
	if checks := p.checks.Load(); checks > 5 {
		t.Errorf("20 changes took %d checks", checks)
	}
}

func TestGroupTakesUpAndGivesUpATemplate(t *testing.T) {
	p := startTemplatePlane(t, nil, "")
	p.Put(defaultGroup, appWith("shop"), appWith("blog"), `{kind: Acl, id: beta, app: /blog, hosts: [a.test], paths: [/x], expression: "hdr(x-beta) -m found"}`)
	r := p.startRenderer()
	plain := r.files("default")
	want := []string{
		"listener:http a.test/x hdr(x-beta) -m found -> app:blog /blog ORIGIN_CUSTOM beta 0 0",
		"listener:http shop.test -> app:shop /shop ORIGIN_DEFAULT _default/default/shop 0 0",
	}
	if got := r.routes(&rendererv1.ListRoutesRequest{PageSize: 1}); !slices.Equal(got, want) {
		t.Errorf("the routes are %q", got)
	}
	if got := r.routes(&rendererv1.ListRoutesRequest{App: "shop", Group: "default"}); !slices.Equal(got, want[1:]) {
		t.Errorf("the routes of one app are %q", got)
	}
	p.Put(groupWith("nonsense\n"))
	if r.files("default")[""] != plain[""] {
		t.Error("a template that fails has changed the files")
	}
	p.Put(groupWith(byName + "# {{ (index .Apps 0).Env.NOPE }}\n"))
	if files := r.files("default"); len(files) != 2 || !strings.Contains(files["haproxy.cfg"], "frontend edge") {
		t.Errorf("the files are %q", files)
	}
	p.Put(groupWith("nonsense\n"))
	r.config()
	p.Put(defaultGroup)
	if r.files("default")[""] != plain[""] {
		t.Errorf("the files are not as before: %q", r.files("default"))
	}
	registrytest.Eventually(t, "the holds to go", func() bool { return p.Store().GetRecords()["holds"] == 0 })
}

func TestPreviewChangesNothing(t *testing.T) {
	p := startTemplatePlane(t, nil, "")
	p.Put(defaultGroup, appWith("shop"), appWith("blog"), appWith("bad", "BALANCE: sideways"))
	r, revision := p.startRenderer(), p.Revision()
	text, findings := r.preview(byName)
	contains(t, text, "backend b::shop", "backend b::blog")
	found(t, findings, finding.TemplateAppHeld, 14, "/bad", "left out")
	if text, findings = r.preview("\n{{ nope }}"); text != "" || p.Revision() != revision {
		t.Errorf("the text is %q, and the store has moved by %d", text, p.Revision()-revision)
	}
	found(t, findings, finding.TemplateInvalid, 2, `"nope" not defined`)
}
