package main

import (
	"fmt"
	"time"
)

func (b *bench) footprint() {
	f := b.startEmptyFleet()
	apply := f.fill(b.apps())
	live := apply + timed(f.AwaitLive)
	for app := range b.samples {
		f.Put(taskName(app%b.apps(), 0), taskBody(app%b.apps(), 0, f.other))
		time.Sleep(pause)
	}
	f.AwaitLive()
	serve := f.Server("serve")
	serveMB, agentMB := b.residentMB(serve), b.residentMB(f.Agent)

	time.Sleep(b.spell / 2)
	// Long enough to have one of the agent's audits in it.
	idle := 3 * b.spell
	idleShares := func() string {
		serveBefore, agentBefore := b.processorTime(serve), b.processorTime(f.Agent)
		time.Sleep(idle)
		share := func(used time.Duration) float64 { return 100 * used.Seconds() / idle.Seconds() }
		return fmt.Sprintf("serve %.1f%%, agent %.1f%%", share(b.processorTime(serve)-serveBefore), share(b.processorTime(f.Agent)-agentBefore))
	}
	first, later := idleShares(), idleShares()

	b.table(fmt.Sprintf("Footprint at %d apps", b.apps()),
		fmt.Sprintf("apply all apps and tasks\t%.2f s, and %.2f s until they are live", apply.Seconds(), live.Seconds()),
		fmt.Sprintf("kill -9 to ready\t%.2f s", f.restart().Seconds()),
		fmt.Sprintf("resident memory\tserve %d MB, agent %d MB", serveMB, agentMB),
		"share of a core just after changes\t"+first,
		"share of a core when idle\t"+later)
}

// scale has the control plane alone: a stand-in takes the place of the agent.
func (b *bench) scale() {
	rows := []string{"apps\tapply (serve's own + kernel time)\tkill -9 to ready (likewise)\tserve\tchange to agent p50\tp99"}
	for _, apps := range []int{b.apps(), 10 * b.apps()} {
		undo := b.scope()
		f := b.startEmptyFleet()
		f.Agent.Kill()
		withTimes := func(took time.Duration) string {
			user, kernel := b.processorTimes(f.Server("serve"))
			return fmt.Sprintf("%.1f s (%.1f + %.1f)", took.Seconds(), user.Seconds(), kernel.Seconds())
		}
		apply := withTimes(f.fill(apps))
		delays, _, _ := f.startStandIns(1).spread(b.samples)
		memory := b.residentMB(f.Server("serve"))
		rows = append(rows, fmt.Sprintf("%d\t%s\t%s\t%d MB\t%s", apps, apply, withTimes(f.restart()), memory, delays.cells()))
		undo()
	}
	b.table("The control plane alone", rows...)
}
