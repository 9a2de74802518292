package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

// answerGrace lets the renderer say which agent is late before the call's own deadline passes.
const answerGrace = 5 * time.Second

// link is a connection to one service that gives each call a deadline, and words each failure
// for the person at the terminal.
type link struct {
	conn                   *serving.Replicas
	service, flag, address string
	timeout                time.Duration
	// certified says that the client shows a certificate.
	certified bool
}

// callError keeps the gRPC status behind its words.
type callError struct {
	message string
	cause   error
}

func (e *callError) Error() string { return e.message }
func (e *callError) Unwrap() error { return e.cause }

func (l *link) withDeadline(ctx context.Context, method string) (context.Context, context.CancelFunc) {
	switch method {
	case rendererv1.RendererService_WaitForAgents_FullMethodName:
		return context.WithTimeout(ctx, l.timeout+answerGrace)
	case registryv1.RegistryService_WatchStore_FullMethodName:
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, l.timeout)
}

func (l *link) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	ctx, cancel := l.withDeadline(ctx, method)
	defer cancel()
	return l.explain(l.conn.Invoke(ctx, method, request, reply, options...))
}

func (l *link) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	ctx, cancel := l.withDeadline(ctx, method)
	stream, err := l.conn.NewStream(ctx, desc, method, options...)
	if err != nil {
		cancel()
		return nil, l.explain(err)
	}
	return &linkStream{ClientStream: stream, link: l, cancel: cancel}, nil
}

type linkStream struct {
	grpc.ClientStream
	link   *link
	cancel context.CancelFunc
}

func (s *linkStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if err != nil {
		s.cancel()
	}
	return s.link.explain(err)
}

func (l *link) explain(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	message := status.Convert(err).Message()
	switch code := status.Code(err); {
	case code == codes.Canceled:
		message = "interrupted"
	case code == codes.PermissionDenied:
		message += "\n\"rattan whoami\" shows what you may do; an admin gives other rights with \"rattan token create\""
	case code == codes.DeadlineExceeded:
		message = fmt.Sprintf("the %s at %s did not answer within %s; check that it is well, or raise --timeout", l.service, l.address, l.timeout)
	case code == codes.Unimplemented && l.service == "renderer":
		message = fmt.Sprintf("the server at %s has no renderer; give the renderer's address with --renderer", l.address)
	case code == codes.Unimplemented:
		message = fmt.Sprintf("the server at %s has no registry; give the registry's address with --server, and a renderer's with --renderer", l.address)
	case code == codes.Unavailable && !l.conn.Connected() && l.certified:
		// In TLS 1.3 the server's reason may be lost as it closes the connection.
		message = fmt.Sprintf("cannot reach the %s at %s; if it runs, its log says whether it refused --tls-cert as expired or of another CA\n%s", l.service, l.address, message)
	case code == codes.Unavailable && !l.conn.Connected():
		message = fmt.Sprintf("cannot reach the %s at %s; start one with \"rattan serve\" or \"rattan dev\", or give its gRPC address, not the HTTP one, with %s; one with TLS needs --tls-ca\n%s",
			l.service, l.address, l.flag, message)
	}
	return &callError{message: message, cause: err}
}
