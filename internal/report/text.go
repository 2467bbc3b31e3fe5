package report

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis"
	"github.com/gpuwrap/gpuwrap/internal/archive"
	"github.com/gpuwrap/gpuwrap/internal/text"
	"github.com/gpuwrap/gpuwrap/internal/units"
)

const (
	pageWidth = 100
	maxRows   = 16 // of tasks and of traces; the JSON form has them all
	maxNames  = 6
	nameWidth = 62
	unknown   = "unknown"
)

type page struct{ strings.Builder }

func (p *page) section(title string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(p, "\n%s\n  %s\n", title, strings.Join(lines, "\n  "))
	}
}

// WriteText prints the report for a terminal.
func (r *Report) WriteText(out io.Writer) error {
	var p page
	r.writeHeading(&p)
	names := r.namer()
	p.section("Allocated against used", r.taskLines(names))
	p.section("Traces", r.traceLines(names))
	p.section("Incomplete traces", r.explanationLines(names))
	var notes []string
	for _, finding := range r.Findings {
		notes = append(notes, text.Wrap(finding.Summary+" "+finding.Fix, pageWidth-2)...)
	}
	p.section("Notes", notes)
	p.section("Top kernels", tallyLines(r.TopKernels, "KERNEL", kernelName))
	p.section("Copies", tallyLines(r.Copies, "DIRECTION", nil))
	p.section("NVTX ranges", tallyLines(r.TopRanges, "RANGE", nil))
	var problems []string
	for _, problem := range r.Problems[:min(len(r.Problems), maxRows)] {
		problems = append(problems, text.Printable(problem))
	}
	p.section("Not read", withRest(problems, len(r.Problems)-len(problems)))
	_, err := io.WriteString(out, strings.TrimPrefix(p.String(), "\n"))
	return err
}

func (r *Report) writeHeading(p *page) {
	for _, j := range r.Jobs[:min(len(r.Jobs), maxNames)] {
		place := units.Plural(len(j.Nodes), "node")
		if len(j.Nodes) == 1 {
			place = j.Nodes[0]
		}
		line := fmt.Sprintf("Job %s (%s): %s, %s, %s on %s", j.Job, text.Clip(j.Name, 40), j.State, units.Duration(j.ElapsedNS), units.Plural(j.Tasks, "task"), place)
		if j.UnrecordedTasks > 0 {
			line += "; no record of " + units.Plural(j.UnrecordedTasks, "other")
		}
		fmt.Fprintln(p, text.Printable(line))
	}
	switch more := len(r.Jobs) - maxNames; {
	case more > 0:
		fmt.Fprintf(p, "and %s\n", units.Plural(more, "more job"))
	case len(r.Jobs) == 1:
		fmt.Fprintln(p, "Files:", text.Printable(r.Jobs[0].Archive))
	}
	if line := r.gpuLine(); line != "" {
		fmt.Fprintln(p, line)
	}
}

// gpuLine counts busy time only where no GPU work was lost, so that a lost
// trace never reads as an idle GPU.
func (r *Report) gpuLine() string {
	var totals analysis.Totals
	left := 0
	for _, trace := range r.Traces {
		if trace.measuresGPU() {
			totals.Add(trace.Totals)
		} else if trace.State != analysis.Complete {
			left++
		}
	}
	if !totals.HasGPUWork() {
		return ""
	}
	line := fmt.Sprintf("GPU busy %s of %s traced (%s): %s", duration(totals.BusyNS), duration(totals.SpanNS), percent(totals.BusyNS, totals.SpanNS), units.Plural(totals.Kernels, "kernel"))
	if totals.GraphLaunches > 0 {
		line += ", " + units.Plural(totals.GraphLaunches, "graph run")
	}
	if left > 0 {
		line += "; without " + units.Plural(left, "incomplete trace")
	}
	return line
}

// measuresGPU also holds for a window that merely closed early.
func (t Trace) measuresGPU() bool {
	return t.HasGPUWork() && t.summary.Cause == "" && len(t.Absent) == 0
}

// namer labels a run with just the parts of its key that differ within the report.
func (r *Report) namer() func(Key) string {
	differs := func(part func(Key) string) bool {
		return slices.ContainsFunc(r.Tasks, func(t Task) bool { return part(t.Key) != part(r.Tasks[0].Key) })
	}
	jobs, steps := differs(func(k Key) string { return k.Job }), differs(func(k Key) string { return k.Step })
	attempts := differs(func(k Key) string { return strconv.Itoa(k.Attempt) })
	repeats, order := map[Key]int{}, map[Key]int{}
	slot := func(key Key) Key { key.Invocation = ""; return key }
	for _, task := range r.Tasks {
		repeats[slot(task.Key)]++
		order[task.Key] = repeats[slot(task.Key)]
	}
	return func(key Key) string {
		name := strconv.Itoa(key.Task)
		if key.Job == "" {
			return name
		}
		if steps {
			name = key.Step + "." + name
		}
		if jobs {
			name = key.Job + "." + name
		}
		if repeats[slot(key)] > 1 {
			name += fmt.Sprintf(" run %d", order[key])
		}
		if attempts {
			name += fmt.Sprintf(" try %d", key.Attempt+1)
		}
		return name
	}
}

// firstRows keeps the order, but gives the rows in trouble the first claim on a place.
func firstRows[T any](rows []T, troubled func(T) bool) []T {
	spare := maxRows
	for _, row := range rows {
		if troubled(row) {
			spare--
		}
	}
	var kept []T
	for _, row := range rows {
		if !troubled(row) {
			spare--
		}
		if len(kept) < maxRows && (troubled(row) || spare >= 0) {
			kept = append(kept, row)
		}
	}
	return kept
}

func withRest(lines []string, rest int) []string {
	if rest > 0 {
		lines = append(lines, fmt.Sprintf("and %s more; --json lists all", units.Count(int64(rest))))
	}
	return lines
}

func (r *Report) taskLines(name func(Key) string) []string {
	if len(r.Tasks) == 0 {
		return nil
	}
	t := text.NewTable("TASK", "NODE", "END", ">TIME", "CPUS USED", "PEAK MEMORY", "GPUS")
	shown := firstRows(r.Tasks, func(task Task) bool { return task.ExitCode == nil || *task.ExitCode != 0 })
	for _, task := range shown {
		t.Add(name(task.Key), task.Node, task.ending(), units.Duration(task.ElapsedNS), task.cpuUse(), task.memoryUse(), task.gpuList())
	}
	lines := withRest(t.Lines(), len(r.Tasks)-len(shown))
	var remarks []string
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
	for _, remark := range slices.Compact(remarks) {
		lines = append(lines, text.Printable(remark))
	}
	return lines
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

func (r *Report) traceLines(name func(Key) string) []string {
	if len(r.Traces) == 0 {
		return nil
	}
	t := text.NewTable("TASK", "WINDOW", "FILE", "STATE", ">KERNELS", ">KERNEL TIME", "GPU BUSY", ">NVTX RANGES")
	shown := firstRows(r.Traces, func(trace Trace) bool { return trace.State != analysis.Complete })
	for _, trace := range shown {
		window, file := trace.Kind, ""
		if trace.Job == "" {
			file = filepath.Base(trace.Path)
		} else if trace.DurationNS > 0 {
			window += ", " + duration(trace.DurationNS)
		}
		kernels, kernelTime, busy, ranges := unknown, unknown, unknown, unknown
		if trace.State == analysis.Complete || trace.Kernels > 0 {
			kernels, kernelTime = units.Count(trace.Kernels), duration(trace.KernelNS)
		}
		switch {
		case trace.summary != nil && trace.measuresGPU():
			busy = fmt.Sprintf("%s (%s)", duration(trace.BusyNS), percent(trace.BusyNS, trace.SpanNS))
		case trace.Kernels > 0:
			busy = "at least " + duration(trace.BusyNS)
		case trace.State == analysis.Complete:
			busy = "no GPU work"
		}
		if trace.summary != nil {
			ranges = units.Count(trace.NVTXRanges)
		}
		t.Add(name(trace.Key), window, file, string(trace.State), kernels, kernelTime, busy, ranges)
	}
	return withRest(t.Lines(), len(r.Traces)-len(shown))
}

// explanationLines gives each cause once, with the traces that it hit.
func (r *Report) explanationLines(name func(Key) string) []string {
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
		for _, line := range slices.Concat(text.Wrap(trace.Explanation, pageWidth-4), text.Wrap(trace.Remedy, pageWidth-4)) {
			lines = append(lines, "  "+line)
		}
	}
	return lines
}

func tallyLines(tallies []analysis.Tally, heading string, shorten func(string) string) []string {
	if len(tallies) == 0 {
		return nil
	}
	t := text.NewTable(">TIME", ">COUNT", ">MEAN", ">BYTES", ">RATE", heading)
	for _, tally := range tallies[:min(len(tallies), maxNames)] {
		name, bytes, rate := tally.Name, "", ""
		if shorten != nil {
			name = shorten(name)
		}
		if tally.Bytes > 0 && tally.TotalNS > 0 {
			bytes, rate = units.Size(tally.Bytes), units.Size(int64(float64(tally.Bytes)/float64(tally.TotalNS)*1e9))+"/s"
		}
		t.Add(duration(tally.TotalNS), units.Count(tally.Count), duration(tally.TotalNS/max(tally.Count, 1)), bytes, rate, text.Clip(name, nameWidth))
	}
	return t.Lines()
}

func duration(ns int64) string { return units.Duration(time.Duration(ns)) }

func percent(part, whole int64) string {
	if whole <= 0 {
		return unknown
	}
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(whole))
}
