package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/rattan-dev/rattan/e2e/harness"
)

// watchHost returns a function that prints how much a virtual machine has had to wait for its host since.
func (b *bench) watchHost() (report func()) {
	read := func() (used, stolen int) {
		text, err := os.ReadFile("/proc/stat")
		harness.Check(b, err)
		const user, nice, system, interrupts, softInterrupts, steal = 1, 2, 3, 6, 7, 8
		ticks := strings.Fields(string(text))
		for _, field := range []int{user, nice, system, interrupts, softInterrupts} {
			used += b.number(ticks[field])
		}
		return used, b.number(ticks[steal])
	}
	usedBefore, stolenBefore := read()
	return func() {
		if used, stolen := read(); stolen > stolenBefore {
			fmt.Printf("\n  The host withheld %d%% of the processor time that was asked for.\n", 100*(stolen-stolenBefore)/(used-usedBefore+stolen-stolenBefore))
		}
	}
}
