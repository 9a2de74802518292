// Package client holds the commands that call a server.
package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/login"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/terminal"
	"github.com/rattan-dev/rattan/internal/auth"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

// DefaultServer is where "rattan serve" and "rattan dev" listen unless told otherwise.
const DefaultServer = "127.0.0.1:7400"

// maxTimeout is the longest that WaitForAgents waits.
const maxTimeout = time.Hour

// Commands returns all the clients.
func Commands() []*cobra.Command {
	return []*cobra.Command{applyCommand(), diffCommand(), getCommand(), explainCommand(), deleteCommand(), renderCommand(), statusCommand(), confirmCommand(), retryCommand(), promoteCommand(),
		historyCommand(), rollbackCommand(), backupCommand(), restoreCommand()}
}

// ExitError gives a command's end an exit code other than 1. Without Err nothing more is printed.
type ExitError struct {
	Code int
	Err  error
}

func (e *ExitError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("exit code %d", e.Code)
	}
	return e.Err.Error()
}

func (e *ExitError) Unwrap() error { return e.Err }

// session is one run of a client command: its common flags, streams and connections.
type session struct {
	server, rendererAddress string
	insecure                bool
	timeout                 time.Duration
	format                  output.Format
	login                   login.Flags
	client                  auth.Client

	stdin          io.Reader
	stdout, stderr io.Writer
	registry       registryv1.RegistryServiceClient
	renderer       rendererv1.RendererServiceClient
}

// connected gives a command the common flags, and a body that runs with a session.
func connected(cmd *cobra.Command, run func(ctx context.Context, s *session, args []string) error) *cobra.Command {
	return connectedWithIDs(cmd, arguments{}, run)
}

// connectedWithIDs is connected for a command whose arguments name things on the server.
func connectedWithIDs(cmd *cobra.Command, a arguments, run func(ctx context.Context, s *session, args []string) error) *cobra.Command {
	s := &session{format: output.Tabular}
	flags := cmd.Flags()
	flags.StringVar(&s.server, "server", DefaultServer, "the gRPC `ADDR[,ADDR]` of the server, or of the registry where it runs alone")
	flags.StringVar(&s.rendererAddress, "renderer", "", "the gRPC `ADDR[,ADDR]` of a renderer that runs alone (default --server)")
	flags.BoolVar(&s.insecure, "insecure", false, "allow addresses beyond loopback, with no TLS and no login")
	s.login.AddTLS(flags)
	s.login.AddToken(flags)
	flags.DurationVar(&s.timeout, "timeout", time.Minute, "how long to wait for each answer, and for the agents")
	flags.VarP(&s.format, "output", "o", "table, json or yaml")
	s.addCompletions(cmd, a)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return s.run(cmd, func(ctx context.Context) error { return run(ctx, s, args) })
	}
	return cmd
}

// run connects as the flags say, for as long as work takes.
func (s *session) run(cmd *cobra.Command, work func(context.Context) error) error {
	if s.timeout <= 0 || s.timeout > maxTimeout {
		return fmt.Errorf("--timeout is %s, and must be above 0 and at most 1h", s.timeout)
	}
	s.stdin, s.stdout, s.stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	var err error
	if s.client, err = s.login.Open(s.insecure, slog.New(slog.NewTextHandler(s.stderr, nil))); err != nil {
		return err
	}
	registry, err := s.dial("registry", "--server", s.server)
	if err != nil {
		return err
	}
	defer registry.conn.Close()
	if err := requireOneStore(cmd.Context(), registry.conn.Each()); err != nil {
		return err
	}
	renderer := &link{conn: registry.conn, service: "renderer", flag: "--server", address: s.server, timeout: s.timeout, certified: registry.certified}
	if s.rendererAddress != "" {
		if renderer, err = s.dial("renderer", "--renderer", s.rendererAddress); err != nil {
			return err
		}
		defer renderer.conn.Close()
	}
	s.registry, s.renderer = registryv1.NewRegistryServiceClient(registry), rendererv1.NewRendererServiceClient(renderer)
	return work(cmd.Context())
}

func (s *session) dial(service, flag, address string) (*link, error) {
	conn, err := s.client.Dial(address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return &link{conn: conn, service: service, flag: flag, address: address, timeout: s.timeout, certified: s.client.TLS != nil && s.client.TLS.Own() != nil}, nil
}

// print writes a result, unless making it failed.
func (s *session) print(text string, err error) error {
	switch {
	case err != nil:
	case s.format == output.Tabular:
		err = terminal.Print(s.stdout, text)
	default:
		_, err = io.WriteString(s.stdout, text)
	}
	return err
}

// note tells the user something that is not part of the result.
func (s *session) note(format string, args ...any) {
	fmt.Fprintln(s.stderr, output.Paragraph(fmt.Sprintf(format, args...)))
}

// receiveAll hands each part of a streamed answer to take.
func receiveAll[M any](stream interface{ Recv() (*M, error) }, take func(*M)) error {
	for {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		take(part)
	}
}

func messages[M proto.Message](typed []M) []proto.Message {
	all := make([]proto.Message, len(typed))
	for i, message := range typed {
		all[i] = message
	}
	return all
}
