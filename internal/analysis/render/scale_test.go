package render

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

// largeJobs makes jobs that are large in different ways. Each has size runs or workers.
var largeJobs = map[string]func(size int) *report.Report{
	"an array whose GPUs idle": func(size int) *report.Report {
		runs := make([]archive.Run, size)
		for i := range runs {
			runs[i] = madeup.Run(i % 2)
			runs[i].ArrayJob = "7"
			runs[i].ArrayTask = strconv.Itoa(i)
			runs[i].GPUUsage[0].Stats[job.Utilization] = madeup.Steady(0)
		}
		return madeup.Always(func() *measure.Summary {
			summary := madeup.Starved()
			summary.GPUs[0].UUID = "another"
			return summary
		}).Report(runs...)
	},
	"steps on one node, whose traces are lost": func(size int) *report.Report {
		runs := make([]archive.Run, size)
		for i := range runs {
			runs[i] = madeup.Run(0)
			runs[i].Step = strconv.Itoa(i)
			runs[i].Untraced = fmt.Sprint("reason ", i)
		}
		return madeup.Failing(measure.ErrNoFile).Report(runs...)
	},
	"the ranks of one step": func(size int) *report.Report {
		runs := make([]archive.Run, size)
		for i := range runs {
			runs[i] = madeup.Run(i)
		}
		return madeup.Always(func() *measure.Summary {
			summary := madeup.Starved()
			summary.Workers[0].Steady.Pauses = [][2]int64{{0, 1e6}, {2e6, 3e6}}
			return summary
		}).Report(runs...)
	},
	"the workers of one task": func(size int) *report.Report {
		run := madeup.Run(0)
		summary := madeup.Starved()
		for pid := 101; pid < 100+size; pid++ {
			worker := madeup.Starved().Workers[0]
			worker.PID = pid
			summary.Workers = append(summary.Workers, worker)
			summary.PIDs = append(summary.PIDs, pid)
			process := job.GPUProcess{PID: pid, Rank: new(pid), Obstacle: job.CauseNotInjected, LastAt: madeup.Start}
			run.Tracing.Processes = append(run.Tracing.Processes, process)
		}
		return madeup.Always(func() *measure.Summary { return summary }).Report(run)
	},
}

// showInEveryForm reports on a large job, and does all that can be done with a report.
func showInEveryForm(t *testing.T, makeReport func(int) *report.Report, size int) {
	t.Helper()
	r := makeReport(size)
	Equal(t, "the job's size", max(len(r.Tasks), len(r.Workers)), size)
	Must(t, Text(io.Discard, r, false))
	Must(t, HTML(io.Discard, r))
	Must(t, Diff(io.Discard, report.Compare(r, r), false))
}

// sizeVariable lets TestNoStatementRunsQuadraticallyOften choose the size.
const sizeVariable = "GPUWRAP_TEST_JOB_SIZE"

func TestLargeJobsAreReportedWhole(t *testing.T) {
	size, err := strconv.Atoi(cmp.Or(os.Getenv(sizeVariable), "20"))
	Must(t, err)
	for name, makeReport := range largeJobs {
		t.Run(name, func(t *testing.T) { showInEveryForm(t, makeReport, size) })
	}
}

func TestMemoryGrowsInProportionToTheJob(t *testing.T) {
	const small = 25
	const factor = 8
	for name, makeReport := range largeJobs {
		t.Run(name, func(t *testing.T) {
			allocated := func(size int) uint64 {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				makeReport(size)
				runtime.ReadMemStats(&after)
				return after.TotalAlloc - before.TotalAlloc
			}
			// Slices and maps grow in jumps, so allow twice the proportion. Quadratic growth would be eight times it.
			if growth := allocated(factor*small) / allocated(small); growth > 2*factor {
				t.Errorf("a job %d times as large takes %d times the memory", factor, growth)
			}
		})
	}
}
