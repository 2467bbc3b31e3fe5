package stacks

import (
	"slices"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestAnAbridgedSnapshotKeepsItsRanksMainThreads(t *testing.T) {
	threads := slices.Repeat([]Thread{{Frames: make([]job.Frame, 250)}}, 3)
	whole := Snapshot{Processes: slices.Repeat([]Process{{Role: RoleWorker, Threads: threads}}, 40)}
	whole.Processes = append(whole.Processes, Process{Role: RoleRank, Threads: threads}, Process{Role: RoleWorker})
	abridged := whole.Abridged().Processes
	Equal(t, "the first worker's frames", len(abridged[0].MainThread().Frames), 250)
	Equal(t, "those of its side thread", len(abridged[0].Threads[1].Frames), 0)
	Equal(t, "the last worker's", len(abridged[39].MainThread().Frames), 0)
	Equal(t, "the rank's", len(abridged[40].MainThread().Frames), 250)
	Equal(t, "the original's", len(threads[1].Frames), 250)
}

func TestWhenTwoSnapshotsSayTheSame(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Process)
		isSame bool
	}{
		"seen again":        {func(p *Process) { p.SeenAt = epoch.Add(time.Second) }, true},
		"a new side thread": {func(p *Process) { p.Threads = append(p.Threads, Thread{}) }, true},
		"another call":      {func(p *Process) { p.SameCallSince = epoch }, false},
		"another state":     {func(p *Process) { p.Threads = []Thread{{State: Disk}} }, false},
		"ended":             {func(p *Process) { p.Ended = true }, false},
		"given its rank":    {func(p *Process) { p.Rank = new(0) }, false},
	} {
		before := Snapshot{Processes: []Process{{Role: RoleRank, Threads: []Thread{{State: Asleep}}}}}
		after := Snapshot{Processes: slices.Clone(before.Processes)}
		c.change(&after.Processes[0])
		Equal(t, name, after.SaysTheSame(before), c.isSame)
	}
}
