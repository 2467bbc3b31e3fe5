package findings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Trace is what the notes on tracing need of a trace that could be read.
type Trace struct {
	Task int
	// UnusedGPU means that the task had a GPU, and none of its processes started CUDA.
	UnusedGPU bool
	// RawRemoved says why only its summary is left.
	RawRemoved string
	// WithoutCUDA names the ranks or processes in it that left NVTX ranges and no CUDA record, while others of the job did GPU work.
	WithoutCUDA []Absentee
}

// Absentee is a rank, with its process if that is only one of several in its trace.
type Absentee struct {
	Rank, PID int
	// HasRank is false for a process whose own rank is not known. Rank is then its task.
	HasRank bool
}

func (a Absentee) String() string {
	if a.HasRank {
		return fmt.Sprint("rank ", a.Rank)
	}
	return fmt.Sprintf("process %d of task %d", a.PID, a.Rank)
}

func findAbsentees(traces []Trace) []Finding {
	const mostNamed = 4
	var first Absentee
	var names []string
	isNamed := map[string]bool{}
	for _, t := range traces {
		for _, absentee := range t.WithoutCUDA {
			if len(names) == 0 {
				first = absentee
			}
			if !isNamed[absentee.String()] {
				isNamed[absentee.String()] = true
				names = append(names, absentee.String())
			}
		}
	}
	if len(names) == 0 {
		return nil
	}
	if more := len(names) - mostNamed; more > 0 {
		names = append(names[:mostNamed], fmt.Sprint(more, " more"))
	}
	f := rankWithoutCUDA.on(first.Rank, "", Note)
	f.PID = first.PID
	f.Summary = "Unlike the other ranks, " + strings.Join(names, ", ") + " left NVTX ranges and no CUDA records."
	f.Evidence = "The profiler reached that code, and saw no CUDA call in it."
	f.Fix = "Check that it has a GPU and does not fall back on the CPU, and that it was not killed or forked. It may be the one that the others wait for."
	return []Finding{*f}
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
	return append(notes, findAbsentees(traces)...)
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
