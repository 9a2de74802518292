package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/standin"
	"github.com/rattan-dev/rattan/internal/haproxyexec"
)

const bambooName = "bamboo"

func bambooCommand(getenv func(string) string) *cobra.Command {
	d := newDaemon(bambooName+" -config FILE", "Stand in for Bamboo, with its config, template, ZooKeeper path and API")
	d.cmd.Long = d.cmd.Short + ". Each flag may have one dash or two."
	d.cmd.Example = examples("rattan bamboo --config /var/bamboo/production.json --bind :8000")
	var configFile, logFile, bind string
	var o standin.Options
	flags := d.cmd.Flags()
	flags.StringVar(&configFile, "config", "config/development.json", "Bamboo's config `FILE`")
	flags.StringVar(&bind, "bind", ":8000", "the `ADDR` on which to serve Bamboo's API and the console")
	flags.StringVar(&logFile, "log", "", "also write the log to this `FILE`, and rotate it")
	flags.StringVar(&o.DefaultAcl, "default-acl", "", "the `RULE` of each app that has no stored one: 'hdr(host) -i {{.Env.SUBDOMAIN}}.example.com'")
	flags.StringVar(&o.Token, "token", "", "require this `TOKEN` on Bamboo's API; the variable keeps it out of the process list")
	flags.BoolVar(&o.CheckAcls, "check-acls", true, "check rules as HAProxy ACLs; say -check-acls=false if the template makes another kind of file")
	flags.DurationVar(&o.CommandTimeout, "command-timeout", 30*time.Second, "how long a validation, reload or cleanup command may take")
	grpcAddress := d.addressFlag("grpc", "", "also serve gRPC on this `ADDR`, for \"rattan status\", \"get routes\" and \"render\"")
	httpAddress := d.addressFlag("http", "", "also serve Rattan's own REST API on this `ADDR`")
	d.addHAProxyFlag()
	d.cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return logAsBamboo(cmd, logFile) }
	return d.command(func(ctx context.Context) error {
		cfg, err := standin.Load(configFile, getenv, d.Log)
		if err != nil {
			return err
		}
		if err := errors.Join(applyKeys(flags, cfg.Rattan), cfg.Check()); err != nil {
			return fmt.Errorf("%s: %w", configFile, err)
		}
		if o.CommandTimeout <= 0 {
			return errors.New("-command-timeout must be above 0")
		}
		if _, err := haproxyexec.Find(d.HAProxy); err != nil && d.HAProxy != "" {
			return fmt.Errorf("-haproxy: %w", err)
		}
		var listeners standin.Listeners
		if listeners.Bamboo, err = new(net.ListenConfig).Listen(ctx, "tcp", bind); err != nil {
			return fmt.Errorf("-bind: %w", err)
		}
		d.opened = append(d.opened, listeners.Bamboo)
		for a, listener := range map[*address]*net.Listener{grpcAddress: &listeners.GRPC, httpAddress: &listeners.HTTP} {
			if a.value == "" {
				continue
			}
			if *listener, err = d.listen(ctx, a); err != nil {
				return err
			}
		}
		o.HAProxy, o.Log = d.HAProxy, d.Log
		return standin.Run(ctx, cfg, o, listeners)
	})
}

// logAsBamboo sends the log to stdout, and to a file if one is named.
func logAsBamboo(cmd *cobra.Command, file string) error {
	out := cmd.OutOrStdout()
	if file != "" {
		rotated := &lumberjack.Logger{Filename: file, MaxSize: 100, MaxBackups: 3, MaxAge: 28}
		if _, err := rotated.Write(nil); err != nil {
			return fmt.Errorf("-log: %w", err)
		}
		out = io.MultiWriter(out, rotated)
	}
	cmd.SetErr(out)
	return nil
}

// applyKeys gives the flags that are still unset their values from the config file's Rattan section.
func applyKeys(flags *pflag.FlagSet, keys map[string]json.RawMessage) error {
	names := map[string]string{
		"defaultacl": "default-acl", "token": "token", "checkacls": "check-acls", "commandtimeout": "command-timeout", "grpc": "grpc", "http": "http",
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		name, known := names[strings.ToLower(key)]
		if !known {
			return fmt.Errorf("the key Rattan.%.64s is not known; there are DefaultAcl, Token, CheckAcls, CommandTimeout, GRPC and HTTP", key)
		}
		var value string
		if json.Unmarshal(keys[key], &value) != nil {
			value = string(keys[key])
		}
		if flags.Changed(name) || value == "" {
			continue
		}
		if err := flags.Set(name, value); err != nil {
			return fmt.Errorf("the key Rattan.%s: %w", key, err)
		}
	}
	return nil
}

// doubleDashes lets the commands that take Bamboo's flags take them as Bamboo does, with one dash.
func doubleDashes(root *cobra.Command, args []string) []string {
	args = append([]string{}, args...) // Given nil, cobra would read os.Args.
	cmd, _, err := root.Find(args[:min(len(args), 2)])
	if err != nil || cmd.Name() != bambooName {
		return args
	}
	for i := 0; i < len(args); i++ {
		name, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		flag := cmd.Flags().Lookup(name)
		if !strings.HasPrefix(args[i], "-") || len(name) < 2 || flag == nil && cmd.Flags().ShorthandLookup(name[:1]) != nil {
			continue
		}
		args[i] = "--" + strings.TrimLeft(args[i], "-")
		if flag != nil && flag.NoOptDefVal == "" && !hasValue {
			i++ // Its value may start with a dash.
		}
	}
	return args
}
