package render

import (
	"fmt"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

const (
	windowsTitle  = "The windows differ"
	maxWindowRows = 8
)

var windowHeadings = []string{">WINDOW", "KIND", ">OPENED AT", ">GPU BUSY", ">STEP", "MOST OF THE REST"}

func windowCells(window report.WindowAccount) []string {
	step := ""
	if window.StepNS != nil {
		step = duration(*window.StepNS)
	}
	busy := percent(window.Steady.Busy(), window.Steady.Sum())
	return []string{strconv.Itoa(window.Window), window.Kind, units.Duration(window.OpenedNS), busy, step, largestLoss(window)}
}

// largestLoss names the largest part of the account that is not plain computing.
func largestLoss(window report.WindowAccount) string {
	label := ""
	largest := 0.01
	for _, part := range report.Parts {
		share := window.Share(part)
		if part.Categories[0] != measure.Compute && share > largest {
			largest = share
			label = fmt.Sprintf("%s, %.0f%%", part.Label, 100*share)
		}
	}
	return label
}

func windowLines(windows []report.WindowAccount) []string {
	return tableLines(windowHeadings, first(windows, maxWindowRows), len(windows), windowCells)
}

func windowTable(windows []report.WindowAccount) *table {
	t := newTable("windows", windowsTitle, windowHeadings)
	for _, window := range first(windows, maxPageRows) {
		t.addRow(windowCells(window)...)
	}
	return t.finish(len(windows), nil)
}
