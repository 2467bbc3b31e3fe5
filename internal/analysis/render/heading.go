package render

import (
	"fmt"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// findingTag is a finding's id, with its rank if there are several, and its cost.
func findingTag(r *report.Report, f report.Finding) string {
	tag := f.ID
	if len(r.Workers) > 1 || len(r.Tasks) > 1 {
		tag += fmt.Sprint(", rank ", f.Rank)
	}
	if f.CostNS > 0 {
		tag += ", " + duration(f.CostNS)
	}
	return tag
}

// headingLines say which jobs the report covers, and how busy their GPUs were.
func headingLines(r *report.Report) (lines []string) {
	for _, j := range first(r.Jobs, maxNames) {
		lines = append(lines, jobLine(j))
	}
	switch {
	case len(r.Jobs) > maxNames:
		lines = append(lines, "and "+units.Plural(len(r.Jobs)-maxNames, "more job"))
	case len(r.Jobs) == 1:
		lines = append(lines, "Files: "+r.Jobs[0].Archive)
	}
	if line := busyLine(r.Traces); line != "" {
		lines = append(lines, line)
	}
	if line := countersLine(r.Traces); line != "" {
		lines = append(lines, line)
	}
	return lines
}

func jobLine(j report.Job) string {
	place := units.Plural(len(j.Nodes), "node")
	if len(j.Nodes) == 1 {
		place = j.Nodes[0]
	}
	line := fmt.Sprintf("Job %s (%s): %s, %s, %s on %s",
		j.Job, text.Clip(j.Name, 40), j.State, units.Duration(j.ElapsedNS), units.Plural(j.Tasks, "task"), place)
	if j.UnrecordedTasks > 0 {
		line += "; no record of " + units.Plural(j.UnrecordedTasks, "other")
	}
	return line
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

func accountTitle(a report.Account) string {
	workers := int64(max(a.Workers, 1))
	title := "GPU time in steady state: " + duration(a.Steady.Sum()/workers)
	if a.Workers > 1 {
		title += fmt.Sprintf(" on each of %s workers", units.Count(workers))
	}
	if a.Steps > 0 {
		title += fmt.Sprintf(", %s a step", duration(a.Steady.Sum()/a.Steps))
	}
	if 20*a.Startup.Sum() > a.Steady.Sum() {
		title += fmt.Sprintf(" (start-up, left out: %s)", duration(a.Startup.Sum()/workers))
	}
	return title
}
