// Package madeup builds runs and summaries in memory, for tests of the report and its renderers.
package madeup

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Start is when every run begins.
var Start = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

// Run is one of four tasks of job 7. It ran for an hour, made good use of what it was given, and has one window.
func Run(task int) archive.Run {
	gpu := job.GPU{UUID: fmt.Sprint("GPU-", task), Name: "NVIDIA H200", MemoryBytes: 140 * units.GiB}
	window := job.Window{Kind: job.WindowStart, OpenedAt: Start, ClosedAt: Start.Add(time.Minute)}
	return archive.Run{
		Dir: fmt.Sprint("/nonexistent/7/runs/task", task),
		Run: &job.Run{
			Format:    job.Format,
			Manifest:  job.Manifest{Cluster: "test", Job: "7", Node: fmt.Sprint("n", task)},
			JobName:   "train",
			Program:   "python train.py",
			Step:      "0",
			Task:      task,
			Tasks:     4,
			Archive:   "/nonexistent/7",
			StartedAt: Start,
			Exit:      &job.Exit{At: Start.Add(time.Hour)},
			Finished:  true,
			Limits:    job.Limits{CPUs: 8, MemoryBytes: new(16 * units.GiB), GPUs: []job.GPU{gpu}},
			Usage:     job.Usage{CPU: 4 * time.Hour, PeakMemory: 8 * units.GiB},
			GPUUsage:  []job.GPUUsage{{GPU: gpu, Stats: map[job.Metric]job.Stat{job.Utilization: Steady(95)}}},
			Tracing:   &job.Tracing{Windows: []job.Window{window}},
		},
	}
}

// Steady is a metric that kept one value for a whole run.
func Steady(value float64) job.Stat { return job.Stat{Mean: value, Peak: value, Known: time.Hour} }

// Summary is of a complete trace, with ten steps in one second.
// The worker computes for a percentage of that, and spends the rest in another category.
func Summary(computePercent int64, rest measure.Category) *measure.Summary {
	const steps = 10
	const second = int64(time.Second)
	computeNS := second * computePercent / 100
	steady := &measure.Account{End: second, Kernels: 100, Steps: steps, Collectives: steps, Second: &measure.Times{}}
	steady.Times[measure.Compute] = computeNS
	steady.Times[rest] = second - computeNS
	for category, spent := range steady.Times {
		if spent > 0 {
			steady.Count[category] = steps
			steady.Longest[category] = spent / steps
		}
	}
	profile := job.Profile{Start: Start.UnixNano(), Width: second, Percent: []byte{byte(computePercent)}}
	return &measure.Summary{
		Format:     measure.Format,
		Revision:   measure.Revision,
		State:      measure.Complete,
		Totals:     measure.Totals{Kernels: 100, KernelNS: computeNS, BusyNS: steady.Times.Busy(), SpanNS: second},
		Epoch:      Start.UnixNano(),
		DurationNS: second,
		GPUs:       []measure.GPU{{Name: "NVIDIA H200", BusyNS: steady.Times.Busy(), SpanNS: second}},
		PIDs:       []int{100},
		Workers:    []measure.Worker{{PID: 100, Kernels: 100, KernelNS: computeNS, Steady: steady, Profile: profile}},
		TopKernels: []measure.Tally{{Name: "void ops::gemm<4>(float*)", Count: 100, TotalNS: computeNS}},
	}
}

// Healthy is a Summary with nothing to fix.
func Healthy() *measure.Summary { return Summary(95, measure.IdleLaunch) }

// Starved is a Summary of a GPU that waits 60% of the time for its input.
func Starved() *measure.Summary { return Summary(40, measure.IdleHostWork) }

// Source makes the summary of a task's window. A loose file's path is taken as the task.
type Source func(task, window int) (*measure.Summary, error)

// Always is the Source that gives the same for every trace.
func Always(summary func() *measure.Summary) Source {
	return func(int, int) (*measure.Summary, error) { return summary(), nil }
}

// Failing is the Source that has no summary.
func Failing(err error) Source {
	return func(int, int) (*measure.Summary, error) { return nil, err }
}

// File implements report.Source.
func (s Source) File(_ context.Context, path string) (*measure.Summary, error) {
	task, err := strconv.Atoi(path)
	if err != nil {
		return nil, errors.New("not a trace")
	}
	return s(task, 0)
}

// Window implements report.Source.
func (s Source) Window(_ context.Context, run archive.Run, window job.Window) (*measure.Summary, error) {
	return s(run.Task, window.Index)
}

// Locate implements report.Source.
func (Source) Locate(archive.Run, job.Window) string { return "" }

// Report reports on runs.
func (s Source) Report(runs ...archive.Run) *report.Report {
	return report.Build(context.Background(), archive.Selection{Contents: archive.Contents{Runs: runs}}, s)
}

// ReportOnFiles reports on loose files.
func (s Source) ReportOnFiles(paths ...string) *report.Report {
	return report.Build(context.Background(), archive.Selection{Files: paths}, s)
}

// fileReader is the report.Source that really reads loose files.
type fileReader struct{ Source }

// File implements report.Source.
func (fileReader) File(ctx context.Context, path string) (*measure.Summary, error) {
	return measure.Summarize(ctx, path, nil)
}

// ReportOnTraces reports on real trace files.
func ReportOnTraces(paths ...string) *report.Report {
	return report.Build(context.Background(), archive.Selection{Files: paths}, fileReader{})
}
