package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rattan-dev/rattan/internal/pki"
	"github.com/rattan-dev/rattan/internal/version"
)

const (
	defaultResync  = 30 * time.Second
	defaultTimeout = 15 * time.Second
	maxReplySize   = 512 << 20
	maxErrorSize   = 4 << 10
	// maxIdleConnections has room for all that a session does at once, so that none is opened twice.
	maxIdleConnections = 32
)

// Config is what Nomad and Consul are both told.
type Config struct {
	// Endpoints are the URLs of agents of one cluster.
	Endpoints []string
	// TokenFile is read for each request, so that a renewed token needs no restart.
	Token, TokenFile string
	TLS              pki.Client
	// ServerName is the name that the server's certificate must have, if not the URL's host.
	ServerName string
	Namespaces []string
	// Resync is the time between comparisons with the whole catalog, and Timeout the most that an
	// answer may take. Zero means the default.
	Resync, Timeout time.Duration
	Log             *slog.Logger
}

// Link carries the requests of an official client: to the endpoint in use, with the token.
type Link struct {
	Config

	tokenHeader string
	endpoints   []*url.URL
	failures    atomic.Int64
	transport   *http.Transport
}

// NewLink checks a configuration and reads its files. It makes no request.
func NewLink(cfg Config, tokenHeader string) (*Link, error) {
	switch {
	case cfg.Resync < 0 || cfg.Timeout < 0:
		return nil, errors.New("neither the resync interval nor the timeout may be negative")
	case cfg.Token != "" && cfg.TokenFile != "":
		return nil, errors.New("both a token and a token file are given; choose one")
	case len(cfg.Endpoints) == 0:
		return nil, errors.New("no URL is given")
	}
	cfg.Resync, cfg.Timeout, cfg.Log = cmp.Or(cfg.Resync, defaultResync), cmp.Or(cfg.Timeout, defaultTimeout), cmp.Or(cfg.Log, slog.Default())
	l := &Link{Config: cfg, tokenHeader: tokenHeader}
	for i, text := range cfg.Endpoints {
		// A URL that is refused is not quoted, since it may hold a token.
		u, err := url.Parse(text)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(text, "@?#") {
			return nil, fmt.Errorf("URL %d is not of the form http[s]://HOST[:PORT][/PATH]", i+1)
		}
		l.endpoints = append(l.endpoints, u)
	}
	tls, err := cfg.TLS.Config()
	if err != nil {
		return nil, err
	}
	tls.ServerName = cfg.ServerName
	l.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tls, MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: time.Minute}
	_, err = l.token()
	return l, err
}

func (l *Link) token() (string, error) {
	token := l.Token
	if l.TokenFile != "" {
		text, err := os.ReadFile(l.TokenFile)
		if err != nil {
			return "", fmt.Errorf("read the token: %w", err)
		}
		token = strings.TrimPrefix(string(text), "\uFEFF")
	}
	switch token = strings.TrimSpace(token); {
	case token == "" && l.TokenFile != "":
		return "", fmt.Errorf("the token file %s is empty", l.TokenFile)
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", errors.New("the token is not one word of ASCII; give the secret alone, and save a file as UTF-8")
	}
	return token, nil
}

// Client follows no redirect, which would take the token along.
func (l *Link) Client() *http.Client {
	return &http.Client{Transport: l, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// Address is what a client should take for the server's. RoundTrip puts the endpoint in its place.
const Address = "http://endpoint.invalid"

func (l *Link) endpoint() *url.URL { return l.endpoints[l.failures.Load()%int64(len(l.endpoints))] }

// failOver explains the failure of a session, and turns to the next endpoint.
func (l *Link) failOver(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	err = fmt.Errorf("%s: %w", l.endpoint(), err)
	l.failures.Add(1)
	l.transport.CloseIdleConnections()
	return err
}

type silenceKey struct{}

// MayWait returns a context for requests on which the server may rightly be silent for a while.
func MayWait(ctx context.Context, silence time.Duration) context.Context {
	return context.WithValue(ctx, silenceKey{}, silence)
}

// RoundTrip implements http.RoundTripper.
func (l *Link) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := l.token()
	if err != nil {
		return nil, err
	}
	silence, _ := request.Context().Value(silenceKey{}).(time.Duration)
	body := &watchedBody{patience: silence + l.Timeout}
	ctx, cancel := context.WithCancelCause(request.Context())
	body.cancel, body.timer = cancel, time.AfterFunc(body.patience, func() { cancel(fmt.Errorf("no answer for %v", body.patience)) })

	request = request.Clone(ctx)
	endpoint, target := l.endpoint(), request.URL
	target.RawPath = strings.TrimRight(endpoint.EscapedPath(), "/") + target.EscapedPath()
	target.Scheme, target.Host, target.Path = endpoint.Scheme, endpoint.Host, strings.TrimRight(endpoint.Path, "/")+target.Path
	request.Host = ""
	request.Header.Set("User-Agent", "rattan/"+version.String())
	// The transport then unpacks replies itself, before they are measured and searched.
	request.Header.Del("Accept-Encoding")
	if token != "" {
		request.Header.Set(l.tokenHeader, token)
	}
	reply, err := l.transport.RoundTrip(request)
	if err != nil {
		body.stop()
		return nil, err
	}
	body.ReadCloser, reply.Body = reply.Body, body
	switch {
	case reply.StatusCode != http.StatusOK:
		// The clients quote an error's body, which ends up in logs and in status.
		defer body.Close()
		text, _ := io.ReadAll(io.LimitReader(body, maxErrorSize))
		if token != "" {
			text = []byte(strings.ReplaceAll(string(text), token, "********"))
		}
		reply.Body = io.NopCloser(strings.NewReader(string(text[:min(len(text), maxErrorSize/8)])))
	case !strings.HasSuffix(target.Path, "/v1/event/stream"):
		reply.Body = http.MaxBytesReader(nil, body, maxReplySize)
	}
	return reply, nil
}

// watchedBody ends a request on which nothing arrives for too long.
type watchedBody struct {
	io.ReadCloser
	patience time.Duration
	timer    *time.Timer
	cancel   context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.patience)
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.stop()
	return b.ReadCloser.Close()
}

func (b *watchedBody) stop() {
	b.timer.Stop()
	b.cancel(nil)
}

// Refusal says what a reply's status means for the one service that was asked for.
func Refusal(status int, err error) error {
	switch status {
	case http.StatusForbidden:
		return fmt.Errorf("%w: %w", ErrDenied, err)
	case http.StatusMovedPermanently, http.StatusTemporaryRedirect, http.StatusBadRequest, http.StatusRequestURITooLong:
		// As for a name with "//" or a control character in it.
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return err
}
