package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// verdict says first how the run went, and then what its windows show.
func (r *Report) verdict() string {
	warnings := r.Warnings()
	ending := r.EndingSentence()
	switch {
	case len(warnings) == 0 && ending == "":
		return r.verdictWithoutWarnings()
	case len(warnings) == 0:
		return ending + r.loadUntilTheEnd()
	case ending == "":
		return r.unexplainedFirst() + warnings[0].Summary
	case r.HasRunWarning():
		return warnings[0].Summary + " " + ending
	}
	return ending + " " + r.unexplainedFirst() + warnings[0].Summary
}

// unexplainedFirst is the sentence, with a space after it, on a loss that has no known cause and is larger than any that has. Otherwise it is "".
func (r *Report) unexplainedFirst() string {
	for _, note := range r.Notes() {
		isLarger := func(f Finding) bool { return f.CostNS >= note.CostNS || f.Traits.RunOrder > 0 }
		if note.Traits.LeadsIfLargest && !slices.ContainsFunc(r.Warnings(), isLarger) {
			return note.Summary + " "
		}
	}
	return ""
}

// HasRunWarning reports whether the first finding is on how the run went, such as a failure or a hang.
func (r *Report) HasRunWarning() bool {
	warnings := r.Warnings()
	return len(warnings) > 0 && warnings[0].Traits.RunOrder > 0
}

func (r *Report) loadUntilTheEnd() string {
	total := r.Account.Steady.Sum()
	if total <= 0 {
		return ""
	}
	return fmt.Sprintf(" In the traced steady state the GPU was busy %.0f%% of the time.", 100*float64(r.Account.Steady.Busy())/float64(total))
}

// verdictWithoutWarnings never calls a job healthy on evidence that it lacks.
func (r *Report) verdictWithoutWarnings() string {
	if r.Account.Steady.Sum() > 0 {
		return r.verdictOnSteadyState()
	}
	lost := slices.IndexFunc(r.Traces, func(t Trace) bool { return t.Cause != nil })
	switch {
	case slices.ContainsFunc(r.Workers, (*findings.Worker).IsOnePass):
		return r.verdictOnOnePass()
	case len(r.Workers) > 0:
		return "No verdict: the trace holds only start-up, or work that never repeats."
	case slices.ContainsFunc(r.Traces, func(t Trace) bool { return t.Atypical }):
		return "No verdict on the GPU: its load in the traced windows was unlike that of the run. " +
			"Take another window with gpuwrap capture or --delay."
	case lost >= 0:
		return fmt.Sprintf("No verdict on the GPU: the trace is %s (%s).", r.Traces[lost].State, *r.Traces[lost].Cause)
	}
	return "Nothing stands out in the usage. No GPU work was traced."
}

func (r *Report) verdictOnSteadyState() string {
	steady := slices.DeleteFunc(slices.Clone(r.Workers), func(w *findings.Worker) bool { return w.Steady == nil })
	var whole int64
	for _, w := range steady {
		whole += w.Steady.Times.Sum() + waitBefore(w)
	}
	busy := 100 * float64(r.Account.Steady.Busy()) / float64(whole)
	verdict := fmt.Sprintf("No single cause stands out, though in steady state the GPU is busy only %.0f%% of the time.", busy)
	switch unexplained := r.unexplainedFirst(); {
	case unexplained != "":
		verdict = unexplained + "Nothing else stands out."
	case busy >= 75:
		verdict = fmt.Sprintf("GPU-bound: in steady state the GPU is busy %.0f%% of the time%s.", busy, r.busyWith())
	}
	if busy < 75 {
		verdict += longPause(steady[0].Steady)
	}
	if !slices.ContainsFunc(steady, func(w *findings.Worker) bool { return !w.IsLessSure() }) {
		verdict += " " + steady[0].Doubt()
	}
	return verdict
}

// waitBefore is the part of a few marked steps that lies before their first kernel, and so outside the account, if that is large.
func waitBefore(w *findings.Worker) int64 {
	wait := w.Steady.Steps*StepOf(w) - w.Steady.Times.Sum()
	if !w.IsLessSure() || 4*wait < w.Steady.Times.Sum() {
		return 0
	}
	return wait
}

// longPause tells of a pause that no rule blames, as it came only once or twice. It has a space before it, unless it is empty.
func longPause(steady *measure.Account) string {
	pause := steady.Longest[measure.IdleHostWork]
	if 10*pause < steady.Times.Sum() {
		return ""
	}
	sentence := " It paused once for " + units.Duration(time.Duration(pause))
	if steady.HostRange != "" {
		sentence += fmt.Sprintf(", mostly in the range %q", text.Clip(steady.HostRange, labelWidth))
	}
	return sentence + "."
}

func (r *Report) verdictOnOnePass() string {
	times := &r.Account.Startup
	busy := 100 * float64(times.Busy()) / float64(max(times.Sum(), 1))
	verdict := fmt.Sprintf("The GPU is busy only %.0f%% of the time, and the rest may be start-up.", busy)
	if busy >= 75 {
		verdict = fmt.Sprintf("GPU-bound: the GPU is busy %.0f%% of the time%s.", busy, r.busyWith())
	}
	return verdict + " " + r.Workers[0].Doubt()
}

// busyWith names the largest classes of kernel, as a clause. It is "" where their names say nothing.
func (r *Report) busyWith() string {
	const leastShare, mostNamed = 0.15, 3
	var times measure.ClassTimes
	var inGraphs int64
	for _, w := range r.Workers {
		if account := cmp.Or(w.Steady, w.Once); account != nil && account.Work != nil {
			times.Add(&account.Work.Classes)
			inGraphs += account.Work.GraphNS
		}
	}
	if inGraphs > times.Sum() {
		return ", mostly in CUDA graphs whose kernels were not traced"
	}
	var named []string
	for _, class := range classesOf(&times) {
		if class.Share >= leastShare && class.Class != kernels.Other.Key() && len(named) < mostNamed {
			named = append(named, fmt.Sprintf("%.0f%% %s", 100*class.Share, kernels.Label(class.Class)))
		}
	}
	if len(named) == 0 {
		return ""
	}
	return ", and its kernels are " + strings.Join(named, ", ")
}
