// Package pki reads PEM files and chains, and makes the certificates with which Rattan's parts know each other.
package pki

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"
)

// rereadInterval is the longest that a changed file goes unnoticed.
const rereadInterval = time.Second

// Paths name PEM files. A client that logs in with a token has only the CA.
type Paths struct{ CA, Cert, Key string }

// Files is a CA and a certificate, as they were on disk a moment ago.
type Files struct {
	paths   Paths
	log     *slog.Logger
	current atomic.Pointer[material]

	reading sync.Mutex
	problem string // the last that was logged
	warned  time.Time
}

type material struct {
	readTime    time.Time
	texts       [3][]byte
	authorities []*x509.Certificate
	pool        *x509.CertPool
	own         []tls.Certificate // none or one
}

// Open reads the files. If they later change into something unusable, the last good ones stay in use.
func Open(paths Paths, log *slog.Logger) (*Files, error) {
	first, err := paths.read(&material{})
	if err != nil {
		return nil, err
	}
	f := &Files{paths: paths, log: log}
	f.current.Store(first)
	f.warnOfExpiry(first)
	return f, nil
}

func (p Paths) read(last *material) (*material, error) {
	m := &material{readTime: time.Now(), pool: x509.NewCertPool()}
	for i, path := range []string{p.CA, p.Cert, p.Key} {
		if path == "" {
			continue
		}
		var err error
		if m.texts[i], err = ReadPEM(path); err != nil {
			return nil, err
		}
	}
	if last.pool != nil && slices.EqualFunc(m.texts[:], last.texts[:], bytes.Equal) {
		m.authorities, m.pool, m.own = last.authorities, last.pool, last.own
		return m, nil
	}
	for block, rest := pem.Decode(m.texts[0]); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != certificateBlock {
			continue
		}
		authority, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.CA, err)
		}
		m.authorities = append(m.authorities, authority)
		m.pool.AddCert(authority)
	}
	if len(m.authorities) == 0 {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", p.CA)
	}
	if p.Cert != "" {
		own, err := tls.X509KeyPair(m.texts[1], m.texts[2])
		if err != nil {
			return nil, fmt.Errorf("%s with the key %s: %w", p.Cert, p.Key, err)
		}
		m.own = []tls.Certificate{own}
	}
	return m, nil
}

func (f *Files) latest() *material {
	last := f.current.Load()
	if time.Since(last.readTime) < rereadInterval || !f.reading.TryLock() {
		return last
	}
	defer f.reading.Unlock()
	last = f.current.Load()
	next, err := f.paths.read(last)
	switch {
	case err != nil:
		if err.Error() != f.problem {
			f.log.Warn("the TLS files cannot be used; keeping those from before", "error", err)
		}
		kept := *last
		f.problem, kept.readTime, next = err.Error(), time.Now(), &kept
	case next.pool != last.pool:
		f.problem = ""
		f.log.Info("the TLS files have changed, and are in use")
	}
	f.current.Store(next)
	f.warnOfExpiry(next)
	return next
}

// warnOfExpiry logs once a day in the last tenth of the certificate's life, and after it.
func (f *Files) warnOfExpiry(m *material) {
	if len(m.own) == 0 || time.Since(f.warned) < 24*time.Hour {
		return
	}
	if leaf := m.own[0].Leaf; time.Until(leaf.NotAfter) < leaf.NotAfter.Sub(leaf.NotBefore)/10 {
		f.warned = time.Now()
		f.log.Warn("the certificate is near or past its end; replace the file", "file", f.paths.Cert, "end", leaf.NotAfter)
	}
}

// Own returns the certificate, or nil if there is none.
func (f *Files) Own() *x509.Certificate {
	if own := f.latest().own; len(own) > 0 {
		return own[0].Leaf
	}
	return nil
}

// TrustsAny reports whether one of some certificates is still in the CA's file.
func (f *Files) TrustsAny(authorities []*x509.Certificate) bool {
	return slices.ContainsFunc(f.latest().authorities, func(trusted *x509.Certificate) bool { return slices.ContainsFunc(authorities, trusted.Equal) })
}

// VerifyClient checks a client's chain, given as DER, as a handshake would.
func (f *Files) VerifyClient(chain []byte) ([][]*x509.Certificate, error) {
	links, err := x509.ParseCertificates(chain)
	if err != nil || len(links) == 0 {
		return nil, cmp.Or(err, errors.New("there is none"))
	}
	options := x509.VerifyOptions{Roots: f.latest().pool, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, link := range links[1:] {
		options.Intermediates.AddCert(link)
	}
	return links[0].Verify(options)
}

// ServerConfig is for a listener that speaks these protocols. A client need not have a
// certificate, since it may have a token.
func (f *Files) ServerConfig(protocols ...string) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: protocols, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		m := f.latest()
		return &tls.Config{
			MinVersion: tls.VersionTLS12, NextProtos: protocols, Certificates: m.own,
			ClientCAs: m.pool, ClientAuth: tls.VerifyClientCertIfGiven, SessionTicketsDisabled: true,
		}, nil
	}}
}

// ClientConfig is for a connection that is made now.
func (f *Files) ClientConfig() *tls.Config {
	m := f.latest()
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: m.pool, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		// Left to itself, Go would keep back a certificate of another CA, and nobody would say why.
		return &append(slices.Clip(m.own), tls.Certificate{})[0], nil
	}}
}

// ClientCredentials makes each of gRPC's connections with the files as they then are. A server's
// certificate, once verified, must also pass accept.
func (f *Files) ClientCredentials(accept func(*x509.Certificate) error) credentials.TransportCredentials {
	return fresh{TransportCredentials: credentials.NewTLS(nil), files: f, accept: accept}
}

type fresh struct {
	credentials.TransportCredentials
	files  *Files
	accept func(*x509.Certificate) error
}

func (f fresh) Clone() credentials.TransportCredentials { return f }

func (f fresh) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config := f.files.ClientConfig()
	config.VerifyConnection = func(state tls.ConnectionState) error { return f.accept(state.PeerCertificates[0]) }
	secured, info, err := credentials.NewTLS(config).ClientHandshake(ctx, authority, conn)
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		err = fmt.Errorf("the server does not speak TLS: %w", err)
	}
	return secured, info, err
}
