package archive

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// launch stores a run of job 7 that starts at a minute, and lasts for half of one.
func (f *fixture) launch(minute int, step, label string, tasks int) (first Run) {
	for task := tasks - 1; task >= 0; task-- {
		record := newRecord("7")
		record.Step = step
		record.Label = label
		record.Task = task
		record.Tasks = tasks
		record.Invocation = fmt.Sprintf("m%dt%d", minute, task)
		record.StartedAt = longAgo.Add(time.Duration(minute) * time.Minute)
		record.Exit = &job.Exit{At: record.StartedAt.Add(30 * time.Second)}
		first = f.store(record)
	}
	return first
}

func (f *fixture) shellSession() {
	f.launch(1, "shell", "fp32", 1)
	f.launch(2, "0", "bf16", 2)
	f.launch(3, "shell", "again", 1)
	f.launch(4, "shell", "again", 1)
	f.launch(5, "1", "128", 1)
}

func TestRunsOfOneJobAreSelectedApart(t *testing.T) {
	f := newFixture(t)
	f.shellSession()
	for arg, want := range map[string]string{
		"7:1": "m1t0", "7:2": "m2t0 m2t1", "7.0": "m2t0 m2t1", "7:4": "m4t0", "7:m3t0": "m3t0", "7.shell": "m1t0 m3t0 m4t0",
		"fp32": "m1t0", ":bf16": "m2t0 m2t1", "7:bf16": "m2t0 m2t1", "128": "m5t0", f.path("gpuwrap/c/7") + ":fp32": "m1t0",
	} {
		var got []string
		for _, run := range f.runs(arg) {
			got = append(got, run.Invocation)
		}
		Equal(t, "the runs of "+arg, strings.Join(got, " "), want)
	}
	for arg, want := range map[string]string{"again": "name one of them: 7:3 (again", "7:9": "has no run 9; it has 7:1 (fp32", "fp23": "fp32"} {
		_, err := f.Select([]string{arg}, "").OnlyRuns()
		Fails(t, err, want)
	}
}

func TestEachRunsNameSelectsIt(t *testing.T) {
	f := newFixture(t)
	Equal(t, "the name of a job's only run", f.NameInJob(f.launch(1, "shell", "fp32", 1), false, false), "7")
	Equal(t, "its name if more may follow", f.NameInJob(f.runs("7")[0], true, false), "7:1")
	f.shellSession()
	for _, run := range f.runs("7") {
		for _, name := range []string{run.Name(), f.NameInJob(run, false, true), f.NameInJob(run, false, false)} {
			selected := f.runs(name)
			Equal(t, "the tasks of "+name, len(selected), run.Tasks)
			Equal(t, "their start", selected[0].StartedAt, run.StartedAt)
		}
	}
}

func TestOnlyRunsThatOverlapMayBeEachOthersRanks(t *testing.T) {
	f := newFixture(t)
	first := f.launch(1, "batch", "", 1)
	first.Invocation = "twin"
	f.store(first.Run)
	f.launch(2, "batch", "", 1)
	runs := f.runs("7")
	Equal(t, "those at one time being a group", runs[0].Launch.Group == runs[1].Launch.Group, true)
	Equal(t, "the later one being in it", runs[0].Launch.Group == runs[2].Launch.Group, false)
}

type listedElements []slurm.Listed

func (listedElements) Serves(string) bool                                { return true }
func (l listedElements) Elements(context.Context, string) []slurm.Listed { return l }

func TestAnArraysElementsWithoutARecordAreListed(t *testing.T) {
	f := newFixture(t)
	record := newRecord("5_2")
	record.Array = &job.ArrayShape{First: 0, Last: 6, Stride: 2, Count: 4}
	f.store(record)
	selection := f.Select([]string{"5"}, "")
	selection.AddUnrecorded(t.Context(), listedElements{
		{Job: "5", Elements: "4-6:2", State: slurm.Pending, Reason: "Resources"},
		{Job: "5", Elements: "0", State: slurm.Failed, UID: 99},
	})
	Equal(t, "the elements", fmt.Sprint(selection.Unrecorded), "[{5 0  } {5 4 PENDING Resources} {5 6 PENDING Resources}]")
}
