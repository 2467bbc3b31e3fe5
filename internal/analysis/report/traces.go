package report

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Trace is one window of a run, or one loose file. Its counts are what its file
// holds, so they are 0 where the work was lost.
type Trace struct {
	Key
	// Run is the name of the run that it belongs to.
	Run    string `json:"run,omitempty"`
	Window int    `json:"window"`
	Kind   string `json:"kind,omitempty"`
	Path   string `json:"path"`
	// Filled means that a default window closed because it reached its size limit. Atypical
	// means that the GPU's load in the window was unlike the run's, so no finding rests on it.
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
	// Doubts is nil if the trace was not read, or its summary is too old.
	Doubts *measure.Doubts `json:"doubts"`
	// UnknownFigures lists what its summary is too old to have.
	UnknownFigures []measure.Figure `json:"unknown_figures,omitempty"`

	summary   *measure.Summary
	judgement measure.Judgement
	examples  findings.Examples
	// fileArgument names a loose file on a command line. That is its bundle, if it came in one.
	fileArgument string
	// allArguments name all the loose files of its report.
	allArguments []string
	// run is nil for a loose file.
	run      *archive.Run
	closedAt time.Time
	// running means that the run's wrapper still lives.
	running bool
}

// Worker is a process on a GPU. Its rank is its RANK where set, else its task's.
type Worker struct {
	measure.Worker
	Rank int `json:"rank"`
	// NoLines keeps the summary's lines out of the JSON, which they would swell. The findings have what matters of them.
	NoLines *struct{} `json:"lines,omitempty"`
	// NoCollectives does the same for those.
	NoCollectives *struct{} `json:"last_collectives,omitempty"`
}

// IsLoose reports whether the trace is a file that was named by itself, and belongs to no job.
func (t Trace) IsLoose() bool { return t.Job == "" }

// WasRead reports whether the trace has a summary. Without one, its counts are unknown.
func (t Trace) WasRead() bool { return t.summary != nil }

// MeasuresGPU reports whether the trace's busy time is that of the task. It is even
// for a window that closed early or lost its tail, but not for one that lacks a process.
func (t Trace) MeasuresGPU() bool { return t.HasGPUWork() && t.judgement.Gapless && len(t.Absent) == 0 }

// isEvidence reports whether findings may rest on the trace.
func (t Trace) isEvidence() bool { return t.judgement.Gapless && !t.Atypical }

func fileTrace(ctx context.Context, source Source, file archive.LooseFile, position int) Trace {
	t := Trace{Key: Key{Task: position}, Path: file.Name, fileArgument: file.Argument, GPUs: []measure.GPU{}, Workers: []Worker{}}
	summary, err := source.File(ctx, file.Path)
	t.setJudgement(measure.JudgeFile(summary, err))
	if err != nil {
		return t
	}
	if summary.Rank != nil {
		t.Task = *summary.Rank
	}
	t.setSummary(summary, nil)
	return t
}

func windowTrace(ctx context.Context, source Source, run *archive.Run, task *Task, window job.Window) Trace {
	t := Trace{
		Key: task.Key, Window: window.Index, Kind: window.Kind, Filled: window.Filled, Atypical: window.Atypical,
		GPUs: []measure.GPU{}, Workers: []Worker{}, run: run, closedAt: window.ClosedAt,
		Run: run.Name(), running: task.State == archive.Running,
	}
	summary, err := source.Window(ctx, *run, window)
	t.Path = source.Locate(*run, window)
	if t.Path == "" {
		t.RawRemoved = run.WhyRemoved(window)
	}
	recording := measure.Recording{Run: run.Run, Window: window, Running: t.running, RawRemoved: t.RawRemoved}
	t.setJudgement(measure.JudgeWindow(summary, err, recording))
	t.notePending()
	if err == nil {
		t.setSummary(summary, run.Tracing.Processes)
	}
	return t
}

func (t *Trace) setJudgement(judgement measure.Judgement) {
	t.judgement = judgement
	t.State = judgement.State
	t.Absent = judgement.Absent
	t.Explanation, t.Remedy = judgement.Explain()
	if judgement.Cause != "" {
		t.Cause = new(judgement.Cause)
	}
}

// setSummary takes the workers' ranks from processes, as only the wrapper knows them.
func (t *Trace) setSummary(summary *measure.Summary, processes []job.GPUProcess) {
	t.summary = summary
	t.Totals = summary.Totals
	t.DurationNS = summary.DurationNS
	t.UnknownFigures = summary.UnknownFigures()
	t.GPUs = append(t.GPUs, summary.GPUs...)
	t.examples = examplesIn(summary)
	t.Doubts = summary.Doubts
	ranks := map[int]int{}
	for _, process := range processes {
		if _, known := ranks[process.PID]; !known && process.Rank != nil {
			ranks[process.PID] = *process.Rank
		}
	}
	for _, worker := range summary.Workers {
		rank, known := ranks[worker.PID]
		if !known {
			rank = t.Task
		}
		t.Workers = append(t.Workers, Worker{Worker: worker, Rank: rank})
	}
}

// examplesIn looks only for what a finding may need, since reading the names of thousands of summaries takes time.
func examplesIn(summary *measure.Summary) (examples findings.Examples) {
	mayNeed := func(w measure.Worker) bool {
		account := cmp.Or(w.Steady, w.Once, &measure.Account{})
		work := cmp.Or(account.Work, &measure.Work{})
		return 5*(account.Times[measure.PlainMath]+work.TF32NS+work.FP32AttentionNS) > account.Times.Sum() || 3*work.UnfusedNS > account.Times.Sum()
	}
	if !slices.ContainsFunc(summary.Workers, mayNeed) {
		return examples
	}
	keepFirst := func(example *string, name string) {
		if *example == "" {
			*example = kernels.ShortName(name)
		}
	}
	for _, kernel := range summary.TopKernels {
		switch traits := kernels.Describe(kernel.Name); {
		case traits.IsUnfused:
			keepFirst(&examples.Unfused, kernel.Name)
			examples.UnfusedNames++
		case traits.Precision == kernels.PlainFP32:
			keepFirst(&examples.Plain, kernel.Name)
		case traits.Precision != kernels.AsFastAsKnown:
			keepFirst(&examples.FullPrecision, kernel.Name)
		}
	}
	return examples
}

// excerpts returns nil if the trace has none, or they cannot be read.
func (t Trace) excerpts() []measure.Excerpt {
	encoded := t.summary.Excerpts
	if encoded == nil && t.run != nil {
		const maxSize = 8 << 20
		encoded, _ = safefile.Read(filepath.Join(t.run.Dir, t.record().Stem()+job.ExcerptsExt), maxSize)
	}
	excerpts, _ := measure.ReadExcerpts(encoded)
	return excerpts
}
