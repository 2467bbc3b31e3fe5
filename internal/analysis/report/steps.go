package report

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Steps describes the steps of the worker whose mean is the median.
type Steps struct {
	Count  int64 `json:"count"`
	MeanNS int64 `json:"mean_ns"`
	// These three are nil for a summary that is too old to have them.
	MedianNS    *int64 `json:"median_ns"`
	P95NS       *int64 `json:"p95_ns"`
	DeviationNS *int64 `json:"deviation_ns"`
	Rank        int    `json:"rank"`
	// Range is the name of the ranges that mark the steps, if any do.
	Range string `json:"range,omitempty"`
	// Outliers has the longest of the OutlierCount steps that are far longer than the rest.
	Outliers     []Outlier `json:"outliers"`
	OutlierCount int64     `json:"outlier_count"`
}

// Outlier is one step. At is in Unix nanoseconds.
type Outlier struct {
	Name string `json:"name"`
	AtNS int64  `json:"at_ns"`
	NS   int64  `json:"ns"`
}

func (r *Report) sumUpSteps() *Steps {
	w := r.medianStepper()
	if w == nil {
		return nil
	}
	steps := &Steps{MeanNS: StepOf(w), Rank: w.Rank, Outliers: []Outlier{}}
	if w.Steps == nil {
		steps.Count = cmp.Or(w.Steady.Steps, w.Steady.Times.Sum()/steps.MeanNS)
		return steps
	}
	steps.Count = w.Steps.Count
	steps.MedianNS = &w.Steps.MedianNS
	steps.P95NS = &w.Steps.P95NS
	steps.DeviationNS = &w.Steps.DeviationNS
	steps.Range = w.Steps.Range
	steps.OutlierCount = w.Steps.OutlierCount
	for _, step := range w.Steps.Outliers {
		steps.Outliers = append(steps.Outliers, Outlier{w.Steps.Name(step), w.Epoch + step.StartNS, step.NS})
	}
	return steps
}

// medianStepper returns nil if no worker has steps.
func (r *Report) medianStepper() *findings.Worker {
	steppers := slices.DeleteFunc(slices.Clone(r.Workers), func(w *findings.Worker) bool { return StepOf(w) <= 0 })
	if len(steppers) == 0 {
		steppers = r.steppersAmongHoles()
	}
	if len(steppers) == 0 {
		return nil
	}
	slices.SortStableFunc(steppers, func(a, b *findings.Worker) int { return cmp.Compare(StepOf(a), StepOf(b)) })
	return steppers[len(steppers)/2]
}

// steppersAmongHoles takes the traces that have lost too many records to be judged. Their marked steps can still be timed.
func (r *Report) steppersAmongHoles() (steppers []*findings.Worker) {
	for _, t := range r.Traces {
		if t.judgement.Cause != job.CauseRecordsMissing || t.Atypical {
			continue
		}
		for _, w := range t.workerEvidence() {
			if w.Steps != nil && w.Steps.Range != "" && StepOf(w) > 0 {
				steppers = append(steppers, w)
			}
		}
	}
	return steppers
}

// StepNS is the median of the workers' step times, or nil if none is known.
func (r *Report) StepNS() *int64 {
	if w := r.medianStepper(); w != nil {
		return new(StepOf(w))
	}
	return nil
}

// StepOf is a worker's step time, or 0 if that is unknown. A summary of an earlier release has only the marked steps.
func StepOf(w *findings.Worker) int64 {
	switch {
	case w.Steady == nil:
		return 0
	case w.StepNS != nil:
		return max(*w.StepNS, 0)
	case w.Steady.Steps > 0:
		return w.Steady.Times.Sum() / w.Steady.Steps
	}
	return 0
}
