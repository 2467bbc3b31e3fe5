package timeline_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/timeline"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

var (
	rankLane   = stacks.Lane{Role: stacks.RoleRank, PID: 1, Rank: new(5), Program: "python", Main: true}
	workerLane = stacks.Lane{Role: stacks.RoleWorker, PID: 1, Rank: new(5), Program: "pt_data_worker", Main: true}
)

func atMillisecond(count int) time.Time {
	return time.UnixMicro(today).Add(time.Duration(count) * time.Millisecond)
}

// inMain is the stack of a function that main has called.
func inMain(function string) *stacks.Stack {
	return stacks.NewStack([]job.Frame{{File: "/u/a.py", Line: 2, Function: function}, {File: "/u/a.py", Line: 9, Function: "main"}})
}

// look records a look in a window, which stands for the 10 ms before it.
func look(journal *stacks.Journal, millisecond int, lane stacks.Lane, function string) {
	journal.Add(lane, inMain(function), stacks.Running, 10*time.Millisecond)
	journal.AddSample(atMillisecond(millisecond), lane, inMain(function), stacks.Running, 10*time.Millisecond)
}

func withStacks(t *testing.T, run archive.Run, journal *stacks.Journal) archive.Selection {
	Must(t, journal.Flush(filepath.Join(run.Dir, job.StacksFile), &stacks.Copy{}))
	return runs(run)
}

func untracedRun(t *testing.T) archive.Run {
	return archive.Run{Dir: t.TempDir(), Run: &job.Run{Manifest: job.Manifest{Job: "42", Node: "n1"}, Step: "0"}}
}

// slicesOf lists a row's slices as in "main 0-30", in milliseconds.
func (w written) slicesOf(thread string) string {
	var found []string
	for _, e := range w.events {
		if e.thread == thread {
			start, _ := e.Ts.Float64()
			length, _ := e.Dur.Float64()
			found = append(found, fmt.Sprintf("%s %.0f-%.0f", strings.TrimPrefix(e.Name, "a.py:"), start/1000, (start+length)/1000))
		}
	}
	slices.Sort(found)
	return strings.Join(found, "; ")
}

func TestSamplesAreOnTheTracesClock(t *testing.T) {
	var journal stacks.Journal
	for i, function := range []string{"step", "load", "load", "step"} {
		look(&journal, 10*(i+1), rankLane, function)
	}
	journal.CloseSpan(atMillisecond(0), atMillisecond(40))
	run := tracedRun(t, 0, "n1", list(span("user_annotation", "loading", today+10_000, 20_000)))
	selection := withStacks(t, run, &journal)

	w := write(t, selection, timeline.Options{})
	Equal(t, "the row", w.slicesOf("main thread"), "2 in load 10-30; 2 in step 0-10; 2 in step 30-40; 9 in main 0-40")
	load := w.named(t, "a.py:2 in load")
	Equal(t, "the slice's start", load.Ts, w.named(t, "loading").Ts)
	Equal(t, "its file", string(load.Args), `{"file":"/u/a.py"}`)
	Contains(t, load.process, "n1 / rank 5 / stacks of python")

	w = write(t, selection, timeline.Options{Filter: timeline.Filter{Kinds: []string{"nvtx"}}})
	Equal(t, "the events without stacks", w.names(), "loading")
}

func TestTimeWithoutSamplesIsCalledASummary(t *testing.T) {
	var journal stacks.Journal
	journal.Add(rankLane, inMain("load"), stacks.Disk, 60*time.Millisecond)
	journal.Add(rankLane, inMain("step"), stacks.Running, 29*time.Millisecond)
	journal.Add(rankLane, inMain("rare"), stacks.Running, time.Millisecond)
	look(&journal, 100, rankLane, "step")
	journal.CloseSpan(atMillisecond(0), atMillisecond(100))
	w := write(t, withStacks(t, untracedRun(t), &journal), timeline.Options{})
	Equal(t, "the row", w.slicesOf("main thread"), "(other stacks) 89-90; (waiting for disk) 0-60; 2 in load 0-60; 2 in step 60-89; "+
		"2 in step 90-100; 9 in main 0-89; 9 in main 90-100; summary, not in order of time 0-90")
}

func TestWorkersThatRunTogetherHaveRowsOfTheirOwn(t *testing.T) {
	var journal stacks.Journal
	launcher := stacks.Lane{Role: stacks.RoleSupport, PID: 2, Program: "torchrun", Main: true}
	for millisecond := 10; millisecond <= 30; millisecond += 10 {
		look(&journal, millisecond, launcher, "launch")
		look(&journal, millisecond, rankLane, "wait")
		look(&journal, millisecond, workerLane, "read")
		for range 40 {
			look(&journal, millisecond, workerLane, "decode")
		}
	}
	journal.CloseSpan(atMillisecond(0), atMillisecond(30))
	selection := withStacks(t, untracedRun(t), &journal)
	w := write(t, selection, timeline.Options{Filter: timeline.Filter{Ranks: []int{5}}})
	Equal(t, "the first worker", w.slicesOf("workers"), "2 in read 0-30; 9 in main 0-30")
	Equal(t, "the last that has a row", w.slicesOf("workers 16"), "2 in decode 0-30; 9 in main 0-30")
	Equal(t, "one more", w.slicesOf("workers 17"), "")
	Equal(t, "the launcher is drawn", strings.Contains(write(t, selection, timeline.Options{}).names(), "launch"), false)
}

func TestAProgramWithoutFramesShowsItsState(t *testing.T) {
	var journal stacks.Journal
	journal.Add(stacks.Lane{Role: stacks.RoleRank, PID: 1, Program: "\"a\x01\xff", Main: true}, &stacks.Stack{}, stacks.Asleep, time.Second)
	journal.CloseSpan(atMillisecond(0), atMillisecond(1000))
	w := write(t, withStacks(t, untracedRun(t), &journal), timeline.Options{})
	Equal(t, "the row", w.slicesOf("main thread"), "(asleep) 0-1000; summary, not in order of time 0-1000")
}
