package usage

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const mib = 1 << 20

type fakeTree struct {
	living   []proc.Stat
	finished child.Spent
}

func (f *fakeTree) Workload() ([]proc.Stat, child.Spent) { return f.living, f.finished }

// newMeter sees a wrapper that has peaked at 10 MiB, and a process 1 that shares all but 30 MiB.
func newMeter(t *testing.T, tree *fakeTree, memory cgroup.Group) *Meter {
	meter := Start(tree, memory, &series.Journal{})
	meter.procfs = proc.FS(Tree(t, map[string]string{
		fmt.Sprint(os.Getpid(), "/status"): "Name: gpuwrap\nVmHWM: 10240 kB\n",
		"1/smaps_rollup":                   "rollup\nPss: 30720 kB\n",
		"2/stat":                           fmt.Sprintf("2 (worker) S 1 0 0 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 777 1000 %d 0\n", 5*mib/os.Getpagesize()),
	}))
	return meter
}

func TestPeakMemory(t *testing.T) {
	sharing := proc.Stat{PID: 1, Resident: 100 * mib}
	unreadable := proc.Stat{PID: 2, Resident: 5 * mib}
	ended := proc.Stat{PID: 3, Resident: 100 * mib}
	for name, c := range map[string]struct {
		tree fakeTree
		want int64
	}{
		"one process counts whole":        {fakeTree{living: []proc.Stat{sharing}}, 100 * mib},
		"several count shared pages once": {fakeTree{living: []proc.Stat{sharing, unreadable}}, 35 * mib},
		"one has ended since the walk":    {fakeTree{living: []proc.Stat{sharing, ended}}, 30 * mib},
		"a spike between samples":         {fakeTree{finished: child.Spent{LargestResident: 50 * mib}}, 50 * mib},
		"the wrapper's size at the fork":  {fakeTree{finished: child.Spent{LargestResident: 10*mib + 1}}, 0},
	} {
		Equal(t, name, newMeter(t, &c.tree, cgroup.Group{}).Sample().PeakMemory, c.want)
	}
}

func TestCPUTimeCoversEndedProcessesAndNeverFalls(t *testing.T) {
	tree := &fakeTree{living: []proc.Stat{{CPU: time.Second}, {CPU: 2 * time.Second}}, finished: child.Spent{CPU: 4 * time.Second}}
	meter := newMeter(t, tree, cgroup.Group{})
	Equal(t, "CPU time", meter.Sample().CPU, 7*time.Second)
	tree.living = nil
	Equal(t, "CPU time when the walk misses some", meter.Sample().CPU, 7*time.Second)
	Equal(t, "OOM kills with no cgroup to count them", meter.Sample().OOMKills, nil)
}

func TestOnlyTheWorkloadsOOMKillsAreCounted(t *testing.T) {
	mount := Tree(t, map[string]string{
		"job/memory.current": "100\n", "job/memory.stat": "anon 100\n", "job/memory.events": "oom_kill 5\n",
	})
	tree := &fakeTree{}
	meter := newMeter(t, tree, cgroup.Group{Mount: mount, Path: "/job", Unified: true})
	WriteFile(t, filepath.Join(mount, "job/memory.events"), "oom_kill 8\n")
	tree.finished.HelpersKilled = 1
	used := meter.Sample()
	if used.OOMKills == nil {
		t.Fatal("the kills are unknown")
	}
	Equal(t, "kills", *used.OOMKills, 2)
	Equal(t, "the cgroup that counts them", used.OOMCgroup, "/job")
}

func TestQuickSamplesAreMergedIntoOnePoint(t *testing.T) {
	meter := newMeter(t, &fakeTree{}, cgroup.Group{})
	meter.addToSeries(meter.started.Add(100*time.Millisecond), 9*mib)
	stats, _ := meter.journal.Digest(series.Task)
	Equal(t, "metrics after 100 ms", len(stats), 0)

	meter.usage.CPU = time.Second
	meter.addToSeries(meter.started.Add(500*time.Millisecond), 2*mib)
	meter.addToSeries(meter.started.Add(time.Second), 2*mib)
	stats, _ = meter.journal.Digest(series.Task)
	Equal(t, "peak memory", stats[job.Memory].Peak, 9*mib)
	Equal(t, "peak cores", stats[job.CPUCores].Peak, 2)
	Equal(t, "mean cores", stats[job.CPUCores].Mean, 1)
}

func TestTheIntervalFollowsAgeAndCost(t *testing.T) {
	for name, c := range map[string]struct{ age, cost, want time.Duration }{
		"just started":     {0, 0, 10 * time.Millisecond},
		"young":            {2 * time.Second, 0, 200 * time.Millisecond},
		"young and costly": {2 * time.Second, 50 * time.Millisecond, time.Second},
		"old":              {time.Hour, time.Millisecond, time.Second},
		"old and costly":   {time.Hour, 50 * time.Millisecond, 10 * time.Second},
		"very costly":      {time.Hour, time.Second, 30 * time.Second},
	} {
		Equal(t, name, interval(c.age, c.cost), c.want)
	}
}
