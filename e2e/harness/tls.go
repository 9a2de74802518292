package harness

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

func (c *Cluster) pem(name string) string { return filepath.Join(c.PKI, name+".pem") }

// secure makes a CA, and has the harness call as its admin.
func (c *Cluster) secure() {
	dir := c.t.TempDir()
	c.CLI("", "ca", "init", dir, "--addresses", c.IP)
	if c.options.Metrics {
		c.CLI("", "ca", "issue", dir, "agent", "--renew", "--role", "agent", "--group", "default", "--addresses", c.IP)
	}
	c.PKI, c.scheme = dir, "https"
	ca, err := os.ReadFile(c.pem("ca"))
	Check(c.t, err)
	admin, err := tls.LoadX509KeyPair(c.pem("admin"), c.pem("admin"))
	Check(c.t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{admin}}
	config.RootCAs.AppendCertsFromPEM(ca)
	c.client.Transport, c.credentials = &http.Transport{TLSClientConfig: config}, credentials.NewTLS(config)
}

// Dial opens a gRPC connection to one of the cluster's addresses, until the end.
func (c *Cluster) Dial(address string) *grpc.ClientConn {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(c.credentials))
	Check(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// start starts a server or an agent, with its certificate if the cluster has TLS.
func (c *Cluster) start(args ...string) *Process {
	argv, certificate := append([]string{c.binary}, args...), "server"
	if args[0] == "agent" || args[0] == "gateway" {
		certificate = args[0]
	}
	if c.PKI != "" {
		argv = append(argv, "--tls-ca", c.pem("ca"), "--tls-cert", c.pem(certificate))
	}
	if _, own := metricsPorts[args[0]]; own && c.options.Metrics {
		argv = append(argv, "--metrics", c.MetricsAddress(args[0]))
	}
	if len(c.options.Env) > 0 {
		argv = slices.Concat([]string{"env"}, c.options.Env, argv)
	}
	return Start(c.t, args[0], argv...)
}
