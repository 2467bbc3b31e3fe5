package upkeep_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/node/nodetest"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func statusText(node *nodetest.Node) string { return strings.Join(node.Status().Lines(), "\n") }

func TestTheStatusOfAFreshNode(t *testing.T) {
	node := nodetest.New(t)
	Equal(t, "the text", statusText(node), "No job holds a GPU here.\ngpuwrap has not paused DCGM.")
	Equal(t, "it made state", nodetest.Exists(node.Config.StateDir), false)
}

func TestTheStatusOfAJobWithALease(t *testing.T) {
	node := nodetest.New(t)
	manifest := node.Manifest("7", time.Hour)
	manifest.GPUs[0].Shared = true
	manifest.Foreign = job.Foreign{Processes: 2, MemoryBytes: 512 << 20}
	node.StartWithLease(manifest)
	Equal(t, "a resume is due", node.Status().ResumeDue, false)
	Contains(t, statusText(node), "ann", "GPU-0", "until 2", "may be shared", "at its start: 2, 512 MiB", "DCGM has been paused since")
}

func TestTheStatusShowsAFailedResume(t *testing.T) {
	node := nodetest.New(t)
	node.StartWithLease(node.Manifest("7", time.Hour))
	node.Engine.Err = errors.New("no answer")
	node.End(t.Context(), upkeep.Ending{Job: "7", StartedBy: time.Now()})
	Fails(t, node.Settle(t.Context()), "DCGM stays paused")
	Contains(t, statusText(node), "its resume has failed so far")
}

func TestTheStatusShowsAnOverdueLease(t *testing.T) {
	node := nodetest.New(t)
	manifest := node.Manifest("7", time.Hour)
	node.Start(manifest)
	status := node.Status()
	status.Jobs[0].Lease = &ledger.Lease{Until: manifest.StartedAt}
	Contains(t, strings.Join(status.Lines(), "\n"), "stale: the lease's time is up")
}

func TestTheStatusListsWaitingSpools(t *testing.T) {
	node := nodetest.New(t)
	one := unannounced(t, node, time.Hour)
	Equal(t, "spools that wait before it is closed", len(node.Waiting()), 0)
	node.Reconcile(t.Context())
	Must(t, one.RecordAttempt(spool.Attempt{Tries: 3, Error: "disk full\x1b", Bytes: 512 << 20}))
	Contains(t, statusText(node), "Waiting to be archived:", "ann", "512 MiB", `disk full\x1b`)
}
