package render

import (
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Gist sums up a report on one task in a few lines, for the wrapper to print as it ends.
// A run that did not go well says so first.
func Gist(r *report.Report) []string {
	task := r.Tasks[0]
	lines := []string{fmt.Sprintf("task %d: %s after %s; CPUs used %s; peak memory %s",
		task.Task, ending(task), units.Duration(task.ElapsedNS), cpuUse(task), memoryUse(task))}
	if line := busyLine(r.Traces); line != "" {
		lines = append(lines, line)
	} else if r.Totals.NVTXRanges > 0 {
		lines = append(lines, "traced "+units.Plural(r.Totals.NVTXRanges, "NVTX range")+", and no GPU work")
	}
	verdict := r.Verdict
	run := r.Runs[0]
	// The verdict on a hang is the whole step's.
	speaksForStep := run.Hang != nil && run.Hang.Verdict != nil
	if run.Tasks > 1 && !speaksForStep {
		verdict = "judged by this task alone: " + verdict
	}
	switch {
	case r.HasRunWarning() || r.EndingSentence() != "":
		lines = slices.Insert(lines, 0, verdict)
	case len(r.Warnings()) > 0:
		lines = append(lines, verdict)
	}
	lost := slices.IndexFunc(r.Traces, func(t report.Trace) bool { return t.Cause != nil })
	if lost < 0 {
		return lines
	}
	trace := r.Traces[lost]
	if *trace.Cause == job.CauseNotImported {
		return append(lines, "the trace is saved, but not yet converted")
	}
	return append(lines, fmt.Sprintf("trace %s: %s", trace.State, trace.Explanation))
}
