package measure

import (
	"cmp"
	"math"
	"slices"
)

// Steps describes the lengths of a worker's steps. A step runs from one step's start to the next.
type Steps struct {
	Count    int64 `json:"count"`
	MeanNS   int64 `json:"mean_ns"`
	MedianNS int64 `json:"median_ns"`
	P95NS    int64 `json:"p95_ns"`
	// DeviationNS is the standard deviation.
	DeviationNS int64 `json:"deviation_ns"`
	// Range is the name of the ranges that mark them, or "" if they were found from the kernels' repetition.
	Range string `json:"range,omitempty"`
	// Outliers holds the longest of the OutlierCount steps that are far longer than the rest.
	Outliers     []Outlier `json:"outliers,omitempty"`
	OutlierCount int64     `json:"outlier_count,omitempty"`
	// KernelNS and Collectives are the means for one marked step, and 0 where unknown.
	KernelNS    int64   `json:"kernel_ns,omitempty"`
	Collectives float64 `json:"collectives,omitempty"`

	// typicalStart is the start of a step in the middle.
	typicalStart int64
}

// Outlier is one step.
type Outlier struct {
	// Number is the one in its range's name, and else its place among the steps, from 1.
	Number  int64 `json:"number"`
	StartNS int64 `json:"start_ns"`
	NS      int64 `json:"ns"`
}

// Name is what to call one of the steps.
func (s *Steps) Name(step Outlier) string { return numbered(cmp.Or(s.Range, "step"), step.Number) }

const fewSteps = 3

type timedStep struct {
	number, start, length int64
	// hasCounts is set for a marked step whose kernels are in the trace. They are its process's, on all GPUs.
	hasCounts   bool
	kernelNS    int64
	collectives int32
}

// findSteps goes by the marks, and else by the kernels. A single range may as well be around the whole loop.
func (w *sweep) findSteps(worker *Worker) {
	family := w.host.marks.choose()
	if family == nil || family.count == 1 && family.class != profilerStep {
		worker.Steps = w.beats.stepsOf(worker, w.phases.steadyTimes)
	}
	if family != nil && worker.Steps == nil {
		worker.Steps = w.markedSteps(worker, family)
	}
	if worker.Steps != nil {
		worker.StepNS = new(worker.Steps.MeanNS)
	}
}

func (w *sweep) markedSteps(worker *Worker, family *markFamily) *Steps {
	timed, ranges := family.timeSteps(w.phases.steadyTimes)
	if len(timed) == 0 {
		timed, ranges = family.timeSteps(nil)
	}
	if len(timed) == 0 {
		return nil
	}
	if worker.Steady != nil && len(timed) <= fewSteps && w.host.marks.isWarm && len(w.host.workers) == 1 {
		worker.Steady.addFirstWait(timed[0].start, w.phases.whole.Start-timed[0].start-w.host.earlyInCUDA)
	}
	unkept := family.count - int64(len(family.steps))
	cmp.Or(worker.Steady, worker.Once).Steps = ranges + unkept
	steps := sumUpSteps(withoutWarmUp(timed))
	steps.Count += unkept
	w.countWork(steps, timed)
	steps.Range = w.host.shared.names.texts[family.name]
	return steps
}

// countWork gives a worker its part of the work of its process's steps.
func (w *sweep) countWork(steps *Steps, timed []timedStep) {
	var count, kernelNS, collectives, ofAllWorkers float64
	for _, s := range timed {
		if s.hasCounts {
			count++
			kernelNS += float64(s.kernelNS)
			collectives += float64(s.collectives)
		}
	}
	for _, worker := range w.host.workers {
		ofAllWorkers += float64(worker.phases.kernels)
	}
	if count > 0 && ofAllWorkers > 0 {
		part := float64(w.phases.kernels) / ofAllWorkers
		steps.KernelNS = int64(part * kernelNS / count)
		steps.Collectives = part * collectives / count
	}
}

// addFirstWait adds the time before the trace's first GPU work, if that is a large part. Where steps are few, it may be the only wait for data.
func (a *Account) addFirstWait(start, length int64) {
	if 4*length < a.Times.Sum() {
		return
	}
	a.addSpell(IdleHostWork, start, length)
	a.Start = min(a.Start, start)
	a.finish()
}

// withoutWarmUp drops a first step that is far longer than any other, as it holds the profiler's own start.
func withoutWarmUp(timed []timedStep) []timedStep {
	const enoughToTell = 5
	if len(timed) < enoughToTell {
		return timed
	}
	longestOther := slices.MaxFunc(timed[1:], func(a, b timedStep) int { return cmp.Compare(a.length, b.length) })
	if timed[0].length > longestOther.length*3/2 {
		return timed[1:]
	}
	return timed
}

// sumUpSteps takes at least one step.
func sumUpSteps(timed []timedStep) *Steps {
	const mostNamed = 3
	count := len(timed)
	steps := &Steps{Count: int64(count), typicalStart: timed[max(count/2-1, 0)].start}
	sorted := slices.SortedStableFunc(slices.Values(timed), func(a, b timedStep) int { return cmp.Compare(a.length, b.length) })
	var sum, squares float64
	for _, s := range sorted {
		sum += float64(s.length)
	}
	mean := sum / float64(count)
	for _, s := range sorted {
		squares += (float64(s.length) - mean) * (float64(s.length) - mean)
	}
	steps.MeanNS = int64(mean)
	steps.MedianNS = (sorted[(count-1)/2].length + sorted[count/2].length) / 2
	steps.P95NS = sorted[(95*count+99)/100-1].length
	steps.DeviationNS = int64(math.Sqrt(squares / float64(max(count-1, 1))))

	// An outlier is half as long again as the median, and far outside the spread of the middle half.
	upper := sorted[3*(count-1)/4].length
	fence := max(steps.MedianNS*3/2, upper+3*(upper-sorted[count/4].length))
	for _, s := range slices.Backward(sorted) {
		if s.length <= fence {
			break
		}
		steps.OutlierCount++
		if len(steps.Outliers) < mostNamed {
			steps.Outliers = append(steps.Outliers, Outlier{s.number, s.start, s.length})
		}
	}
	return steps
}
