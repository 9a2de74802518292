// Package output is the driver that writes a group's one file and has a command load it.
package output

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"

	"github.com/rattan-dev/rattan/agent/internal/stream"
	"github.com/rattan-dev/rattan/internal/section"
	"github.com/rattan-dev/rattan/internal/shell"
	"github.com/rattan-dev/rattan/internal/telemetry"
)

// stopGrace is how long a command that is under way may delay a stop.
const stopGrace = 5 * time.Second

// Config says what to write where, and what to run.
type Config struct {
	ID, Target      string
	Path            string
	Reload, Cleanup string
	Timeout         time.Duration
	// AuditInterval is the time between looks at whether the file is still as it was left.
	AuditInterval time.Duration
	Updated       func(reloaded bool, took time.Duration, err error)
	Log           *slog.Logger
}

type driver struct {
	Config
	delivery stream.Delivery
	text     []byte // nil until there is a file
	// owed says that the last attempt failed, so the file on disk proves nothing.
	owed bool
	// left is the file after the last success. A reload command may have edited it.
	left   []byte
	status stream.Status
}

// Run follows the renderer until ctx ends.
func Run(ctx context.Context, cfg Config, renderer grpc.ClientConnInterface) {
	client := stream.NewClient(stream.Config{
		AgentID: cfg.ID, Target: cfg.Target,
		// Every start waits for the sources, which say themselves if that takes long.
		Log:       slog.New(slog.DiscardHandler),
		CheckFile: func(string) error { return nil }, // The name is not used.
	}, renderer, stream.State{Sections: &section.Set{}})
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { client.Run(ctx) })

	commands, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, kill) })

	d := &driver{Config: cfg, status: stream.Status{Program: "reload command"}}
	retries := &backoff.ExponentialBackOff{InitialInterval: time.Second, MaxInterval: 15 * time.Second, Multiplier: 2, RandomizationFactor: 0.2}
	for wait := cfg.AuditInterval; ctx.Err() == nil; client.Report(d.status) {
		select {
		case <-ctx.Done():
			return
		case <-client.Arrived():
			if delivery, ok := client.Take(); ok {
				d.take(delivery)
			}
		case <-time.After(wait):
			if !d.owed && !d.drifted() {
				continue
			}
		}
		if d.update(commands); d.owed {
			wait = retries.NextBackOff()
		} else {
			wait = cfg.AuditInterval
			retries.Reset()
		}
	}
}

func (d *driver) take(delivery stream.Delivery) {
	d.delivery, d.text, d.status.Serial = delivery, nil, delivery.Serial
	d.status.ReloadReason = "the output changed"
	if files := delivery.Sections.Files(); len(files) == 1 {
		for _, text := range files {
			d.text = append([]byte{}, text...)
		}
	}
}

func (d *driver) drifted() bool {
	if held, err := os.ReadFile(d.Path); d.text == nil || err == nil && bytes.Equal(held, d.left) {
		return false
	}
	d.Log.Warn("something else changed the output; writing it again", "file", d.Path)
	d.status.ReloadReason = "something else changed the file"
	d.status.Repairs++
	return true
}

func (d *driver) update(ctx context.Context) {
	if d.text == nil {
		d.owed, d.status.Rejection = false, "the group has no template that has passed its check; the file is left as it is"
		return
	}
	start := time.Now()
	needed := d.owed || !isLoaded(d.Path, d.text)
	var err error
	if needed {
		err = d.load(ctx)
	}
	d.Updated(needed && err == nil, time.Since(start), err)
	if d.owed = err != nil; d.owed {
		d.Log.Error("the output is not live; trying again", "error", err)
		d.status.Rejection = err.Error()
	} else {
		d.left, _ = os.ReadFile(d.Path)
		d.status.Rejection, d.status.Live = "", d.delivery.Version
	}
	if needed && d.Cleanup != "" {
		if err := shell.Run(ctx, d.Timeout, d.Cleanup); err != nil {
			d.Log.Warn("the cleanup command failed", "error", err)
		}
	}
}

func (d *driver) load(ctx context.Context) error {
	if err := overwrite(d.Path, d.text); err != nil {
		return err
	}
	markUnloaded(d.Path, true)
	if err := shell.Run(ctx, d.Timeout, d.Reload); err != nil {
		return fmt.Errorf("the reload command failed: %w", err)
	}
	markUnloaded(d.Path, false)
	d.status.CountReload(telemetry.ReloadTemplate)
	d.Log.Info("reloaded", "file", d.Path)
	return nil
}
