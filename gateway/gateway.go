// Package gateway serves Rattan's gRPC services as a REST API.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/rattan-dev/rattan/gateway/internal/bambooapi"
	"github.com/rattan-dev/rattan/gateway/internal/console"
	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/telemetry"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	maxHeaderSize = 64 << 10
	// stopGrace is how long a request that is under way may delay a stop.
	stopGrace = 2 * time.Second
)

// Config says whom a gateway answers.
type Config struct {
	// Access turns on TLS and logins, and sets limits. With TLS any Host header is answered,
	// as with Insecure, since the certificate has the names that clients can use.
	Access auth.Config
	// Insecure answers to any Host header, unless AllowedHosts names some.
	Insecure bool
	// AllowedHosts are the names and addresses that clients may use besides those of loopback.
	AllowedHosts []string
	// Log is slog.Default() if nil.
	Log *slog.Logger
}

// Gateway is an http.Handler that is an ordinary gRPC client of the three services.
type Gateway struct {
	log   *slog.Logger
	trust *trust
	guard *auth.Guard
	api   *api
	pages http.Handler
	// bamboo is Bamboo's API.
	bamboo *bambooapi.Handler
}

// New returns a gateway. The services need not be up yet.
func New(cfg Config, registry, renderer, validator grpc.ClientConnInterface) (*Gateway, error) {
	trust, err := newTrust(cfg)
	if err != nil {
		return nil, err
	}
	services := newBackends(registry, renderer, validator)
	routes := routesOf(services)
	log := cmp.Or(cfg.Log, slog.Default())
	guard := auth.NewGuard(cfg.Access, registry, log)
	api, err := newAPI(services, routes, guard)
	if err != nil {
		return nil, fmt.Errorf("register the REST routes: %w", err)
	}
	pages, err := newPages(services, routes)
	if err != nil {
		return nil, err
	}
	bamboo := &bambooapi.Handler{Authorize: guard.Authorize, Registry: registryv1.NewRegistryServiceClient(roomyConn{registry}), Log: log}
	return &Gateway{log: log, trust: trust, guard: guard, api: api, pages: pages, bamboo: bamboo}, nil
}

// ServeHTTP answers one request.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	// A record's status changes while its etag stays, so no cache may go by the etag.
	w.Header().Set("Cache-Control", "no-store")
	isAPI := strings.HasPrefix(r.URL.Path, "/v1/")
	isBamboo := bambooapi.Serves(r.URL.Path)
	if err := g.trust.check(r, isAPI || isBamboo); err != nil {
		g.api.fail(w, r, err)
		return
	}
	ctx, done, err := g.guard.AdmitHTTP(r, isPublic(r))
	if err != nil {
		g.deny(w, r, err)
		return
	}
	defer done()
	switch r = r.WithContext(ctx); {
	case isBamboo:
		observe(w, r, "bamboo", g.bamboo)
	case isAPI:
		// Not through an http.ServeMux, which would redirect /v1/apps//shop/web.
		observe(w, r, telemetry.Other, g.api)
	case r.URL.Path == metricsPath:
		serveMetrics(w, r, g.guard)
	case console.Serves(r.URL.Path):
		console.Serve(w, r)
	default:
		g.pages.ServeHTTP(w, r)
	}
}

// stoppingKey is the key of a context, within a request's, that ends when Serve begins to stop.
type stoppingKey struct{}

// Serve answers requests until ctx ends. It then ends the streams, gives other requests a moment
// to finish, and returns nil.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener) error {
	var guarding sync.WaitGroup
	defer guarding.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	guarding.Go(func() { g.guard.Run(ctx) })
	return serveHTTP(ctx, g.guard.Secure(listener), g, g.log)
}

func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderSize,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		BaseContext: func(net.Listener) context.Context {
			return context.WithValue(context.WithoutCancel(ctx), stoppingKey{}, ctx)
		},
	}
	defer server.Close()
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return fmt.Errorf("serve HTTP on %s: %w", listener.Addr(), err)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	if err := server.Shutdown(grace); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("stop serving HTTP: %w", err)
	}
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve HTTP on %s: %w", listener.Addr(), err)
	}
	return nil
}
