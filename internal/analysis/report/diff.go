package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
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

// Change is one figure on both sides. A nil one is unknown.
type Change struct {
	Name string   `json:"name"`
	Unit string   `json:"unit"`
	A    *float64 `json:"a"`
	B    *float64 `json:"b"`
}

func (c Change) delta() float64 { return *c.B - *c.A }

// Compare takes A as the baseline.
func Compare(a, b *Report) *Diff {
	d := &Diff{Schema: Schema, PerStep: a.Account.Steps > 0 && b.Account.Steps > 0, Account: []Change{}, Kernels: []Change{}, Usage: []Change{}}
	add := func(to *[]Change, name, unit string, figure func(*Report) (float64, bool)) {
		change := Change{Name: name, Unit: unit}
		if value, known := figure(a); known {
			change.A = &value
		}
		if value, known := figure(b); known {
			change.B = &value
		}
		if change.A != nil && *change.A != 0 || change.B != nil && *change.B != 0 {
			*to = append(*to, change)
		}
	}
	for _, s := range append([]slice{{label: "steady state"}}, accountSlices...) {
		add(&d.Account, s.label, "ns", func(r *Report) (float64, bool) {
			parts := int64(r.Account.Workers)
			if d.PerStep {
				parts = r.Account.Steps
			}
			return float64(r.Account.Steady.Sum(s.categories...) / max(parts, 1)), parts > 0
		})
	}
	if len(a.workers) > 0 && len(b.workers) > 0 {
		times := map[*Report]map[string]float64{a: a.kernelTimes(d.PerStep), b: b.kernelTimes(d.PerStep)}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(times[a])), maps.Keys(times[b]))))) {
			add(&d.Kernels, name, "ns", func(r *Report) (float64, bool) { return times[r][name], true })
		}
		slices.SortStableFunc(d.Kernels, func(x, y Change) int { return cmp.Compare(math.Abs(y.delta()), math.Abs(x.delta())) })
		d.Kernels = d.Kernels[:min(len(d.Kernels), topCount)]
	}
	add(&d.Usage, "run time", "ns", overTasks(func(t Task) (float64, bool) { return float64(t.ElapsedNS), true }))
	add(&d.Usage, "CPU time of a task", "ns", overTasks(func(t Task) (float64, bool) { return float64(t.CPUNS), t.CPUNS > 0 }))
	add(&d.Usage, "peak memory of a task", "bytes", overTasks(func(t Task) (float64, bool) {
		return float64(*cmp.Or(t.PeakMemoryBytes, new(int64))), t.PeakMemoryBytes != nil
	}))
	add(&d.Usage, "peak memory of a GPU", "bytes", overGPUs(job.Memory))
	add(&d.Usage, "energy of a GPU", "joules", overGPUs(job.Energy))
	d.Fixed, d.Introduced = onlyIn(a, b), onlyIn(b, a)
	d.Verdict = d.verdict()
	return d
}

// kernelTimes is for one worker. The tallies include start-up, so steps are
// counted in proportion to the kernels.
func (r *Report) kernelTimes(perStep bool) map[string]float64 {
	parts := float64(len(r.workers))
	if perStep {
		var steadyKernels int64
		for _, w := range r.workers {
			steadyKernels += cmp.Or(w.Steady, &measure.Account{}).Kernels
		}
		parts = float64(r.Account.Steps) * float64(r.Totals.Kernels+r.Totals.GraphLaunches) / float64(steadyKernels)
	}
	times := map[string]float64{}
	for _, tally := range r.kernels {
		times[kernelName(tally.Name)] += math.Round(float64(tally.TotalNS) / parts)
	}
	return times
}

// overTasks and overGPUs take the largest.
func overTasks(figure func(Task) (float64, bool)) func(*Report) (float64, bool) {
	return func(r *Report) (most float64, known bool) {
		for _, task := range r.Tasks {
			if value, ok := figure(task); ok {
				most, known = max(most, value), true
			}
		}
		return most, known
	}
}

func overGPUs(metric job.Metric) func(*Report) (float64, bool) {
	return func(r *Report) (most float64, known bool) {
		for _, gpu := range r.GPUs {
			if stat, ok := gpu.Stats[metric]; ok {
				most, known = max(most, stat.Peak), true
			}
		}
		return most, known
	}
}

// onlyIn lists nothing from traces if the other side has none to show it in.
func onlyIn(r, other *Report) []Finding {
	return slices.DeleteFunc(append([]Finding{}, r.warnings()...), func(f Finding) bool {
		return f.Show != "" && other.Account.Workers == 0 || slices.ContainsFunc(other.warnings(), func(o Finding) bool { return o.ID == f.ID })
	})
}

func (d *Diff) verdict() string {
	what, changes := "A step", d.Account
	if !d.PerStep {
		what = "The traced steady state"
		// Windows have a fixed length, so without steps the run's own time says more.
		if len(d.Usage) > 0 && d.Usage[0].A != nil && d.Usage[0].B != nil {
			what, changes = "The run", d.Usage[:1]
		}
	}
	if len(changes) == 0 || changes[0].A == nil || changes[0].B == nil {
		return "The two have no time in common to compare: one of them lacks a trace of steady GPU work."
	}
	total := changes[0]
	verdict := fmt.Sprintf("%s takes %s in A and %s in B", what, total.words(total.A), total.words(total.B))
	if math.Abs(total.delta()) < 0.02**total.A {
		return verdict + ": no real change."
	}
	if verdict += " (" + total.ratio() + ")."; len(changes) > 1 {
		main := slices.MaxFunc(changes[1:], func(x, y Change) int { return cmp.Compare(x.delta()*total.delta(), y.delta()*total.delta()) })
		verdict += fmt.Sprintf(" The largest change is in %s.", strings.Replace(main.Name, "idle: ", "idle time, with the ", 1))
	}
	return verdict
}

func (c Change) words(value *float64) string {
	switch {
	case value == nil:
		return unknown
	case c.Unit == "bytes":
		return units.Size(int64(*value))
	case c.Unit == "joules":
		return energy(*value)
	}
	return duration(int64(*value))
}

func (c Change) ratio() string {
	if 100**c.A < *c.B {
		return "new"
	}
	return fmt.Sprintf("%+.0f%%", 100*c.delta() / *c.A)
}

func changeLines(changes []Change, heading string) []string {
	if len(changes) == 0 {
		return nil
	}
	t := text.NewTable(">A", ">B", ">CHANGE", ">", heading)
	for _, c := range changes {
		change, ratio := "", ""
		if c.A != nil && c.B != nil {
			size := math.Abs(c.delta())
			change, ratio = map[bool]string{true: "-", false: "+"}[c.delta() < 0]+c.words(&size), c.ratio()
		}
		t.Add(c.words(c.A), c.words(c.B), change, ratio, text.Clip(c.Name, nameWidth-8))
	}
	return t.Lines()
}

// WriteText prints the difference for a terminal.
func (d *Diff) WriteText(out io.Writer, colour bool) error {
	p := page{colour: colour}
	for _, line := range indented("", d.Verdict) {
		fmt.Fprintln(&p, p.paint(bold, line))
	}
	for _, side := range []struct {
		title    string
		findings []Finding
	}{{"Only in A", d.Fixed}, {"Only in B", d.Introduced}} {
		var lines []string
		for _, f := range side.findings {
			lines = append(lines, text.Wrap(f.Summary+" ["+f.ID+"]", pageWidth-2)...)
		}
		p.section(side.title, lines)
	}
	basis := map[bool]string{true: ", per step", false: ", per worker (no steps are marked)"}[d.PerStep]
	p.section("GPU time"+basis, changeLines(d.Account, "PART"))
	changed := slices.DeleteFunc(slices.Clone(d.Kernels), func(c Change) bool { return c.delta() == 0 })
	p.section("Kernels that changed most"+basis, changeLines(changed[:min(len(changed), maxNames)], "KERNEL"))
	p.section("Usage", changeLines(d.Usage, "FIGURE"))
	_, err := io.WriteString(out, p.String())
	return err
}
