package doctor

import (
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// faultFindings are the report's findings that point at the node or the job's setup, and not at its code's speed.
var faultFindings = []string{"no-counters", "foreign-processes", "gpu-errors", "out-of-memory"}

// Job checks what a job has left in its archive.
func Job(r *report.Report) Result {
	checks := append(checkRecords(r), checkTraces(r)...)
	for _, f := range r.Findings {
		if slices.Contains(faultFindings, f.ID) {
			checks = append(checks, Check{f.ID, Problem, f.Summary, f.Fix})
		}
	}
	return Result{Schema: 1, Checks: checks}
}

func checkRecords(r *report.Report) []Check {
	out := outcomes{id: "records"}
	for _, problem := range r.Problems {
		out.problem(problem, "Check that the archive's file system is whole.")
	}
	for _, j := range r.Jobs {
		if j.UnrecordedTasks > 0 {
			out.problem(fmt.Sprintf("job %s has no record of %s", j.Job, units.Plural(j.UnrecordedTasks, "task")),
				"Their files may still wait on their nodes. There, root can list them with gpuwrap status.")
		}
	}
	out.otherwiseOK("%s on record", units.Plural(len(r.Tasks), "task"))
	return out.checks
}

// checkTraces names each cause of a loss once.
func checkTraces(r *report.Report) []Check {
	out := outcomes{id: "traces"}
	named := map[job.Cause]bool{}
	for _, trace := range r.Traces {
		if trace.Cause != nil && !named[*trace.Cause] {
			named[*trace.Cause] = true
			out.problem(fmt.Sprintf("the trace of task %d is %s: %s", trace.Task, trace.State, trace.Explanation), trace.Remedy)
		}
	}
	if len(r.Traces) == 0 && len(r.Tasks) > 0 {
		fix := "--profile=trace traces every task."
		if r.Tasks[0].ByNode {
			fix = "Run it under gpuwrap, as in: srun gpuwrap -- COMMAND"
		}
		out.warning("nothing was traced: "+r.Tasks[0].Untraced, fix)
	}
	out.otherwiseOK("%s, all complete", units.Plural(len(r.Traces), "trace"))
	return out.checks
}
