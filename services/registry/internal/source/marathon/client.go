package marathon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rattan-dev/rattan/internal/pki"
	"github.com/rattan-dev/rattan/internal/version"
)

const (
	maxRedirects = 5
	maxErrorSize = 64 << 10
)

// client makes requests of whichever endpoint answers.
type client struct {
	http      *http.Client
	endpoints []endpoint
	timeout   time.Duration
	// preferred is the index of the endpoint that last gave a usable reply.
	preferred atomic.Int64
	// definitions holds past versions of apps by their path; nil for one that Marathon has forgotten.
	definitions *lru.Cache[string, *definition]
}

func newClient(cfg Config) (*client, error) {
	endpoints, err := parseEndpoints(cfg)
	if err != nil {
		return nil, err
	}
	tls, err := pki.Client{CAFile: cfg.CAFile, CertFile: cfg.CertFile, KeyFile: cfg.KeyFile, SkipVerify: cfg.SkipVerify}.Config()
	if err != nil {
		return nil, err
	}
	definitions, err := lru.New[string, *definition](maxCachedDefinitions)
	if err != nil {
		return nil, err
	}
	c := &client{endpoints: endpoints, timeout: cmp.Or(cfg.Timeout, defaultTimeout), definitions: definitions}
	c.http = &http.Client{
		CheckRedirect: c.redirect,
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: tls, TLSHandshakeTimeout: c.timeout,
			MaxIdleConnsPerHost: maxAppReads + 1, IdleConnTimeout: time.Minute,
		},
	}
	return c, nil
}

// redirect follows a member to its leader. Credentials go along only to a configured endpoint, or
// to the host that they were first sent to.
func (c *client) redirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	if len(via) > maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	next.URL.User = nil
	next.URL.RawQuery = cmp.Or(next.URL.RawQuery, first.URL.RawQuery)
	next.Header.Del("Authorization")
	configured := slices.IndexFunc(c.endpoints, func(e endpoint) bool { return e.serves(next.URL) })
	login := first.Header.Get("Authorization")
	switch {
	case configured < 0 && first.URL.Scheme == "https" && next.URL.Scheme != "https":
		return fmt.Errorf("redirected to %s, which has no TLS; to allow that, list it as an endpoint", origin(next.URL))
	case configured >= 0 && c.endpoints[configured].login != nil:
		c.endpoints[configured].authorize(next)
	case login != "" && (configured >= 0 || strings.EqualFold(next.URL.Hostname(), first.URL.Hostname())):
		next.Header.Set("Authorization", login)
	}
	return nil
}

func origin(u *url.URL) string { return u.Scheme + "://" + u.Host }

// statusError is a reply other than 200.
type statusError struct {
	code int
	// message is Marathon's own explanation, if the body has one.
	message string
	advice  string
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("answered %d %s", e.code, http.StatusText(e.code))
	if e.message != "" {
		text += fmt.Sprintf(": %.200q", e.message)
	}
	return text + e.advice
}

// open returns a reply with status 200.
func (c *client) open(ctx context.Context, e endpoint, path, query, accept string) (*http.Response, error) {
	return c.send(ctx, http.MethodGet, e, path, query, accept)
}

func (c *client) send(ctx context.Context, method string, e endpoint, path, query, accept string) (*http.Response, error) {
	target := *e.url
	target.Path, target.RawQuery = target.Path+path, query
	request, err := http.NewRequestWithContext(ctx, method, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	request.Header.Set("User-Agent", "rattan/"+version.String())
	e.authorize(request)
	reply, err := c.http.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return nil, wrapped.Err
	} else if err != nil || reply.StatusCode == http.StatusOK {
		return reply, err
	}
	defer reply.Body.Close()
	var body struct{ Message string }
	_ = json.NewDecoder(io.LimitReader(reply.Body, maxErrorSize)).Decode(&body) // a proxy's page has no message
	refusal := &statusError{code: reply.StatusCode, message: body.Message}
	if reply.StatusCode == http.StatusUnauthorized || reply.StatusCode == http.StatusForbidden {
		refusal.advice = "; check the user and password"
		if e.login != nil && reply.Request.Header.Get("Authorization") == "" {
			refusal.advice = fmt.Sprintf("; the request was redirected to %s, which gets the credentials only if it is listed as an endpoint", origin(reply.Request.URL))
		}
	}
	return nil, refusal
}

// query is one read, which any endpoint can answer.
type query struct {
	path, parameters string
	maxSize          int64
	// decode takes the body of a 200. If it fails, the next endpoint is tried.
	decode func(body []byte) error
	// gone, if set, tells from the message of a 404 whether that is an answer and not a failure.
	gone func(message string) bool
}

func (c *client) get(ctx context.Context, q query) error {
	var failures []string
	first := int(c.preferred.Load())
	for n := range c.endpoints {
		i := (first + n) % len(c.endpoints)
		err := c.getFrom(ctx, c.endpoints[i], q)
		if err == nil {
			c.preferred.CompareAndSwap(int64(first), int64(i))
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		failures = append(failures, fmt.Sprintf("GET %s%s: %v", c.endpoints[i].url, q.path, err))
	}
	slices.Sort(failures) // the same faults read the same, whichever endpoint came first
	return errors.New(strings.Join(failures, "; "))
}

func (c *client) getFrom(ctx context.Context, e endpoint, q query) error {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("no whole answer within %s", c.timeout))
	defer cancel()
	reply, err := c.open(ctx, e, q.path, q.parameters, "application/json")
	if refusal, ok := errors.AsType[*statusError](err); ok && refusal.code == http.StatusNotFound && q.gone != nil && q.gone(refusal.message) {
		return nil
	} else if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, q.maxSize+1))
	if err != nil {
		return cmp.Or(context.Cause(ctx), fmt.Errorf("read the reply: %w", err))
	}
	if int64(len(body)) > q.maxSize {
		return fmt.Errorf("the reply is over the limit of %d MiB", q.maxSize>>20)
	}
	return q.decode(body)
}
