package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Diff is what changed from one job or trace to another.
type Diff struct {
	Schema int `json:"schema"`
	// A and B say what was compared.
	A Side `json:"a"`
	B Side `json:"b"`
	// PerStep means that times in Account and Kernels are for one step, and not for the whole trace.
	PerStep bool `json:"per_step"`
	// PerKernel, if set, means that they are for one run of this kernel, which stands for a unit of work where there are no steps.
	PerKernel string `json:"per_kernel,omitempty"`
	// NoiseNS is how far the totals could differ by chance. It is nil where they cannot be compared.
	NoiseNS     *int64 `json:"noise_ns"`
	WithinNoise bool   `json:"within_noise"`
	Verdict     string `json:"verdict"`
	// Account starts with the total. Kernels has those that changed most.
	Account []Change `json:"account"`
	Kernels []Change `json:"kernels"`
	Usage   []Change `json:"usage"`
	// Fixed and Introduced hold the warnings that only A has, and only B.
	Fixed      []Finding `json:"fixed"`
	Introduced []Finding `json:"introduced"`

	// isOfOnePass means that neither side has a loop, so all their time is compared.
	isOfOnePass bool
}

// Side is one of the two things that are compared.
type Side struct {
	// Name is a run's, a job's or a file's. Label is set if all its runs have the same one.
	Name  string `json:"name"`
	Label string `json:"label,omitempty"`
	// Runs counts the runs that its figures are summed over.
	Runs         int    `json:"runs"`
	StepNS       *int64 `json:"step_ns"`
	MedianStepNS *int64 `json:"median_step_ns"`
	// Outcome is that of its first job that did not complete, if any.
	Outcome string `json:"outcome,omitempty"`
}

func sideOf(r *Report) Side {
	side := Side{StepNS: r.StepNS()}
	if r.Steps != nil {
		side.MedianStepNS = r.Steps.MedianNS
	}
	if len(r.Runs) == 0 {
		if len(r.Traces) > 0 {
			side.Name = r.Traces[0].Path
		}
		if len(r.Traces) > 1 {
			side.Name = filepath.Dir(side.Name)
		}
		return side
	}
	first := r.Runs[0]
	if at := slices.IndexFunc(r.Jobs, func(j Job) bool { return j.Outcome() != "completed" }); at >= 0 {
		side.Outcome = r.Jobs[at].Outcome()
	}
	side.Runs = len(r.parts())
	side.Name = first.Name()
	switch {
	case len(r.Jobs) > 1:
		side.Name = cmp.Or(first.ArrayJob, first.JobID())
	case side.Runs > 1:
		side.Name = first.JobID()
	}
	if !slices.ContainsFunc(r.Runs, func(run archive.Run) bool { return run.Label != first.Label }) {
		side.Label = first.Label
	}
	return side
}

// Names returns what to call the sides: their labels where those tell them apart, and else A and B.
func (d *Diff) Names() (a, b string) {
	a = text.Clip(cmp.Or(d.A.Label, "A"), labelWidth)
	b = text.Clip(cmp.Or(d.B.Label, "B"), labelWidth)
	if a == b {
		return "A", "B"
	}
	return a, b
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
	switch before := *c.A; {
	case before == 0 && *c.B > 0:
		return "new"
	case 100*before < *c.B:
		return fmt.Sprintf("×%.0f", *c.B/before)
	}
	return fmt.Sprintf("%+.0f%%", 100*c.Delta()/(*c.A))
}

// Compare takes a as the baseline.
func Compare(a, b *Report) *Diff {
	d := &Diff{
		Schema:     Schema,
		A:          sideOf(a),
		B:          sideOf(b),
		PerStep:    a.Steps != nil && b.Steps != nil,
		Usage:      compareUsage(a, b),
		Fixed:      warningsOnlyIn(a, b),
		Introduced: warningsOnlyIn(b, a),
	}
	timeA, timeB := d.chooseUnit(a, b)
	d.Account = compareAccounts(timeA, timeB)
	d.Kernels = compareKernels(a, b, timeA, timeB)
	d.Verdict = d.verdict(math.Hypot(timeA.uncertainty, timeB.uncertainty))
	return d
}

// withoutBlanks drops the changes that are 0 or unknown on both sides.
func withoutBlanks(changes []Change) []Change {
	isBlank := func(value *float64) bool { return value == nil || *value == 0 }
	return slices.DeleteFunc(changes, func(c Change) bool { return isBlank(c.A) && isBlank(c.B) })
}

func compareAccounts(a, b steadyTime) []Change {
	changes := []Change{{"steady state", Nanoseconds, a.mean(nil), b.mean(nil)}}
	for _, part := range Parts {
		changes = append(changes, Change{part.Label, Nanoseconds, a.mean(part.Categories), b.mean(part.Categories)})
	}
	return withoutBlanks(changes)
}

func compareKernels(a, b *Report, timeA, timeB steadyTime) []Change {
	changes := []Change{}
	if len(a.Workers) == 0 || len(b.Workers) == 0 {
		return changes
	}
	timesA := a.kernelTimes(timeA.wholeCount)
	timesB := b.kernelTimes(timeB.wholeCount)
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

// kernelTimes divides each kernel's time by a count of steps, units or workers.
func (r *Report) kernelTimes(count float64) map[string]float64 {
	times := map[string]float64{}
	for _, tally := range r.allKernels {
		times[kernels.ShortName(tally.Name)] += math.Round(float64(tally.TotalNS) / count)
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

// verdict says first if a side did not run to its end, as its time then says little.
func (d *Diff) verdict(uncertainty float64) string {
	nameA, nameB := d.Names()
	var outcomes string
	for i, side := range []Side{d.A, d.B} {
		if side.Outcome != "" {
			outcomes += fmt.Sprintf("%s did not complete (%s). ", []string{nameA, nameB}[i], side.Outcome)
		}
	}
	if outcomes != "" && !d.PerStep && d.PerKernel == "" {
		return outcomes + "So the times cannot be compared."
	}
	verdict := outcomes + d.verdictOnTimes(uncertainty)
	// A unit of work says nothing of how many there were.
	if d.PerKernel != "" && outcomes == "" && len(d.Usage) > 0 && d.Usage[0].IsKnown() {
		run := d.Usage[0]
		verdict += fmt.Sprintf(" The run takes %s and %s (%s).", units.Duration(time.Duration(*run.A)), units.Duration(time.Duration(*run.B)), run.Ratio())
	}
	return verdict
}

// medianSentence has a space before it, unless it is empty. A few long steps move the mean, and not the median.
func (d *Diff) medianSentence() string {
	if d.A.MedianStepNS == nil || d.B.MedianStepNS == nil {
		return ""
	}
	return fmt.Sprintf(" The median step takes %s and %s.", units.Duration(time.Duration(*d.A.MedianStepNS)), units.Duration(time.Duration(*d.B.MedianStepNS)))
}

// verdictOnTimes takes the standard error of the difference, and also sets the noise.
func (d *Diff) verdictOnTimes(uncertainty float64) string {
	subject := "The traced steady state"
	changes := d.Account
	switch {
	case d.PerStep:
		subject = "A step"
	case d.PerKernel != "":
		subject = "The work for each run of " + text.Clip(d.PerKernel, labelWidth)
	case len(d.Usage) > 0 && d.Usage[0].IsKnown():
		// Windows have a fixed length, so without steps the run's own time says more.
		subject = "The run"
		changes = d.Usage[:1]
	case d.isOfOnePass:
		subject = "The work from first to last"
	}
	if len(changes) == 0 || !changes[0].IsKnown() {
		return "The times cannot be compared, because one side has no trace of steady GPU work."
	}
	total := changes[0]
	nameA, nameB := d.Names()
	verdict := fmt.Sprintf("%s takes %s in %s and %s in %s",
		subject, units.Duration(time.Duration(*total.A)), nameA, units.Duration(time.Duration(*total.B)), nameB)
	// Runs differ by a few percent even where the steps of each agree.
	const leastNoise = 0.02
	d.NoiseNS = new(int64(max(2*uncertainty, leastNoise**total.A)))
	d.WithinNoise = math.Abs(total.Delta()) <= float64(*d.NoiseNS)
	const wideNoise = 0.10
	if d.WithinNoise && float64(*d.NoiseNS) > wideNoise**total.A {
		return fmt.Sprintf("%s. That is within the noise of %s, but the steps vary too much to tell: trace more of them.%s",
			verdict, units.Duration(time.Duration(*d.NoiseNS)), d.medianSentence())
	}
	if d.WithinNoise {
		return fmt.Sprintf("%s: no real change, as that is within the noise of %s.", verdict, units.Duration(time.Duration(*d.NoiseNS)))
	}
	verdict += " (" + total.Ratio() + ")."
	changes = slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return !c.IsKnown() })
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
