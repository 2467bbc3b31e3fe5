package report

import (
	"cmp"
	"math"

	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
)

// steadyTime is the time of some workers, and how many steps, units of work or workers it is to be divided by.
type steadyTime struct {
	times measure.Times
	count float64
	// wholeCount is count for the tallies of kernels, which include start-up.
	wholeCount float64
	// uncertainty is the standard error of one step's time, or 0 if that is unknown.
	uncertainty float64
}

// mean is the time in some categories, or with none given in all, for one of count.
func (s steadyTime) mean(categories []measure.Category) *float64 {
	if s.count <= 0 {
		return nil
	}
	return new(math.Round(float64(s.times.Sum(categories...)) / s.count))
}

// chooseUnit compares by the step, else by a kernel that both sides run, and else by the worker.
func (d *Diff) chooseUnit(a, b *Report) (timeA, timeB steadyTime) {
	if d.PerStep {
		return stepTimeOf(a), stepTimeOf(b)
	}
	if inA, inB, found := sharedKernel(a, b); found {
		d.PerKernel = kernels.ShortName(inA.Name)
		return a.timeForEach(inA), b.timeForEach(inB)
	}
	return a.timeOfWorkers(), b.timeOfWorkers()
}

// stepTimeOf sums the workers whose steps are known, marked or not.
func stepTimeOf(r *Report) (sum steadyTime) {
	var steadyKernels int64
	for _, w := range r.Workers {
		if step := StepOf(w); step > 0 {
			sum.times.Add(&w.Steady.Times)
			sum.count += float64(w.Steady.Times.Sum()) / float64(step)
			steadyKernels += w.Steady.Kernels
		}
	}
	sum.wholeCount = sum.count / r.shareOfKernels(steadyKernels)
	// The ranks of a job keep step, so more of them make the figure no surer.
	if r.Steps != nil && r.Steps.DeviationNS != nil && r.Steps.Count > 0 {
		sum.uncertainty = float64(*r.Steps.DeviationNS) / math.Sqrt(float64(r.Steps.Count))
	}
	return sum
}

func (r *Report) shareOfKernels(count int64) float64 {
	return float64(max(count, 1)) / float64(max(r.Totals.Kernels+r.Totals.GraphLaunches, 1))
}

func (r *Report) timeOfWorkers() steadyTime {
	return steadyTime{times: r.Account.Steady, count: float64(r.Account.Workers), wholeCount: float64(max(len(r.Workers), 1))}
}

// timeForEach takes the steady state, or all the time of a program without a loop.
func (r *Report) timeForEach(unit measure.Tally) (sum steadyTime) {
	var counted int64
	for _, w := range r.Workers {
		if account := cmp.Or(w.Steady, w.Once); account != nil {
			sum.times.Add(&account.Times)
			counted += account.Kernels
		}
	}
	sum.wholeCount = float64(unit.Count)
	sum.count = sum.wholeCount * r.shareOfKernels(counted)
	return sum
}

// sharedKernel finds the costliest kernel that both sides run. It must take a fair part of the time on each,
// and about as long for each run: a kernel that has been given more to do is no longer the same unit of work.
func sharedKernel(a, b *Report) (inA, inB measure.Tally, found bool) {
	if len(a.Workers) == 0 || len(b.Workers) == 0 || (a.Account.Workers == 0) != (b.Account.Workers == 0) {
		return inA, inB, false
	}
	byName := map[string]measure.Tally{}
	for _, tally := range b.TopKernels {
		byName[tally.Name] = tally
	}
	meanOf := func(t measure.Tally) float64 { return float64(t.TotalNS) / float64(max(t.Count, 1)) }
	for _, tally := range a.TopKernels {
		other := byName[tally.Name]
		matters := 20*tally.TotalNS > a.Totals.KernelNS && 20*other.TotalNS > b.Totals.KernelNS
		if matters && min(tally.Count, other.Count) > 0 && math.Abs(meanOf(other)-meanOf(tally)) < 0.25*meanOf(tally) {
			return tally, other, true
		}
	}
	return inA, inB, false
}
