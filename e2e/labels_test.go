package e2e_test

import (
	"encoding/base64"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/e2e/harness"
)

func TestMarathonLBsLabelsRouteAndProtect(t *testing.T) {
	t.Parallel()
	const hash = "$1$saltsalt$qjXMvbEw8oaL.CzflDtaK/" // of "password"
	var apps []string
	for i, app := range [][3]string{
		{"web", `"HAPROXY_0_VHOST": "web.test,www.web.test"`},
		{"admin", `"HAPROXY_0_VHOST": "web.test", "HAPROXY_0_PATH": "/admin", "HAPROXY_0_AUTH": "Staff:ann:` + hash + `"`},
		{"office", `"HAPROXY_0_VHOST": "office.test", "HAPROXY_0_BACKEND_NETWORK_ALLOWED_ACL": "192.0.2.0/24"`, `, "BAMBOO_TCP_PORT": "19002"`},
		{"moved", `"HAPROXY_0_VHOST": "moved.test", "HAPROXY_0_REDIRECT_TO_HTTPS": "true"`},
		{"database", `"HAPROXY_0_MODE": "tcp", "HAPROXY_0_BALANCE": "leastconn"`},
		{"raw", `"HAPROXY_0_BACKEND_HTTP_OPTIONS": "http-request deny unless { src 192.0.2.1 }"`},
		{"legacy", `"HAPROXY_0_HTTP_FRONTEND_ACL": "use_backend {backend} if from_office"`, `, "BAMBOO_TCP_PORT": "19016"`},
	} {
		apps = append(apps, fmt.Sprintf(`{"id": "/%s", "portDefinitions": [{"port": %d}], "env": {"SUBDOMAIN": %[1]q %[3]s},
			"labels": {"HAPROXY_GROUP": "external", %s}, "tasks": [{"id": "%[1]s.1", "host": "127.0.0.1", "ports": [%[5]d], "state": "TASK_RUNNING"}]}`,
			app[0], 19000+i, app[2], app[1], harness.StartOrigin(t, app[0])))
	}
	c, marathon := followMarathon(t, harness.Options{Binary: binary}, `{"apps": [`+strings.Join(apps, ",")+`]}`)
	login := func(password string) string {
		return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("ann:"+password))
	}
	for _, request := range [][]string{
		{"web", "www.web.test", "/"}, {"404", "web.example.com", "/"},
		{"401", "web.test", "/admin/x"}, {"401", "web.test", "/admin", login("wrong")}, {"admin", "web.test", "/admin", login("password")},
		{"403", "office.test", "/"}, {"404", "raw.example.com", "/"}, {"404", "legacy.example.com", "/"},
	} {
		harness.Check(t, c.Answers(request[0], request[1], request[2], request[3:]...))
	}
	browser := harness.Browser{Proxy: c.Proxy}
	defer browser.Close()
	if answer, err := browser.Get("moved.test", "/"); err != nil || !strings.HasPrefix(answer, "30") {
		t.Errorf("a request that is to be redirected got %q, %v", answer, err)
	}

	service := harness.Browser{Proxy: c.IP + ":19004"}
	defer service.Close()
	if answer, err := service.Get("any", "/"); err != nil || answer != "database" {
		t.Errorf("the service port answers %q, %v", answer, err)
	}
	for _, port := range []string{"19001", "19002", "19005", "19006", "19016"} {
		if conn, err := net.Dial("tcp", c.IP+":"+port); err == nil {
			conn.Close()
			t.Errorf("the port %s is open", port)
		}
	}
	contains(t, c.CLI("", "get", "app", "/legacy"), "LABEL_APP_WITHHELD", "LABEL_PORT_CLOSED")
	for _, command := range []string{"get all -o yaml", "render group default", "history -o json", "status"} {
		if output := c.CLI("", strings.Fields(command)...); strings.Contains(output, "saltsalt") {
			t.Errorf("rattan %s shows a hash:\n%s", command, output)
		}
	}

	worker := c.HAProxy.Worker()
	marathon.SetApp(strings.Replace(apps[0], "www.web.test", "new.test", 1))
	awaitAnswers(t, c, "new.test", "/", "web")
	awaitAnswers(t, c, "www.web.test", "/", "404")
	if c.HAProxy.Worker() != worker {
		t.Error("HAProxy was reloaded")
	}
}
