package render

import (
	"cmp"
	"fmt"
	"html/template"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// workSentences describes the steps and the collectives.
func workSentences(r *report.Report) []string {
	return slices.Concat(stepsSentence(r.Steps), communicationSentence(r.Communication))
}

func stepsSentence(steps *report.Steps) []string {
	if steps == nil || steps.MedianNS == nil || steps.Count < 2 {
		return nil
	}
	sentence := fmt.Sprintf("%s: mean %s, median %s, p95 %s.",
		units.Plural(steps.Count, "step"), duration(steps.MeanNS), duration(*steps.MedianNS), duration(*steps.P95NS))
	var slow []string
	for _, step := range steps.Outliers {
		slow = append(slow, fmt.Sprintf("%s (%s)", text.Clip(step.Name, 40), duration(step.NS)))
	}
	if more := steps.OutlierCount - int64(len(slow)); more > 0 {
		slow = append(slow, units.Count(more)+" more")
	}
	if len(slow) > 0 {
		sentence += " Far longer: " + strings.Join(slow, ", ") + "."
	}
	return []string{sentence}
}

func communicationSentence(c *report.Communication) []string {
	if c == nil {
		return nil
	}
	parts := []string{units.Plural(c.Calls, "call")}
	if c.CallsPerStep != nil {
		parts[0] = strings.TrimSuffix(fmt.Sprintf("%.1f", *c.CallsPerStep), ".0") + " a step"
	}
	parts = append(parts, wholePercent(c.Overlap)+" overlapped")
	if c.MeanBytes != nil {
		parts = append(parts, units.Size(*c.MeanBytes)+" each at "+units.Size(*c.BytesPerSecond)+"/s")
	}
	if m := c.Matched; m != nil {
		whole := m.WaitingNS + m.TransferNS
		parts = append(parts, percent(m.WaitingNS, whole)+" waiting and "+percent(m.TransferNS, whole)+" transfer")
	}
	return []string{"Collectives: " + strings.Join(parts, ", ") + "."}
}

// classesSentence leaves out the classes below 1%, and is empty if no kernel's name says anything.
func classesSentence(classes []report.KernelClass) []string {
	var parts []string
	for _, class := range classes {
		if class.Share >= leastShown {
			parts = append(parts, kernels.Label(class.Class)+" "+wholePercent(class.Share))
		}
	}
	if len(parts) == 0 || len(parts) == 1 && classes[0].Class == kernels.Other.Key() {
		return nil
	}
	return wrapIndented("By class: " + strings.Join(parts, ", ") + ".")
}

// rangeLines sets each range's time on the host beside that of the GPU work which it launched.
func rangeLines(r *report.Report) []string {
	shown := first(rangeRows(r), maxTallies)
	return tableLines(rangeHeadings, shown, len(shown), func(row rangeRow) []string { return row.cells(nameWidth) })
}

var rangeHeadings = []string{">HOST TIME", ">COUNT", ">MEAN", ">GPU TIME", "RANGE"}

// rangeRow has no Count if its host time is not known.
type rangeRow struct {
	measure.Tally
	gpuNS *int64
}

// rangeRows orders the ranges by the longer of their two times.
func rangeRows(r *report.Report) (rows []rangeRow) {
	for _, tally := range r.TopRanges {
		rows = append(rows, rangeRow{Tally: tally})
	}
	for _, work := range r.RangeWork {
		at := slices.IndexFunc(rows, func(row rangeRow) bool { return row.Name == work.Name })
		if at < 0 {
			at = len(rows)
			rows = append(rows, rangeRow{Tally: measure.Tally{Name: work.Name}})
		}
		rows[at].gpuNS = new(work.GPUNS)
	}
	slices.SortStableFunc(rows, func(a, b rangeRow) int { return cmp.Compare(b.longerNS(), a.longerNS()) })
	return rows
}

func (row rangeRow) longerNS() int64 { return max(row.TotalNS, *cmp.Or(row.gpuNS, new(int64))) }

func (row rangeRow) cells(width int) []string {
	cells := []string{"", "", "", "", text.Clip(row.Name, width)}
	if row.Count > 0 {
		copy(cells, []string{duration(row.TotalNS), units.Count(row.Count), duration(meanNS(row.Tally))})
	}
	if row.gpuNS != nil {
		cells[3] = duration(*row.gpuNS)
	}
	return cells
}

func rangeTable(r *report.Report, scope string) *table {
	t := newTable("nvtx", "NVTX ranges"+scope, rangeHeadings)
	rows := rangeRows(r)
	for _, row := range rows {
		cells := t.addRow(row.cells(pageNameWidth)...)
		cells[0].SortBy = 1 + row.TotalNS
		cells[1].SortBy = 1 + row.Count
		cells[2].SortBy = 1 + meanNS(row.Tally)
		cells[3].SortBy = 1 + *cmp.Or(row.gpuNS, new(int64))
		cells[4].Hover = row.Name
	}
	return t.finish(len(rows), nil)
}

func classTable(classes []report.KernelClass, scope string) *table {
	t := newTable("classes", "Kernels by class"+scope, []string{"CLASS", ">TIME", ">SHARE", ""})
	for _, class := range classes {
		row := t.addRow(kernels.Label(class.Class), duration(class.KernelNS), fmt.Sprintf("%.1f%%", 100*class.Share), "")
		row[1].SortBy = class.KernelNS
		row[2].SortBy = class.KernelNS
		row[3].Bar = template.CSS(fmt.Sprintf("linear-gradient(90deg,%s 0 %.1f%%,transparent 0)", kindColours[class.Class], 100*class.Share))
	}
	return t.finish(len(classes), nil)
}

func collectiveTable(c *report.Communication) *table {
	if c == nil || c.Matched == nil {
		return nil
	}
	t := newTable("collectives", "Collectives, matched across ranks", []string{"RANK", "GPU", ">WAITED", ">ENTERED LAST", ">OTHERS WAITED FOR IT"})
	for _, rank := range c.Matched.Ranks {
		row := t.addRow(strconv.Itoa(rank.Rank), strconv.Itoa(rank.Device), duration(rank.WaitingNS), strconv.Itoa(rank.Last), duration(rank.AwaitedNS))
		row[2].SortBy = 1 + rank.WaitingNS
		row[4].SortBy = 1 + rank.AwaitedNS
	}
	remark := fmt.Sprintf("Of %s, whose transfers took %s.", units.Plural(c.Matched.Collectives, "collective"), duration(c.Matched.TransferNS))
	return t.finish(len(c.Matched.Ranks), []string{remark})
}

// SkippedLines names the files that were not read, with a line for each reason.
func SkippedLines(skipped []archive.Skipped) (lines []string) {
	names := map[string][]string{}
	var reasons []string
	for _, file := range skipped {
		if names[file.Reason] == nil {
			reasons = append(reasons, file.Reason)
		}
		names[file.Reason] = append(names[file.Reason], text.Clip(filepath.Base(file.Path), 60))
	}
	for _, reason := range first(reasons, maxProblems) {
		list := strings.Join(first(names[reason], maxNames), ", ")
		if more := len(names[reason]) - maxNames; more > 0 {
			list += fmt.Sprintf(" and %d more", more)
		}
		lines = append(lines, text.Printable("skipped "+list+": "+reason))
	}
	return append(lines, leftOut(len(reasons)-maxProblems)...)
}

// setAsideLines counts the records with impossible times.
func setAsideLines(traces []report.Trace) []string {
	var count int64
	for i := range traces {
		if doubts := traces[i].Doubts; doubts != nil {
			count += doubts.SetAside
		}
	}
	if count == 0 {
		return nil
	}
	return []string{"Set aside: " + units.Plural(count, "record") + " with impossible times"}
}
