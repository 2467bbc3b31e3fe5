package report

import (
	"fmt"
	"slices"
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
		return warnings[0].Summary
	case r.HasRunWarning():
		return warnings[0].Summary + " " + ending
	}
	return ending + " " + warnings[0].Summary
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
	if total := r.Account.Steady.Sum(); total > 0 {
		busy := r.Account.Steady.Busy()
		percent := 100 * float64(busy) / float64(total)
		if 4*busy >= 3*total {
			return fmt.Sprintf("Nothing to fix: in steady state the GPU is busy %.0f%% of the time.", percent)
		}
		return fmt.Sprintf("No single cause stands out, though in steady state the GPU is busy only %.0f%% of the time.", percent)
	}
	lost := slices.IndexFunc(r.Traces, func(t Trace) bool { return t.Cause != nil })
	switch {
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
