package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Two windows differ if some part of their accounts does, by this share of the whole.
const leastDifference = 0.15

// WindowAccount is the steady state of one window, summed over the workers of all tasks.
type WindowAccount struct {
	Window int    `json:"window"`
	Kind   string `json:"kind"`
	// OpenedNS is how long after its task's start the window opened.
	OpenedNS time.Duration `json:"opened_ns"`
	Steady   measure.Times `json:"steady_ns"`
	Workers  int           `json:"workers"`
	// StepNS is the first worker's step time, where that is known.
	StepNS *int64 `json:"step_ns"`
}

// record is what the wrapper noted of the trace's window, or nothing for a loose file.
func (t Trace) record() job.Window {
	if t.run == nil {
		return job.Window{}
	}
	windows := t.run.Tracing.Windows
	at := slices.IndexFunc(windows, func(w job.Window) bool { return w.Index == t.Window })
	return windows[at]
}

// showsSteadyWindow reports whether the trace is a run's window with a steady state that can be trusted.
func (t Trace) showsSteadyWindow() bool {
	return t.run != nil && t.judgement.Gapless && slices.ContainsFunc(t.Workers, func(w Worker) bool { return w.Steady != nil })
}

// appendWindow leaves out a run's only window, which there is nothing to compare with.
func (t Trace) appendWindow(windows []findings.Window) []findings.Window {
	if !t.showsSteadyWindow() || len(t.run.Tracing.Windows) < 2 {
		return windows
	}
	return append(windows, findings.Window{Window: t.record(), Run: t.run.Run, Workers: t.workerEvidence()})
}

// windowsApart returns an account for each window, if the report is on one step and they are not all alike.
func (r *Report) windowsApart() []WindowAccount {
	byIndex := map[int]*WindowAccount{}
	group := ""
	for _, t := range r.Traces {
		if !t.showsSteadyWindow() {
			continue
		}
		group = cmp.Or(group, t.group())
		if t.group() != group {
			return nil
		}
		if byIndex[t.Window] == nil {
			byIndex[t.Window] = &WindowAccount{Window: t.Window, Kind: t.Kind, OpenedNS: max(t.record().OpenedAt.Sub(t.run.StartedAt), 0)}
		}
		byIndex[t.Window].add(t.Workers)
	}
	var accounts []WindowAccount
	for _, index := range slices.Sorted(maps.Keys(byIndex)) {
		accounts = append(accounts, *byIndex[index])
	}
	if !slices.ContainsFunc(accounts, func(a WindowAccount) bool { return a.differsFrom(accounts[0]) }) {
		return nil
	}
	slices.SortStableFunc(accounts, func(a, b WindowAccount) int { return cmp.Compare(a.OpenedNS, b.OpenedNS) })
	return accounts
}

func (a *WindowAccount) add(workers []Worker) {
	for _, worker := range workers {
		if worker.Steady != nil {
			a.Steady.Add(&worker.Steady.Times)
			a.Workers++
			a.StepNS = cmp.Or(a.StepNS, worker.StepNS)
		}
	}
}

// Share is the part's share of the window's steady state, from 0 to 1.
func (a WindowAccount) Share(part Part) float64 {
	return float64(a.Steady.Sum(part.Categories...)) / float64(max(a.Steady.Sum(), 1))
}

func (a WindowAccount) differsFrom(other WindowAccount) bool {
	return slices.ContainsFunc(Parts, func(part Part) bool {
		return max(a.Share(part)-other.Share(part), other.Share(part)-a.Share(part)) >= leastDifference
	})
}
