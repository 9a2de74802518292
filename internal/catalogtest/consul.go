package catalogtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/hashicorp/consul/api"
)

// rootToken may do everything, in Nomad and in Consul.
const rootToken = "00000000-1111-4222-8333-444444444444" // Of servers that nothing else can reach.

// ConsulRead is the policy that the registry needs.
const ConsulRead = `service_prefix "" { policy = "read" } node_prefix "" { policy = "read" }`

// Consul is a server that denies whatever a token is not allowed. Its client may do everything.
type Consul struct {
	*api.Client
	URL string
	// Kill stops it, and its catalog is lost.
	Kill func()

	t testing.TB
}

// StartConsul starts a server with some further configuration, and waits until it has registered itself.
func StartConsul(t testing.TB, config string) *Consul {
	c := &Consul{URL: "http://127.0.0.1:8500", t: t}
	c.Kill = startAgent(t, "consul", "-config-file", fmt.Sprintf(`node_name = "server"
		acl { enabled = true, default_policy = "deny", tokens { master = %q, agent = %[1]q } }
		%s`, rootToken, config), os.Kill)
	var err error
	c.Client, err = api.NewClient(&api.Config{Address: c.URL, Token: rootToken})
	check(t, err)
	Eventually(t, func() error {
		servers, _, err := c.Catalog().Service("consul", "", nil)
		if err == nil && len(servers) == 0 {
			return errors.New("the server is not in the catalog")
		} else if err == nil {
			_, _, err = c.ACL().PolicyList(nil)
		}
		return err
	})
	return c
}

// Token makes a token with a policy of its own, and a function that rewrites the policy.
func (c *Consul) Token(name, rules string) (secret string, rewrite func(rules string)) {
	policy, _, err := c.ACL().PolicyCreate(&api.ACLPolicy{Name: name, Rules: rules}, nil)
	check(c.t, err)
	token, _, err := c.ACL().TokenCreate(&api.ACLToken{Policies: []*api.ACLTokenPolicyLink{{ID: policy.ID}}}, nil)
	check(c.t, err)
	return token.SecretID, func(rules string) {
		_, _, err := c.ACL().PolicyUpdate(&api.ACLPolicy{ID: policy.ID, Name: name, Rules: rules}, nil)
		check(c.t, err)
	}
}

// Register has the agent load a file of service definitions.
func (c *Consul) Register(file string) {
	cmd := exec.Command(program(c.t, "consul"), "services", "register", "-http-addr", c.URL, "-token", rootToken, file)
	cmd.Env = []string{"CHECKPOINT_DISABLE=1"}
	if output, err := cmd.CombinedOutput(); err != nil {
		c.t.Fatalf("%v: %s", err, output)
	}
}
