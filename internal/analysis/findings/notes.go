package findings

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Trace is what the notes on tracing need of a trace that could be read.
type Trace struct {
	Task int
	// UnusedGPU means that the task had a GPU, and none of its processes started CUDA.
	UnusedGPU bool
	// RawRemoved says why only its summary is left.
	RawRemoved string
}

// aboutTraces returns the notes on the traces themselves, rather than on the work in them.
func aboutTraces(traces []Trace) (notes []Finding) {
	if at := slices.IndexFunc(traces, func(t Trace) bool { return t.UnusedGPU }); at >= 0 {
		f := noCUDA.on(traces[at].Task, "", Note)
		f.Summary = "A task had a GPU, but none of its processes started CUDA while it was traced."
		f.Evidence = "The trace holds NVTX ranges and no CUDA record, and gpuwrap saw no process call cuInit."
		f.Fix = "Check that the program's build supports CUDA, or ask for no GPU."
		notes = append(notes, *f)
	}
	if at := slices.IndexFunc(traces, func(t Trace) bool { return t.RawRemoved != "" }); at >= 0 {
		f := tracesPruned.on(traces[at].Task, "", Note)
		f.Summary = "Raw traces of this job are gone (" + traces[at].RawRemoved + "). The report is whole, but a timeline would lack them."
		f.Evidence = "Their summaries are kept."
		f.Fix = "To keep a job's raw traces, use --keep or gpuwrap keep, or set raw_archive to a place on scratch."
		notes = append(notes, *f)
	}
	return notes
}

func findNoCounters(run *job.Run) *Finding {
	if run.Tracing == nil || run.Tracing.Counters == nil || run.Tracing.Counters.Obstacle == "" {
		return nil
	}
	use := run.Tracing.Counters
	reason, cure := use.Obstacle.Explain()
	f := noCounters.onRun(run, Note)
	f.Summary = "The trace has no GPU counters, as " + reason + "."
	if use.Collected {
		f.Summary = "Later windows have no GPU counters, as " + reason + "."
	}
	f.Evidence = cmp.Or(use.Detail, string(use.Obstacle)) + "."
	f.Fix = cure
	return f
}
