package registry

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/rattan-dev/rattan/internal/pki"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/services/registry/internal/source"
	"github.com/rattan-dev/rattan/services/registry/internal/source/catalog"
	"github.com/rattan-dev/rattan/services/registry/internal/source/consul"
	"github.com/rattan-dev/rattan/services/registry/internal/source/nomad"
)

// CatalogConfig says how to reach a Nomad or a Consul.
type CatalogConfig struct {
	// Endpoints are the URLs of agents of one cluster. The next is used when one fails.
	Endpoints []string
	// Token is an ACL token's secret. TokenFile holds one instead, and may be rewritten at any time.
	Token, TokenFile string
	// CAFile replaces the system's roots. CertFile and KeyFile are a client certificate.
	CAFile, CertFile, KeyFile string
	// ServerName is the name that the server's certificate must have, if not the URL's host.
	ServerName string
	// SkipVerify accepts any server certificate.
	SkipVerify bool
	// Namespaces are those to follow. The default is all that Nomad's token may read, and the one of Consul's token.
	Namespaces []string
	// ResyncInterval is the time between looks for changes that nothing announces, and Timeout the
	// most that an answer may take. Zero means the default.
	ResyncInterval, Timeout time.Duration
	// IDPrefix, such as "/east", goes in front of the ids of its apps and tasks.
	IDPrefix string
}

// NomadConfig is a Nomad to follow.
type NomadConfig struct {
	CatalogConfig
	// Region defaults to the agent's own.
	Region string
}

// ConsulConfig is a Consul to follow.
type ConsulConfig struct {
	CatalogConfig
	// Datacenter defaults to the agent's own.
	Datacenter string
	// OnlyPassing keeps traffic from instances that have a check in the state "warning".
	OnlyPassing bool
}

func (c CatalogConfig) with(log *slog.Logger) catalog.Config {
	return catalog.Config{
		Endpoints: c.Endpoints, Token: c.Token, TokenFile: c.TokenFile, Namespaces: c.Namespaces,
		TLS: pki.Client{CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, SkipVerify: c.SkipVerify}, ServerName: c.ServerName,
		Resync: c.ResyncInterval, Timeout: c.Timeout, Log: log,
	}
}

// orchestrator is a source, with the prefix of its ids.
type orchestrator struct {
	source.Source
	prefix string
}

func newOrchestrators(cfg Config, log *slog.Logger) ([]orchestrator, error) {
	var all []orchestrator
	if c := cfg.Marathon; c != nil {
		s, err := newMarathon(c, cfg.Bamboo, log)
		if err != nil {
			return nil, err
		}
		all = append(all, orchestrator{s, c.IDPrefix})
	}
	if c := cfg.Nomad; c != nil {
		s, err := nomad.New(nomad.Config{Config: c.with(log), Region: c.Region})
		if err != nil {
			return nil, err
		}
		all = append(all, orchestrator{s, c.IDPrefix})
	}
	if c := cfg.Consul; c != nil {
		s, err := consul.New(consul.Config{Config: c.with(log), Datacenter: c.Datacenter, OnlyPassing: c.OnlyPassing})
		if err != nil {
			return nil, err
		}
		all = append(all, orchestrator{s, c.IDPrefix})
	}
	for _, o := range all {
		if prefix := strings.TrimSuffix(o.prefix, "/"); prefix != "" {
			if err := record.CheckID(record.Apps, prefix); err != nil {
				return nil, fmt.Errorf("%s: the id prefix %q is not an id: %w", o.ID(), o.prefix, err)
			}
		}
	}
	return all, nil
}
