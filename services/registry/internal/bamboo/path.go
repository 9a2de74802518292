package bamboo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/rattan-dev/rattan/internal/bambooservice"
	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/zkclient"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	"github.com/rattan-dev/rattan/services/registry/internal/admit"
	"github.com/rattan-dev/rattan/services/registry/internal/engine"
)

const (
	// PathSource is the source of the ACLs that come from ZooKeeper.
	PathSource = "zookeeper"

	anyVersion    = -1
	retryInterval = 500 * time.Millisecond
	writeTimeout  = 10 * time.Second
)

// ErrZooKeeper means that a write did not reach ZooKeeper, or was not confirmed by it.
var ErrZooKeeper = errors.New("ZooKeeper cannot be written")

// PathConfig says where Bamboo keeps its services.
type PathConfig struct {
	Hosts []string
	Path  string
	// HasDefaultAcl says that this registry derives rules itself, and has no use for those of others.
	HasDefaultAcl bool
	// AppsCurrent reports whether the apps that rules are derived from can be trusted.
	AppsCurrent func() bool
	// Changed is called after each change of the services.
	Changed func()
	Log     *slog.Logger
}

// Path follows Bamboo's ZooKeeper path, which alone decides what its services are: a write goes
// there, and becomes an ACL when it is read back.
type Path struct {
	health
	cfg    PathConfig
	engine *engine.Engine
	judge  Judge
	writes chan write

	// These belong to Run.
	imported map[string]bambooservice.Service // as they were when their ACLs were made
	mirror   mirror
}

type write struct {
	run  func(*nodes) error
	done chan error
}

// NewPath returns a follower that has read nothing yet.
func NewPath(cfg PathConfig, e *engine.Engine, judge Judge) *Path {
	return &Path{health: health{id: PathSource, log: cfg.Log.With("source", PathSource)}, cfg: cfg, engine: e, judge: judge, writes: make(chan write)}
}

// Run follows the path until ctx ends. No failure changes a record.
func (p *Path) Run(ctx context.Context) {
	for {
		err := p.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		p.stale(err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryInterval):
		}
	}
}

// follow runs one session, and returns why it ended.
func (p *Path) follow(ctx context.Context) (err error) {
	n := newNodes(p.cfg.Path)
	if n.Session, err = zkclient.Open(ctx, p.cfg.Hosts, n.watched); err != nil {
		return err
	}
	defer n.Close()
	// A server that lags behind the leader would take us back in time.
	if _, err := n.Sync(n.path); err != nil {
		return fmt.Errorf("catch up with the leader: %w", err)
	}
	if exists, _, err := n.Exists(n.path); err != nil {
		return fmt.Errorf("look for %s: %w", n.path, err)
	} else if !exists && len(p.imported) > 0 {
		return fmt.Errorf("%s is gone, as if ZooKeeper had lost its data; restore it, or create it empty to drop its %d rules", n.path, len(p.imported))
	}
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		outdated := p.engine.View().Outdated
		if err := p.catchUp(ctx, n); err != nil {
			return err
		}
		select {
		case <-n.Done():
			return n.Err()
		case <-n.wake:
		case <-outdated:
		case <-tick.C:
		case w := <-p.writes:
			// The writer's next read must show its write.
			failure := w.run(n)
			err := p.catchUp(ctx, n)
			if w.done <- failure; err != nil {
				return err
			}
		}
	}
}

// catchUp brings the records in line with the path, and then the path's derived rules with the records.
func (p *Path) catchUp(ctx context.Context, n *nodes) error {
	changed, err := n.refresh()
	if err != nil {
		return err
	}
	if !p.cfg.HasDefaultAcl && p.imported == nil {
		// Rules from before the default ACL was switched off would follow nothing. An instance
		// that still has one writes them again.
		sweep(n)
		if _, err := n.refresh(); err != nil {
			return err
		}
	}
	if changed {
		p.mirror.nodesChanged = true
		if err := p.importServices(ctx, n); err != nil {
			return err
		}
	}
	if p.cfg.HasDefaultAcl && p.cfg.AppsCurrent() {
		if err := p.mirror.update(ctx, p, n); err != nil {
			return err
		}
	}
	if err := n.Err(); err != nil {
		return err
	}
	var findings []*typesv1.Finding
	for _, cause := range n.ignored {
		findings = append(findings, finding.ZnodeIgnored.Warning(p.at(), cause, "repair or delete it, since Bamboo fails on it or takes another value"))
	}
	if p.mirror.failure != nil {
		findings = append(findings, finding.ZnodeNotWritten.Warning(p.at(), p.mirror.failure.Error(), "let everyone write "+n.path+", as Bamboo does"))
	}
	p.current(findings)
	return nil
}

// submit has the session run a write, and waits until the records show it.
func (p *Path) submit(ctx context.Context, run func(*nodes) error) error {
	w := write{run: run, done: make(chan error, 1)}
	timeout := time.After(writeTimeout)
	for queue := p.writes; ; {
		if status := p.Status(); queue != nil && status.GetState() == registryv1.Source_STATE_STALE {
			return fmt.Errorf("%w, so nothing was changed: %s", ErrZooKeeper, status.GetFindings()[len(status.GetFindings())-1].GetMessage())
		}
		select {
		case queue <- w:
			queue = nil
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return ctx.Err()
		case <-timeout:
			return fmt.Errorf("%w: it did not answer within %s, and may or may not have the change", ErrZooKeeper, writeTimeout)
		case err := <-w.done:
			switch _, refused := errors.AsType[*admit.RefusedError](err); {
			case err == nil, refused, errors.Is(err, ErrNoService):
				return err
			case errors.Is(err, zk.ErrConnectionClosed), errors.Is(err, zk.ErrClosing):
				return fmt.Errorf("%w: the connection broke, and it may or may not have the change", ErrZooKeeper)
			}
			return fmt.Errorf("%w: %w", ErrZooKeeper, err)
		}
	}
}

func (p *Path) put(ctx context.Context, service bambooservice.Service) error {
	return p.submit(ctx, func(n *nodes) error {
		for {
			if err := n.create(service); !errors.Is(err, zk.ErrNodeExists) {
				return err
			}
			if err := n.replace(bambooservice.NodeName(service.Id), service, anyVersion); !errors.Is(err, zk.ErrNoNode) {
				return err
			}
		}
	})
}

// swap replaces a service, or with nil deletes it, unless its znode has changed since it was read.
func (p *Path) swap(ctx context.Context, was bambooservice.Service, next *bambooservice.Service) error {
	return p.submit(ctx, func(n *nodes) (err error) {
		switch child, exists := n.byID[was.Id]; {
		case !exists || !child.service.Equal(was):
			return changedMeanwhile(was.Id)
		case next == nil:
			err = n.Delete(n.path+"/"+child.name, child.version)
		default:
			err = n.replace(child.name, *next, child.version)
		}
		if errors.Is(err, zk.ErrBadVersion) || errors.Is(err, zk.ErrNoNode) {
			return changedMeanwhile(was.Id)
		}
		return err
	})
}

func (p *Path) delete(ctx context.Context, id string) error {
	return p.submit(ctx, func(n *nodes) error {
		names := map[string]bool{bambooservice.NodeName(id): true}
		for name, child := range n.byName {
			if child.service.Id == id {
				names[name] = true
			}
		}
		outcome := ErrNoService
		for name := range names {
			switch err := n.Delete(n.path+"/"+name, anyVersion); {
			case err == nil:
				outcome = nil
			case !errors.Is(err, zk.ErrNoNode) && !errors.Is(err, zk.ErrInvalidPath):
				return err
			}
		}
		return outcome
	})
}
