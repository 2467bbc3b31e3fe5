package findings

import (
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// timeAt is the share of a blame's time at a line. blame may be nil.
func timeAt(blame *code.Blame, line job.Frame) float64 {
	if blame == nil {
		return 0
	}
	at := slices.IndexFunc(blame.Lines, func(l code.Line) bool { return l.Frame == line })
	if at < 0 {
		return 0
	}
	return shareOf(blame.Lines[at], blame.Time)
}

// idleAt is the share of the worker's steady state in which its GPU idled with the host at a line.
func (w *Worker) idleAt(line job.Frame) float64 {
	return timeAt(w.joined().HostWork, line) * w.share(measure.IdleHostWork)
}

// locateLateness finds the line at which a straggler spends more time than the others. They lose the share wait of theirs.
func locateLateness(late *Worker, others []*Worker, wait float64, files Files) *culprit {
	if blame := late.joined().HostWork; hasEnoughLooks(blame) && !isSlowOnTheGPU(late, others) {
		return standsOut(blame, wait, ofItsGaps, func(line code.Line) float64 {
			return late.idleAt(line.Frame) - medianOf(others, func(w *Worker) float64 { return w.idleAt(line.Frame) })
		})
	}
	own := late.overall(files)
	usual := others[0].overall(files)
	if own == nil || usual == nil {
		return nil
	}
	return standsOut(own, wait, ofAllTheTime, func(line code.Line) float64 {
		// A slow GPU makes its host wait longer at whichever line synchronises. Only a line that the others do not run is a cause.
		if isSyncCall(line) || isSlowOnTheGPU(late, others) && timeAt(usual, line.Frame) > 0 {
			return 0
		}
		return timeAt(own, line.Frame) - timeAt(usual, line.Frame)
	})
}

const ofItsGaps = "of its GPU's long gaps"

// standsOut returns the line with the most excess time, if that explains a good part of the wait.
func standsOut(blame *code.Blame, wait float64, during string, excess func(code.Line) float64) *culprit {
	var found *culprit
	most := wait / 3
	for _, line := range blame.Lines {
		if more := excess(line); more > most && line.Wait != code.ForRanks {
			most = more
			found = culpritIn(blame, line, during)
		}
	}
	return found
}

// idlesElsewhere is for communication that neither the traces nor the stacks can name, as mpi4py's. The ranks keep
// step, and all but one idle at the same line, while that one idles at another.
func idlesElsewhere(group []*Worker) waiting {
	byLine := map[job.Frame][]*Worker{}
	for _, w := range group {
		top := w.idlesMostAt()
		if top == nil || !inLockstep(w, group[0]) {
			return waiting{}
		}
		byLine[top.Frame] = append(byLine[top.Frame], w)
	}
	if len(byLine) != 2 {
		return waiting{}
	}
	for _, late := range group {
		own := late.idlesMostAt()
		if len(byLine[own.Frame]) > 1 || own.awaitsStranger() {
			continue
		}
		others := without(group, late)
		theirs := others[0].idlesMostAt()
		// Of two ranks, either might be the one that waits, unless its call says so.
		if len(others) == 1 && !theirs.awaitsStranger() {
			continue
		}
		waited := medianOf(others, func(w *Worker) float64 { return w.idleAt(theirs.Frame) }) - late.idleAt(theirs.Frame)
		excess := late.idleAt(own.Frame) - medianOf(others, func(w *Worker) float64 { return w.idleAt(own.Frame) })
		// Two lines that take about as long can come first by chance.
		if late.idleAt(theirs.Frame) > waited/3 {
			continue
		}
		evidence := fmt.Sprintf("The others keep step with rank %d and idle at %s, where it hardly does.", late.Rank, shortPlace(theirs.Frame))
		return waiting{late, min(waited, excess), []measure.Category{measure.IdleHostWork}, evidence}
	}
	return waiting{}
}

// idlesMostAt returns the user's line that has most of the worker's long gaps, or nil.
func (w *Worker) idlesMostAt() *culprit {
	const enoughToCompare = 20
	blame := w.joined().HostWork
	top := firstLine(blame, 0.5, ofTheGaps)
	if top == nil || !top.IsOwn() || blame.Samples < enoughToCompare {
		return nil
	}
	return top
}

// awaitsStranger reports whether the line waits for a process that is not one of its own helpers.
func (c *culprit) awaitsStranger() bool {
	_, isHelped := c.helpersLine()
	return c.Wait == code.ForProcess && !isHelped
}
