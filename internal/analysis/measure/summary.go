// Package measure reduces a trace to a small summary, with an account of each
// worker's time, and judges whether the trace holds what its program did.
//
// Summarize counts the events as they are read, sorts them by time, and sweeps
// once through each worker's, tying its GPU work to the calls that launched it.
// Every decision on a trace's state is in judge.go.
package measure

import (
	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Format is the version of the summaries that this release writes.
const Format = 1

// Totals are a trace's counts, and its times in nanoseconds.
type Totals struct {
	Kernels  int64 `json:"kernels"`
	KernelNS int64 `json:"kernel_ns"`
	// BusyNS is the union of kernels, graphs, copies and memsets on each GPU,
	// summed over GPUs.
	BusyNS int64 `json:"gpu_busy_ns"`
	// SpanNS runs from each GPU's first work to its last, summed over GPUs.
	SpanNS        int64 `json:"gpu_span_ns"`
	GraphLaunches int64 `json:"graph_launches"`
	Copies        int64 `json:"copies"`
	CopyBytes     int64 `json:"copy_bytes"`
	Memsets       int64 `json:"memsets"`
	APICalls      int64 `json:"api_calls"`
	NVTXRanges    int64 `json:"nvtx_ranges"`
}

// Add accumulates another trace's totals.
func (t *Totals) Add(other Totals) {
	t.Kernels += other.Kernels
	t.KernelNS += other.KernelNS
	t.BusyNS += other.BusyNS
	t.SpanNS += other.SpanNS
	t.GraphLaunches += other.GraphLaunches
	t.Copies += other.Copies
	t.CopyBytes += other.CopyBytes
	t.Memsets += other.Memsets
	t.APICalls += other.APICalls
	t.NVTXRanges += other.NVTXRanges
}

// HasGPUWork reports whether anything ran on a GPU.
func (t Totals) HasGPUWork() bool { return t.Kernels+t.GraphLaunches+t.Copies+t.Memsets > 0 }

// Summary is all that a report needs of one trace. Its size does not grow with
// the trace's. Summaries are stored, so a new field must be listed in addedFigures.
type Summary struct {
	Format int `json:"format"`
	// Revision says which figures existed when the summary was made; see addedFigures.
	Revision int `json:"revision"`

	// State, Cause and Detail are what the file alone shows. JudgeWindow adds what the wrapper saw.
	State  State     `json:"state"`
	Cause  job.Cause `json:"cause,omitempty"`
	Detail string    `json:"detail,omitempty"`
	Totals
	Rank *int   `json:"rank,omitempty"`
	Host string `json:"host,omitempty"`
	// Epoch is the wall-clock time, in Unix nanoseconds, from which the times count.
	Epoch      int64 `json:"epoch_ns"`
	DurationNS int64 `json:"duration_ns"`
	GPUs       []GPU `json:"gpus,omitempty"`
	// PIDs are the processes of which the trace holds any CUDA record, in ascending order.
	PIDs []int `json:"cuda_pids,omitempty"`
	// Marked holds, by a process's serial, its activity count at its last mark.
	// All its records up to that count are in the trace; see job.Tail.
	Marked map[uint32]uint64 `json:"marked,omitempty"`

	Workers    []Worker `json:"workers,omitempty"`
	TopKernels []Tally  `json:"top_kernels,omitempty"`
	CopyKinds  []Tally  `json:"copy_kinds,omitempty"`
	TopRanges  []Tally  `json:"top_ranges,omitempty"`
	// Code is nil unless the trace itself has stacks, as one of the PyTorch profiler can.
	Code *code.Profile `json:"code,omitempty"`
	// KernelClasses divides KernelNS.
	KernelClasses *ClassTimes `json:"kernel_classes,omitempty"`
	// RangeWork and OperatorWork have the GPU time that was launched inside each. Count is of kernels, copies and memsets.
	RangeWork    []Tally  `json:"range_work,omitempty"`
	OperatorWork []Tally  `json:"operator_work,omitempty"`
	Program      *Program `json:"program,omitempty"`
	Doubts       *Doubts  `json:"doubts,omitempty"`

	// Excerpts is nil unless asked for. It is stored in a file of its own; see ReadExcerpts.
	Excerpts []byte `json:"-"`
}

// Program says what was traced, so that advice can fit it.
type Program struct {
	Profiler trace.Profiler `json:"profiler,omitempty"`
	Origin   kernels.Origin `json:"origin,omitempty"`
	UsesMPI  bool           `json:"uses_mpi,omitempty"`
}

// Doubts counts what is wrong with a trace's records.
type Doubts struct {
	// SetAside counts the records with impossible times, which are in no other figure.
	SetAside int64 `json:"set_aside,omitempty"`
	// Lost is how many of the Launches have no GPU record, and LostInside how many of those came before one that has.
	Launches   int64 `json:"launches,omitempty"`
	Lost       int64 `json:"lost_launches,omitempty"`
	LostInside int64 `json:"lost_inside,omitempty"`
	// HoleNS is the idle time in which their kernels may have run.
	HoleNS int64 `json:"hole_ns,omitempty"`
	// WithoutCUDA lists the processes that have the same ranges as those with GPU work, and no CUDA record.
	WithoutCUDA []int `json:"without_cuda,omitempty"`
}

// GPU is one GPU's part of a trace.
type GPU struct {
	Device int    `json:"device"`
	Name   string `json:"name,omitempty"`
	BusyNS int64  `json:"busy_ns"`
	SpanNS int64  `json:"span_ns"`
	UUID   string `json:"uuid,omitempty"`
	// Major is its compute capability; 0 where unknown.
	Major int `json:"compute_major,omitempty"`
	// Counters holds the means of its hardware counters, in percent, if they were collected.
	Counters map[string]float64 `json:"counters,omitempty"`
}

// Worker is one process's kernels on one GPU. A task under torchrun or Ray has many.
type Worker struct {
	PID      int   `json:"pid"`
	Device   int   `json:"device"`
	Kernels  int64 `json:"kernels"`
	KernelNS int64 `json:"kernel_ns"`
	// Steady and Startup add up to the time from its first GPU work to its last.
	// Steady is nil if no work repeats. Startup includes what follows the last kernel.
	Steady  *Account `json:"steady"`
	Startup Times    `json:"startup_ns"`
	// StepNS is the mean time from one step's start to the next in the steady state, or nil if no steps were found.
	StepNS *int64 `json:"step_ns"`
	// Steps has StepNS as its mean.
	Steps *Steps `json:"steps"`
	// Once is the account of all its time, and is set only if it has no steady state.
	Once *Account `json:"once,omitempty"`
	// Narrow is its costliest kernel with a small grid, if any.
	Narrow *NarrowKernel `json:"narrow_kernel,omitempty"`
	// LastCollectives is encoded; see Collectives.
	LastCollectives []byte `json:"last_collectives,omitempty"`
	// Lines is nil without a steady state, and where no stacks were sampled in it.
	Lines *Lines `json:"lines,omitempty"`
	// Profile is the share of each moment that it spent computing or copying.
	Profile job.Profile `json:"profile"`
}
