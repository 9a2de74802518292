package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// Client says how to speak TLS to some other program, such as an orchestrator or ZooKeeper.
type Client struct {
	// CAFile replaces the system's roots. CertFile and KeyFile are a client certificate.
	CAFile, CertFile, KeyFile string
	// SkipVerify accepts any server certificate.
	SkipVerify bool
}

// Config reads the files. The client certificate is read again at each handshake, so that a
// renewed one needs no restart.
func (c Client) Config() (*tls.Config, error) {
	switch {
	case c.CAFile != "" && c.SkipVerify:
		return nil, errors.New("a CA file is given, but verification is turned off; choose one")
	case (c.CertFile == "") != (c.KeyFile == ""):
		return nil, errors.New("a client certificate needs both its file and its key's")
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: c.SkipVerify} //nolint:gosec // only at the operator's word
	if c.CAFile != "" {
		authorities, err := ReadPEM(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("read the CA file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("the CA file %s holds no PEM certificate", c.CAFile)
		}
	}
	if c.CertFile == "" {
		return config, nil
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.certificate() }
	if _, err := c.certificate(); err != nil {
		return nil, err
	}
	return config, nil
}

func (c Client) certificate() (*tls.Certificate, error) {
	chain, chainErr := ReadPEM(c.CertFile)
	key, keyErr := ReadPEM(c.KeyFile)
	var certificate tls.Certificate
	err := errors.Join(chainErr, keyErr)
	if err == nil {
		certificate, err = tls.X509KeyPair(chain, key)
	}
	if err != nil {
		return nil, fmt.Errorf("load the client certificate %s with the key %s: %w", c.CertFile, c.KeyFile, err)
	}
	return &certificate, nil
}
