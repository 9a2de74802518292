package registrytest

import (
	"path"
	"strings"
	"testing"

	"github.com/rattan-dev/rattan/internal/zktest"
)

// Election shows who stands for a job of a store in ZooKeeper, by the znodes jobs/JOB.REPLICA.NUMBER.
type Election struct {
	Server *zktest.Server
	// Store is the store's path, and Job is spelled as in a znode.
	Store, Job string
}

// AwaitOtherThan waits until a replica is elected that is not the given one, and returns its id.
func (e Election) AwaitOtherThan(tb testing.TB, replica string) (elected string) {
	tb.Helper()
	Eventually(tb, "an election for "+e.Job, func() bool {
		// There are none until the first replica has made the store.
		names, _, _ := e.Server.Session().Children(e.Store + "/jobs")
		first := ""
		for _, name := range names {
			if strings.HasPrefix(name, e.Job+".") && (first == "" || path.Ext(name) < path.Ext(first)) {
				first, elected = name, strings.Split(name, ".")[1]
			}
		}
		return first != "" && elected != replica
	})
	return elected
}
