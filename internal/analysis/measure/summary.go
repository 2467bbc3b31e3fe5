// Package measure reduces a trace to a small summary, with an account of each
// worker's time, and judges whether the trace holds what its program did.
package measure

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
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
	Format int `json:"format"`
	// Revision says which figures existed when the summary was made; see addedFigures.
	Revision int `json:"revision"`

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
	// PIDs are the processes of which the trace holds any CUDA record.
	PIDs []int `json:"cuda_pids,omitempty"`
	// Marked holds the activity that each process's last mark vouches for, by its serial.
	Marked map[uint32]uint64 `json:"marked,omitempty"`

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
	// Steady is nil if nothing repeats. Startup includes what follows the last kernel.
	Steady  *Account `json:"steady"`
	Startup Times    `json:"startup_ns"`
	// Profile is its share of computing and copying, over time.
	Profile job.Profile `json:"profile"`
}

// keptNames is how many kernels and ranges a summary names.
const keptNames = 100

// Summarize reads an export or a JSON trace. progress, if set, hears of the bytes read.
func Summarize(ctx context.Context, path string, progress func(int64)) (*Summary, error) {
	sorter := spill.Sorter{Dirs: []string{os.TempDir(), "/tmp", "/var/tmp"}}
	defer sorter.Close()
	var collectors []*collector
	info, err := trace.Read(ctx, path, trace.Options{Progress: progress}, func() func(*trace.Event) {
		collectors = append(collectors, newCollector(sorter.NewWriter(0)))
		return collectors[len(collectors)-1].add
	})
	all, replay := newCollector(nil), newReplay()
	for _, c := range collectors {
		all.absorb(c)
		err = cmp.Or(err, c.sorted.Close())
	}
	if err == nil {
		err = sorter.Merge(replay.visit)
	}
	if err != nil {
		return nil, err
	}
	summary := &Summary{
		Format: Format, Revision: Revision, Totals: all.totals, Rank: info.Rank, Host: info.Host, Epoch: info.Epoch, DurationNS: info.Duration,
		TopKernels: all.kernels.Top(keptNames), CopyKinds: all.copies.Top(keptNames), TopRanges: all.ranges.Top(keptNames),
	}
	for _, number := range slices.Sorted(maps.Keys(replay.devices)) {
		used, known := replay.devices[number], info.GPUs[number]
		gpu := GPU{number, known.Name, used.busy, used.reached - used.first, known.UUID, known.Major, known.Metrics}
		summary.GPUs, summary.BusyNS, summary.SpanNS = append(summary.GPUs, gpu), summary.BusyNS+gpu.BusyNS, summary.SpanNS+gpu.SpanNS
	}
	for key, worker := range all.workers {
		sweep := replay.sweeps[key]
		sweep.advance(sweep.drained)
		worker.Steady, worker.Startup = sweep.phases.finish(sweep.drained)
		worker.Profile = sweep.profile.finish(sweep.drained, info.Epoch)
		summary.Workers = append(summary.Workers, *worker)
	}
	slices.SortFunc(summary.Workers, func(a, b Worker) int { return cmp.Or(a.PID-b.PID, a.Device-b.Device) })
	summary.judge(all.processes, info)
	return summary, nil
}
