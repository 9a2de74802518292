package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/login"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/roles"
	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/binding"
	"github.com/rattan-dev/rattan/internal/serving"
	"github.com/rattan-dev/rattan/internal/telemetry"
)

// daemon is one run of a command that goes on until it is stopped.
type daemon struct {
	roles.Config
	cmd        *cobra.Command
	logFormat  string
	logLevel   slog.Level
	opened     []io.Closer
	metrics    *address
	heapGrowth int

	login  login.Flags
	client auth.Client
	// role is what the certificate of a server must have.
	role auth.Role
}

func newDaemon(use, short string) *daemon {
	d := &daemon{cmd: &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}, heapGrowth: serverHeapGrowth}
	flags := d.cmd.Flags()
	flags.BoolVar(&d.Insecure, "insecure", false, "allow addresses beyond loopback, with no TLS and no login")
	flags.TextVar(&d.logLevel, "log-level", slog.LevelInfo, "the least `LEVEL` to log: debug, info, warn or error")
	flags.StringVar(&d.logFormat, "log-format", "text", "the `FORMAT` of the log: text or json")
	return d
}

// command gives the daemon its body.
func (d *daemon) command(run func(ctx context.Context) error) *cobra.Command {
	d.cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		tuneRuntime(d.heapGrowth)
		options := &slog.HandlerOptions{Level: d.logLevel}
		switch strings.ToLower(d.logFormat) {
		case "text":
			d.Log = slog.New(telemetry.LogHandler{Handler: slog.NewTextHandler(cmd.ErrOrStderr(), options)})
		case "json":
			d.Log = slog.New(telemetry.LogHandler{Handler: slog.NewJSONHandler(cmd.ErrOrStderr(), options)})
		default:
			return fmt.Errorf("--log-format is %q; use text or json", d.logFormat)
		}
		if err := d.openCredentials(); err != nil {
			return err
		}
		err := d.observed(cmd.Context(), run)
		for _, closer := range d.opened {
			_ = closer.Close() // A server has closed its listeners already.
		}
		if cmd.Context().Err() != nil && (err == nil || errors.Is(err, context.Canceled)) {
			d.Log.Info("stopped")
			return nil
		}
		return err
	}
	return d.cmd
}

// requiredFlag adds a flag that must be given, and not be empty.
func (d *daemon) requiredFlag(value *string, name, usage string) {
	d.cmd.Flags().StringVar(value, name, "", usage+" (required)")
	earlier := d.cmd.PreRunE
	d.cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if *value == "" {
			return fmt.Errorf("--%s is empty", name)
		}
		if earlier != nil {
			return earlier(cmd, args)
		}
		return nil
	}
	_ = d.cmd.MarkFlagRequired(name) // It fails only for a flag that does not exist.
}

func (d *daemon) addRebindFlag() {
	d.cmd.Flags().Func("rebind", "take the store with this `ID` as the truth, in place of the one that was used before", func(text string) (err error) {
		d.Rebind, err = binding.ParseID(text)
		return err
	})
}

func (d *daemon) addHAProxyFlag() {
	d.cmd.Flags().StringVar(&d.HAProxy, "haproxy", "", "the HAProxy `PROGRAM` (default haproxy on PATH, then in /usr/sbin)")
}

func (d *daemon) addAllowHostFlag() {
	d.cmd.Flags().StringSliceVar(&d.AllowedHosts, "allow-host", nil, "further `HOST[,HOST]` names under which the REST API may be called")
}

// address is the value of a flag, kept with the flag's name for messages.
type address struct{ flag, value string }

func (d *daemon) addressFlag(name, fallback, usage string) *address {
	a := &address{flag: name}
	d.cmd.Flags().StringVar(&a.value, name, fallback, usage)
	return a
}

func (d *daemon) grpcFlag(fallback string) *address {
	return d.addressFlag("grpc", fallback, "the `ADDR` on which to serve gRPC")
}

func (d *daemon) httpFlag() *address {
	return d.addressFlag("http", defaultHTTP, "the `ADDR` on which to serve REST")
}

func (d *daemon) peerFlag(service, fallback string) *address {
	return d.addressFlag(service, fallback, "the gRPC `ADDR[,ADDR]` of the "+service)
}

func (d *daemon) listen(ctx context.Context, a *address) (net.Listener, error) {
	listener, err := serving.Listen(ctx, a.value, d.Insecure || d.client.TLS != nil)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("--%s: %w; stop what listens there, or give another address", a.flag, err)
	}
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", a.flag, err)
	}
	d.opened = append(d.opened, listener)
	return listener, nil
}

// dial returns no connection for no address.
func (d *daemon) dial(a *address) (grpc.ClientConnInterface, error) {
	if a == nil {
		return nil, nil
	}
	conn, err := d.client.Dial(a.value)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", a.flag, err)
	}
	d.opened = append(d.opened, conn)
	return conn, nil
}
