package findings

import (
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// memoryRun ran for 100 s under a limit of 4 GiB, and succeeded.
func memoryRun(task int, peak int64) *job.Run {
	start := time.Unix(1e9, 0)
	return &job.Run{
		Manifest: job.Manifest{Cluster: "test", Job: "7", Node: "n1"}, Task: task,
		StartedAt: start, UpdatedAt: start.Add(100 * time.Second), Exit: &job.Exit{At: start.Add(100 * time.Second)},
		Limits: job.Limits{MemoryBytes: new(4 * units.GiB), MemoryCgroup: "/job_7"},
		Usage:  job.Usage{PeakMemory: peak},
	}
}

func killForMemory(run *job.Run) {
	run.Exit.Code = 137
	run.Usage.OOMKills = new(int64(1))
	victim := job.MemoryHolder{PID: 42, Name: "python", Rank: new(3), Where: &job.Frame{File: "train.py", Line: 9}}
	run.Usage.OOMKill = &job.MemoryEvent{At: run.Exit.At, Process: victim}
}

// memoryAdvice is the id and the text of the one finding on memory, or "".
func memoryAdvice(t *testing.T, e Evidence) string {
	t.Helper()
	if e.Files == nil {
		e.Files = noFiles{}
	}
	found := aboutMemory(e, memoryPools(e.Runs))
	if len(found) == 0 {
		return ""
	}
	Equal(t, "findings on memory", len(found), 1)
	return strings.Join([]string{found[0].ID, found[0].Summary, found[0].Evidence, found[0].Fix}, " ")
}

func TestAdviceOnMemory(t *testing.T) {
	vanish := func(e *Evidence) {
		e.Runs[0].Exit = nil
		e.Runs[0].Usage.AtLimit = &job.MemoryEvent{Held: 100, Shared: 90}
	}
	for name, c := range map[string]struct {
		change func(*Evidence)
		want   []string
	}{
		"a kill": {func(e *Evidence) { killForMemory(e.Runs[0]) },
			[]string{"out-of-memory", "python (pid 42) of rank 3", "more than its limit of 4.00 GiB", "use --mem=8G."}},
		"a kill beside a full node": {func(e *Evidence) {
			e.Runs = append(e.Runs, memoryRun(1, 4*units.GiB))
			e.Runs[1].Manifest.Node = "n2"
			killForMemory(e.Runs[0])
		}, []string{"out-of-memory"}},
		"a record that breaks off": {vanish, []string{"out-of-memory", "gpuwrap included", "shared memory"}},
		"the same, cancelled": {func(e *Evidence) {
			vanish(e)
			e.Endings = []Ending{{Job: "7", EndedBy: ByCancel}}
		}, nil},
		"the same, running": {func(e *Evidence) {
			vanish(e)
			e.Running = map[*job.Run]bool{e.Runs[0]: true}
		}, nil},
		"only Slurm knows": {func(e *Evidence) { e.Endings = []Ending{{Job: "7", EndedBy: ByOutOfMemory}} },
			[]string{"out-of-memory", "Slurm recorded", "--mem=8G"}},
		"peaks that add up to more than the limit": {func(e *Evidence) { e.Runs = append(e.Runs, memoryRun(1, 3*units.GiB)) },
			[]string{"near-memory-limit", "all of their limit of 4.00 GiB", "--mem=5G"}},
		"a grant that nothing enforces": {func(e *Evidence) {
			e.Runs[0].Limits.MemoryCgroup = ""
			e.Runs[0].Usage.PeakMemory = 8 * units.GiB
		}, []string{"nothing enforces", "--mem=10G"}},
		"near the limit only by tracing": {func(e *Evidence) {
			e.Runs[0].Usage = job.Usage{PeakMemory: 3900 * units.MiB, TracingMemory: 400 * units.MiB}
		}, nil},
		"small, beside data that was staged before": {func(e *Evidence) {
			e.Runs[0].Usage = job.Usage{PeakMemory: units.MiB, EarlierSharedMemory: 1500 * units.MiB}
		}, nil},
		"the needier node sets the figure": {func(e *Evidence) {
			e.Runs = []*job.Run{memoryRun(0, units.MiB), memoryRun(1, 800*units.MiB)}
			e.Runs[1].Manifest.Node = "n2"
		}, []string{"too-much-memory", "--mem=1600M"}},
	} {
		t.Run(name, func(t *testing.T) {
			e := Evidence{Runs: []*job.Run{memoryRun(0, 2*units.GiB)}}
			c.change(&e)
			advice := memoryAdvice(t, e)
			Equal(t, "there is advice", advice != "", c.want != nil)
			Contains(t, advice, c.want...)
		})
	}
}

type memorySeries struct {
	noFiles
	set series.Set
}

func (m memorySeries) Usage(*job.Run) series.Set { return m.set }

func TestOnlySteadyGrowthIsALeak(t *testing.T) {
	for name, c := range map[string]struct {
		mibAt  func(second float64) float64
		isLeak bool
	}{
		"steady":                   {func(s float64) float64 { return 300 + 10*s }, true},
		"after loading":            {func(s float64) float64 { return min(100*s, 1000) + 10*max(s-45, 0) }, true},
		"under a sawtooth":         {func(s float64) float64 { return 10*s + 20*math.Mod(s, 5) }, true},
		"a step for each epoch":    {func(s float64) float64 { return 100 * math.Ceil(s/10) }, true},
		"loading, then level":      {func(s float64) float64 { return 20 * min(s, 60) }, false},
		"a sawtooth":               {func(s float64) float64 { return 300 + 20*math.Mod(s-1, 34) }, false},
		"one allocation":           {func(s float64) float64 { return 300 + 1000*max(s-98, 0) }, false},
		"growth that is dying out": {func(s float64) float64 { return 1000 * (1 - math.Exp(-s/20)) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			run := memoryRun(0, int64(c.mibAt(100))*units.MiB)
			run.Usage.PeakAt = run.Exit.At
			var journal series.Journal
			for second := range 100 {
				at := run.StartedAt.Add(time.Duration(second) * time.Second)
				journal.Add(series.Task, at, at.Add(time.Second), map[job.Metric]float64{job.Memory: c.mibAt(float64(second+1)) * (1 << 20)})
			}
			path := filepath.Join(t.TempDir(), job.SeriesFile)
			Must(t, journal.Flush(path, &series.Copy{}))
			set, err := series.Read(path)
			Must(t, err)
			e := Evidence{Runs: []*job.Run{run}, Files: memorySeries{set: set}}
			Equal(t, "a survivor is told when it would reach the limit", strings.Contains(memoryAdvice(t, e), "would reach"), c.isLeak)
			killForMemory(run)
			advice := memoryAdvice(t, e)
			Equal(t, "a killed job is told to find the leak", strings.Contains(advice, "Find the leak"), c.isLeak)
			Equal(t, "it is told to ask for more", strings.Contains(advice, "--mem"), !c.isLeak)
		})
	}
}
