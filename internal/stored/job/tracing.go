package job

import (
	"fmt"
	"slices"
	"time"
)

// Cause says why a trace is not complete.
type Cause string

// Causes that a trace file shows by itself.
const (
	CauseUnflushed     Cause = "unflushed"
	CauseNoCUDAProcess Cause = "no-cuda-process"
	CauseImportError   Cause = "import-error"
	CauseCUPTIBusy     Cause = "cupti-busy"
	CauseOldNsys       Cause = "old-nsys"
	CauseBadFile       Cause = "bad-file"
	CauseNotImported   Cause = "not-imported"
	// CauseRecordsMissing may also rest on a window's Tails.
	CauseRecordsMissing Cause = "records-missing"
)

// Causes that need the wrapper's evidence.
const (
	CauseForkedWorker     Cause = "forked-worker"
	CauseContainer        Cause = "container"
	CauseNotInjected      Cause = "not-injected"
	CauseOtherProfiler    Cause = "other-profiler"
	CauseKilled           Cause = "killed"
	CauseCapturing        Cause = "still-capturing"
	CauseNoNsys           Cause = "no-nsys"
	CauseNsysFailed       Cause = "nsys-failed"
	CauseNsysDied         Cause = "nsys-died"
	CauseNsysStuck        Cause = "nsys-stuck"
	CauseNsysSilent       Cause = "nsys-silent"
	CauseResourceLimit    Cause = "resource-limit"
	CauseSizeLimit        Cause = "size-limit"
	CauseMemoryLimit      Cause = "memory-limit"
	CauseDiskFull         Cause = "disk-full"
	CauseRangeNeverOpened Cause = "range-never-opened"
	CauseEndedEarly       Cause = "ended-before-window"
	CauseDropped          Cause = "dropped"
	CauseFileMissing      Cause = "file-missing"
)

// Why a window was opened.
const (
	WindowStart   = "start"   // from launch until some time after the GPU's first work
	WindowSteady  = "steady"  // once the GPU's load has settled
	WindowTimed   = "timed"   // --delay and --duration
	WindowRange   = "range"   // the program opens and closes it
	WindowCapture = "capture" // gpuwrap capture
)

// Tracing is the wrapper's record of a run that was meant to be traced.
type Tracing struct {
	// Nsys is the program that traced. A reader never runs it on this record's word.
	Nsys        string `json:"nsys,omitempty"`
	Flush       bool   `json:"flush"`
	FollowForks bool   `json:"follow_forks"`
	// Inject says which processes nsys entered: cuda or all.
	Inject string `json:"inject,omitempty"`
	// Counters is nil unless GPU metrics were asked for or leased.
	Counters *CounterUse `json:"counters,omitempty"`
	// Windows has at least one entry, even if nsys never started.
	Windows []Window `json:"windows"`
	// Processes lists those that started CUDA, held a GPU, or had to be kept from nsys.
	Processes []GPUProcess `json:"gpu_processes,omitempty"`
	// OtherProfiler names a profiler that the workload started, and to which
	// gpuwrap left the processes below it.
	OtherProfiler string `json:"other_profiler,omitempty"`
	// Container names a container runtime or program that nsys could not follow into.
	Container string `json:"container,omitempty"`
}

// Clone returns a copy that later changes to the original do not reach.
func (t Tracing) Clone() *Tracing {
	t.Windows = slices.Clone(t.Windows)
	t.Processes = slices.Clone(t.Processes)
	return &t
}

// Window is one stretch of tracing, saved as one file.
type Window struct {
	Index    int       `json:"index"`
	Kind     string    `json:"kind"`
	OpenedAt time.Time `json:"opened_at,omitzero"`
	// ClosedAt is set once the window has been saved or given up.
	ClosedAt time.Time `json:"closed_at,omitzero"`
	// Cause and Detail say what cut the window short or lost it.
	Cause  Cause  `json:"cause,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Filled means that a default window was closed because it had reached window_size. Nothing was lost.
	Filled bool `json:"filled,omitempty"`
	// Atypical means that the GPU's load in a default window proved unlike the run's.
	Atypical bool `json:"atypical,omitempty"`
	// SlowSince is set if the window opened after a fall in the GPU's load, and is about when that was.
	SlowSince time.Time `json:"slow_since,omitzero"`
	// Tails lists the processes that ended during the window in a way that saves no records, such as a kill.
	Tails []Tail `json:"tails,omitempty"`
}

// IsDefault reports whether gpuwrap chose the window, as a sample of the run.
func (w Window) IsDefault() bool { return w.Kind == WindowStart || w.Kind == WindowSteady }

// Tail is how far a process had got when it ended. Each time that gpuwrap saves a process's
// records, it puts a mark in the trace. None is missing if a mark has this Serial and Activity.
type Tail struct {
	PID      int    `json:"pid"`
	Serial   uint32 `json:"serial"`
	Activity uint64 `json:"activity"`
}

// The extensions of a window's files, in the order that they are made.
const (
	StreamExt = ".qdstrm"
	ReportExt = ".nsys-rep"
	// ExportExt is nsys's SQLite export. gpuwrap keeps none, but "nsys stats" leaves one.
	ExportExt  = ".sqlite"
	SummaryExt = ".summary.json"
	// ExcerptsExt is a few steps, event by event, for the report's page.
	ExcerptsExt = ".excerpts.json.gz"
	// RemovedExt is a line of text that says why the raw trace has gone.
	RemovedExt = ".removed"
)

// Stem is the name of the window's files, without their extension.
func (w Window) Stem() string { return fmt.Sprintf("window-%d", w.Index) }

// GPUProcess is a process of the task that started CUDA or held a GPU.
type GPUProcess struct {
	PID  int    `json:"pid"`
	Name string `json:"name"`
	// Rank is its RANK variable, where set.
	Rank    *int      `json:"rank,omitempty"`
	FirstAt time.Time `json:"first_at"`
	LastAt  time.Time `json:"last_at"`
	// Obstacle is what keeps nsys from seeing it, if anything.
	Obstacle Cause `json:"obstacle,omitempty"`
}
