// Package agent is the sidecar that keeps a program's configuration in step with a renderer.
package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/rattan-dev/rattan/agent/internal/haproxy"
	"github.com/rattan-dev/rattan/internal/haproxyexec"
	"github.com/rattan-dev/rattan/internal/record"
)

const (
	defaultSpares         = 100
	maxSpares             = 10_000
	maxIDLength           = 255
	defaultAuditInterval  = 30 * time.Second
	defaultReloadInterval = time.Second
	resolveInterval       = 30 * time.Second
	probeTimeout          = 50 * time.Millisecond
	deleteDelay           = 10 * time.Second
)

// HAProxyConfig says which HAProxy an agent drives, and for which group.
type HAProxyConfig struct {
	// ID names the agent among those of its group. The default is the host's name and a short
	// hash of Dir.
	ID string
	// Group is the id of the ProxyGroup to follow.
	Group string
	// Dir holds haproxy.cfg, its maps and the agent's state. It is created if need be.
	Dir string
	// Rebind, if not empty, is the id of the store to follow in place of the one that Dir is bound to.
	Rebind string
	// Program is the haproxy program. The default is the one on PATH, or else in /usr/sbin.
	Program string
	// MasterSocket, if set, is that of an HAProxy which something else runs from Dir's
	// haproxy.cfg. The agent then never starts or stops one.
	MasterSocket string
	// Spares is how many spare backends of each kind in use are kept for new apps; a large
	// group gets more. The default is 100, and a negative number means none.
	Spares int
	// AuditInterval is how often the running state and the files are compared with what they
	// should be. The default is 30 seconds.
	AuditInterval time.Duration
	// ReloadInterval is the least time between reloads, after a burst of five. The default is a second.
	ReloadInterval time.Duration
	// StopOnExit stops HAProxy when the agent stops. It has no effect with MasterSocket.
	StopOnExit bool
	// Log defaults to slog.Default().
	Log *slog.Logger
}

// RunHAProxy keeps an HAProxy in step with its group until ctx ends, and then returns nil.
// HAProxy goes on running, and the next agent in the same directory picks it up.
func RunHAProxy(ctx context.Context, cfg HAProxyConfig, renderer grpc.ClientConnInterface) error {
	complete, err := cfg.complete()
	if err != nil {
		return err
	}
	return haproxy.Run(ctx, complete, renderer)
}

func (c HAProxyConfig) complete() (haproxy.Config, error) {
	cfg := haproxy.Config{
		ID: c.ID, Target: "groups/" + c.Group, Rebind: c.Rebind, Spares: max(0, cmp.Or(c.Spares, defaultSpares)),
		AuditInterval: cmp.Or(c.AuditInterval, defaultAuditInterval), ResolveInterval: resolveInterval, DeleteDelay: deleteDelay,
		ReloadInterval: cmp.Or(c.ReloadInterval, defaultReloadInterval), ProbeTimeout: probeTimeout, StopOnExit: c.StopOnExit, Log: cmp.Or(c.Log, slog.Default()),
		Lookup: func(ctx context.Context, name string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		},
	}
	err := record.CheckID(record.Groups, c.Group)
	switch {
	case err != nil:
		return cfg, fmt.Errorf("group %q: %w", c.Group, err)
	case c.Dir == "":
		return cfg, errors.New("the agent needs a directory")
	case c.Spares > maxSpares:
		return cfg, fmt.Errorf("%d spare backends is more than the limit of %d", c.Spares, maxSpares)
	case c.AuditInterval < 0:
		return cfg, fmt.Errorf("the audit interval %s is negative", c.AuditInterval)
	}
	if cfg.Dir, err = filepath.Abs(c.Dir); err != nil {
		return cfg, err
	}
	if c.MasterSocket != "" {
		if cfg.MasterSocket, err = filepath.Abs(c.MasterSocket); err != nil {
			return cfg, err
		}
	}
	if cfg.ID == "" {
		host, err := os.Hostname()
		if err != nil {
			return cfg, fmt.Errorf("name the agent after its host: %w", err)
		}
		cfg.ID = fmt.Sprintf("%s-%.3x", host, sha256.Sum256([]byte(cfg.Dir)))
	}
	if len(cfg.ID) > maxIDLength || strings.ContainsFunc(cfg.ID, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return cfg, fmt.Errorf("the agent's id %q must be at most %d ASCII characters, without spaces", cfg.ID, maxIDLength)
	}
	cfg.Program, err = haproxyexec.Find(c.Program)
	return cfg, err
}
