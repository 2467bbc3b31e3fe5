package report_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

// element has its index as its window's, which is how a Source tells the elements apart.
func element(index int) archive.Run {
	run := madeup.Run(0)
	run.Tasks = 1
	run.ArrayJob = "7"
	run.ArrayTask = fmt.Sprint(index)
	run.Label = fmt.Sprint("lr", index)
	run.Tracing.Windows[0].Index = index
	return run
}

func TestASweepHasARowForEachElement(t *testing.T) {
	crashed := element(2)
	crashed.Exit.Code = 3
	r := madeup.Source(func(_, window int) (*measure.Summary, error) {
		if window != 1 {
			return madeup.Healthy(), nil
		}
		slow := madeup.Starved()
		slow.Workers[0].StepNS = new(int64(250 * time.Millisecond))
		return slow, nil
	}).Report(element(0), element(1), crashed)

	var rows []string
	for _, row := range r.Sweep {
		finding := "none"
		if row.Finding != nil {
			finding = row.Finding.ID
		}
		rows = append(rows, fmt.Sprint(row.Run, " ", row.Label, " ", row.Outcome(), " ", time.Duration(*row.StepNS), " ", finding))
	}
	Equal(t, "the rows", fmt.Sprint(rows), "[7_0 lr0 completed 100ms none 7_1 lr1 completed 250ms input-starved 7_2 lr2 failed 100ms failed]")
	Contains(t, r.Verdict, "Job 7_2 (lr2): Task 0 failed")
	Contains(t, r.Findings[1].Summary, "Job 7_1 (lr1): The GPU waits")
	_, detailed := r.Detail()
	Equal(t, "the run that is shown in full", detailed.Run, "7_2")
	for i, gpu := range r.GPUs {
		Equal(t, "whose the GPU was", gpu.Run, r.Sweep[i].Run)
	}
}

func TestWindowsAreReportedApartOnlyIfTheyDiffer(t *testing.T) {
	for want, later := range map[int]func() *measure.Summary{0: madeup.Healthy, 2: madeup.Starved} {
		run := madeup.Run(0)
		opened := madeup.Start.Add(10 * time.Minute)
		run.Tracing.Windows = append(run.Tracing.Windows, job.Window{Index: 1, Kind: job.WindowSteady, OpenedAt: opened, ClosedAt: opened.Add(time.Minute)})
		r := madeup.Source(func(_, window int) (*measure.Summary, error) {
			if window == 0 {
				return madeup.Healthy(), nil
			}
			return later(), nil
		}).Report(run)
		Equal(t, "windows", len(r.Windows), want)
		if want > 0 {
			Equal(t, "when the second opened", r.Windows[1].OpenedNS, 10*time.Minute)
			Equal(t, "its busy time", r.Windows[1].Steady.Busy(), int64(400*time.Millisecond))
		}
	}
}

func TestADiffSaysFirstThatASideFailed(t *testing.T) {
	crashed := element(2)
	crashed.Exit.Code = 3
	crashed.Tracing = nil
	healthy := madeup.Always(madeup.Healthy)
	verdict := report.Compare(healthy.Report(element(1)), healthy.Report(crashed)).Verdict
	Equal(t, "the verdict", verdict, "lr2 did not complete (failed). So the times cannot be compared.")
}
