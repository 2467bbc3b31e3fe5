package render

import (
	"fmt"
	"html/template"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// table is a table on the page, with its title. The functions that make one return nil if it would have no rows.
type table struct {
	ID, Title string
	Legend    []legendEntry
	Headings  []cell
	Rows      [][]cell
	Remarks   []string
}

type cell struct {
	Text  string
	Right bool
	// SortBy, unless 0, is sorted in place of the text.
	SortBy int64
	// Hover is the full text.
	Hover string
	// Bar is a background picture.
	Bar template.CSS
}

// newTable takes headings as text.NewTable does.
func newTable(id, title string, headings []string) *table {
	t := &table{ID: id, Title: title}
	for _, heading := range headings {
		words, right := strings.CutPrefix(heading, ">")
		t.Headings = append(t.Headings, cell{Text: words, Right: right})
	}
	return t
}

// addRow returns the new cells, for the caller to add to.
func (t *table) addRow(texts ...string) []cell {
	row := make([]cell, len(texts))
	for i := range texts {
		row[i] = cell{Text: texts[i], Right: t.Headings[i].Right}
	}
	t.Rows = append(t.Rows, row)
	return row
}

// finish adds the remarks, after one that counts the rows left out of the total.
func (t *table) finish(total int, remarks []string) *table {
	if total == 0 {
		return nil
	}
	t.dropEmptyColumns()
	t.Remarks = append(leftOut(total-len(t.Rows)), boundRemarks(remarks)...)
	return t
}

// dropEmptyColumns does what text.Table does.
func (t *table) dropEmptyColumns() {
	for column := len(t.Headings) - 1; column >= 0; column-- {
		if slices.ContainsFunc(t.Rows, func(row []cell) bool { return row[column].Text != "" || row[column].Bar != "" }) {
			continue
		}
		t.Headings = slices.Delete(t.Headings, column, column+1)
		for i := range t.Rows {
			t.Rows[i] = slices.Delete(t.Rows[i], column, column+1)
		}
	}
}

// partColours is keyed by the first category of each of report.Parts.
var partColours = map[measure.Category]string{
	measure.Compute:       "#2e8b57",
	measure.PlainMath:     "#9acd68",
	measure.Communication: "#3b78c4",
	measure.Copy:          "#4cb8c4",
	measure.PageableCopy:  "#8e6bbf",
	measure.IdleHostWork:  "#d1495b",
	measure.IdleSync:      "#ed8b3c",
	measure.IdleLaunch:    "#e8c547",
	measure.IdleAlloc:     "#a8683a",
	measure.IdleLoading:   "#98a0a8",
	measure.IdleQueued:    "#5d6875",
}

func colourOf(part report.Part) string { return partColours[part.Categories[0]] }

// accountTable has a row for each worker. In a sweep, no figure is summed over the runs.
func accountTable(r *report.Report) *table {
	const (
		stepColumn = 4 + iota
		busyColumn
		barColumn
	)
	t := newTable("accounts", accountTitle(r), []string{"RANK", "JOB", "NODE", "GPU", ">STEP", ">BUSY", "TIME ACCOUNT"})
	isMixed := r.MixesKernels()
	if isMixed {
		t.Title = "GPU time in steady state"
	}
	whole := r.Account.Steady.Sum()
	for _, part := range report.Parts {
		spent := r.Account.Steady.Sum(part.Categories...)
		if isMixed && spent > 0 {
			t.Legend = append(t.Legend, legendEntry{colourOf(part), part.Label})
		} else if 200*spent >= whole {
			t.Legend = append(t.Legend, legendEntry{colourOf(part), part.Label + " " + percent(spent, whole)})
		}
	}
	owners := make(map[*job.Run]string, len(r.Runs))
	for _, run := range r.Runs {
		owners[run.Run] = ownerCell(run.Name(), run.Label)
	}
	steady := slices.DeleteFunc(slices.Clone(r.Workers), func(w *findings.Worker) bool { return w.Steady == nil })
	for _, w := range pickRows(steady, maxAccountRows, func(w *findings.Worker) bool { return isWarnedOf(r, w.Rank) }) {
		times := &w.Steady.Times
		owner := filepath.Base(w.Source)
		if w.Run != nil {
			owner = owners[w.Run]
		}
		row := t.addRow(strconv.Itoa(w.Rank), owner, text.Clip(w.Node, 40), workerGPUCell(w), "", percent(times.Busy(), times.Sum()), "")
		if step := report.StepOf(w); step > 0 {
			row[stepColumn].SortBy = step
			row[stepColumn].Text = duration(step)
		}
		row[busyColumn].SortBy = 1 + 1000*times.Busy()/max(times.Sum(), 1)
		row[barColumn].SortBy = row[busyColumn].SortBy
		row[barColumn].Bar = stackedBar(times)
	}
	if isMixed {
		return t.finish(len(steady), nil)
	}
	return t.finish(len(steady), workSentences(r))
}

// stackedBar leaves out the parts below 0.1%.
func stackedBar(times *measure.Times) template.CSS {
	gradient := "linear-gradient(90deg"
	whole := times.Sum()
	var reached int64
	for _, part := range report.Parts {
		spent := times.Sum(part.Categories...)
		reached += spent
		if 1000*spent > whole {
			gradient += fmt.Sprintf(",%s 0 %.1f%%", colourOf(part), 100*float64(reached)/float64(whole))
		}
	}
	return template.CSS(gradient + ")")
}

func taskTable(tasks []report.Task, labels runLabels) *table {
	t := newTable("tasks", "Allocated against used", taskHeadings)
	elapsed := slices.Index(taskHeadings, ">TIME")
	for _, task := range pickRows(tasks, maxPageRows, hasNotSucceeded) {
		row := t.addRow(taskCells(task, labels)...)
		row[elapsed].SortBy = int64(task.ElapsedNS)
	}
	return t.finish(len(tasks), taskRemarks(tasks))
}

func gpuTable(r *report.Report) *table {
	t := newTable("gpus", "GPUs over the whole run", gpuHeadings)
	uuid := slices.Index(gpuHeadings, "UUID")
	rows := gpuRows(r.GPUs)
	for _, gpu := range pickGPUs(r, rows, maxPageRows) {
		row := t.addRow(gpuCells(gpu)...)
		row[uuid].Hover = gpu.UUID
	}
	return t.finish(len(rows), gpuRemarks(r.GPUs))
}

func tallyTable(id, title string, tallies []measure.Tally, shorten func(string) string) *table {
	t := newTable(id, title, []string{">TIME", ">COUNT", ">MEAN", "NAME"})
	for _, tally := range tallies {
		name := text.Clip(shorten(tally.Name), pageNameWidth)
		if tally.Bytes > 0 {
			name += ", " + units.Size(tally.Bytes)
		}
		row := t.addRow(duration(tally.TotalNS), units.Count(tally.Count), duration(meanNS(tally)), name)
		// Adding 1 lets a time of 0 be sorted as a number too.
		row[0].SortBy = 1 + tally.TotalNS
		row[1].SortBy = tally.Count
		row[2].SortBy = 1 + meanNS(tally)
		row[3].Hover = tally.Name
	}
	return t.finish(len(tallies), nil)
}

func traceTable(traces []report.Trace, labels runLabels) *table {
	t := newTable("traces", "Traces", traceHeadings)
	for _, trace := range pickRows(traces, maxPageRows, isIncomplete) {
		t.addRow(traceCells(trace, labels)...)
	}
	return t.finish(len(traces), nil)
}
