// Package analysis reduces a trace to a small summary, and judges whether the
// trace holds what its program did.
package analysis

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/job"
	"github.com/gpuwrap/gpuwrap/internal/trace"
)

// Format is the version of the summaries that this release writes.
const Format = 1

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
// the trace's.
type Summary struct {
	Format int       `json:"format"`
	State  State     `json:"state"`
	Cause  job.Cause `json:"cause,omitempty"`
	Detail string    `json:"detail,omitempty"`
	Totals
	Rank       *int  `json:"rank,omitempty"`
	DurationNS int64 `json:"duration_ns"`
	GPUs       []GPU `json:"gpus,omitempty"`
	// PIDs are the processes of which the trace holds any CUDA record.
	PIDs       []int    `json:"cuda_pids,omitempty"`
	Workers    []Worker `json:"workers,omitempty"`
	TopKernels []Tally  `json:"top_kernels,omitempty"`
	CopyKinds  []Tally  `json:"copy_kinds,omitempty"`
	TopRanges  []Tally  `json:"top_ranges,omitempty"`
}

// GPU is one GPU's share of a trace.
type GPU struct {
	Device int    `json:"device"`
	Name   string `json:"name,omitempty"`
	BusyNS int64  `json:"busy_ns"`
	SpanNS int64  `json:"span_ns"`
}

// Worker is one process's kernels on one GPU. A task under torchrun or Ray has many.
type Worker struct {
	PID      int   `json:"pid"`
	Device   int   `json:"device"`
	Kernels  int64 `json:"kernels"`
	KernelNS int64 `json:"kernel_ns"`
}

// keptNames is how many kernels and ranges a summary names.
const keptNames = 200

type summarizer struct {
	totals                  Totals
	busy                    map[int]*union
	workers                 map[[2]int]*Worker
	processes               processes
	kernels, copies, ranges Tallies
}

// Summarize reads an export or a JSON trace.
func Summarize(path string) (*Summary, error) {
	s := summarizer{
		busy: map[int]*union{}, workers: map[[2]int]*Worker{}, processes: processes{},
		kernels: Tallies{}, copies: Tallies{}, ranges: Tallies{},
	}
	info, err := trace.Read(path, s.add)
	if err != nil {
		return nil, err
	}
	summary := &Summary{
		Format: Format, Totals: s.totals, Rank: info.Rank, DurationNS: info.Duration,
		TopKernels: s.kernels.Top(keptNames), CopyKinds: s.copies.Top(keptNames), TopRanges: s.ranges.Top(keptNames),
	}
	for _, device := range slices.Sorted(maps.Keys(s.busy)) {
		busy, span := s.busy[device].measure()
		summary.GPUs = append(summary.GPUs, GPU{Device: device, Name: info.GPUs[device], BusyNS: busy, SpanNS: span})
		summary.BusyNS += busy
		summary.SpanNS += span
	}
	for _, worker := range s.workers {
		summary.Workers = append(summary.Workers, *worker)
	}
	slices.SortFunc(summary.Workers, func(a, b Worker) int { return cmp.Or(a.PID-b.PID, a.Device-b.Device) })
	summary.judge(s.processes, info)
	return summary, nil
}

func (s *summarizer) add(event *trace.Event) {
	// A record that was saved before its work finished has no end.
	duration := max(event.End-event.Start, 0)
	one := Tally{Name: event.Name, Count: 1, TotalNS: duration, Bytes: event.Bytes}
	switch event.Kind {
	case trace.Kernel:
		s.totals.Kernels++
		s.totals.KernelNS += duration
		s.kernels.Add(one)
	case trace.Graph:
		s.totals.GraphLaunches++
		s.kernels.Add(one)
	case trace.Copy:
		s.totals.Copies++
		s.totals.CopyBytes += event.Bytes
		s.copies.Add(one)
	case trace.Memset:
		s.totals.Memsets++
	case trace.Call:
		s.totals.APICalls++
	case trace.Range:
		s.totals.NVTXRanges++
		s.ranges.Add(one)
		return
	}
	s.processes.note(event)
	if event.Kind.OnGPU() {
		if s.busy[event.Device] == nil {
			s.busy[event.Device] = &union{}
		}
		s.busy[event.Device].add(event.Start, event.Start+duration)
		s.credit(event, duration)
	}
}

func (s *summarizer) credit(event *trace.Event, duration int64) {
	key := [2]int{event.PID, event.Device}
	worker := s.workers[key]
	if worker == nil {
		worker = &Worker{PID: event.PID, Device: event.Device}
		s.workers[key] = worker
	}
	if event.Kind == trace.Kernel {
		worker.Kernels++
		worker.KernelNS += duration
	}
}
