package finding

// Checks of certificates, of TLS to tasks, and of what stands in front of a listener.
const (
	// CertificateExpired means that a certificate is past its end. It is still served.
	CertificateExpired Code = "CERTIFICATE_EXPIRED"
	// CertificateExpiring means that a certificate expires within 28 days.
	CertificateExpiring Code = "CERTIFICATE_EXPIRING"
	// CertificateInvalid means that a chain or a key cannot be read, or is missing.
	CertificateInvalid Code = "CERTIFICATE_INVALID"
	// CertificateKeyMismatch means that a key is not the one that its certificate was issued for.
	CertificateKeyMismatch Code = "CERTIFICATE_KEY_MISMATCH"
	// CertificateMissing means that a group has a TLS listener and no certificate, or lacks the one that it names as its default.
	CertificateMissing Code = "CERTIFICATE_MISSING"
	// CertificateNoHosts means that a certificate lists no host as a subject alternative name, which is all that clients look at.
	CertificateNoHosts Code = "CERTIFICATE_NO_HOSTS"
	// CertificateNotYetValid means that a certificate's start is in the future. It is served all the same.
	CertificateNotYetValid Code = "CERTIFICATE_NOT_YET_VALID"
	// CertificateShadowed means that another certificate is served for one of a certificate's hosts.
	CertificateShadowed Code = "CERTIFICATE_SHADOWED"
	// CertificateUnused means that no group that may use a certificate has a TLS listener.
	CertificateUnused Code = "CERTIFICATE_UNUSED"
	// CertificateWeak means that a key or a signature in a chain is one that HAProxy or its clients refuse.
	CertificateWeak Code = "CERTIFICATE_WEAK"
	// HostWithoutCertificate means that an ACL is live on a TLS listener, and no certificate of that group covers one of its hosts.
	HostWithoutCertificate Code = "HOST_WITHOUT_CERTIFICATE"
	// TaskTLSInvalid means that a port's tls cannot be used, or does not say how tasks are to be verified.
	TaskTLSInvalid Code = "TASK_TLS_INVALID"
	// TrustedProxyInvalid means that a listener's trustedProxies has something other than an address or a range, or is empty though proxyProtocol needs it.
	TrustedProxyInvalid Code = "TRUSTED_PROXY_INVALID"
)
