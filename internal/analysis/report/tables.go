package report

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

var taskHeadings = []string{"TASK", "NODE", "END", ">TIME", "CPUS USED", "PEAK MEMORY", "GPUS"}

func (t Task) cells(name func(Key) string) []string {
	return []string{name(t.Key), t.Node, t.ending(), units.Duration(t.ElapsedNS), t.cpuUse(), t.memoryUse(), t.gpuList()}
}

func (t Task) troubled() bool { return t.ExitCode == nil || *t.ExitCode != 0 }

func (r *Report) taskLines(name func(Key) string) []string {
	if len(r.Tasks) == 0 {
		return nil
	}
	t := text.NewTable(slices.Clone(taskHeadings)...)
	shown := firstRows(r.Tasks, maxRows, Task.troubled)
	for _, task := range shown {
		t.Add(task.cells(name)...)
	}
	lines := withRest(t.Lines(), len(r.Tasks)-len(shown))
	for _, remark := range r.taskRemarks() {
		lines = append(lines, text.Printable(remark))
	}
	return lines
}

func (r *Report) taskRemarks() (remarks []string) {
	for _, task := range r.Tasks {
		if task.GPUNote != "" && len(task.GPUs) > 0 {
			remarks = append(remarks, "GPUs not identified: "+task.GPUNote)
		}
		if task.Ray != nil && task.Ray.Failure != "" {
			remarks = append(remarks, "Ray failed: "+task.Ray.Failure)
		}
		if task.Untraced != "" {
			remarks = append(remarks, "Not traced: "+task.Untraced)
		}
	}
	slices.Sort(remarks)
	return slices.Compact(remarks)
}

func (t Task) ending() string {
	var ending string
	switch {
	case t.Signal != "":
		ending = t.Signal
	case t.ExitCode != nil:
		ending = fmt.Sprint("exit ", *t.ExitCode)
	case t.State == archive.Running:
		ending = "running"
	default:
		ending = "killed"
	}
	if t.OOMKills != nil && *t.OOMKills > 0 {
		ending += ", " + units.Plural(*t.OOMKills, "OOM kill")
	}
	return ending
}

func (t Task) cpuUse() string {
	if t.ElapsedNS <= 0 || t.ExitCode == nil && t.CPUNS == 0 {
		return fmt.Sprintf("%s of %d", unknown, t.CPUs)
	}
	return fmt.Sprintf("%.2f of %d", float64(t.CPUNS)/float64(t.ElapsedNS), t.CPUs)
}

func (t Task) memoryUse() string {
	use := unknown
	if t.PeakMemoryBytes != nil {
		use = units.Size(*t.PeakMemoryBytes)
	}
	if t.MemoryLimitBytes == nil {
		return use + ", no limit"
	}
	if use += " of " + units.Size(*t.MemoryLimitBytes); t.MemorySharedBy > 1 {
		use += fmt.Sprintf(" shared by %d", t.MemorySharedBy)
	}
	return use
}

func (t Task) gpuList() string {
	if len(t.GPUs) == 0 {
		return "none"
	}
	var models []string
	for _, gpu := range t.GPUs {
		models = append(models, cmp.Or(strings.TrimPrefix(gpu.Name, "NVIDIA "), "GPU"))
	}
	slices.Sort(models)
	return fmt.Sprintf("%d × %s", len(t.GPUs), strings.Join(slices.Compact(models), ", "))
}

var traceHeadings = []string{"TASK", "WINDOW", "FILE", "STATE", ">KERNELS", ">KERNEL TIME", "GPU BUSY", ">NVTX RANGES"}

func (t Trace) troubled() bool { return t.State != measure.Complete }

func (t Trace) cells(name func(Key) string) []string {
	window, file := t.Kind, ""
	if t.Job == "" {
		file = filepath.Base(t.Path)
	} else if t.DurationNS > 0 {
		window += ", " + duration(t.DurationNS)
	}
	if t.Filled {
		window += ", filled"
	}
	if t.Atypical {
		window += ", atypical"
	}
	kernels, kernelTime, busy, ranges := unknown, unknown, unknown, unknown
	if t.State == measure.Complete || t.Kernels > 0 {
		kernels, kernelTime = units.Count(t.Kernels), duration(t.KernelNS)
	}
	switch {
	case t.summary != nil && t.measuresGPU():
		busy = fmt.Sprintf("%s (%s)", duration(t.BusyNS), percent(t.BusyNS, t.SpanNS))
	case t.Kernels > 0:
		busy = "at least " + duration(t.BusyNS)
	case t.State == measure.Complete:
		busy = "no GPU work"
	}
	if t.summary != nil {
		ranges = units.Count(t.NVTXRanges)
	}
	return []string{name(t.Key), window, file, string(t.State), kernels, kernelTime, busy, ranges}
}

func (r *Report) traceLines(name func(Key) string) []string {
	// The heading says all there is to say of a job's sound traces.
	if !slices.ContainsFunc(r.Traces, func(t Trace) bool { return t.troubled() || t.Job == "" || !t.HasGPUWork() }) {
		return nil
	}
	t := text.NewTable(slices.Clone(traceHeadings)...)
	shown := firstRows(r.Traces, maxRows, Trace.troubled)
	for _, trace := range shown {
		t.Add(trace.cells(name)...)
	}
	return withRest(t.Lines(), len(r.Traces)-len(shown))
}

// counterRemarks shows the hardware counters of the first trace that has them.
func (r *Report) counterRemarks() []string {
	for _, trace := range r.Traces {
		for _, gpu := range trace.GPUs {
			var means []string
			for _, counter := range [][2]string{{"sm_active", "SMs active"}, {"tensor_active", "tensor cores"}, {"dram_read", "DRAM read"}, {"dram_write", "DRAM write"}} {
				if mean, known := gpu.Counters[counter[0]]; known {
					means = append(means, fmt.Sprintf("%s %.0f%%", counter[1], mean))
				}
			}
			if len(means) > 0 {
				return []string{fmt.Sprintf("Counters of task %d, GPU %d: %s", trace.Task, gpu.Device, strings.Join(means, ", "))}
			}
		}
	}
	return nil
}

// explanationLines gives each cause once, with the traces that it hit.
func (r *Report) explanationLines(name func(Key) string, width int) []string {
	var first []Trace
	hit := map[string][]string{}
	group := func(trace Trace) string {
		if trace.Job == "" && trace.summary == nil {
			return trace.Path // each unreadable file has a reason of its own
		}
		return string(*trace.Cause)
	}
	for _, trace := range r.Traces {
		if trace.Cause == nil {
			continue
		}
		if hit[group(trace)] == nil {
			first = append(first, trace)
		}
		label := "task " + name(trace.Key)
		if trace.Job == "" {
			label = trace.Path
		}
		hit[group(trace)] = append(hit[group(trace)], label)
	}
	var lines []string
	for _, trace := range first {
		labels := slices.Compact(hit[group(trace)])
		if len(labels) > maxNames {
			labels = append(labels[:maxNames], fmt.Sprintf("%d more", len(labels)-maxNames))
		}
		lines = append(lines, text.Printable(strings.Join(labels, ", ")+": "+string(*trace.Cause)))
		for _, line := range slices.Concat(text.Wrap(trace.Explanation, width), text.Wrap(trace.Remedy, width)) {
			lines = append(lines, "  "+line)
		}
	}
	return lines
}
