package render

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

var traceHeadings = []string{
	"JOB", "TASK", "WINDOW", "FILE", "STATE", ">KERNELS", ">KERNEL TIME", "GPU BUSY", ">NVTX RANGES", "NODE", "GPU",
}

func isIncomplete(t report.Trace) bool { return t.State != measure.Complete && !t.IsPending() }

func traceCells(t report.Trace, labels runLabels) []string {
	var owner, file string
	run := labels.runs[t.Key]
	if t.IsLoose() {
		file = filepath.Base(t.Path)
	} else if run.Run != nil {
		owner = ownerCell(run.Name(), run.Label)
	}
	task := strconv.Itoa(t.Task)
	gpu := traceGPUCell(t, run.Run)
	if t.IsPending() {
		return []string{owner, task, t.Kind, file, string(t.State), "", "", "", "", t.Node, gpu}
	}
	kernels := unknown
	kernelTime := unknown
	if !isIncomplete(t) || t.Kernels > 0 {
		kernels = units.Count(t.Kernels)
		kernelTime = duration(t.KernelNS)
	}
	ranges := unknown
	if t.WasRead() {
		ranges = units.Count(t.NVTXRanges)
	}
	return []string{owner, task, windowCell(t), file, string(t.State), kernels, kernelTime, busyCell(t), ranges, t.Node, gpu}
}

func windowCell(t report.Trace) string {
	window := t.Kind
	if !t.IsLoose() && t.DurationNS > 0 {
		window += ", " + duration(t.DurationNS)
	}
	if t.Filled {
		window += ", filled"
	}
	if t.Atypical {
		window += ", atypical"
	}
	return window
}

func busyCell(t report.Trace) string {
	switch {
	case t.MeasuresGPU():
		return fmt.Sprintf("%s (%s)", duration(t.BusyNS), percent(t.BusyNS, t.SpanNS))
	case t.Kernels > 0:
		return "at least " + duration(t.BusyNS)
	case !isIncomplete(t):
		return "no GPU work"
	}
	return unknown
}

// loss is one cause, with the first trace that it hit and the names of them all.
type loss struct {
	example report.Trace
	hit     []string
}

func groupLosses(traces []report.Trace, labels runLabels) (losses []*loss) {
	byCause := map[string]*loss{}
	for _, trace := range traces {
		if trace.Cause == nil || trace.IsPending() {
			continue
		}
		key := string(*trace.Cause)
		if trace.IsLoose() && !trace.WasRead() {
			key = trace.Path // each unreadable file has a reason of its own
		}
		if byCause[key] == nil {
			byCause[key] = &loss{example: trace}
			losses = append(losses, byCause[key])
		}
		name := trace.Path
		if !trace.IsLoose() {
			name = "task " + labels.of(trace.Key)
		}
		byCause[key].hit = append(byCause[key].hit, name)
	}
	return losses
}

// lossLines explains each cause once, after the traces that it hit.
func lossLines(traces []report.Trace, labels runLabels, width int) (lines []string) {
	for _, loss := range groupLosses(traces, labels) {
		hit := slices.Compact(loss.hit)
		names := strings.Join(first(hit, maxNames), ", ")
		if len(hit) > maxNames {
			names += fmt.Sprintf(", %d more", len(hit)-maxNames)
		}
		lines = append(lines, text.Printable(names+": "+string(*loss.example.Cause)))
		for _, line := range slices.Concat(text.Wrap(loss.example.Explanation, width), text.Wrap(loss.example.Remedy, width)) {
			lines = append(lines, "  "+line)
		}
	}
	return lines
}
