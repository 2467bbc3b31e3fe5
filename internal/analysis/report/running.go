package report

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// publishingTime is longer than a saved window takes to reach the archive.
const publishingTime = time.Minute

// Pending is the state of a trace that IsPending.
const Pending measure.State = "pending"

// IsPending reports whether the trace is a running task's window that is still being recorded, or is on its way
// to the archive, or waits for the workload's end to be converted. Nothing of it is lost.
func (t Trace) IsPending() bool { return t.State == Pending }

// notePending takes back the judgement of a window that is only not there yet.
func (t *Trace) notePending() {
	if !t.isYetToCome() {
		return
	}
	t.State = Pending
	if *t.Cause == job.CauseFileMissing {
		t.Cause = new(job.CauseCapturing)
		t.Explanation, t.Remedy = measure.Judgement{Cause: job.CauseCapturing}.Explain()
	}
}

func (t Trace) isYetToCome() bool {
	if t.Cause == nil {
		return false
	}
	switch *t.Cause {
	case job.CauseCapturing:
		return true
	case job.CauseNotImported:
		return t.running
	case job.CauseFileMissing:
		return t.running && t.run.UpdatedAt.Sub(t.closedAt) < publishingTime
	default:
		return false
	}
}
