package report_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

func TestTheVerdictRestsOnEvidence(t *testing.T) {
	edited := func(edit func(*measure.Summary)) madeup.Source {
		return madeup.Always(func() *measure.Summary {
			summary := madeup.Starved()
			edit(summary)
			return summary
		})
	}
	for _, c := range []struct {
		name   string
		source madeup.Source
		want   string
	}{
		{"a busy GPU", madeup.Always(madeup.Healthy), "GPU-bound: in steady state the GPU is busy 95% of the time."},
		{"a warning", madeup.Always(madeup.Starved), "The GPU waits 60% of the time"},
		{
			"idleness that no rule explains", madeup.Always(func() *measure.Summary { return madeup.Summary(50, measure.IdleQueued) }),
			"The GPU idles 50% of the time, and that is unexplained.",
		},
		{
			"idleness below each rule's threshold", edited(func(s *measure.Summary) {
				s.Workers[0].Steady.Times = measure.Times{measure.Compute: 70, measure.IdleLaunch: 20, measure.IdleSync: 10}
			}),
			"No single cause stands out",
		},
		{"only start-up", edited(func(s *measure.Summary) { s.Workers[0].Steady = nil }), "No verdict: the trace holds only start-up"},
		{"lost work", edited(func(s *measure.Summary) { s.Cause = job.CauseUnflushed }), "the trace is partial (unflushed)"},
		{"only a lost tail", edited(func(s *measure.Summary) { s.Cause = job.CauseRecordsMissing }), "The GPU waits 60% of the time"},
		{"no file", madeup.Failing(measure.ErrNoFile), "the trace is missing (file-missing)"},
		{"no GPU work", edited(func(s *measure.Summary) { s.Workers = nil }), "No GPU work was traced."},
	} {
		t.Run(c.name, func(t *testing.T) { Contains(t, c.source.Report(madeup.Run(0)).Verdict, c.want) })
	}
}

func TestFindingsRestOnTypicalWindows(t *testing.T) {
	healthyThenStarved := madeup.Source(func(_, window int) (*measure.Summary, error) {
		if window == 0 {
			return madeup.Healthy(), nil
		}
		return madeup.Starved(), nil
	})
	for _, c := range []struct {
		name                                 string
		healthyIsAtypical, starvedIsAtypical bool
		verdict                              string
	}{
		{"the last counts", false, false, "The GPU waits"},
		{"unless it is atypical", false, true, "GPU-bound"},
		{"with none, there is no verdict", true, true, "No verdict on the GPU"},
	} {
		t.Run(c.name, func(t *testing.T) {
			run := madeup.Run(0)
			run.Tracing.Windows = []job.Window{
				{Index: 0, Kind: job.WindowStart, Atypical: c.healthyIsAtypical},
				{Index: 1, Kind: job.WindowSteady, Atypical: c.starvedIsAtypical},
			}
			r := healthyThenStarved.Report(run)
			Contains(t, r.Verdict, c.verdict)
			Equal(t, "the kernels of both windows", r.Totals.Kernels, 200)
			for _, window := range r.Traces {
				Equal(t, "the state", window.State, measure.Complete)
			}
		})
	}
}

func TestACostCoversTheUntracedRestOfTheRun(t *testing.T) {
	source := madeup.Always(madeup.Starved)
	Equal(t, "the cost in a loose file", time.Duration(source.ReportOnFiles("0").Findings[0].CostNS), 600*time.Millisecond)
	cost := time.Duration(source.Report(madeup.Run(0)).Findings[0].CostNS)
	Equal(t, "the cost in a run that went on for 59 minutes", cost.Round(time.Millisecond), (59*time.Minute+time.Second)*6/10)
}

func TestAWorkersRankIsItsOwnOrItsTasks(t *testing.T) {
	run := madeup.Run(3)
	Equal(t, "without RANK", madeup.Always(madeup.Healthy).Report(run).Workers[0].Rank, 3)
	run.Tracing.Processes = []job.GPUProcess{{PID: 99, Rank: new(11)}, {PID: 100, Rank: new(12)}}
	Equal(t, "with RANK", madeup.Always(madeup.Healthy).Report(run).Workers[0].Rank, 12)
}

func TestTasksWithoutATraceMayHideAStraggler(t *testing.T) {
	waiting := madeup.Always(func() *measure.Summary { return madeup.Summary(50, measure.Communication) })
	Contains(t, waiting.Report(madeup.Run(0)).Verdict, "among the 3 tasks without a trace")
}

func TestNotesOnTheTracesThemselves(t *testing.T) {
	run := madeup.Run(0)
	run.Dir = Tree(t, map[string]string{"window-0" + job.RemovedExt: "pruned by hand\n"})
	run.Tracing.Flush = true
	r := madeup.Always(func() *measure.Summary {
		return &measure.Summary{Cause: job.CauseNoCUDAProcess, Totals: measure.Totals{NVTXRanges: 9}}
	}).Report(run)
	notes := r.Notes()
	if len(notes) != 2 {
		t.Fatalf("the notes are %+v", notes)
	}
	Equal(t, "the first", notes[0].ID, "no-cuda")
	Equal(t, "the second", notes[1].ID, "traces-pruned")
	Contains(t, notes[1].Summary, "pruned by hand")
}

func TestAnOldSummarysMissingFiguresAreNullAndNamed(t *testing.T) {
	encode := func(summary func() *measure.Summary) string {
		encoded, err := json.Marshal(madeup.Always(summary).Report(madeup.Run(0)))
		Must(t, err)
		return string(encoded)
	}
	old := encode(func() *measure.Summary {
		summary := madeup.Healthy()
		summary.Revision = 0
		summary.Workers[0].Steady.Second = nil
		return summary
	})
	Contains(t, old, `"second_longest_ns":null`, `"unknown_figures":["workers.steady.second_longest_ns","marked"`)
	Equal(t, "a current one has unknown figures", strings.Contains(encode(madeup.Healthy), "unknown_figures"), false)
}

func TestAFindingsJSONHasOnlyItsDocumentedFields(t *testing.T) {
	encoded, err := json.Marshal(madeup.Always(madeup.Starved).Report(madeup.Run(0)).Findings[0])
	Must(t, err)
	var fields map[string]any
	Must(t, json.Unmarshal(encoded, &fields))
	names := slices.Sorted(maps.Keys(fields))
	Equal(t, "the fields", strings.Join(names, " "), "cost_ns evidence fix gpu id node pid rank saving severity show summary")
}

func TestOnlyAReportOnNothingIsAnError(t *testing.T) {
	source := madeup.Always(madeup.Healthy)
	Fails(t, source.ReportOnFiles().Err(), "no run to report on")
	Fails(t, source.ReportOnFiles("notes.txt").Err(), "notes.txt: not a trace")
	partly := source.ReportOnFiles("notes.txt", "0")
	Must(t, partly.Err())
	Equal(t, "what is unread", strings.Join(partly.Unread(), "\n"), "notes.txt: not a trace")
}

func TestAGPUThatSeveralTasksSampledIsListedOnce(t *testing.T) {
	sampler := func(load float64, sampled time.Duration, xid int) archive.Run {
		run := madeup.Run(0)
		run.GPUUsage[0].Shared = true
		run.GPUUsage[0].Xids = []int{31, xid}
		run.GPUUsage[0].Stats = map[job.Metric]job.Stat{
			job.Utilization: {Mean: load, Peak: load, Known: sampled},
			job.Energy:      {Peak: 100, Known: sampled},
		}
		return run
	}
	gpus := madeup.Always(madeup.Healthy).Report(sampler(100, time.Hour, 43), sampler(20, 3*time.Hour, 13)).GPUs
	Equal(t, "the number of GPUs", len(gpus), 1)
	Equal(t, "the load", gpus[0].Stats[job.Utilization], job.Stat{Mean: 40, Peak: 100, Known: 4 * time.Hour})
	Equal(t, "the energy", gpus[0].Stats[job.Energy].Peak, 200)
	Equal(t, "the Xids", fmt.Sprint(gpus[0].Xids), "[13 31 43]")
	Equal(t, "the load includes other jobs'", slices.Contains(gpus[0].WholeCard, job.Utilization), true)
}

func TestThePartsCoverEachCategoryOnce(t *testing.T) {
	var uses measure.Times
	for _, part := range report.Parts {
		for _, category := range part.Categories {
			uses[category]++
		}
	}
	for category, count := range uses {
		Equal(t, fmt.Sprint("the parts with category ", category), count, 1)
	}
}
