package report

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

const (
	// maxReaders is how many runs' stacks are read at once.
	maxReaders = 8
	// maxLoaders is the same for traces. The Source holds back those that would take too much memory.
	maxLoaders = 16
)

// loadTraces reads the windows of the report's runs, and the loose files. The verdict rests
// on the windows after each run's first, so those are converted first: an interrupted report keeps them.
func (r *Report) loadTraces(ctx context.Context, source Source, selection archive.Selection) {
	var loaders []func() Trace
	var urgent, others []int
	for i, run := range r.Runs {
		if run.Tracing == nil {
			continue
		}
		for _, window := range run.Tracing.Windows {
			if window.Kind == job.WindowStart {
				others = append(others, len(loaders))
			} else {
				urgent = append(urgent, len(loaders))
			}
			loaders = append(loaders, func() Trace {
				t := windowTrace(ctx, source, &r.Runs[i], &r.Tasks[i], window)
				t.Path = selection.Origin(t.Path).Name
				return t
			})
		}
	}
	for position, path := range selection.Files {
		others = append(others, len(loaders))
		loaders = append(loaders, func() Trace {
			t := fileTrace(ctx, source, selection.Origin(path), position)
			if len(selection.Damaged) == 0 {
				t.allArguments = selection.FileArguments
			}
			return t
		})
	}
	order := slices.Concat(urgent, others)

	r.Traces = make([]Trace, len(loaders))
	merged := mergedTallies{
		kernels: measure.Tallies{}, copies: measure.Tallies{}, ranges: measure.Tallies{}, rangeWork: measure.Tallies{}, operatorWork: measure.Tallies{},
	}
	var next atomic.Int64
	var readers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), maxLoaders) {
		readers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(loaders)); i = next.Add(1) - 1 {
				at := order[i]
				r.Traces[at] = loaders[at]()
				merged.take(r.Traces[at].summary)
			}
		})
	}
	readers.Wait()

	r.Totals = merged.totals
	r.allKernels = merged.kernels.Top(len(merged.kernels))
	r.TopKernels = r.allKernels[:min(len(r.allKernels), topCount)]
	r.Copies = merged.copies.Top(topCount)
	r.TopRanges = merged.ranges.Top(topCount)
	r.KernelClasses = classesOf(&merged.classes)
	r.RangeWork = withHostTime(merged.rangeWork.Top(topCount), merged.ranges)
	r.OperatorWork = merged.operatorWork.Top(topCount)
}

// mergedTallies sums the summaries as they arrive.
type mergedTallies struct {
	mutex                   sync.Mutex
	totals                  measure.Totals
	classes                 measure.ClassTimes
	kernels, copies, ranges measure.Tallies
	rangeWork, operatorWork measure.Tallies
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
	m.rangeWork.AddAll(summary.RangeWork)
	m.operatorWork.AddAll(summary.OperatorWork)
	if summary.KernelClasses != nil {
		m.classes.Add(summary.KernelClasses)
	}
	summary.RangeWork = nil
	summary.OperatorWork = nil
	summary.TopKernels = nil
	summary.CopyKinds = nil
	summary.TopRanges = nil
}
