package haproxy

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/cli"
	"github.com/rattan-dev/rattan/internal/registrytest"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

func TestCommandsForAnExitingWorkerFailAndLeaveNoConnectionInTheMaster(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	r.stop()
	openFiles := func(pid int) int { return len(registrytest.Must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)))(t)) }
	master := r.processes().Master
	usual := openFiles(master)
	for range 10 {
		idle := &http.Client{Transport: &http.Transport{}}
		fetch(idle, r.address, "web.test")
		old := r.processes().Worker
		_, _, _ = r.master().Reload(t.Context()) // HAProxy 2.6 just hangs up.
		r.eventually("the worker is replaced", func() bool { return r.processes().Worker != old })

		ctx, exited := context.WithTimeout(t.Context(), patience)
		var senders sync.WaitGroup
		for range 2 {
			senders.Go(func() {
				for ctx.Err() == nil {
					if replies, err := cli.Replies(ctx, r.master().Through(old), cli.ShowInfo); err == nil && cli.ParseInfo(replies[0]).PID != old {
						t.Errorf("%q was taken for the worker's reply", replies[0])
						return
					}
				}
			})
		}
		idle.CloseIdleConnections()
		r.eventually("the old worker exits", func() bool { return !slices.Contains(r.processes().Old, old) })
		exited()
		senders.Wait()
		r.eventually("the master has closed all its connections", func() bool { return openFiles(master) <= usual })
	}
}

func TestTasksChangeWhileTheMasterIsSilent(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	master := r.processes().Master
	signal := func(s syscall.Signal) {
		if err := syscall.Kill(master, s); err != nil {
			t.Error(err)
		}
	}
	signal(syscall.SIGSTOP)
	defer signal(syscall.SIGCONT)
	r.await("a finding", func(report *rendererv1.Report, _ string) bool {
		return strings.Contains(fmt.Sprint(report.GetFindings()), "AGENT_MASTER_SILENT")
	})
	r.app(plain("/web"), task("t1", origin(t, "b")))
	r.live()
	r.want("web.test", "b")
	r.put("rule", rule("hdr(host) -m beg beta.", "/web")...)
	r.rejected("kill -USR2")

	signal(syscall.SIGCONT)
	if found := r.live().GetFindings(); len(found) > 0 {
		t.Errorf("findings = %v", found)
	}
	r.want("beta.test", "b")
	r.wantReloads(1)
}

func TestAReloadThatMeetsASilentMasterReportsItAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t).startWeb()
	master := r.processes().Master
	if err := syscall.Kill(master, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Kill(master, syscall.SIGCONT) }()
	r.put("rule", rule("hdr(host) -m beg beta.", "/web")...)
	report := r.await("a rejection", func(report *rendererv1.Report, _ string) bool { return report.GetRejection() != "" })
	if !strings.Contains(fmt.Sprint(report.GetFindings()), "AGENT_MASTER_SILENT") {
		t.Errorf("report = %v", report)
	}
}
