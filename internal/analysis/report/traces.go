package report

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Trace is one window of a run, or one loose file. Its counts are what its file
// holds, so they are 0 where the work was lost.
type Trace struct {
	Key
	Window int    `json:"window"`
	Kind   string `json:"kind,omitempty"`
	Path   string `json:"path"`
	// Filled means that a default window closed at its size. Atypical means that
	// the GPU's load in one was unlike the run's, so no finding rests on it.
	Filled   bool `json:"filled,omitempty"`
	Atypical bool `json:"atypical,omitempty"`
	// RawRemoved says why there is no Path, if the file was there once.
	RawRemoved string        `json:"raw_removed,omitempty"`
	State      measure.State `json:"state"`
	// Cause is nil for a complete trace. Explanation and Remedy put it in words.
	Cause       *job.Cause `json:"cause"`
	Explanation string     `json:"explanation,omitempty"`
	Remedy      string     `json:"remedy,omitempty"`
	measure.Totals
	DurationNS int64         `json:"duration_ns"`
	GPUs       []measure.GPU `json:"gpus"`
	Workers    []Worker      `json:"workers"`
	// Absent lists the task's processes that used the GPU and are not in the trace.
	Absent []job.GPUProcess `json:"absent_processes,omitempty"`

	summary   *measure.Summary
	unusedGPU bool
	failure   string
	// plainKernel is the costliest that lacks tensor cores.
	plainKernel string
	run         *archive.Run
	closedAt    time.Time
}

// Worker is a process on a GPU. Its rank is its RANK where set, else its task's.
type Worker struct {
	measure.Worker
	Rank int `json:"rank"`
}

// judge sets the state, and a cause with its words.
func (t *Trace) judge(state measure.State, cause job.Cause, detail string) {
	t.State, t.Cause, t.Explanation, t.Remedy = state, nil, "", ""
	if cause != "" {
		t.Cause = &cause
		t.Explanation, t.Remedy = explain(cause, detail)
	}
}

// take copies what the file alone shows.
func (t *Trace) take(summary *measure.Summary, err error, processes []job.GPUProcess) {
	t.GPUs, t.Workers = []measure.GPU{}, []Worker{}
	if err != nil {
		cause := job.CauseBadFile
		if _, later := errors.AsType[summarize.Deferred](err); later {
			cause = job.CauseNotImported
		}
		t.failure = err.Error()
		t.judge(measure.Unreadable, cause, t.failure)
		return
	}
	t.summary, t.Totals, t.DurationNS = summary, summary.Totals, summary.DurationNS
	t.GPUs = append(t.GPUs, summary.GPUs...)
	for _, worker := range summary.Workers {
		rank := t.Task
		if at := slices.IndexFunc(processes, func(p job.GPUProcess) bool { return p.PID == worker.PID && p.Rank != nil }); at >= 0 {
			rank = *processes[at].Rank
		}
		t.Workers = append(t.Workers, Worker{worker, rank})
	}
	if slices.ContainsFunc(summary.Workers, func(w measure.Worker) bool { return w.Steady != nil && w.Steady.Times[measure.PlainMath] > 0 }) {
		if at := slices.IndexFunc(summary.TopKernels, func(k measure.Tally) bool { return measure.LacksTensorCores(k.Name) }); at >= 0 {
			t.plainKernel = kernelName(summary.TopKernels[at].Name)
		}
	}
	t.judge(summary.State, summary.Cause, summary.Detail)
}

func fileTrace(ctx context.Context, source Source, path string, position int) Trace {
	t := Trace{Key: Key{Task: position}, Path: path}
	summary, err := source.File(ctx, path)
	if err == nil && summary.Rank != nil {
		t.Task = *summary.Rank
	}
	t.take(summary, err, nil)
	return t
}

// windowTrace adds the wrapper's evidence to the file's.
func windowTrace(ctx context.Context, source Source, run archive.Run, state archive.State, window job.Window) Trace {
	t := Trace{Key: keyOf(run.Run), Window: window.Index, Kind: window.Kind, Filled: window.Filled, Atypical: window.Atypical, run: &run, closedAt: window.ClosedAt}
	summary, err := source.Window(ctx, run, window)
	if t.Path = summarize.Locate(run, window); t.Path == "" {
		t.RawRemoved = run.WhyRemoved(window)
	}
	t.take(summary, err, run.Tracing.Processes)
	if errors.Is(err, summarize.ErrNoFile) {
		cause, detail := whyNoFile(run, state, window)
		if t.RawRemoved != "" {
			cause, detail = job.CauseDropped, t.RawRemoved
		}
		t.judge(measure.Missing, cause, detail)
	}
	if err != nil {
		return t
	}

	incomplete := measure.Empty
	if summary.HasGPUWork() || summary.NVTXRanges > 0 {
		incomplete = measure.Partial
	}
	t.Absent = absentFrom(summary, run.Tracing, window)
	sawNoCUDA := summary.Cause == job.CauseNoCUDAProcess
	isExact := summary.Cause != "" && summary.Cause != job.CauseRecordsMissing && !sawNoCUDA
	lostTails := summary.LostTails(window.Tails)
	switch tracing := run.Tracing; {
	case isExact && len(t.Absent) == 0:
		// The file's own reason is the most exact.
	case len(t.Absent) > 0:
		t.judge(incomplete, t.Absent[0].Obstacle, nameProcesses(t.Absent))
	case window.Cause != "":
		t.judge(incomplete, window.Cause, window.Detail)
	case sawNoCUDA && tracing.OtherProfiler != "":
		t.judge(incomplete, job.CauseOtherProfiler, tracing.OtherProfiler)
	case sawNoCUDA && tracing.Container != "":
		t.judge(incomplete, job.CauseContainer, tracing.Container)
	case len(lostTails) > 0:
		t.judge(incomplete, job.CauseRecordsMissing, measure.NameProcesses(lostTails))
	case sawNoCUDA && summary.NVTXRanges > 0 && len(tracing.Processes) == 0 && (tracing.Flush || len(run.Limits.GPUs) == 0):
		// nsys reached the program, and there was no CUDA to lose.
		t.judge(measure.Complete, "", "")
		t.unusedGPU = len(run.Limits.GPUs) > 0
	}
	return t
}

func whyNoFile(run archive.Run, state archive.State, window job.Window) (job.Cause, string) {
	switch {
	case window.Cause != "":
		return window.Cause, window.Detail
	case !window.ClosedAt.IsZero() && run.WorkDir != "":
		return job.CauseFileMissing, run.Manifest.Node + ":" + run.WorkDir
	case !window.ClosedAt.IsZero():
		return job.CauseFileMissing, ""
	case state == archive.Running:
		return job.CauseCapturing, ""
	case window.OpenedAt.IsZero() && window.Kind == job.WindowRange:
		return job.CauseRangeNeverOpened, ""
	case window.OpenedAt.IsZero():
		return job.CauseEndedEarly, ""
	}
	return job.CauseKilled, ""
}

// absentFrom lists the processes that used the GPU during a window, had
// something between them and nsys, and left none or only some of their records in it.
func absentFrom(summary *measure.Summary, tracing *job.Tracing, window job.Window) []job.GPUProcess {
	var absent []job.GPUProcess
	for _, process := range tracing.Processes {
		during := !process.LastAt.Before(window.OpenedAt) && (window.ClosedAt.IsZero() || process.FirstAt.Before(window.ClosedAt))
		followed := process.Obstacle == job.CauseForkedWorker && tracing.FollowForks
		// These can also strike a process after nsys has entered it.
		cutOff := slices.Contains([]job.Cause{job.CauseResourceLimit, job.CauseDiskFull, job.CauseNsysSilent}, process.Obstacle)
		if during && process.Obstacle != "" && !followed && (cutOff || !slices.Contains(summary.PIDs, process.PID)) {
			absent = append(absent, process)
		}
	}
	return absent
}

func nameProcesses(processes []job.GPUProcess) string {
	const shown = 4
	var names []string
	for _, process := range processes[:min(len(processes), shown)] {
		name := fmt.Sprintf("%s, pid %d", process.Name, process.PID)
		if process.Rank != nil {
			name += fmt.Sprintf(", rank %d", *process.Rank)
		}
		names = append(names, name)
	}
	if len(processes) > shown {
		names = append(names, fmt.Sprintf("%d more", len(processes)-shown))
	}
	return strings.Join(names, "; ")
}
