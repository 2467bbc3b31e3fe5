package findings

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// maxLoadsRead bounds the usage files that one report reads in search of a slowdown.
const maxLoadsRead = 8

// Window is a trace window that shows a steady state.
type Window struct {
	job.Window
	Run     *job.Run
	Workers []*Worker
}

// slowed is a run with a fall in its load.
type slowed struct {
	fall
	run *job.Run
	// gpu is nil if only the run's windows show the fall.
	gpu *job.GPUUsage
}

// findSlowdowns reports the costliest fall, and then what a window from that time shows, unless traced has it already.
func findSlowdowns(e Evidence, traced []Finding) []Finding {
	all := slices.Concat(fallsInLoads(e), fallsBetweenWindows(e.Windows))
	if len(all) == 0 {
		return nil
	}
	worst := slices.MaxFunc(all, func(a, b slowed) int { return cmp.Compare(a.lost(), b.lost()) })
	f := worst.describe(e)
	worst.addChanges(f, runsOf(worst, all), e.Files)
	if len(all) > 1 {
		f.Evidence += fmt.Sprintf(" The load also fell on %s.", units.Plural(len(all)-1, "other GPU"))
	}
	causes := worst.causes(e)
	if f.Severity != Warning || len(causes) == 0 {
		return []Finding{*f}
	}
	f.Evidence += " A window from that time shows why: " + causes[0].Summary
	// A window's advice is on its own line, which may have been slow all along.
	if f.Where == nil || causes[0].Where != nil && *causes[0].Where == *f.Where {
		f.Fix = "Find what changed at that time. " + causes[0].Fix
	}
	f.Show = causes[0].Show
	f.Focus = causes[0].Focus
	if f.Where == nil {
		f.Where = causes[0].Where
		f.Call = causes[0].Call
	}
	isKnown := func(cause Finding) bool {
		return slices.ContainsFunc(traced, func(other Finding) bool { return other.ID == cause.ID })
	}
	return append([]Finding{*f}, slices.DeleteFunc(causes, isKnown)...)
}

// runsOf lists the worst fall's run, and a few others of its job that fell with it. Any of them may hold the cause.
func runsOf(worst slowed, all []slowed) []*job.Run {
	runs := []*job.Run{worst.run}
	for _, other := range all {
		isSameFall := other.run.JobID() == worst.run.JobID() && other.low.start.Before(worst.low.end) && worst.low.start.Before(other.low.end)
		if isSameFall && len(runs) < maxLoadsRead && !slices.Contains(runs, other.run) {
			runs = append(runs, other.run)
		}
	}
	return runs
}

// fallsInLoads searches the coarse loads in the records, and then takes the worst few from their usage files.
func fallsInLoads(e Evidence) (found []slowed) {
	for _, run := range e.Runs {
		for i := range run.GPUUsage {
			gpu := &run.GPUUsage[i]
			loads := stretchesOfProfile(gpu.LoadProfile)
			// A shared GPU's load is also other jobs'.
			if gpu.Shared || !mayFall(loads) {
				continue
			}
			drop, isSlowdown := findFall(loads)
			if isSlowdown && !drop.isTheHang(run) {
				found = append(found, slowed{drop, run, gpu})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b slowed) int { return cmp.Compare(b.lost(), a.lost()) })
	for i := range found[:min(len(found), maxLoadsRead)] {
		finer, isSlowdown := findFall(stretchesOfSeries(e.Files.Usage(found[i].run)[found[i].gpu.UUID]))
		if isSlowdown {
			found[i].fall = finer
		}
	}
	return found
}

// isTheHang reports whether the GPU idled because the run had stopped altogether.
func (f fall) isTheHang(run *job.Run) bool {
	return run.Hang != nil && run.Hang.Overdue && f.low.load < idleLoad
}

// fallsBetweenWindows compares the last window of each run whose GPUs gave no load with the busiest before it.
func fallsBetweenWindows(windows []Window) (found []slowed) {
	var busiest stretch
	for i, window := range windows {
		if i == 0 || window.Run != windows[i-1].Run {
			busiest = stretch{}
		}
		seen := window.stretch()
		if seen.load > busiest.load {
			busiest = seen
		}
		isLast := i == len(windows)-1 || window.Run != windows[i+1].Run
		if isLast && isFall(busiest.load, seen.load) && seen.start.After(busiest.start) && !hasLoad(window.Run) {
			seen.end = window.Run.StartedAt.Add(window.Run.Elapsed())
			found = append(found, slowed{fall: fall{before: busiest, low: seen}, run: window.Run})
		}
	}
	return found
}

func hasLoad(run *job.Run) bool {
	return slices.ContainsFunc(run.GPUUsage, func(gpu job.GPUUsage) bool {
		_, known := gpu.Load()
		return known
	})
}

// stretch is the window's time, and how busy its workers kept their GPUs.
func (w Window) stretch() stretch {
	var busy, whole int64
	for _, worker := range w.Workers {
		if worker.Steady != nil {
			busy += worker.Steady.Times.Busy()
			whole += worker.span()
		}
	}
	return stretch{w.OpenedAt, w.ClosedAt, 100 * float64(busy) / float64(max(whole, 1))}
}

func (s slowed) describe(e Evidence) *Finding {
	f := slowdown.onRun(s.run, Warning)
	f.CostNS = int64(s.lost())
	at := units.Duration(s.low.start.Sub(s.run.StartedAt).Round(time.Second))
	f.Summary = fmt.Sprintf("The job slowed down at %s: its GPU's load fell from %.0f%% to %.0f%%.", at, s.before.load, s.low.load)
	f.Evidence = fmt.Sprintf("That was at %s, and it stayed so for %s", s.low.start.Local().Format(time.DateTime), units.Duration(s.low.length()))
	if s.recovered {
		f.Evidence += ", and then rose again"
	}
	f.Evidence += fmt.Sprintf(". At the earlier pace, that work would have taken %s less.", units.Duration(s.lost()))
	if s.gpu == nil {
		earlier := units.Duration(s.before.end.Sub(s.run.StartedAt).Round(time.Second))
		f.Summary = fmt.Sprintf("The job slowed down between %s and %s: its GPU was busy %.0f%% of the time in one window, and %.0f%% in the next.",
			earlier, at, s.before.load, s.low.load)
		f.Evidence = "The GPU's load was not sampled, so only the windows tell."
	} else {
		f.GPU = s.gpu.Label()
		f.Rank = s.rank(e)
	}
	f.Fix = `Find what changed at that time: other data, a cache that ran out, slower storage, or a list that keeps growing. ` +
		`"gpuwrap capture" traces a job that is slow right now.`
	return f
}

// rank is that of the worker on the GPU, where a trace tells, and else the task.
func (s slowed) rank(e Evidence) int {
	for _, worker := range e.Workers {
		isSameJob := worker.Run != nil && worker.Run.JobID() == s.run.JobID()
		if isSameJob && worker.GPU.UUID != "" && worker.GPU.UUID == s.gpu.UUID {
			return worker.Rank
		}
	}
	return s.run.Task
}

// workersIn returns those of each task's first window in the slow time. A rank of another task may be the cause.
func (s slowed) workersIn(windows []Window) (workers []*Worker) {
	during := slices.DeleteFunc(slices.Clone(windows), func(w Window) bool {
		return len(w.Workers) == 0 || w.OpenedAt.Before(s.low.start) || !w.OpenedAt.Before(s.low.end)
	})
	own := slices.IndexFunc(during, func(w Window) bool { return w.Run == s.run })
	if own < 0 {
		return nil
	}
	taken := map[*job.Run]bool{}
	for _, window := range during {
		if !taken[window.Run] && window.Workers[0].Group == during[own].Workers[0].Group {
			taken[window.Run] = true
			workers = append(workers, window.Workers...)
		}
	}
	for _, worker := range workers {
		worker.Unseen = max(s.run.Tasks-len(taken), 0)
	}
	return workers
}

// causes applies the rules on traces to the windows of the slow time. Their costs are for that time alone.
func (s slowed) causes(e Evidence) []Finding {
	e.Workers = s.workersIn(e.Windows)
	for _, worker := range e.Workers {
		if worker.Steady != nil {
			worker.Untraced = max(s.low.length()-time.Duration(worker.span()), 0)
		}
	}
	causes := slices.DeleteFunc(fromTraces(e), func(f Finding) bool { return f.Severity != Warning })
	slices.SortStableFunc(causes, func(a, b Finding) int { return compareWeight(&b, &a) })
	return causes
}
