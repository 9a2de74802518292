package haproxy

import (
	"context"
	"errors"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/cli"
	"github.com/rattan-dev/rattan/internal/finding"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const (
	silentMaster    = "HAProxy's master does not answer, so the agent cannot reload it"
	silentMasterFix = "close other sessions on its socket, which takes ten, or reload it with kill -USR2"
)

var errSilentMaster = errors.New(silentMaster + "; " + silentMasterFix)

// census is what the master said of its workers. It is asked in the background, so that no change waits for it.
type census struct {
	cli.Processes
	err error
}

func (d *driver) startCensus(ctx context.Context) {
	if d.worker == nil || d.census != nil {
		return
	}
	done := make(chan census, 1)
	d.census = done
	d.background.Go(func() {
		processes, err := d.master.Processes(ctx)
		done <- census{processes, err}
	})
}

func (d *driver) counted(ctx context.Context, found census) {
	d.census = nil
	switch {
	case ctx.Err() != nil:
	case found.err == nil && found.Worker == d.worker.pid:
		d.noteOldWorkers(found.Processes)
		if d.masterSilent {
			d.Log.Info("HAProxy's master answers again")
			d.masterSilent, d.retry = false, retry{}
		}
	case !d.noteSilence(ctx, found.err):
		d.Log.Warn("HAProxy has been stopped or reloaded, and not by the agent")
		d.forgetWorker()
	}
}

// noteSilence reports whether an error means that the master is silent while its worker serves.
func (d *driver) noteSilence(ctx context.Context, err error) bool {
	if !cli.IsSilence(err) || !d.worker.answersByItself(ctx) {
		return false
	}
	if !d.masterSilent {
		d.Log.Error(silentMaster, "error", err)
		d.masterSilent = true
	}
	return true
}

// answersByItself reports whether the worker still serves, and can be driven without the master.
func (w *worker) answersByItself(ctx context.Context) bool {
	if w.relay != nil {
		return false
	}
	_, err := w.info(ctx)
	return err == nil
}

func (d *driver) masterFindings() []*typesv1.Finding {
	if !d.masterSilent || d.worker == nil {
		return nil
	}
	return []*typesv1.Finding{finding.AgentMasterSilent.Error(finding.At{}, silentMaster, silentMasterFix)}
}
