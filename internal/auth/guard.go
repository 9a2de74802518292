package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/pki"
	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

const (
	// sweepInterval is the longest that a call outlives the expiry of its credential, or its CA.
	sweepInterval  = time.Second
	verifiedChains = 1024
)

// Config says whom a server lets in.
type Config struct {
	// TLS, if set, turns on TLS and logins. Without it everyone may do everything.
	TLS *pki.Files
	// MaxRate is the calls a second, and MaxStreams the open calls, that one caller may have.
	// Zero means the default.
	MaxRate, MaxStreams int
}

// Guard stands before one server. It finds out who calls, holds them to their role and their
// limits, and ends their calls when their credential does.
type Guard struct {
	files    *pki.Files
	known    *follower
	verified *lru.Cache[[sha256.Size]byte, *certificate]
	budgets  budgets
	log      *slog.Logger
	logging  rate.Sometimes
	// certificatesOnly says that there is no registry to ask.
	certificatesOnly bool

	mu   sync.Mutex
	open map[*openCall]bool
}

type openCall struct {
	shown []credential
	end   context.CancelCauseFunc
}

// NewGuard returns a guard that, with logins, learns of tokens and revocations from a registry.
func NewGuard(cfg Config, registry grpc.ClientConnInterface, log *slog.Logger) *Guard {
	verified, _ := lru.New[[sha256.Size]byte, *certificate](verifiedChains) // It fails only for a size below 1.
	return &Guard{
		files: cfg.TLS, known: newFollower(registryv1.NewRegistryServiceClient(registry), log), verified: verified,
		budgets: budgets{maxRate: cmp.Or(cfg.MaxRate, DefaultMaxRate), maxStreams: cmp.Or(cfg.MaxStreams, DefaultMaxStreams), byCaller: map[string]*budget{}},
		log:     log, logging: rate.Sometimes{First: 20, Interval: time.Second}, open: map[*openCall]bool{},
	}
}

// Run does the guard's background work until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	if g.files != nil && !g.certificatesOnly {
		following.Go(func() { g.known.run(ctx) })
	}
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-g.known.changed:
		case now := <-ticker.C:
			g.budgets.forgetIdle(now)
		case <-ctx.Done():
			return
		}
		g.mu.Lock()
		calls := slices.Collect(maps.Keys(g.open))
		g.mu.Unlock()
		for _, call := range calls {
			if _, err := g.identify(call.shown); err != nil {
				call.end(err)
			}
		}
	}
}

// identify checks what a call came with. All of it must hold, and the last names the caller.
func (g *Guard) identify(shown []credential) (caller Caller, err error) {
	if len(shown) == 0 {
		return caller, errNoCredential
	}
	known, now := g.known.latest.Load(), time.Now()
	for _, c := range shown {
		if caller, err = c.check(known, now); err != nil {
			break
		}
	}
	return caller, err
}

// login is identify for a new call, whose token may be newer than the list.
func (g *Guard) login(ctx context.Context, address string, shown []credential) (Caller, error) {
	caller, err := g.identify(shown)
	if !errors.Is(err, errUnknownToken) && !errors.Is(err, errListUnread) {
		return caller, err
	}
	done, err := g.budgets.spend(anonymous(address, "").Name, time.Now())
	if err != nil {
		return caller, err
	}
	defer done()
	if err := g.known.reread(ctx); err != nil {
		return caller, serving.NothingDone(fmt.Errorf("the credential cannot be checked, since this server cannot read the registry's tokens: %w", err))
	}
	return g.identify(shown)
}

// arrival is what a call comes with.
type arrival struct {
	address string
	shown   []credential
	// public says that the call needs no login.
	public bool
}

func (a *arrival) showToken(secret string) error {
	if !looksLikeSecret(secret) {
		return errNotAToken
	}
	a.shown = append(a.shown, tokenHash(hashOf(secret)))
	return nil
}

// admit returns the context of a call, which names its caller and ends with its credential.
func (g *Guard) admit(ctx context.Context, a arrival) (_ context.Context, done func(), err error) {
	caller := anonymous(a.address, Admin)
	if g.files != nil && a.public {
		caller.Role = ""
	} else if g.files != nil {
		if caller, err = g.login(ctx, a.address, a.shown); err != nil {
			return nil, nil, g.refused(a.address, err)
		}
	}
	release := func() {}
	if !caller.Role.IsServer() {
		if release, err = g.budgets.spend(caller.Name, time.Now()); err != nil {
			return nil, nil, g.refused(a.address, err)
		}
	}
	if ctx = With(ctx, caller); g.files == nil || a.public {
		return ctx, release, nil
	}
	call := &openCall{shown: a.shown}
	ctx, call.end = context.WithCancelCause(ctx)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open[call] = true
	return ctx, func() {
		release()
		call.end(nil)
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.open, call)
	}, nil
}

// refused logs a refusal, though not each one of a flood.
func (g *Guard) refused(from string, err error) error {
	g.logging.Do(func() { g.log.Warn("refused a call", "from", from, "cause", status.Convert(err).Message()) })
	return err
}

// Authorize refuses an RPC that the role of an admitted call does not allow.
func (g *Guard) Authorize(ctx context.Context, method string) error {
	caller := From(ctx)
	if g.files == nil || caller.Role.MayCall(method) {
		return nil
	}
	return g.refused(caller.Name, status.Errorf(codes.PermissionDenied, "%s has the role %q, and %s is for %q",
		caller.Name, caller.Role, method[strings.LastIndexByte(method, '/')+1:], rules[method]))
}

// CheckTarget refuses an agent the files of any group or ensemble but its own.
func CheckTarget(ctx context.Context, target string) error {
	if caller := From(ctx); caller.Role == Agent && caller.Target != target {
		return status.Errorf(codes.PermissionDenied, "%s is for the agents of %s, not of %.255s", caller.Name, caller.Target, target)
	}
	return nil
}
