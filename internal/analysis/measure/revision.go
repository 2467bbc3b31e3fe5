package measure

import "slices"

// Figure names a field of a stored summary by its path in the JSON, such as "workers.steady.steps".
type Figure string

// The figures that some stored summaries lack.
const (
	FigureSecondLongest Figure = "workers.steady.second_longest_ns"
	FigureMarks         Figure = "marked"
	FigureStepTime      Figure = "workers.step_ns"
	FigureLines         Figure = "workers.lines"
	FigureCode          Figure = "code"
	FigureSteps         Figure = "workers.steps"
	FigureWork          Figure = "workers.steady.work"
	FigureHostRanges    Figure = "workers.steady.host_ranges"
	FigureOnce          Figure = "workers.once"
	FigureNarrow        Figure = "workers.narrow_kernel"
	FigureCollectives   Figure = "workers.last_collectives"
	FigureKernelClasses Figure = "kernel_classes"
	FigureRangeWork     Figure = "range_work"
	FigureOperatorWork  Figure = "operator_work"
	FigureProgram       Figure = "program"
	FigureDoubts        Figure = "doubts"
)

// addedFigures lists the figures in the order in which they were added. Only append to it:
// a summary records how long the list was when it was made, and so which figures it has.
//
// The field of an added figure is a pointer, map or slice. An older summary then decodes to nil, never to 0.
var addedFigures = [...]Figure{
	FigureSecondLongest,
	FigureMarks,
	FigureStepTime,
	FigureLines,
	FigureCode,
	FigureSteps,
	FigureWork,
	FigureHostRanges,
	FigureOnce,
	FigureNarrow,
	FigureCollectives,
	FigureKernelClasses,
	FigureRangeWork,
	FigureOperatorWork,
	FigureProgram,
	FigureDoubts,
}

// Revision is that of the summaries which this release makes. Format changes only when
// an older release could not read them, but Revision grows with each new figure.
const Revision = len(addedFigures)

// IsCurrent reports whether the summary has every figure that this release measures.
// One that does not should be made afresh, if its raw trace is still there.
func (s *Summary) IsCurrent() bool { return s.Revision >= Revision }

// Has reports whether a figure was measured when the summary was made. It tells a nil
// that means "the trace has none" from one that means "unknown".
func (s *Summary) Has(figure Figure) bool {
	if slices.Index(addedFigures[:], figure) < s.Revision {
		return true
	}
	// These two are older than Revision itself, so a summary without one may still hold them.
	switch figure {
	case FigureMarks:
		return s.Marked != nil
	case FigureSecondLongest:
		return !slices.ContainsFunc(s.Workers, func(w Worker) bool { return w.Steady != nil && w.Steady.Second == nil })
	}
	return false
}

// UnknownFigures lists the figures that the summary is too old to have.
func (s *Summary) UnknownFigures() []Figure {
	var unknown []Figure
	for _, figure := range addedFigures {
		if !s.Has(figure) {
			unknown = append(unknown, figure)
		}
	}
	return unknown
}
