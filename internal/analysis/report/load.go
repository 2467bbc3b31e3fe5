package report

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
)

// maxReaders is how many traces are read at once.
const maxReaders = 8

// loadTraces reads the windows of the report's runs, and then the loose files.
func (r *Report) loadTraces(ctx context.Context, source Source, files []string) {
	var loaders []func() Trace
	for i, run := range r.Runs {
		if run.Tracing == nil {
			continue
		}
		for _, window := range run.Tracing.Windows {
			loaders = append(loaders, func() Trace { return windowTrace(ctx, source, &r.Runs[i], &r.Tasks[i], window) })
		}
	}
	for position, path := range files {
		loaders = append(loaders, func() Trace { return fileTrace(ctx, source, path, position) })
	}

	r.Traces = make([]Trace, len(loaders))
	merged := mergedTallies{kernels: measure.Tallies{}, copies: measure.Tallies{}, ranges: measure.Tallies{}}
	var next atomic.Int64
	var readers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), maxReaders) {
		readers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(loaders)); i = next.Add(1) - 1 {
				r.Traces[i] = loaders[i]()
				merged.take(r.Traces[i].summary)
			}
		})
	}
	readers.Wait()

	r.Totals = merged.totals
	r.allKernels = merged.kernels.Top(len(merged.kernels))
	r.TopKernels = r.allKernels[:min(len(r.allKernels), topCount)]
	r.Copies = merged.copies.Top(topCount)
	r.TopRanges = merged.ranges.Top(topCount)
}

// mergedTallies sums the summaries as they arrive.
type mergedTallies struct {
	mutex                   sync.Mutex
	totals                  measure.Totals
	kernels, copies, ranges measure.Tallies
}

// take moves the names out of a summary, so that thousands of summaries fit in memory.
func (m *mergedTallies) take(summary *measure.Summary) {
	if summary == nil {
		return
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.totals.Add(summary.Totals)
	m.kernels.AddAll(summary.TopKernels)
	m.copies.AddAll(summary.CopyKinds)
	m.ranges.AddAll(summary.TopRanges)
	summary.TopKernels = nil
	summary.CopyKinds = nil
	summary.TopRanges = nil
}
