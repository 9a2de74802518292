package cli

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/roles"
	"github.com/rattan-dev/rattan/services/registry"
)

// sourceFlags are the flags of all orchestrators.
type sourceFlags struct {
	marathon                *marathonFlags
	nomad                   registry.NomadConfig
	consul                  registry.ConsulConfig
	nomadFlags, consulFlags *catalogFlags
}

func addSourceFlags(flags *pflag.FlagSet) *sourceFlags {
	s := &sourceFlags{marathon: addMarathonFlags(flags)}
	s.nomadFlags = addCatalogFlags(flags, "Nomad", &s.nomad.CatalogConfig, "all that the token may read")
	flags.StringVar(&s.nomad.Region, "nomad-region", "", "the `NAME` of Nomad's region, if not the agent's own")
	s.consulFlags = addCatalogFlags(flags, "Consul", &s.consul.CatalogConfig, "the token's own")
	flags.StringVar(&s.consul.Datacenter, "consul-datacenter", "", "the `NAME` of Consul's datacenter, if not the agent's own")
	flags.BoolVar(&s.consul.OnlyPassing, "consul-only-passing", false, "give no traffic to an instance that has a check in the state \"warning\"")
	return s
}

// configure sets the sources that are to be followed.
func (s *sourceFlags) configure(cfg *roles.Config) (err error) {
	cfg.Marathon, err = s.marathon.config()
	if err := errors.Join(err, s.nomadFlags.complete("NOMAD_TOKEN"), s.consulFlags.complete("CONSUL_HTTP_TOKEN")); err != nil {
		return err
	}
	if len(s.nomad.Endpoints) > 0 {
		cfg.Nomad = &s.nomad
	}
	if len(s.consul.Endpoints) > 0 {
		cfg.Consul = &s.consul
	}
	return nil
}

// catalogFlags are the flags that Nomad and Consul both have.
type catalogFlags struct {
	*registry.CatalogConfig
	name                  string
	endpoints, namespaces string // texts, since an error from a list flag would echo a token in a URL
	flags                 *pflag.FlagSet
}

func addCatalogFlags(flags *pflag.FlagSet, title string, cfg *registry.CatalogConfig, defaultNamespaces string) *catalogFlags {
	name := strings.ToLower(title)
	c := &catalogFlags{CatalogConfig: cfg, name: name, flags: flags}
	flags.StringVar(&c.endpoints, name, "", "follow the services of the "+title+" at these `URL[,URL]`")
	flags.StringVar(&c.Token, name+"-token", "", "the `SECRET` of an ACL token; the variable or a file keeps it out of the process list")
	flags.StringVar(&c.TokenFile, name+"-token-file", "", "a `FILE` that holds the token, and may be rewritten at any time")
	flags.StringVar(&c.CAFile, name+"-ca", "", "a PEM `FILE` of the authorities that "+title+"'s certificate is checked against")
	flags.StringVar(&c.CertFile, name+"-cert", "", "a PEM `FILE` with a client certificate for "+title)
	flags.StringVar(&c.KeyFile, name+"-key", "", "a PEM `FILE` with that certificate's key")
	flags.StringVar(&c.ServerName, name+"-server-name", "", "the `NAME` in "+title+"'s certificate, if not the URL's host")
	flags.BoolVar(&c.SkipVerify, name+"-skip-verify", false, "do not check "+title+"'s certificate")
	flags.StringVar(&c.namespaces, name+"-namespace", "", "follow these namespaces, `NAME[,NAME]` (default "+defaultNamespaces+")")
	flags.DurationVar(&c.ResyncInterval, name+"-resync", 0, "the time between looks for changes that "+title+" does not announce (default 30s)")
	flags.DurationVar(&c.Timeout, name+"-timeout", 0, "how long an answer from "+title+" may take (default 15s)")
	flags.StringVar(&c.IDPrefix, name+"-id-prefix", "", "put "+title+"'s services under this `PATH`")
	return c
}

// complete fills in the lists, and takes the token from the orchestrator's own variable if no flag gives one.
func (c *catalogFlags) complete(tokenVariable string) error {
	if c.Endpoints, c.Namespaces = commaList(c.endpoints), commaList(c.namespaces); len(c.Endpoints) == 0 {
		return refuseIdleFlags(c.flags, c.name, "URL")
	}
	if c.Token == "" && c.TokenFile == "" {
		c.Token = os.Getenv(tokenVariable)
	}
	return nil
}

func commaList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
