package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// findingTag is a finding's id, with its rank if there are several, and its cost.
func findingTag(r *report.Report, f report.Finding) string {
	tag := f.ID
	// An unwrapped job's tasks are its nodes.
	hasRanks := len(r.Tasks) > 1 && !r.Tasks[0].ByNode
	if len(r.Workers) > 1 || hasRanks {
		tag += fmt.Sprint(", rank ", f.Rank)
	}
	if f.CostNS > 0 {
		tag += ", " + duration(f.CostNS)
	}
	return tag
}

// headingLines say which jobs the report covers, and how busy their GPUs were.
func headingLines(r *report.Report) (lines []string) {
	switch {
	case len(r.Jobs) == 1:
		lines = append(lines, loneJobLine(r), "Files: "+r.Jobs[0].Archive)
	case len(r.Jobs) <= maxNames:
		for _, j := range r.Jobs {
			lines = append(lines, jobLine("Job "+j.Job, j, units.Plural(j.Tasks, "task")))
		}
	default:
		lines = append(lines, fmt.Sprintf("Jobs %s to %s: %s", r.Jobs[0].Job, r.Jobs[len(r.Jobs)-1].Job, units.Plural(len(r.Jobs), "job")))
	}
	lines = append(lines, arrayLines(r)...)
	if line := recordingLine(r.Traces); line != "" {
		lines = append(lines, line)
	}
	lines = append(lines, setAsideLines(r.Traces)...)
	if r.MixesKernels() {
		return lines
	}
	if line := busyLine(r.Traces); line != "" {
		lines = append(lines, line)
	}
	if line := countersLine(r.Traces); line != "" {
		lines = append(lines, line)
	}
	return lines
}

// arrayLines tells of the elements that the report does not show.
func arrayLines(r *report.Report) []string {
	switch {
	case r.UnlistedElements > 0:
		return []string{"No record of " + units.Plural(r.UnlistedElements, "more element") + " of the array."}
	case len(r.Jobs) == 1 && len(r.Sweep) == 0 && r.Runs[0].Array != nil && r.Runs[0].Array.Count > 1:
		return []string{fmt.Sprintf(`One of an array of %d; "gpuwrap report %s" has a row for each.`, r.Runs[0].Array.Count, r.Runs[0].ArrayJob)}
	}
	return nil
}

// loneJobLine is for a report on one job, or on one run of it.
func loneJobLine(r *report.Report) string {
	j := r.Jobs[0]
	switch {
	case slices.ContainsFunc(r.Runs, func(run archive.Run) bool { return run.Launch != r.Runs[0].Launch }):
		j.Label = "" // each run has its own
		recorded := slices.DeleteFunc(slices.Clone(r.Sweep), func(row report.SweepRow) bool { return row.NoRecord })
		return jobLine("Job "+j.Job, j, units.Plural(len(recorded), "run"))
	case len(r.Runs) > 0 && r.Runs[0].Launch.Of > 1:
		j.Name = r.Runs[0].Program
		return jobLine("Job "+j.Job+", run "+r.Runs[0].Name(), j, units.Plural(j.Tasks, "task"))
	}
	return jobLine("Job "+j.Job, j, units.Plural(j.Tasks, "task"))
}

func jobLine(subject string, j report.Job, size string) string {
	place := units.Plural(len(j.Nodes), "node")
	if len(j.Nodes) == 1 {
		place = j.Nodes[0]
	}
	subject += " (" + text.Clip(j.Name, 40) + ")"
	if j.Label != "" {
		subject += `, label "` + text.Clip(j.Label, 2*labelWidth) + `"`
	}
	state := j.State
	if word := j.Outcome(); word != state {
		state = "ended by " + word
	}
	if j.EndUnknown {
		state = "ended (Slurm does not say how)"
	}
	line := fmt.Sprintf("%s: %s, %s, %s on %s", subject, state, units.Duration(j.ElapsedNS), size, place)
	switch {
	case j.Pending != "":
		line += "; requeued, and now pending (" + text.Clip(j.Pending, 40) + ")"
	case j.UnrecordedTasks > 0 && j.State == string(archive.Running):
		line += "; " + units.Plural(j.UnrecordedTasks, "more task") + " yet to report"
	case j.UnrecordedTasks > 0:
		line += "; no record of " + units.Plural(j.UnrecordedTasks, "other")
	}
	return line
}

// recordingLine says that the windows of running tasks are yet to come.
func recordingLine(traces []report.Trace) string {
	pending := 0
	for i := range traces {
		if traces[i].IsPending() {
			pending++
		}
	}
	switch pending {
	case 0:
		return ""
	case 1:
		return "A window of the trace is still being recorded; a later report will include it."
	}
	return units.Plural(pending, "window") + " of the trace are still being recorded; a later report will include them."
}

// busyLine counts busy time only where no GPU work was lost, so that a lost
// trace never reads as an idle GPU.
func busyLine(traces []report.Trace) string {
	var totals measure.Totals
	uncounted := 0
	for _, trace := range traces {
		mayBeNoTrace := trace.IsLoose() && !trace.WasRead()
		if trace.MeasuresGPU() {
			totals.Add(trace.Totals)
		} else if isIncomplete(trace) && !mayBeNoTrace {
			uncounted++
		}
	}
	if !totals.HasGPUWork() {
		return ""
	}
	line := fmt.Sprintf("GPU busy %s of %s traced (%s): %s",
		duration(totals.BusyNS), duration(totals.SpanNS), percent(totals.BusyNS, totals.SpanNS), units.Plural(totals.Kernels, "kernel"))
	if totals.GraphLaunches > 0 {
		line += ", " + units.Plural(totals.GraphLaunches, "graph run")
	}
	if uncounted > 0 {
		line += "; not counting " + units.Plural(uncounted, "incomplete trace")
	}
	return line
}

var shownCounters = []struct{ key, label string }{
	{"sm_active", "SMs active"},
	{"tensor_active", "tensor cores"},
	{"dram_read", "DRAM read"},
	{"dram_write", "DRAM write"},
}

// countersLine shows the hardware counters of the first trace that has them.
func countersLine(traces []report.Trace) string {
	for _, trace := range traces {
		for _, gpu := range trace.GPUs {
			var means []string
			for _, counter := range shownCounters {
				if mean, known := gpu.Counters[counter.key]; known {
					means = append(means, fmt.Sprintf("%s %.0f%%", counter.label, mean))
				}
			}
			if len(means) > 0 {
				return fmt.Sprintf("Counters of task %d, GPU %d: %s", trace.Task, gpu.Device, strings.Join(means, ", "))
			}
		}
	}
	return ""
}

func accountTitle(r *report.Report) string {
	a := r.Account
	if a.Workers == 0 && r.Steps != nil {
		return "Steps, by their ranges"
	}
	workers := int64(max(a.Workers, 1))
	title := "GPU time in steady state: " + duration(a.Steady.Sum()/workers)
	if a.Workers > 1 {
		title += fmt.Sprintf(" on each of %s workers", units.Count(workers))
	}
	if step := r.StepNS(); step != nil {
		title += fmt.Sprintf(", %s a step", duration(*step))
	}
	if 20*a.Startup.Sum() > a.Steady.Sum() {
		title += fmt.Sprintf(" (start-up, left out: %s)", duration(a.Startup.Sum()/workers))
	}
	return title
}
