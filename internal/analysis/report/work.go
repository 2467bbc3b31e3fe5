package report

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
)

// KernelClass is one kind of kernel, with its share of all kernels' time.
type KernelClass struct {
	Class    string  `json:"class"`
	KernelNS int64   `json:"kernel_ns"`
	Share    float64 `json:"share"`
}

// classesOf lists those with any time, largest first.
func classesOf(times *measure.ClassTimes) []KernelClass {
	classes := []KernelClass{}
	for class, spent := range times {
		if spent > 0 {
			classes = append(classes, KernelClass{kernels.Class(class).Key(), spent, float64(spent) / float64(max(times.Sum(), spent))})
		}
	}
	slices.SortStableFunc(classes, func(a, b KernelClass) int { return cmp.Compare(b.KernelNS, a.KernelNS) })
	return classes
}

// RangeWork is the GPU work that was launched inside a range, beside the time that the host spent in it.
type RangeWork struct {
	Name  string `json:"name"`
	GPUNS int64  `json:"gpu_ns"`
	// Launches counts its kernels, copies and memsets.
	Launches int64 `json:"launches"`
	// HostNS is nil if the range is not among those with most host time.
	HostNS *int64 `json:"host_ns"`
}

func withHostTime(onGPU []measure.Tally, onHost measure.Tallies) []RangeWork {
	ranges := make([]RangeWork, len(onGPU))
	for i, work := range onGPU {
		ranges[i] = RangeWork{Name: work.Name, GPUNS: work.TotalNS, Launches: work.Count}
		if host := onHost[work.Name]; host != nil {
			ranges[i].HostNS = new(host.TotalNS)
		}
	}
	return ranges
}
