package cli

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/rattan-dev/rattan/services/registry"
)

type marathonFlags struct {
	registry.MarathonConfig
	endpoints    string // one text, since an error from a list flag would echo a password in a URL
	passwordFile string
	flags        *pflag.FlagSet
}

func addMarathonFlags(flags *pflag.FlagSet) *marathonFlags {
	m := &marathonFlags{flags: flags}
	flags.StringVar(&m.endpoints, "marathon", "", "follow the Marathon at these `URL[,URL]`")
	flags.StringVar(&m.User, "marathon-user", "", "the user `NAME` for Marathon's basic auth")
	flags.StringVar(&m.Password, "marathon-password", "", "its `PASSWORD`; the variable or a file keeps it out of the process list")
	flags.StringVar(&m.passwordFile, "marathon-password-file", "", "a `FILE` that holds the password")
	flags.StringVar(&m.CAFile, "marathon-ca", "", "a PEM `FILE` of the authorities that Marathon's certificate is checked against")
	flags.StringVar(&m.CertFile, "marathon-cert", "", "a PEM `FILE` with a client certificate for Marathon")
	flags.StringVar(&m.KeyFile, "marathon-key", "", "a PEM `FILE` with that certificate's key")
	flags.BoolVar(&m.SkipVerify, "marathon-skip-verify", false, "do not check Marathon's certificate")
	flags.DurationVar(&m.ResyncInterval, "marathon-resync", 0, "the time between full reads of Marathon (default 30s)")
	flags.DurationVar(&m.Timeout, "marathon-timeout", 0, "how long one request to Marathon may take (default 15s)")
	flags.StringVar(&m.IDPrefix, "marathon-id-prefix", "", "put Marathon's apps under this `PATH`")
	return m
}

// config returns nil if no Marathon is to be followed.
func (m *marathonFlags) config() (*registry.MarathonConfig, error) {
	cfg := m.MarathonConfig
	if cfg.Endpoints = commaList(m.endpoints); len(cfg.Endpoints) == 0 {
		return nil, refuseIdleFlags(m.flags, "marathon", "URL")
	}
	if cfg.ResyncInterval < 0 || cfg.Timeout < 0 {
		return nil, errors.New("--marathon-resync and --marathon-timeout cannot be negative")
	}
	var err error
	cfg.Password, err = readPassword("marathon", cfg.Password, m.passwordFile)
	return &cfg, err
}
