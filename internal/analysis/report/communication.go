package report

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
)

// Communication describes the collective kernels of the steady state. Counts and times are means over the workers that have any.
type Communication struct {
	Calls        int64    `json:"calls"`
	CallsPerStep *float64 `json:"calls_per_step"`
	KernelNS     int64    `json:"kernel_ns"`
	// Overlap is the share of KernelNS in which the GPU did other work too.
	Overlap float64 `json:"overlap"`
	// These are nil unless the trace has the messages' sizes. The rate includes the time spent waiting.
	MeanBytes      *int64 `json:"mean_bytes"`
	BytesPerSecond *int64 `json:"bytes_per_second"`
	// Matched is nil unless the same collectives were found on several ranks.
	Matched *MatchedCollectives `json:"matched"`
}

// MatchedCollectives divides the time of those collectives. WaitingNS is the mean over the ranks.
type MatchedCollectives struct {
	Collectives int           `json:"collectives"`
	TransferNS  int64         `json:"transfer_ns"`
	WaitingNS   int64         `json:"waiting_ns"`
	Ranks       []MatchedRank `json:"ranks"`
}

// MatchedRank says how long one rank waited, how often it was the last to enter, and how long the others waited for it then.
type MatchedRank struct {
	Rank      int   `json:"rank"`
	Device    int   `json:"device"`
	WaitingNS int64 `json:"waiting_ns"`
	Last      int   `json:"entered_last"`
	AwaitedNS int64 `json:"awaited_ns"`
}

// sumUpCommunication takes the first group of ranks that has any, as sums over different runs describe none.
func (r *Report) sumUpCommunication() *Communication {
	workers := slices.DeleteFunc(slices.Clone(r.Workers), func(w *findings.Worker) bool {
		return w.Steady == nil || w.Steady.Work == nil || w.Steady.Work.Collectives <= 0
	})
	if len(workers) == 0 {
		return nil
	}
	group := workers[0].Group
	workers = slices.DeleteFunc(workers, func(w *findings.Worker) bool { return w.Group != group })
	var calls, kernelNS, exposed, sized, bytes, sizedNS int64
	var perStep, steppers float64
	for _, w := range workers {
		work := w.Steady.Work
		calls += work.Collectives
		kernelNS += work.Classes[kernels.Communication]
		exposed += w.Steady.Times[measure.Communication]
		sized += work.Sized
		bytes += work.SizedBytes
		sizedNS += work.SizedNS
		if w.StepCount() > 0 {
			perStep += w.CollectivesPerStep()
			steppers++
		}
	}
	count := int64(len(workers))
	c := &Communication{Calls: calls / count, KernelNS: kernelNS / count, Overlap: 1 - float64(exposed)/float64(max(kernelNS, exposed, 1))}
	if steppers > 0 {
		c.CallsPerStep = new(perStep / steppers)
	}
	if sized > 0 && sizedNS > 0 {
		c.MeanBytes = new(bytes / sized)
		c.BytesPerSecond = new(int64(1e9 * float64(bytes) / float64(sizedNS)))
	}
	if m := findings.MatchCollectives(workers); m != nil && m.Collectives > 0 {
		c.Matched = &MatchedCollectives{Collectives: m.Collectives, TransferNS: m.TransferNS, WaitingNS: m.WaitingNS()}
		for _, rank := range m.Ranks {
			c.Matched.Ranks = append(c.Matched.Ranks, MatchedRank{rank.Worker.Rank, rank.Worker.Device, rank.WaitingNS, rank.Last, rank.AwaitedNS})
		}
	}
	return c
}
