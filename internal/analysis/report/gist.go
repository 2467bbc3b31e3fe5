package report

import (
	"fmt"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Gist sums up a report on one task in a few lines.
func (r *Report) Gist() []string {
	task := r.Tasks[0]
	lines := []string{fmt.Sprintf("task %d: %s after %s; CPUs used %s; peak memory %s",
		task.Task, task.ending(), units.Duration(task.ElapsedNS), task.cpuUse(), task.memoryUse())}
	if line := r.gpuLine(); line != "" {
		lines = append(lines, line)
	} else if r.Totals.NVTXRanges > 0 {
		lines = append(lines, "traced "+units.Plural(r.Totals.NVTXRanges, "NVTX range")+", and no GPU work")
	}
	if len(r.warnings()) > 0 {
		verdict := r.Verdict
		if r.runs[0].Tasks > 1 {
			verdict = "judged by this task alone: " + verdict
		}
		lines = append(lines, verdict)
	}
	for _, trace := range r.Traces {
		switch {
		case trace.Cause == nil:
			continue
		case *trace.Cause == job.CauseNotImported:
			return append(lines, "the trace is saved, but not yet converted")
		}
		return append(lines, fmt.Sprintf("trace %s: %s", trace.State, trace.Explanation))
	}
	return lines
}
