package measure

import (
	"errors"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
)

// State says how much of a program's work a trace holds.
type State string

// The states of a trace.
const (
	Complete   State = "complete"
	Partial    State = "partial"
	Empty      State = "empty"
	Missing    State = "missing"
	Unreadable State = "unreadable"
)

// Judgement is a trace's state, the reason for it, and what the trace is still good for.
type Judgement struct {
	State State
	// Cause and Detail are empty for a complete trace.
	Cause  job.Cause
	Detail string
	// Gapless means that the file holds all the GPU work of the time that it covers. A file that
	// has lost some would read as an idle GPU, whereas a lost tail only makes it shorter.
	Gapless bool
	// Unsupported means that the file is sound, and cannot be read as it is. Profiler is its maker, where known.
	Unsupported bool
	Profiler    trace.Profiler
	// Absent lists the task's processes that used the GPU and are not in the trace.
	Absent []job.GPUProcess
	// UnusedGPU means that the task had a GPU, and none of its processes started CUDA.
	UnusedGPU bool
}

// Recording is what the wrapper and the archive know of one window.
type Recording struct {
	Run    *job.Run
	Window job.Window
	// Running means that the run's wrapper is still alive.
	Running bool
	// RawRemoved says why the raw trace has gone, if it was there once.
	RawRemoved string
}

// JudgeFile judges a trace by its file alone, given its summary or the error from making one.
func JudgeFile(summary *Summary, err error) Judgement {
	switch {
	case errors.Is(err, ErrDeferred):
		return Judgement{State: Unreadable, Cause: job.CauseNotImported, Detail: err.Error()}
	case err != nil:
		_, isUnsupported := errors.AsType[tracefile.Unsupported](err)
		return Judgement{State: Unreadable, Cause: job.CauseBadFile, Detail: err.Error(), Unsupported: isUnsupported}
	}
	j := Judgement{State: summary.State, Cause: summary.Cause, Detail: summary.Detail}
	j.Gapless = summary.Cause == "" || summary.Cause == job.CauseRecordsMissing && !summary.hasHoles()
	if summary.Program != nil {
		j.Profiler = summary.Program.Profiler
	}
	return j
}

// JudgeWindow is JudgeFile for a window of a run, where the wrapper may know more than the file shows.
func JudgeWindow(summary *Summary, err error, recording Recording) Judgement {
	if errors.Is(err, ErrNoFile) {
		cause, detail := recording.whyNoFile()
		return Judgement{State: Missing, Cause: cause, Detail: detail}
	}
	j := JudgeFile(summary, err)
	if err != nil {
		return j
	}
	j.Absent = recording.absentFrom(summary)
	j.Cause, j.Detail = recording.cause(summary, j.Absent)
	j.State = stateOf(summary, j.Cause)
	j.UnusedGPU = j.Cause == "" && summary.Cause == job.CauseNoCUDAProcess && len(recording.Run.Limits.GPUs) > 0
	return j
}

// stateOf is the state of a trace whose file could be read.
func stateOf(summary *Summary, cause job.Cause) State {
	switch {
	case cause == "":
		return Complete
	case summary.HasGPUWork() || summary.NVTXRanges > 0 || cause == job.CauseRecordsMissing && summary.Doubts.lacksKernels():
		return Partial
	}
	return Empty
}

// causeInFile returns the loss that a file shows by itself, if any. It is stored in the summary.
func causeInFile(summary *Summary, all processes, diagnosed diagnostics) (cause job.Cause, detail string) {
	// A JSON trace does not say whose its GPU events are, and files them under pid 0.
	hasUnownedWork := all[0] != nil && all[0].worked
	var unflushed, cutShort []int
	anyIsSaved := false
	for _, pid := range summary.PIDs {
		p := all[pid]
		if p.isUnflushed() && !hasUnownedWork {
			unflushed = append(unflushed, pid)
		}
		if p.busy && !p.closed {
			cutShort = append(cutShort, pid)
		}
		anyIsSaved = anyIsSaved || p.isSaved()
	}
	holdsNextToNothing := !summary.HasGPUWork() && summary.APICalls <= 1
	switch {
	case diagnosed.damage != "":
		return job.CauseBadFile, diagnosed.damage
	case diagnosed.importError != "":
		return job.CauseImportError, diagnosed.importError
	case diagnosed.cuptiBusy != "":
		return job.CauseCUPTIBusy, diagnosed.cuptiBusy
	case diagnosed.oldNsys != "" && !summary.HasGPUWork():
		return job.CauseOldNsys, diagnosed.oldNsys
	case len(unflushed) > 0:
		return job.CauseUnflushed, describePIDs(unflushed)
	case len(all) == 0:
		return job.CauseNoCUDAProcess, ""
	case holdsNextToNothing && diagnosed.fromNsys && !anyIsSaved:
		return job.CauseUnflushed, describePIDs(summary.PIDs[:1])
	case len(cutShort) > 0:
		return job.CauseRecordsMissing, describePIDs(cutShort)
	case summary.Doubts.lacksKernels():
		return job.CauseRecordsMissing, describeLostLaunches(summary.Doubts)
	}
	return "", ""
}

// lacksKernels allows for the few launches that a profiler misses as it starts and stops. d may be nil.
func (d *Doubts) lacksKernels() bool {
	const few = 8
	return d != nil && d.Lost > 0 && (d.Lost == d.Launches || d.Lost >= few && 50*d.Lost >= d.Launches)
}

// hasHoles reports whether so much is lost before the trace's end that the GPU would seem to idle.
func (s *Summary) hasHoles() bool {
	d := s.Doubts
	return d.lacksKernels() && (10*d.LostInside >= d.Launches-d.Lost || d.HoleNS > s.SpanNS/20)
}

// isUnflushed recognises a process that died with its records in CUPTI's buffers. Such a
// process leaves launches without kernels, or only a context and the one call that precedes buffering.
func (p *process) isUnflushed() bool {
	return !p.worked && !p.isSaved() && (p.launched || p.hasContext && p.calls <= 1)
}

// isSaved reports whether there is evidence that the process's last records reached the trace.
func (p *process) isSaved() bool { return p.closed || p.marked && !p.busy }

// cause chooses the most exact reason for a loss, among the file's and the wrapper's.
func (r Recording) cause(summary *Summary, absent []job.GPUProcess) (cause job.Cause, detail string) {
	tracing := r.Run.Tracing
	sawNoCUDA := summary.Cause == job.CauseNoCUDAProcess
	fileKnowsWhy := summary.Cause != "" && summary.Cause != job.CauseRecordsMissing && !sawNoCUDA
	// NVTX ranges prove that nsys reached the program, and the flush library would have listed a CUDA process.
	hadNoCUDAToLose := summary.NVTXRanges > 0 && len(tracing.Processes) == 0 && (tracing.Flush || len(r.Run.Limits.GPUs) == 0)
	lostTails := r.lostTails(summary)
	switch {
	case len(absent) > 0:
		return absent[0].Obstacle, describeProcesses(absent)
	case fileKnowsWhy:
		return summary.Cause, summary.Detail
	case r.Window.Cause != "":
		return r.Window.Cause, r.Window.Detail
	case sawNoCUDA && tracing.OtherProfiler != "":
		return job.CauseOtherProfiler, tracing.OtherProfiler
	case sawNoCUDA && tracing.Container != "":
		return job.CauseContainer, tracing.Container
	case sawNoCUDA && !tracing.Flush && len(r.cudaUsers()) > 0:
		// Not even its first call need have left CUPTI's buffers.
		return job.CauseUnflushed, describePIDs(r.cudaUsers())
	case len(lostTails) > 0:
		return job.CauseRecordsMissing, describePIDs(lostTails)
	case sawNoCUDA && hadNoCUDAToLose:
		return "", ""
	}
	return summary.Cause, summary.Detail
}

// cudaUsers lists the processes that the wrapper saw use CUDA during the window, with nsys in them.
func (r Recording) cudaUsers() (pids []int) {
	for _, process := range r.Run.Tracing.Processes {
		if process.Obstacle == "" && r.overlaps(process) {
			pids = append(pids, process.PID)
		}
	}
	return pids
}

// lostTails returns the processes that ended in the window, and whose last records are not in the trace.
// A run from before marks were kept has no tails either, and so is not faulted for lacking them.
func (r Recording) lostTails(summary *Summary) (pids []int) {
	for _, tail := range r.Window.Tails {
		if summary.Marked[tail.Serial] < tail.Activity {
			pids = append(pids, tail.PID)
		}
	}
	return pids
}

// absentFrom lists the processes that used the GPU during the window, had
// something between them and nsys, and left none or only some of their records in it.
func (r Recording) absentFrom(summary *Summary) (absent []job.GPUProcess) {
	for _, process := range r.Run.Tracing.Processes {
		wasFollowed := process.Obstacle == job.CauseForkedWorker && r.Run.Tracing.FollowForks
		if process.Obstacle == "" || wasFollowed || !r.overlaps(process) {
			continue
		}
		// These can also strike a process after nsys has entered it.
		wasCutOff := slices.Contains([]job.Cause{job.CauseResourceLimit, job.CauseDiskFull, job.CauseNsysSilent}, process.Obstacle)
		_, isInTrace := slices.BinarySearch(summary.PIDs, process.PID)
		if wasCutOff || !isInTrace {
			absent = append(absent, process)
		}
	}
	return absent
}

func (r Recording) overlaps(process job.GPUProcess) bool {
	beganBeforeClose := r.Window.ClosedAt.IsZero() || process.FirstAt.Before(r.Window.ClosedAt)
	return beganBeforeClose && !process.LastAt.Before(r.Window.OpenedAt)
}

func (r Recording) whyNoFile() (cause job.Cause, detail string) {
	window := r.Window
	switch {
	case r.RawRemoved != "":
		return job.CauseDropped, r.RawRemoved
	case window.Cause != "":
		return window.Cause, window.Detail
	case !window.ClosedAt.IsZero() && r.Run.WorkDir != "":
		return job.CauseFileMissing, r.Run.Manifest.Node + ":" + r.Run.WorkDir
	case !window.ClosedAt.IsZero():
		return job.CauseFileMissing, ""
	case r.Running:
		return job.CauseCapturing, ""
	case window.OpenedAt.IsZero() && window.Kind == job.WindowRange:
		return job.CauseRangeNeverOpened, ""
	case window.OpenedAt.IsZero():
		return job.CauseEndedEarly, ""
	}
	return job.CauseKilled, ""
}
