package auth

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	"google.golang.org/grpc/metadata"
)

type forwardKey struct{}

// Secure makes a listener for HTTP speak TLS, if that is on.
func (g *Guard) Secure(listener net.Listener) net.Listener {
	if g.files == nil {
		return listener
	}
	return tls.NewListener(listener, g.files.ServerConfig("h2", "http/1.1"))
}

// AdmitHTTP is Admit for a gateway, which calls Authorize once it knows the route. A public
// request needs no login. Errors are gRPC errors.
func (g *Guard) AdmitHTTP(r *http.Request, public bool) (context.Context, func(), error) {
	a := arrival{address: r.RemoteAddr, public: public}
	passed := metadata.Pairs(addressKey, hostOf(r.RemoteAddr))
	if g.files != nil && !public {
		if err := g.readHTTP(r, &a, passed); err != nil {
			return nil, nil, g.refused(a.address, err)
		}
	}
	return g.admit(context.WithValue(r.Context(), forwardKey{}, passed), a)
}

func (g *Guard) readHTTP(r *http.Request, a *arrival, passed metadata.MD) error {
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		shown := newCertificate(r.TLS.VerifiedChains, g.files)
		if shown.caller.Role.IsServer() {
			return refuse("%s is a server's, and cannot be used through a gateway", shown.caller.Name)
		}
		var chain []byte
		for _, link := range r.TLS.PeerCertificates {
			chain = append(chain, link.Raw...)
		}
		a.shown = append(a.shown, shown)
		passed.Set(chainKey, string(chain))
	}
	authorization := r.Header.Get("Authorization")
	if authorization == "" {
		return nil
	}
	if g.certificatesOnly {
		return errNoTokensHere
	}
	secret := bearer(authorization)
	// Bamboo's clients, and browsers, can send only basic auth.
	if _, password, ok := r.BasicAuth(); ok {
		secret = password
	}
	passed.Set(authorizationKey, "Bearer "+secret)
	return a.showToken(secret)
}

// Forward returns a context whose calls carry the credentials of the HTTP request that it belongs
// to, and no other metadata. The service checks them again, so a gateway has no rights to lend.
func Forward(ctx context.Context) context.Context {
	passed, _ := ctx.Value(forwardKey{}).(metadata.MD)
	return metadata.NewOutgoingContext(ctx, passed)
}
