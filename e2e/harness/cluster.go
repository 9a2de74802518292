package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"slices"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

// Options choose how a cluster is run.
type Options struct {
	Binary string
	// Split runs the four services as four processes.
	Split bool
	// TLS turns on TLS and logins. The harness then calls as an admin.
	TLS bool
	// RegistryFlags are further flags for the process that has the registry.
	RegistryFlags []string
	// Env has further variables for the servers and the agent.
	Env []string
	// Metrics has each role serve /metrics.
	Metrics bool
}

// Cluster is a control plane and one agent of the group "default".
type Cluster struct {
	// IP is a loopback address of the cluster's own, so that its ports survive restarts.
	IP                                     string
	Registry, Renderer, Validator, Gateway string
	// Proxy is where a manifest should bind the group's listener.
	Proxy string
	// PKI, with TLS, is the folder that "rattan ca init" filled.
	PKI string
	// Data is the registry's folder.
	Data string

	Servers []*Process
	Agent   *Process
	HAProxy *HAProxy

	t           T
	binary      string
	options     Options
	client      *http.Client
	scheme      string
	credentials credentials.TransportCredentials
}

// OwnIP returns a loopback address that nothing else is likely to use.
func OwnIP() string {
	return fmt.Sprintf("127.%d.%d.%d", 16+rand.IntN(200), rand.IntN(256), 1+rand.IntN(254))
}

// Attach returns a cluster on an address, without starting anything.
func Attach(t T, binary, ip string) *Cluster {
	return &Cluster{
		IP: ip, Registry: ip + ":17400", Renderer: ip + ":17400", Validator: ip + ":17400", Gateway: ip + ":17401", Proxy: ip + ":18080",
		Data: t.TempDir(), t: t, binary: binary, client: &http.Client{Transport: &http.Transport{}, Timeout: patience}, scheme: "http",
		credentials: insecure.NewCredentials(),
	}
}

// StartCluster starts a cluster, and waits until its control plane is ready and its agent is
// connected, since "apply --wait" waits for no other.
func StartCluster(t T, options Options) *Cluster {
	c := startCluster(t, options, func(c *Cluster) {
		c.HAProxy = WatchHAProxy(t)
		c.Agent = c.start("agent", "haproxy", "--server", c.Renderer, "--group", "default", "--dir", c.HAProxy.Dir)
	})
	c.AwaitAgent()
	return c
}

// StartControlPlane is StartCluster without the agent.
func StartControlPlane(t T, options Options) *Cluster {
	return startCluster(t, options, func(*Cluster) {})
}

func startCluster(t T, options Options, first func(*Cluster)) *Cluster {
	ip := OwnIP()
	c := Attach(t, options.Binary, ip)
	if c.options = options; options.TLS {
		c.secure()
	}
	store := append([]string{"--data", c.Data, "--grpc", c.Registry}, options.RegistryFlags...)
	roles := [][]string{append([]string{"serve", "--http", c.Gateway}, store...)}
	if options.Split {
		c.Renderer, c.Validator = ip+":17402", ip+":17403"
		// Each starts before those that it needs.
		roles = [][]string{
			{"gateway", "--http", c.Gateway, "--registry", c.Registry, "--renderer", c.Renderer, "--validator", c.Validator},
			{"renderer", "--grpc", c.Renderer, "--registry", c.Registry, "--validator", c.Validator},
			append([]string{"registry", "--validator", c.Validator}, store...),
			{"validator", "--grpc", c.Validator, "--registry", c.Registry},
		}
	}
	first(c)
	for _, role := range roles {
		c.Servers = append(c.Servers, c.start(role...))
	}
	c.AwaitReady()
	return c
}

// Server returns the process that has a role, such as "registry".
func (c *Cluster) Server(role string) *Process {
	return c.Servers[slices.IndexFunc(c.Servers, func(p *Process) bool { return p.Name == role || p.Name == "serve" })]
}

// AwaitReady waits until the gateway says that all services are ready.
func (c *Cluster) AwaitReady() {
	c.t.Helper()
	Eventually(c.t, func() error { return c.REST(http.MethodGet, "/readyz", "", nil) })
}

// AwaitAgent waits until the API lists an agent in one of some states, or in any if none is given.
func (c *Cluster) AwaitAgent(states ...rendererv1.Agent_State) (found *rendererv1.Agent) {
	c.t.Helper()
	Eventually(c.t, func() error {
		list := &rendererv1.ListAgentsResponse{}
		if err := c.REST(http.MethodGet, "/v1/agents", "", list); err != nil {
			return err
		}
		for _, found = range list.GetAgents() {
			if len(states) == 0 || slices.Contains(states, found.GetState()) {
				return nil
			}
		}
		if len(list.GetAgents()) == 0 {
			return errors.New("no agent is connected")
		}
		return fmt.Errorf("no agent is in %v: %v", states, list)
	})
	return found
}

// AwaitLive waits until the agent runs the registry's newest revision.
func (c *Cluster) AwaitLive() {
	c.t.Helper()
	Eventually(c.t, func() error {
		store, answers := &registryv1.Store{}, &rendererv1.WaitForAgentsResponse{}
		if err := c.REST(http.MethodGet, "/v1/store", "", store); err != nil {
			return err
		}
		request := fmt.Sprintf(`{"revision": %d, "timeout": "5s"}`, store.GetPosition().GetRevision())
		if err := c.REST(http.MethodPost, "/v1/agents:wait", request, answers); err != nil {
			return err
		}
		if !answers.GetComplete() || answers.GetLive() != 1 {
			return fmt.Errorf("the agents' answers are %v", answers)
		}
		return nil
	})
}

// REST calls the gateway, and reads the reply into a message if one is given.
func (c *Cluster) REST(method, path, body string, reply proto.Message) error {
	request, err := http.NewRequest(method, c.scheme+"://"+c.Gateway+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	case reply == nil:
		return nil
	}
	return protojson.Unmarshal(text, reply)
}

// Put writes a record through the gateway.
func (c *Cluster) Put(name, body string) {
	c.t.Helper()
	Check(c.t, c.REST(http.MethodPut, "/v1/"+name, body, nil))
}

// TryCLI runs a client command, and returns its standard output. An error has all that it wrote.
func (c *Cluster) TryCLI(input string, args ...string) (string, error) {
	output, _, err := c.TryCLINotes(input, args...)
	return output, err
}

// TryCLINotes is TryCLI, and also returns the standard error, which has the warnings.
func (c *Cluster) TryCLINotes(input string, args ...string) (output, notes string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, c.binary, args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	cmd.Env = append(cmd.Environ(), "RATTAN_SERVER="+c.Registry, "RATTAN_RENDERER="+c.Renderer)
	if c.PKI != "" {
		cmd.Env = append(cmd.Env, "RATTAN_TLS_CA="+c.pem("ca"), "RATTAN_TLS_CERT="+c.pem("admin"))
	}
	if err := cmd.Run(); err != nil {
		return stdout.String(), stderr.String(), fmt.Errorf("rattan %s: %w\n%s%s", strings.Join(args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), stderr.String(), nil
}

// CLI is TryCLI for a command that must work.
func (c *Cluster) CLI(input string, args ...string) string {
	c.t.Helper()
	output, err := c.TryCLI(input, args...)
	Check(c.t, err)
	return output
}

// Apply applies manifests, and waits until they are live.
func (c *Cluster) Apply(manifests ...string) {
	c.t.Helper()
	c.CLI(strings.Join(manifests, "\n---\n"), "apply", "-f", "-", "--wait")
}

// Group is the manifest of the group "default", whose default ACL is SUBDOMAIN.example.com.
// Further fields may be given.
func (c *Cluster) Group(fields ...string) string {
	return fmt.Sprintf(`{kind: ProxyGroup, id: default, listeners: [{name: http, bind: %q}], defaultAcl: {hosts: ["{{.Env.SUBDOMAIN}}.example.com"]}, %s}`,
		c.Proxy, strings.Join(fields, ", "))
}
