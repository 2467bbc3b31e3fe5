package report_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

// runsThatEvaluate makes runs that spend all their time at one line. Each two share a GPU.
func runsThatEvaluate(t *testing.T, count int) (runs []archive.Run) {
	dir := t.TempDir()
	for task := range count {
		run := madeup.Run(task)
		run.Dir = dir
		run.Manifest.Node = "n1"
		run.Limits.GPUs = []job.GPU{{UUID: strings.Repeat("a", 1+task/2)}}
		runs = append(runs, run)
	}
	length := runs[0].Elapsed()
	Must(t, stacks.Write(filepath.Join(dir, job.StacksFile), &stacks.Recording{
		Lanes:  []stacks.Lane{{Role: stacks.RoleRank, Main: true}},
		Stacks: [][]job.Frame{{{File: "/p/a.py", Line: 3, Function: "evaluate"}}},
		Spans: []stacks.Span{
			{Start: runs[0].StartedAt, End: runs[0].StartedAt.Add(length), Spent: []stacks.Spent{{State: stacks.Running, Time: length}}},
		},
	}))
	return runs
}

func TestALargeJobsGPUHoursAreScaledFromSomeRuns(t *testing.T) {
	runs := runsThatEvaluate(t, 100)
	r := madeup.Always(madeup.Healthy).Report(runs...)
	Equal(t, "the hot spot's share", r.Hotspots[0].Share, 1)
	Equal(t, "the activity", r.Activities[0].Name, "evaluation")
	Equal(t, "its GPU time", r.Activities[0].GPUNS.Round(time.Second), 50*runs[0].Elapsed())
	Contains(t, r.StackNotes[0], "64 of the 100 runs")
}

func TestMissingStacksHaveTheirReason(t *testing.T) {
	runs := []archive.Run{madeup.Run(0), madeup.Run(1)}
	for _, run := range runs {
		run.Stacks = &job.StackSampling{Unread: []string{"Python 3.8 cannot be read"}}
	}
	r := madeup.Always(madeup.Healthy).Report(runs...)
	Equal(t, "the notes", strings.Join(r.StackNotes, " "), "Stacks are missing in 2 runs: Python 3.8 cannot be read.")
	Equal(t, "the activities", len(r.Activities), 0)
}
