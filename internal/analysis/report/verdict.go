package report

import (
	"fmt"
	"slices"
)

// verdict never calls a job healthy on evidence that it lacks.
func (r *Report) verdict() string {
	if warnings := r.Warnings(); len(warnings) > 0 {
		return warnings[0].Summary
	}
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
