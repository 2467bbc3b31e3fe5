package timeline_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/timeline"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// tracedRun is a task of job 42 with one window, whose report has this content.
// Formats are told by content, so JSON can stand in for what nsys writes.
func tracedRun(t *testing.T, task int, node, report string) archive.Run {
	window := job.Window{Index: 1}
	return archive.Run{
		Dir: Tree(t, map[string]string{window.Stem() + job.ReportExt: report}),
		Run: &job.Run{
			Manifest: job.Manifest{Job: "42", Node: node}, Step: "0", Task: task,
			Tracing: &job.Tracing{Windows: []job.Window{window}},
		},
	}
}

func runs(all ...archive.Run) archive.Selection {
	return archive.Selection{Contents: archive.Contents{Runs: all}}
}

func oneRange(name string) string { return list(span("user_annotation", name, today, 1)) }

func TestARunCannotNameAProgramToRun(t *testing.T) {
	run := tracedRun(t, 0, "n1", "NVIDIA Tegra Profiler Report")
	run.Tracing.Nsys = WriteFile(t, run.Dir+"/nsys", "#!/bin/sh\n: > \"$0.ran\"\n")
	w, err := tryWrite(t, runs(run), timeline.Options{})
	Equal(t, "the error", err, timeline.ErrNothing)
	Equal(t, "the report was found", w.Inputs[0].Path, run.Dir+"/window-1"+job.ReportExt)
	_, err = os.Stat(run.Tracing.Nsys + ".ran")
	Equal(t, "the program ran", err == nil, false)
}

func TestNamesInInputsNeverBecomeFileNames(t *testing.T) {
	const escape = "../../escaped"
	run := tracedRun(t, 0, escape, fmt.Sprintf(`[{"ph":"X","cat":%q,"name":%[1]q,"pid":%[1]q,"tid":%[1]q,"ts":1}]`, escape))
	run.Step = escape
	root := t.TempDir()
	w := write(t, runs(run), timeline.Options{Dir: root + "/a/b"})
	Equal(t, "the output", listing(t, w.dir), filesOfOnePart)
	Equal(t, "its parent", listing(t, root+"/a"), "b")
	Equal(t, "the directory above", listing(t, root), "a")
	Equal(t, "the run's directory", listing(t, run.Dir), "window-1"+job.ReportExt)
}

func TestAWorkersOwnRankOverridesItsTasks(t *testing.T) {
	launcher := tracedRun(t, 0, "n1", oneRange("worker"))
	launcher.Tracing.Processes = []job.GPUProcess{{PID: 1, Rank: new(5)}}
	selection := runs(launcher, tracedRun(t, 1, "n2", oneRange("task")))

	w := write(t, selection, timeline.Options{})
	Equal(t, "the worker's row", w.named(t, "worker").process, "n1 / rank 5 / pid 1")
	Equal(t, "the task's row", w.named(t, "task").process, "n2 / rank 1 / pid 1")

	w = write(t, selection, timeline.Options{Filter: timeline.Filter{Ranks: []int{5}}})
	Equal(t, "the events of rank 5", w.names(), "worker")
	Equal(t, "the inputs read for them", len(w.Inputs), 1)
}

func TestRowsOfSeveralAttemptsAreToldApart(t *testing.T) {
	second := tracedRun(t, 0, "n1", oneRange("second"))
	second.Manifest.Attempt = 1
	w := write(t, runs(tracedRun(t, 0, "n1", oneRange("first")), second), timeline.Options{})
	Equal(t, "the first attempt", w.named(t, "first").process, "42.0 / n1 / rank 0 / pid 1")
	Equal(t, "the second attempt", w.named(t, "second").process, "42.0 try 2 / n1 / rank 0 / pid 1")
}

func TestAWindowWithoutItsFileIsListed(t *testing.T) {
	run := tracedRun(t, 0, "n1", oneRange("step"))
	run.Tracing.Windows = append(run.Tracing.Windows, job.Window{Index: 2}, job.Window{Index: 3})
	WriteFile(t, run.Dir+"/window-3"+job.RemovedExt, "over the quota\n")
	w := write(t, runs(run), timeline.Options{})
	Contains(t, w.Inputs[1].Error, "this window has no trace file")
	Equal(t, "why the third is missing", w.Inputs[2].Error, "over the quota")
}

func TestUsageBecomesCounters(t *testing.T) {
	run := tracedRun(t, 0, "n1", oneRange("step"))
	point := fmt.Sprintf(`{"source":"gpu0","start_ms":%d,"span_ms":1000,"values":{"utilization":[12.5,80]}}`, today/1000+2)
	WriteFile(t, run.Dir+"/"+job.SeriesFile, "{\"format\":1}\n"+point+"\n")
	counter := write(t, runs(run), timeline.Options{}).named(t, "utilization")
	Equal(t, "its phase", counter.Ph, "C")
	Equal(t, "its time", counter.Ts, "2000.000")
	Equal(t, "its value", string(counter.Args), `{"value":12.5}`)
	Equal(t, "its row", counter.process, "n1 / rank 0 / usage of gpu0")
}

func TestHowFarTheClocksAreTrusted(t *testing.T) {
	for _, c := range []struct {
		name, node string
		clock      *job.Clock
		want       string
	}{
		{"one node", "n1", nil, "All events are on one node's wall clock."},
		{"no record", "n2", nil, "Nothing records how well the clocks agree"},
		{"a known error", "n2", &job.Clock{Synchronized: true, MaxError: 3 * time.Millisecond}, "up to 3.00 ms"},
		{"not synchronised", "n2", &job.Clock{}, "The clock of n2 was not synchronised"},
	} {
		t.Run(c.name, func(t *testing.T) {
			other := tracedRun(t, 1, c.node, oneRange("b"))
			other.Clock = c.clock
			Contains(t, write(t, runs(tracedRun(t, 0, "n1", oneRange("a")), other), timeline.Options{}).Clock, c.want)
		})
	}
}

func TestAKernelWithoutATimeDoesNotMoveTheStart(t *testing.T) {
	w := write(t, files(t, list(span("kernel", "untimed", 0, 0), span("kernel", "timed", today, 5))), timeline.Options{})
	Equal(t, "the events", w.names(), "timed")
	Equal(t, "the start", w.Zero, today*1000)
	Equal(t, "those set aside", w.Inputs[0].Damage["GPU work has no time, and is left out"], 1)

	w = write(t, files(t, list(span("kernel", "second", 10, 5), span("kernel", "first", 0, 5))), timeline.Options{})
	Equal(t, "the events of a trace that begins at 0", w.names(), "first, second")
	Equal(t, "their count", w.Inputs[0].Events, 2)
}
