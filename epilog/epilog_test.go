package epilog

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/nodetest"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const (
	trace           = "run/window-0.qdstrm"
	archiverStarted = "archive --config site.toml --only-due=true"
)

// put makes a file of the job's in its spool, and returns its path.
func put(t *testing.T, one spool.Spool, name string, size int) string {
	return WriteFile(t, filepath.Join(one.Runs(), name), strings.Repeat("x", size))
}

func isClosed(t *testing.T, one spool.Spool) bool {
	t.Helper()
	manifest, err := one.Manifest()
	Must(t, err)
	return !manifest.EndedAt.IsZero()
}

func attempt(node *nodetest.Node, number int, age time.Duration) job.Manifest {
	manifest := node.Manifest("7", age)
	manifest.Attempt = number
	return manifest
}

func TestAnEpilogEndsItsJobOnce(t *testing.T) {
	node := nodetest.New(t)
	manifest := node.Manifest("7", time.Hour)
	manifest.StartEnergy = map[string]float64{"GPU-0": 100}
	node.Devices[0].Energy = new(350.0)
	own := node.StartWithLease(manifest)
	put(t, own, trace, 1)

	Run(t.Context(), node.Hook("7", ""))
	Equal(t, "it is announced", node.IsAnnounced("7"), false)
	Equal(t, "its reservation", node.Reservation("7"), nil)
	Equal(t, "paused", node.Engine.Paused, false)
	Equal(t, "its spool is closed", isClosed(t, own), true)
	Contains(t, node.Detached(), "sync "+string(own), archiverStarted)
	Contains(t, node.Logged(), `"energy_joules":250`, `"ended_by":"epilog"`)

	Run(t.Context(), node.Hook("7", ""))
	Equal(t, "accounting lines", strings.Count(node.Logged(), "job-end"), 1)
}

func TestAnEmptySpoolNeedsNoArchiver(t *testing.T) {
	node := nodetest.New(t)
	own := node.Start(node.Manifest("7", time.Second))
	Run(t.Context(), node.Hook("7", ""))
	Equal(t, "the spool exists", nodetest.Exists(string(own)), false)
	Equal(t, "detached processes", node.Detached(), "")
}

func TestAnEpilogWithoutItsPrologDoesNothing(t *testing.T) {
	node := nodetest.New(t)
	Run(t.Context(), node.Hook("7", ""))
	Equal(t, "the log", node.Logged(), "")
	Equal(t, "there is state", nodetest.Exists(node.Config.StateDir), false)
}

func TestAnEpilogWorksFromWhatStateIsLeft(t *testing.T) {
	for name, spoil := range map[string]func(stateDir string){
		"no announced manifest":        func(dir string) { Must(t, os.Remove(dir+"/jobs/7.json")) },
		"a damaged announced manifest": func(dir string) { WriteFile(t, dir+"/jobs/7.json", "{") },
		"a damaged ledger":             func(dir string) { WriteFile(t, dir+"/ledger.json", "{") },
		"no state":                     func(dir string) { Must(t, os.RemoveAll(dir)) },
	} {
		node := nodetest.New(t)
		own := node.Start(node.Manifest("7", time.Second))
		put(t, own, trace, 1)
		spoil(node.Config.StateDir)
		Run(t.Context(), node.Hook("7", ""))
		Equal(t, name+": its reservation", node.Reservation("7"), nil)
		Equal(t, name+": announced files", len(Glob(node.Config.StateDir, "jobs/*")), 0)
		Equal(t, name+": its spool is closed", isClosed(t, own), true)
	}
}

func TestAnEpilogRestoresTheSpoolsManifestFromTheAnnouncedOne(t *testing.T) {
	node := nodetest.New(t)
	own := node.Start(node.Manifest("7", time.Second))
	put(t, own, trace, 1)
	WriteFile(t, string(own)+"/manifest.json", "")
	Run(t.Context(), node.Hook("7", ""))
	manifest, err := own.Manifest()
	Must(t, err)
	Equal(t, "its source", manifest.Source, job.ByProlog)
	Contains(t, node.Detached(), archiverStarted)
}

func TestAStuckLockCostsAnEpilogOnlyTheRelease(t *testing.T) {
	node := nodetest.New(t)
	own := node.Start(node.Manifest("7", time.Second))
	put(t, own, trace, 1)
	node.HoldLock("ledger")
	ctx, cancel := context.WithTimeout(t.Context(), finishTime+10*time.Millisecond)
	defer cancel()
	Run(ctx, node.Hook("7", ""))
	Equal(t, "its spool is closed", isClosed(t, own), true)
	Contains(t, node.Logged(), "releasing the GPUs: locking the ledger", "job-end")
	Contains(t, node.Detached(), archiverStarted)
}

func TestABugInOneStepCostsNoOther(t *testing.T) {
	node := nodetest.New(t)
	manifest := node.Manifest("7", time.Second)
	manifest.StartEnergy = map[string]float64{"GPU-0": 100}
	node.StartWithLease(manifest)
	node.ListGPUs = func(context.Context) ([]gpu.Device, error) { panic("a bug") }
	Run(t.Context(), node.Hook("7", ""))
	Equal(t, "paused", node.Engine.Paused, false)
	Contains(t, node.Logged(), "internal error: a bug")
}

func TestAResentEpilogLeavesTheNextAttempt(t *testing.T) {
	for name, c := range map[string]struct {
		variables, conf string
		// age is that of attempt 1's Prolog when the Epilog starts.
		age      time.Duration
		stepRuns bool
		kept     bool
	}{
		"its Prolog began after the Epilog":    {age: -time.Hour, kept: true},
		"the Epilog has a lower restart count": {age: time.Second, variables: "SLURM_JOB_RESTART_COUNT=0", kept: true},
		"one of its steps runs":                {age: time.Second, variables: "SLURM_JOB_RESTART_COUNT=1", stepRuns: true, kept: true},
		"its own Epilog":                       {age: time.Second, variables: "SLURM_JOB_RESTART_COUNT=1"},
		"its own, after another requeue":       {age: time.Second, variables: "SLURM_JOB_RESTART_COUNT=2"},
		"its own, with no restart count":       {age: time.Second},
		"its own, inside the extern step":      {age: time.Second, conf: "PrologFlags=RunInJob", stepRuns: true},
	} {
		t.Run(name, func(t *testing.T) {
			node := nodetest.New(t)
			node.SetSlurmConf(c.conf)
			first := node.Start(attempt(node, 0, time.Hour))
			put(t, first, trace, 1)
			second := node.StartWithLease(attempt(node, 1, c.age))
			if c.stepRuns {
				node.StartStep("7")
			}
			Run(t.Context(), node.Hook("7", c.variables))
			Equal(t, "it is announced", node.IsAnnounced("7"), c.kept)
			Equal(t, "it has a reservation", node.Reservation("7") != nil, c.kept)
			Equal(t, "paused", node.Engine.Paused, c.kept)
			Equal(t, "its empty spool exists", nodetest.Exists(string(second)), c.kept)
			Equal(t, "the first attempt's spool is closed", isClosed(t, first), true)
		})
	}
}

func TestAnAttemptThatStartsDuringAnEpilogIsLeft(t *testing.T) {
	node := nodetest.New(t)
	node.Start(attempt(node, 0, time.Hour))
	hook := node.Hook("7", "")
	ending := findEnding(hook)
	// This Prolog began before the Epilog, but writes its files only after the Epilog has looked.
	second := node.Start(attempt(node, 1, time.Second))
	node.End(t.Context(), ending)
	Equal(t, "it is announced", node.IsAnnounced("7"), true)
	Equal(t, "it has a reservation", node.Reservation("7") != nil, true)
	Equal(t, "its spool counts as ended", isEnded(hook, ending, second), false)
}

func TestAnEpilogAlsoEndsTheJobsThatHadNone(t *testing.T) {
	node := nodetest.New(t)
	forgotten := node.Start(node.Manifest("6", time.Hour))
	put(t, forgotten, trace, 1)
	node.Boot("second")
	Run(t.Context(), node.Hook("7", ""))
	Equal(t, "its spool is closed", isClosed(t, forgotten), true)
	Contains(t, node.Logged(), `"ended_by":"the node was rebooted"`)
	Contains(t, node.Detached(), archiverStarted)
}

func TestTheTimerStartsTheArchiverOnlyIfASpoolWaits(t *testing.T) {
	node := nodetest.New(t)
	put(t, node.Start(node.Manifest("7", time.Hour)), trace, 1)
	Tend(t.Context(), node.Node)
	Equal(t, "detached processes while the job runs", node.Detached(), "")
	node.Boot("second")
	Tend(t.Context(), node.Node)
	Contains(t, node.Detached(), archiverStarted)
	Must(t, TendNow(t.Context(), node.Node))
	Contains(t, node.Detached(), "--only-due=false")
}

func TestReleaseNow(t *testing.T) {
	node := nodetest.New(t)
	node.StartWithLease(node.Manifest("7", time.Hour))
	Fails(t, ReleaseNow(t.Context(), node.Node, "8"), `job "8" holds nothing`)
	Equal(t, "paused after a wrong id", node.Engine.Paused, true)
	Must(t, ReleaseNow(t.Context(), node.Node, upkeep.AllJobs))
	Equal(t, "paused", node.Engine.Paused, false)
}
