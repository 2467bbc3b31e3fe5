package render

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

const (
	// A sweep of up to allSweepRows is shown whole in the text. Of a larger one, someSweepRows are.
	allSweepRows  = 128
	someSweepRows = 32
	// maxPageSweepRows bounds the page.
	maxPageSweepRows = 4096
	labelWidth       = 40
	// A run stands out if its time or step is this many times above or below the median.
	outlierFactor = 1.5
)

var sweepHeadings = []string{"RUN", "LABEL", "PROGRAM", "OUTCOME", ">TIME", ">STEP", ">GPU LOAD", ">PEAK MEMORY", "FINDING"}

func sweepCells(row *report.SweepRow, showProgram bool) []string {
	if row.NoRecord {
		return []string{row.Run, "", "", outcome(row), "", "", "", "", ""}
	}
	var program, finding string
	if showProgram {
		program = text.Clip(row.Program, 24)
	}
	if row.Finding != nil {
		finding = row.Finding.ID
		if where := row.Finding.Where; where != nil {
			finding += text.Clip(fmt.Sprintf(" at %s:%d", filepath.Base(where.File), where.Line), 40)
		}
	}
	load := func(mean float64) string { return fmt.Sprintf("%.0f%%", mean) }
	return []string{
		row.Run, text.Clip(row.Label, labelWidth), program, outcome(row), orUnknown(row.ElapsedNS, units.Duration),
		orUnknown(row.StepNS, duration), orUnknown(row.GPULoad, load), orUnknown(row.PeakMemoryBytes, units.Size), finding,
	}
}

func orUnknown[T any](value *T, format func(T) string) string {
	if value == nil {
		return unknown
	}
	return format(*value)
}

func outcome(row *report.SweepRow) string {
	words := row.Outcome()
	switch {
	case row.Pending != "":
		words += " (" + text.Clip(row.Pending, 24) + ")"
	case row.NoRecord:
		words += ", no record"
	case row.Signal == words:
	case row.Signal != "":
		words += ", " + row.Signal
	case row.ExitCode != nil && *row.ExitCode != 0:
		words += fmt.Sprint(", exit ", *row.ExitCode)
	}
	if row.Attempt > 0 {
		words += fmt.Sprintf(" (try %d)", row.Attempt+1)
	}
	return words
}

// sweepTitle counts the runs by their outcome, commonest first.
func sweepTitle(rows []report.SweepRow) string {
	counts := map[string]int64{}
	for i := range rows {
		counts[rows[i].Outcome()]++
	}
	var parts []string
	commonestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) }
	for _, word := range slices.SortedFunc(maps.Keys(counts), commonestFirst) {
		parts = append(parts, units.Count(counts[word])+" "+word)
	}
	return units.Plural(len(rows), "run") + ": " + text.Printable(strings.Join(parts, ", "))
}

// needsPrograms reports whether the rows are told apart by their programs, for want of labels.
func needsPrograms(rows []report.SweepRow) bool {
	programs := map[string]bool{}
	lacksLabel := false
	for i := range rows {
		if !rows[i].NoRecord {
			programs[rows[i].Program] = true
			lacksLabel = lacksLabel || rows[i].Label == ""
		}
	}
	return lacksLabel && len(programs) > 1
}

// sweepRemarks says why rows have no step time, unless the runs have no GPU to step on.
func sweepRemarks(rows []report.SweepRow) (remarks []string) {
	if !slices.ContainsFunc(rows, func(row report.SweepRow) bool { return row.GPULoad != nil || row.StepNS != nil }) {
		return nil
	}
	for i := range rows {
		if rows[i].Untraced != "" {
			remarks = append(remarks, "No step time without a trace: "+rows[i].Untraced+"; --profile=trace or --gpuwrap=trace traces every run")
		}
	}
	return first(sortedSet(remarks), maxRows)
}

func sweepLines(rows []report.SweepRow) []string {
	limit := allSweepRows
	if len(rows) > allSweepRows {
		limit = someSweepRows
	}
	showProgram := needsPrograms(rows)
	cells := func(row *report.SweepRow) []string { return sweepCells(row, showProgram) }
	return append(tableLines(sweepHeadings, pickSweepRows(rows, limit), len(rows), cells), printable(sweepRemarks(rows))...)
}

func sweepTable(rows []report.SweepRow) *table {
	const (
		labelColumn   = 1
		timeColumn    = 4
		stepColumn    = 5
		memoryColumn  = 7
		findingColumn = 8
	)
	t := newTable("sweep", sweepTitle(rows), sweepHeadings)
	for _, row := range pickSweepRows(rows, maxPageSweepRows) {
		cells := t.addRow(sweepCells(row, true)...)
		if cells[labelColumn].Text != row.Label {
			cells[labelColumn].Hover = text.Clip(row.Label, 200)
		}
		cells[timeColumn].SortBy = 1 + int64(*cmp.Or(row.ElapsedNS, new(time.Duration)))
		cells[stepColumn].SortBy = 1 + *cmp.Or(row.StepNS, new(int64))
		cells[memoryColumn].SortBy = 1 + *cmp.Or(row.PeakMemoryBytes, new(int64))
		if row.Finding != nil {
			cells[findingColumn].Hover = text.Clip(row.Finding.Summary, 200)
		}
	}
	return t.finish(len(rows), sweepRemarks(rows))
}

// pickSweepRows keeps the order of a sweep that fits. Of a larger one it gives the failures, then the outliers,
// then those with a warning, and then others. No kind takes all the places while a later one has rows to show.
func pickSweepRows(rows []report.SweepRow, limit int) (picked []*report.SweepRow) {
	if len(rows) <= limit {
		for i := range rows {
			picked = append(picked, &rows[i])
		}
		return picked
	}
	oddness := newOddness(rows)
	var failed, odd, warned, others []*report.SweepRow
	for i := range rows {
		row := &rows[i]
		word := row.Outcome()
		switch {
		case word != "completed" && word != "running" && word != report.StatePending:
			failed = append(failed, row)
		case oddness(row) >= outlierFactor:
			odd = append(odd, row)
		case row.Finding != nil:
			warned = append(warned, row)
		default:
			others = append(others, row)
		}
	}
	slices.SortStableFunc(odd, func(a, b *report.SweepRow) int { return cmp.Compare(oddness(b), oddness(a)) })
	failed = first(eachOutcomeFirst(failed), limit-min(len(odd), limit/4))
	return first(slices.Concat(failed, first(odd, limit), first(warned, limit), first(others, limit)), limit)
}

// eachOutcomeFirst moves the first row of each outcome to the front, so that a rare failure is not hidden by a common one.
func eachOutcomeFirst(rows []*report.SweepRow) []*report.SweepRow {
	var firsts, repeats []*report.SweepRow
	seen := map[string]bool{}
	for _, row := range rows {
		words := outcome(row)
		if seen[words] {
			repeats = append(repeats, row)
		} else {
			firsts = append(firsts, row)
		}
		seen[words] = true
	}
	return append(firsts, repeats...)
}

// newOddness returns a measure of how many times a run's step or time lies above or below the median.
func newOddness(rows []report.SweepRow) func(*report.SweepRow) float64 {
	step := func(row *report.SweepRow) float64 { return float64(*cmp.Or(row.StepNS, new(int64))) }
	elapsed := func(row *report.SweepRow) float64 {
		if row.State != "completed" || row.NoRecord {
			return 0
		}
		return float64(*row.ElapsedNS)
	}
	usualStep := medianOfKnown(rows, step)
	usualTime := medianOfKnown(rows, elapsed)
	factor := func(value, usual float64) float64 {
		if value <= 0 || usual <= 0 {
			return 1
		}
		return math.Max(value/usual, usual/value)
	}
	return func(row *report.SweepRow) float64 {
		return max(factor(step(row), usualStep), factor(elapsed(row), usualTime))
	}
}

func medianOfKnown(rows []report.SweepRow, figure func(*report.SweepRow) float64) float64 {
	var known []float64
	for i := range rows {
		if value := figure(&rows[i]); value > 0 {
			known = append(known, value)
		}
	}
	if len(known) == 0 {
		return 0
	}
	slices.Sort(known)
	return known[len(known)/2]
}

// detailLine introduces the sections that are about one run of a sweep.
func detailLine(row *report.SweepRow) string {
	return fmt.Sprintf(`Run %s in detail; "gpuwrap report RUN" shows any run alone`, report.RunTitle(row.Run, row.Label))
}
