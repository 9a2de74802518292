package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/marathontest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

func followMarathon(t *testing.T, options harness.Options, apps string) (*harness.Cluster, *marathontest.Server) {
	marathon := marathontest.Start(t)
	marathon.Load([]byte(apps))
	options.RegistryFlags = []string{"--marathon", marathon.URL}
	c := harness.StartCluster(t, options)
	awaitSource(t, c, registryv1.Source_STATE_CURRENT, 0)
	c.Apply(c.Group())
	c.AwaitLive()
	return c, marathon
}

func awaitSource(t *testing.T, c *harness.Cluster, state registryv1.Source_State, held int32) {
	t.Helper()
	harness.Eventually(t, func() error {
		list := &registryv1.ListSourcesResponse{}
		harness.Check(t, c.REST(http.MethodGet, "/v1/sources", "", list))
		if source := list.GetSources()[0]; source.GetState() != state || source.GetHeldApps() != held {
			return fmt.Errorf("the source is %v", source)
		}
		return nil
	})
}

// listedAcls returns the ACLs of /mcp, on which REST, grpcurl and the CLI must agree.
func listedAcls(t *testing.T, c *harness.Cluster) string {
	t.Helper()
	lists := []*registryv1.ListAclsResponse{{}, {}, {}}
	harness.Check(t, c.REST(http.MethodGet, "/v1/acls", "", lists[0]))
	harness.Check(t, protojson.Unmarshal([]byte(grpcurl(t, c.Registry, "rattan.registry.v1.RegistryService/ListAcls")), lists[1]))
	harness.Check(t, protojson.Unmarshal([]byte(c.CLI("", "get", "acls", "-o", "json")), lists[2]))
	described := make([]string, len(lists))
	for i, list := range lists {
		for _, acl := range list.GetAcls() {
			if acl.GetApp() == "/mcp" || acl.GetApp() == "/npm-registry" {
				described[i] += fmt.Sprint(acl.GetApp(), " ", acl.GetOrigin(), " ", acl.GetHosts())
			}
		}
	}
	if len(slices.Compact(slices.Clone(described))) != 1 {
		t.Errorf("REST, grpcurl and the CLI list %q", described)
	}
	return described[0]
}

func TestEveryLiveRuleIsARecord(t *testing.T) {
	inBothShapes(t, func(t *testing.T, options harness.Options) {
		apps := string(marathontest.Document(t, marathontest.AppsDefaultAcl))
		for port, name := range map[string]string{"31000": "npm", "31001": "mongo", "31002": "sark", "31003": "tron", "31004": "mcp"} {
			apps = strings.ReplaceAll(apps, port, "@"+name)
		}
		for _, name := range []string{"npm", "mongo", "sark", "tron", "mcp"} {
			apps = strings.ReplaceAll(apps, "@"+name, strconv.Itoa(harness.StartOrigin(t, name)))
		}
		c, marathon := followMarathon(t, options, apps)
		worker := c.HAProxy.Worker()
		expect := func(want, host string) {
			t.Helper()
			harness.Check(t, c.Answers(want, host, "/"))
		}
		expectDefault := func() {
			t.Helper()
			expect("mcp", "mcp.example.com")
			if got := listedAcls(t, c); got != "/mcp ORIGIN_DEFAULT [mcp.example.com]" {
				t.Errorf("the ACLs are %q", got)
			}
		}
		expectDefault()
		expect("tron", "APP.example.com:80")
		contains(t, c.CLI("", "get", "acls"), "mcp.example.com", "default")
		contains(t, c.CLI("", "get", "app", "/npm-registry"), "SUBDOMAIN")
		contains(t, grpcurl(t, "-d", `{"id": "/npm-registry"}`, c.Registry, "rattan.registry.v1.RegistryService/GetApp"), "DEFAULT_ACL_VALUE_MISSING")
		for _, host := range []string{"npm-registry.example.com", ".example.com", "<no value>.example.com"} {
			expect("404", host)
		}

		c.Apply(`{kind: Acl, id: custom, app: /mcp, expression: "hdr(host) -i control.example.com"}`)
		expect("mcp", "control.example.com")
		expect("404", "mcp.example.com")
		if got := listedAcls(t, c); got != "/mcp ORIGIN_CUSTOM []" {
			t.Errorf("the ACLs are %q", got)
		}
		c.CLI("", "delete", "acl", "custom", "--wait")
		expectDefault()
		expect("404", "control.example.com")

		stop := c.Load("mcp.example.com", "sark.example.com")
		marathon.AddTask("/mcp", marathontest.Task{ID: "mcp.2", Host: "localhost", Ports: []int{harness.StartOrigin(t, "moved")}})
		harness.Eventually(t, func() error { return c.Answers("moved", "mcp.example.com", "/") })
		marathon.RemoveTask("/mcp", "mcp.1")

		marathon.SetFault(marathontest.Fault{Status: http.StatusServiceUnavailable, Body: `{"message": "timeout"}`})
		marathon.DropStreams()
		awaitSource(t, c, registryv1.Source_STATE_STALE, 0)
		marathon.Load([]byte(`{"apps": []}`))
		marathon.SetFault(marathontest.Fault{})
		awaitSource(t, c, registryv1.Source_STATE_CURRENT, 5)
		c.AwaitLive()
		stop()
		c.CLI("", "confirm", "marathon")
		c.AwaitLive()
		expect("404", "mcp.example.com")
		if c.HAProxy.Worker() != worker {
			t.Error("HAProxy was reloaded")
		}
	})
}

func TestMarathonVersionsGiveTheRightTasksAndPorts(t *testing.T) {
	for document, servers := range map[string]struct {
		first  []string
		app    string // and the server of its second port
		second string
	}{
		marathontest.Apps14: {
			[]string{"127.0.1.1:21601", "127.0.1.4:21604", "127.0.1.5:21605", "127.0.1.7:21607", "127.0.9.1:21880"}, "/net/own-ip", "127.0.9.1:21881",
		},
		marathontest.Apps15: {
			// The first app names a HAPROXY_GROUP, so its service port has the task too.
			[]string{"127.0.1.1:21601", "127.0.1.1:21601", "127.0.1.1:21611", "127.0.1.2:21612", "127.0.1.7:21617", "127.0.9.8:21880", "127.0.9.9:21880"}, "/net/mixed", "127.0.1.9:21619",
		},
	} {
		t.Run(document, func(t *testing.T) {
			c, _ := followMarathon(t, harness.Options{Binary: binary}, string(marathontest.Document(t, document)))
			if got := c.HAProxy.Servers(); !slices.Equal(got, servers.first) {
				t.Errorf("HAProxy has the servers %v, want %v", got, servers.first)
			}
			c.Apply(fmt.Sprintf(`{kind: Acl, id: second, app: %s, port: 1, hosts: [second.test]}`, servers.app))
			if got, want := c.HAProxy.Servers(), slices.Sorted(slices.Values(append(servers.first, servers.second))); !slices.Equal(got, want) {
				t.Errorf("with a route to a second port, HAProxy has the servers %v, want %v", got, want)
			}
		})
	}
}
