package cli

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/client"
	"github.com/rattan-dev/rattan/internal/pki"
	"github.com/rattan-dev/rattan/internal/serving"
	"github.com/rattan-dev/rattan/services/registry"
)

const (
	leastSessionTimeout = time.Second
	mostSessionTimeout  = 10 * time.Minute
)

type storeFlags struct {
	url, user, password, passwordFile string
	caFile, certFile, keyFile         string
	tls                               bool
	sessionTimeout                    time.Duration
}

func (d *daemon) addStoreFlags() {
	s, flags := &storeFlags{}, d.cmd.Flags()
	flags.StringVar(&d.DataDir, "data", "", "the `DIR` that holds the store, or with --store only its id; it is made if need be")
	flags.BoolVar(&d.NewEpoch, "new-epoch", false, "the store was put back from a copy: have agents take it over what they run")
	d.addRebindFlag()
	flags.StringVar(&d.Encryption.KeyFile, "encryption-key-file", "", "encrypt certificates' keys in the store and in backups with the first line of this `FILE`; further lines only decrypt")
	flags.BoolVar(&d.Encryption.KeyLost, "encryption-key-lost", false, "delete the certificates and the history that no key decrypts, and start")
	flags.StringVar(&s.url, "store", "", "keep the store in ZooKeeper, at `zk://HOST,HOST/PATH`, where replicas can share it")
	flags.StringVar(&s.user, "store-user", "", "the user `NAME` for ZooKeeper's digest auth; a new store is open to it alone")
	flags.StringVar(&s.password, "store-password", "", "its `PASSWORD`; the variable or a file keeps it out of the process list")
	flags.StringVar(&s.passwordFile, "store-password-file", "", "a `FILE` that holds the password")
	flags.BoolVar(&s.tls, "store-tls", false, "use TLS with ZooKeeper, as --store-ca and --store-cert imply")
	flags.StringVar(&s.caFile, "store-ca", "", "a PEM `FILE` of the authorities that ZooKeeper's certificates are checked against")
	flags.StringVar(&s.certFile, "store-cert", "", "a PEM `FILE` with a client certificate for ZooKeeper")
	flags.StringVar(&s.keyFile, "store-key", "", "a PEM `FILE` with that certificate's key")
	flags.DurationVar(&s.sessionTimeout, "store-session-timeout", 0, "how long the jobs of a lost replica wait for another (default 6s)")
	d.cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		switch {
		case flags.Changed("encryption-key-file") && d.Encryption.KeyFile == "":
			return errors.New("--encryption-key-file is empty")
		case s.url != "":
			d.ZooKeeper, err = s.config(d.Insecure)
			return err
		case flags.Changed("store"):
			return errors.New("--store is empty")
		case flags.Changed("data") && d.DataDir == "":
			return errors.New("--data is empty")
		case d.DataDir == "":
			return &client.ExitError{Code: exitUsage, Err: errors.New("give --data DIR for a store on disk, or --store zk://HOST,HOST/PATH for one in ZooKeeper")}
		}
		return refuseIdleFlags(flags, "store", "zk://HOST,HOST/PATH")
	}
}

func (s *storeFlags) config(insecure bool) (*registry.ZooKeeperConfig, error) {
	cfg, err := registry.ParseStore(s.url)
	if err != nil {
		return nil, fmt.Errorf("--store: %w", err)
	}
	cfg.User, cfg.SessionTimeout = s.user, s.sessionTimeout
	if cfg.Password, err = readPassword("store", s.password, s.passwordFile); err != nil {
		return nil, err
	}
	switch {
	case (cfg.User == "") != (cfg.Password == ""):
		return nil, errors.New("--store-user goes together with --store-password or --store-password-file")
	case strings.Contains(cfg.User, ":"):
		return nil, errors.New("--store-user cannot have a colon")
	case (s.certFile == "") != (s.keyFile == ""):
		return nil, errors.New("--store-cert goes together with --store-key")
	case s.sessionTimeout != 0 && (s.sessionTimeout < leastSessionTimeout || s.sessionTimeout > mostSessionTimeout):
		return nil, fmt.Errorf("--store-session-timeout must be from %v to %v", leastSessionTimeout, mostSessionTimeout)
	}
	if s.tls || s.caFile != "" || s.certFile != "" {
		cfg.TLS = pki.Client{CAFile: s.caFile, CertFile: s.certFile, KeyFile: s.keyFile}.Config
		if _, err := cfg.TLS(); err != nil {
			return nil, fmt.Errorf("--store: %w", err)
		}
	}
	guarded := cfg.TLS != nil && (cfg.User != "" || s.certFile != "")
	for _, address := range cfg.Hosts {
		if host, _, _ := net.SplitHostPort(address); !guarded && !insecure && !serving.IsLoopback(host) {
			return nil, fmt.Errorf("--store: %s is not a loopback address, so it needs TLS (--store-ca) and a login (--store-user or --store-cert), or --insecure on a network that you trust", address)
		}
	}
	return cfg, nil
}
