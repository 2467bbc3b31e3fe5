package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Diff is what changed from one job or trace to another.
type Diff struct {
	Schema int `json:"schema"`
	// PerStep means that times in Account and Kernels are for one step, and not for the whole trace.
	PerStep bool   `json:"per_step"`
	Verdict string `json:"verdict"`
	// Account starts with the total. Kernels has those that changed most.
	Account []Change `json:"account"`
	Kernels []Change `json:"kernels"`
	Usage   []Change `json:"usage"`
	// Fixed and Introduced hold the warnings that only A has, and only B.
	Fixed      []Finding `json:"fixed"`
	Introduced []Finding `json:"introduced"`
}

// The units of a Change.
const (
	Nanoseconds = "ns"
	Bytes       = "bytes"
	Joules      = "joules"
)

// Change is one figure on both sides. A nil one is unknown.
type Change struct {
	Name string   `json:"name"`
	Unit string   `json:"unit"`
	A    *float64 `json:"a"`
	B    *float64 `json:"b"`
}

// IsKnown reports whether both sides are. Only then may Delta and Ratio be called.
func (c Change) IsKnown() bool { return c.A != nil && c.B != nil }

// Delta is B less A.
func (c Change) Delta() float64 { return *c.B - *c.A }

// Ratio describes Delta as a percentage of A.
func (c Change) Ratio() string {
	if before := *c.A; 100*before < *c.B {
		return "new"
	}
	return fmt.Sprintf("%+.0f%%", 100*c.Delta()/(*c.A))
}

// Compare takes a as the baseline.
func Compare(a, b *Report) *Diff {
	d := &Diff{
		Schema:     Schema,
		PerStep:    a.Account.Steps > 0 && b.Account.Steps > 0,
		Usage:      compareUsage(a, b),
		Fixed:      warningsOnlyIn(a, b),
		Introduced: warningsOnlyIn(b, a),
	}
	d.Account = compareAccounts(a.Account, b.Account, d.PerStep)
	d.Kernels = compareKernels(a, b, d.PerStep)
	d.Verdict = d.verdict()
	return d
}

// withoutBlanks drops the changes that are 0 or unknown on both sides.
func withoutBlanks(changes []Change) []Change {
	isBlank := func(value *float64) bool { return value == nil || *value == 0 }
	return slices.DeleteFunc(changes, func(c Change) bool { return isBlank(c.A) && isBlank(c.B) })
}

func compareAccounts(a, b Account, perStep bool) []Change {
	changes := []Change{{"steady state", Nanoseconds, a.mean(nil, perStep), b.mean(nil, perStep)}}
	for _, part := range Parts {
		changes = append(changes, Change{part.Label, Nanoseconds, a.mean(part.Categories, perStep), b.mean(part.Categories, perStep)})
	}
	return withoutBlanks(changes)
}

// mean is the steady time in some categories, or with none given in all, for one step or one worker.
func (a Account) mean(categories []measure.Category, perStep bool) *float64 {
	count := int64(a.Workers)
	if perStep {
		count = a.Steps
	}
	if count <= 0 {
		return nil
	}
	return new(float64(a.Steady.Sum(categories...) / count))
}

func compareKernels(a, b *Report, perStep bool) []Change {
	changes := []Change{}
	if len(a.Workers) == 0 || len(b.Workers) == 0 {
		return changes
	}
	timesA := a.kernelTimes(perStep)
	timesB := b.kernelTimes(perStep)
	inEither := maps.Clone(timesA)
	maps.Copy(inEither, timesB)
	for name := range inEither {
		changes = append(changes, Change{name, Nanoseconds, new(timesA[name]), new(timesB[name])})
	}
	changes = withoutBlanks(changes)
	slices.SortFunc(changes, func(x, y Change) int {
		return cmp.Or(cmp.Compare(math.Abs(y.Delta()), math.Abs(x.Delta())), cmp.Compare(x.Name, y.Name))
	})
	return changes[:min(len(changes), topCount)]
}

// kernelTimes gives each kernel's time for one step or one worker.
func (r *Report) kernelTimes(perStep bool) map[string]float64 {
	count := float64(len(r.Workers))
	if perStep {
		var steadyKernels int64
		for _, w := range r.Workers {
			if w.Steady != nil {
				steadyKernels += w.Steady.Kernels
			}
		}
		// The tallies include start-up, so the steps are scaled up in proportion to the kernels.
		count = float64(r.Account.Steps) * float64(r.Totals.Kernels+r.Totals.GraphLaunches) / float64(steadyKernels)
	}
	times := map[string]float64{}
	for _, tally := range r.allKernels {
		times[ShortKernelName(tally.Name)] += math.Round(float64(tally.TotalNS) / count)
	}
	return times
}

// peakUsage holds the largest of each figure over a report's tasks or GPUs. A nil one is unknown.
type peakUsage struct{ runTime, cpuTime, memory, gpuMemory, energy *float64 }

func (r *Report) peakUsage() (peak peakUsage) {
	for _, task := range r.Tasks {
		peak.runTime = larger(peak.runTime, float64(task.ElapsedNS))
		if task.CPUNS > 0 {
			peak.cpuTime = larger(peak.cpuTime, float64(task.CPUNS))
		}
		if task.PeakMemoryBytes != nil {
			peak.memory = larger(peak.memory, float64(*task.PeakMemoryBytes))
		}
	}
	for _, gpu := range r.GPUs {
		if stat, known := gpu.Stats[job.Memory]; known {
			peak.gpuMemory = larger(peak.gpuMemory, stat.Peak)
		}
		if stat, known := gpu.Stats[job.Energy]; known {
			peak.energy = larger(peak.energy, stat.Peak)
		}
	}
	return peak
}

func larger(most *float64, value float64) *float64 {
	if most != nil && *most >= value {
		return most
	}
	return new(value)
}

// compareUsage starts with the run time.
func compareUsage(a, b *Report) []Change {
	peakA := a.peakUsage()
	peakB := b.peakUsage()
	return withoutBlanks([]Change{
		{"run time", Nanoseconds, peakA.runTime, peakB.runTime},
		{"CPU time of a task", Nanoseconds, peakA.cpuTime, peakB.cpuTime},
		{"peak memory of a task", Bytes, peakA.memory, peakB.memory},
		{"peak memory of a GPU", Bytes, peakA.gpuMemory, peakB.gpuMemory},
		{"energy of a GPU", Joules, peakA.energy, peakB.energy},
	})
}

// warningsOnlyIn leaves out a warning that the other side has no trace to show.
func warningsOnlyIn(r, other *Report) []Finding {
	only := []Finding{}
	for _, f := range r.Warnings() {
		otherCannotTell := f.Traits.NeedsTrace && other.Account.Workers == 0
		otherHasIt := slices.ContainsFunc(other.Warnings(), func(o Finding) bool { return o.ID == f.ID })
		if !otherCannotTell && !otherHasIt {
			only = append(only, f)
		}
	}
	return only
}

func (d *Diff) verdict() string {
	subject := "The traced steady state"
	changes := d.Account
	switch {
	case d.PerStep:
		subject = "A step"
	case len(d.Usage) > 0 && d.Usage[0].IsKnown():
		// Windows have a fixed length, so without steps the run's own time says more.
		subject = "The run"
		changes = d.Usage[:1]
	}
	if len(changes) == 0 || !changes[0].IsKnown() {
		return "The times cannot be compared, because one side has no trace of steady GPU work."
	}
	total := changes[0]
	verdict := fmt.Sprintf("%s takes %s in A and %s in B",
		subject, units.Duration(time.Duration(*total.A)), units.Duration(time.Duration(*total.B)))
	if noise := 0.02 * *total.A; math.Abs(total.Delta()) < noise {
		return verdict + ": no real change."
	}
	verdict += " (" + total.Ratio() + ")."
	if len(changes) == 1 {
		return verdict
	}
	// The largest part that moved the same way as the total.
	largest := slices.MaxFunc(changes[1:], func(x, y Change) int { return cmp.Compare(x.Delta()*total.Delta(), y.Delta()*total.Delta()) })
	if reason, isIdle := strings.CutPrefix(largest.Name, "idle: "); isIdle {
		return verdict + " The largest change is in idle time (" + reason + ")."
	}
	return verdict + " The largest change is in " + largest.Name + "."
}
