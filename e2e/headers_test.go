package e2e_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/e2e/harness"
)

// echoAuthorization returns the port of a task that answers with the header that it was sent.
func echoAuthorization(t *testing.T) string {
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Header.Get("Authorization")) }))
	t.Cleanup(origin.Close)
	address, err := url.Parse(origin.URL)
	harness.Check(t, err)
	return address.Port()
}

func TestACredentialInAHeaderReachesTasksAndNoReplyOrLog(t *testing.T) {
	inBothShapes(t, func(t *testing.T, options harness.Options) {
		port := echoAuthorization(t)
		options.Env = append(options.Env, "RATTAN_LOG_LEVEL=debug")
		c := harness.StartCluster(t, options)
		policy := func(value string) string {
			return fmt.Sprintf("policy: {requestHeaders: {set: {Authorization: %q}}}", value)
		}
		acl := func(host, value string) string {
			return fmt.Sprintf("{kind: Acl, id: api, app: /api, hosts: [%s], %s}", host, policy(value))
		}
		c.Apply(fmt.Sprintf(`{kind: ProxyGroup, id: default, listeners: [{name: http, bind: %q}], defaultAcl: {hosts: ["{{.Env.SUB}}.test"], %s}}`, c.Proxy, policy("hunter2-default")),
			"{kind: App, id: /web, env: {SUB: web}}", "{kind: Task, id: web, app: /web, host: 127.0.0.1, ports: ["+port+"]}",
			"{kind: App, id: /api}", "{kind: Task, id: api, app: /api, host: 127.0.0.1, ports: ["+port+"]}", acl("api.test", "Bearer hunter2-old"))
		harness.Check(t, c.Answers("hunter2-default", "web.test", "/"))
		harness.Check(t, c.Answers("Bearer hunter2-old", "api.test", "/"))

		worker := c.HAProxy.Worker()
		contains(t, c.CLI(acl("api.test", "Bearer hunter2-new"), "apply", "-f", "-", "--dry-run"), "acls/api updated")
		c.Apply(acl("api.test", "Bearer hunter2-new"))
		harness.Check(t, c.Answers("Bearer hunter2-new", "api.test", "/"))

		c.CLI(c.CLI("", "get", "all", "-o", "yaml"), "apply", "-f", "-")
		contains(t, c.CLI("", "status"), "revision 2:")
		c.Apply(acl("moved.test", "********"))
		harness.Check(t, c.Answers("Bearer hunter2-new", "moved.test", "/"))

		shown := map[string]string{}
		for command, want := range map[string]string{
			"get acls -o yaml": "********", "get groups -o json": "********", "history 1": "********", "history 2": "differs in a masked value",
			"rollback 1 --dry-run -o json": "********", "render group default -o json": "&authorization=********&", "status -o json": "POLICY_DOUBTFUL",
			"explain http://moved.test/": "authorization: ********", "explain http://web.test/ -o json": "authorization: ********",
		} {
			shown[command] = c.CLI("", strings.Fields(command)...)
			contains(t, shown[command], want)
		}
		c.CLI("", "rollback", "1", "--wait")
		harness.Check(t, c.Answers("Bearer hunter2-old", "api.test", "/"))
		if c.HAProxy.Worker() != worker {
			t.Error("HAProxy was reloaded")
		}

		shown["the agent's log"] = c.Agent.Output()
		for i, server := range c.Servers {
			shown[fmt.Sprint("the log of server ", i)] = server.Output()
		}
		for where, text := range shown {
			if strings.Contains(text, "hunter2") {
				t.Errorf("%s shows a credential:\n%s", where, text)
			}
		}
	})
}

func TestAHeldRuleGoesOnSettingItsHeaders(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.Options{Binary: binary, Split: true})
	group := func(policy string) string {
		return fmt.Sprintf(`{kind: ProxyGroup, id: default, listeners: [{name: http, bind: %q}], defaultAcl: {expression: "src {{.Env.NET}}", policy: {%s}}}`, c.Proxy, policy)
	}
	apply := func(want string, manifests ...string) {
		t.Helper()
		c.CLI(strings.Join(manifests, "\n---\n"), "apply", "-f", "-")
		harness.Eventually(t, func() error {
			if !strings.Contains(c.CLI("", "get", "app", "/web", "-o", "json"), "SECTION_HELD") {
				return errors.New("the rule is not held")
			}
			return nil
		})
		c.AwaitLive()
		harness.Eventually(t, func() error { return c.Answers(want, "any.test", "/", "Authorization: the client's") })
	}
	c.Apply(group("requestHeaders: {set: {Authorization: first}}"), "{kind: App, id: /web, env: {NET: 127.0.0.0/8}}",
		"{kind: Task, id: web, app: /web, host: 127.0.0.1, ports: ["+echoAuthorization(t)+"]}")
	apply("first", "{kind: App, id: /web, env: {NET: 127.0.0.0/99}}")
	c.Server("renderer").Restart()
	apply("second", group("requestHeaders: {set: {Authorization: second}}"))
	apply("the client's", group(""))
	apply("third", group("requestHeaders: {set: {Authorization: third}}"), "{kind: App, id: /web, env: {NET: 127.0.0.0/98}}")
}
