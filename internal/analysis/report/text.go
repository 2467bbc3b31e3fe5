package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

const (
	pageWidth = 100
	maxRows   = 4 // of tasks, GPUs and traces; the JSON form has them all
	maxNames  = 4
	nameWidth = 62
	unknown   = "unknown"
)

type page struct {
	strings.Builder
	colour bool
}

func (p *page) section(title string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(p, "\n%s\n  %s\n", p.paint(bold, title), strings.Join(lines, "\n  "))
	}
}

// WriteText prints the report for a terminal.
func (r *Report) WriteText(out io.Writer, colour bool) error {
	p := page{colour: colour}
	r.writeVerdict(&p)
	for _, line := range r.headingLines() {
		fmt.Fprintln(&p, text.Printable(line))
	}
	names := r.namer()
	p.section(r.Account.title(), r.Account.lines(&p))
	p.section("Allocated against used", r.taskLines(names))
	p.section("GPUs over the whole run", r.gpuLines())
	p.section("Traces", r.traceLines(names))
	p.section("Incomplete traces", r.explanationLines(names, pageWidth-4))
	p.section("Notes", r.noteLines())
	p.section("Top kernels", tallyLines(r.TopKernels, "KERNEL", kernelName))
	p.section("Copies", tallyLines(r.Copies, "DIRECTION", nil))
	p.section("NVTX ranges", tallyLines(r.TopRanges, "RANGE", nil))
	var problems []string
	for _, problem := range r.Problems[:min(len(r.Problems), 4*maxRows)] {
		problems = append(problems, text.Printable(problem))
	}
	p.section("Not read", withRest(problems, len(r.Problems)-len(problems)))
	_, err := io.WriteString(out, strings.Replace(p.String(), "\n\n\n", "\n\n", 1))
	return err
}

func (r *Report) headingLines() (lines []string) {
	for _, j := range r.Jobs[:min(len(r.Jobs), maxNames)] {
		place := units.Plural(len(j.Nodes), "node")
		if len(j.Nodes) == 1 {
			place = j.Nodes[0]
		}
		line := fmt.Sprintf("Job %s (%s): %s, %s, %s on %s", j.Job, text.Clip(j.Name, 40), j.State, units.Duration(j.ElapsedNS), units.Plural(j.Tasks, "task"), place)
		if j.UnrecordedTasks > 0 {
			line += "; no record of " + units.Plural(j.UnrecordedTasks, "other")
		}
		lines = append(lines, line)
	}
	switch more := len(r.Jobs) - maxNames; {
	case more > 0:
		lines = append(lines, "and "+units.Plural(more, "more job"))
	case len(r.Jobs) == 1:
		lines = append(lines, "Files: "+r.Jobs[0].Archive)
	}
	if line := r.gpuLine(); line != "" {
		lines = append(lines, line)
	}
	return append(lines, r.counterRemarks()...)
}

// gpuLine counts busy time only where no GPU work was lost, so that a lost
// trace never reads as an idle GPU.
func (r *Report) gpuLine() string {
	var totals measure.Totals
	left := 0
	for _, trace := range r.Traces {
		if trace.measuresGPU() {
			totals.Add(trace.Totals)
		} else if trace.troubled() && (trace.summary != nil || trace.Job != "") {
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

// measuresGPU also holds for a window that merely closed early, or lost its tail.
func (t Trace) measuresGPU() bool {
	return t.HasGPUWork() && t.isSound() && len(t.Absent) == 0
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
func firstRows[T any](rows []T, limit int, troubled func(T) bool) []T {
	spare := limit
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
		if len(kept) < limit && (troubled(row) || spare >= 0) {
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

func tallyLines(tallies []measure.Tally, heading string, shorten func(string) string) []string {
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
