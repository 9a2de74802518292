package catalogtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
)

// NomadRead is the policy that the registry needs.
const NomadRead = `namespace "*" { capabilities = ["read-job"] }`

const nomadConfig = `
acl { enabled = true }
consul { auto_advertise = false, server_auto_join = false, client_auto_join = false }
server { heartbeat_grace = "5m" }
client {
  cpu_total_compute = 10000
  gc_disk_usage_threshold = 100
  options {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "raw_exec"
  }
}
`

// Nomad is a server and a client that deny whatever a token is not allowed. Its client may do everything.
type Nomad struct {
	*api.Client
	URL string

	t testing.TB
}

// StartNomad starts an agent, and waits until it can run jobs.
func StartNomad(t testing.TB) *Nomad {
	n := &Nomad{URL: "http://127.0.0.1:4646", t: t}
	// In development mode it stops its tasks before it exits.
	startAgent(t, "nomad", "-config", nomadConfig, os.Interrupt)
	var err error
	n.Client, err = api.NewClient(&api.Config{Address: n.URL})
	check(t, err)
	Eventually(t, func() error {
		_, _, err := n.ACLTokens().BootstrapOpts(rootToken, nil)
		return err
	})
	n.SetSecretID(rootToken)
	Eventually(t, func() error {
		nodes, _, err := n.Nodes().List(nil)
		if err == nil && (len(nodes) == 0 || nodes[0].Status != api.NodeStatusReady) {
			return errors.New("no node is ready")
		}
		return err
	})
	return n
}

// Token makes a token with a policy of its own, and a function that rewrites the policy.
func (n *Nomad) Token(name, rules string) (secret string, rewrite func(rules string)) {
	rewrite = func(rules string) {
		_, err := n.ACLPolicies().Upsert(&api.ACLPolicy{Name: name, Rules: rules}, nil)
		check(n.t, err)
	}
	rewrite(rules)
	token, _, err := n.ACLTokens().Create(&api.ACLToken{Type: "client", Policies: []string{name}}, nil)
	check(n.t, err)
	return token.SecretID, rewrite
}

// Run submits a job file, with values for its variables as "name=value". Its variable "haproxy",
// which stands in for an application, is set here.
func (n *Nomad) Run(job string, variables ...string) {
	haproxy, err := exec.LookPath("haproxy")
	if err != nil {
		haproxy = "/usr/sbin/haproxy"
	}
	variables = append(variables, fmt.Sprintf("haproxy=%q", haproxy))
	parsed, err := n.Jobs().ParseHCLOpts(&api.JobsParseRequest{JobHCL: job, Variables: strings.Join(variables, "\n")})
	check(n.t, err)
	_, _, err = n.Jobs().Register(parsed, nil)
	check(n.t, err)
}

// RunServices submits a job of one idle allocation. It has these services, each with the route NAME.test.
func (n *Nomad) RunServices(job string, names ...string) {
	task := api.NewTask("idle", "raw_exec").SetConfig("command", "/bin/sleep").SetConfig("args", []string{"900"})
	// Without logs, an allocation takes one process less.
	task.Require(&api.Resources{CPU: new(10), MemoryMB: new(10)}).SetLogConfig(&api.LogConfig{Disabled: new(true)})
	group := api.NewTaskGroup("idle", 1).AddTask(task)
	group.Networks = []*api.NetworkResource{{DynamicPorts: []api.Port{{Label: "http"}}}}
	for _, name := range names {
		group.Services = append(group.Services, &api.Service{Provider: "nomad", Name: name, PortLabel: "http", Tags: []string{"rattan.host=" + name + ".test"}})
	}
	_, _, err := n.Jobs().Register(api.NewServiceJob(job, job, "global", api.JobDefaultPriority).AddTaskGroup(group), nil)
	check(n.t, err)
}

// Stop stops a job.
func (n *Nomad) Stop(job string) {
	_, _, err := n.Jobs().Deregister(job, false, nil)
	check(n.t, err)
}

// AwaitServices waits until the services are these and no others.
func (n *Nomad) AwaitServices(names ...string) {
	want := slices.Sorted(slices.Values(names))
	Eventually(n.t, func() error {
		namespaces, _, err := n.Services().List(nil)
		var got []string
		for _, namespace := range namespaces {
			for _, service := range namespace.Services {
				got = append(got, service.ServiceName)
			}
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("there are %d services: %.200s", len(got), strings.Join(got, " "))
		}
		return err
	})
}
