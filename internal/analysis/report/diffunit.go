package report

import (
	"cmp"
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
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
	// isOnlyTotal means that times does not say how the total divides.
	isOnlyTotal bool
}

// mean is the time in some categories, or with none given in all, for one of count.
func (s steadyTime) mean(categories []measure.Category) *float64 {
	if s.count <= 0 || s.isOnlyTotal && categories != nil {
		return nil
	}
	return new(math.Round(float64(s.times.Sum(categories...)) / s.count))
}

// chooseUnit compares by the step, else by a kernel that both sides run, and else by the worker.
func (d *Diff) chooseUnit(a, b *Report) (timeA, timeB steadyTime) {
	if d.PerStep {
		byCount := a.hasOnlyStepCounts() || b.hasOnlyStepCounts()
		return stepTimeOf(a, byCount), stepTimeOf(b, byCount)
	}
	if inA, inB, found := sharedKernel(a, b); found {
		d.PerKernel = kernels.ShortName(inA.Name)
		return a.timeForEach(inA), b.timeForEach(inB)
	}
	d.isOfOnePass = a.isOnePass() && b.isOnePass()
	return a.timeOfWorkers(d.isOfOnePass), b.timeOfWorkers(d.isOfOnePass)
}

func (r *Report) isOnePass() bool {
	return r.Account.Workers == 0 && slices.ContainsFunc(r.Workers, (*findings.Worker).IsOnePass)
}

// hasOnlyStepCounts holds for the summaries of the first release. Their step is the steady state divided by its count of marked steps.
func (r *Report) hasOnlyStepCounts() bool {
	return slices.ContainsFunc(r.Workers, func(w *findings.Worker) bool { return w.StepNS == nil && StepOf(w) > 0 })
}

// stepTimeOf sums the workers whose steps are known, marked or not. byCount measures them as the first release did, to compare like with like.
func stepTimeOf(r *Report, byCount bool) (sum steadyTime) {
	var steadyKernels, steadyNS int64
	for _, w := range r.Workers {
		if StepOf(w) > 0 {
			times, steps := timeInSteps(w)
			if byCount && w.Steady.Steps > 0 {
				times = w.Steady.Times
				steps = float64(w.Steady.Steps)
			}
			sum.times.Add(&times)
			sum.count += steps
			steadyKernels += w.Steady.Kernels
			steadyNS += w.SteadyKernelNS()
		}
	}
	if sum.count == 0 && r.Steps != nil {
		sum = steadyTime{times: measure.Times{r.Steps.MeanNS}, count: 1, isOnlyTotal: true}
	}
	sum.wholeCount = sum.count / r.shareOfKernels(steadyKernels)
	if steadyNS > 0 && !byCount {
		sum.wholeCount = sum.count * float64(max(r.talliedKernelNS(), r.Totals.KernelNS, steadyNS)) / float64(steadyNS)
	}
	// The ranks of a job keep step, so more of them make the figure no surer.
	if r.Steps != nil && r.Steps.DeviationNS != nil && r.Steps.Count > 0 {
		sum.uncertainty = float64(*r.Steps.DeviationNS) / math.Sqrt(float64(r.Steps.Count))
	}
	return sum
}

// timeInSteps is a worker's steady state without the idle time that lies outside its steps, and how many steps that makes.
func timeInSteps(w *findings.Worker) (times measure.Times, steps float64) {
	times = w.Steady.Times
	step := float64(StepOf(w))
	idle := float64(times.Sum() - times.Busy())
	idleInSteps := w.StepsOfWork()*step - float64(times.Busy())
	if idle > 0 && idleInSteps >= 0 {
		for category := measure.IdleHostWork; int(category) < len(times); category++ {
			times[category] = int64(math.Round(float64(times[category]) * idleInSteps / idle))
		}
	}
	return times, float64(times.Sum()) / step
}

// talliedKernelNS includes graphs, as the steady state's figure does.
func (r *Report) talliedKernelNS() (sum int64) {
	for _, tally := range r.allKernels {
		sum += tally.TotalNS
	}
	return sum
}

func (r *Report) shareOfKernels(count int64) float64 {
	return float64(max(count, 1)) / float64(max(r.Totals.Kernels+r.Totals.GraphLaunches, 1))
}

// timeOfWorkers takes all the time of programs without a loop, if asked to.
func (r *Report) timeOfWorkers(whole bool) steadyTime {
	if whole {
		return steadyTime{times: r.Account.Startup, count: float64(len(r.Workers)), wholeCount: float64(len(r.Workers))}
	}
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
