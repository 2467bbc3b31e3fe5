package findings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// leastRepeats is how often something must happen to be a habit and not an incident.
const leastRepeats = 3

// fromTraces applies the rules on workers' accounts. The stragglers come first, as they explain other ranks' waiting.
func fromTraces(e Evidence) []Finding {
	workers := e.Workers
	steady := slices.DeleteFunc(slices.Clone(workers), func(w *Worker) bool { return w.Steady == nil })
	if len(steady) == 0 {
		return findStartupOnly(workers)
	}
	files := e.Files
	if files == nil {
		files = noFiles{}
	}
	countSiblings(steady)
	groups := map[string][]*Worker{}
	for _, w := range steady {
		groups[w.Group] = append(groups[w.Group], w)
	}
	found := worstWithStacks(slices.Sorted(maps.Keys(groups)), "step", files, together, func(name string, files Files) *Finding {
		return findStraggler(groups[name], files)
	})
	for _, rule := range timeRules {
		found = append(found, worstWithStacks(steady, "worker", files, func(w *Worker) string { return w.Group }, rule.apply)...)
	}
	return found
}

// worstWithStacks is worstOf for a rule that may read a run's stacks. Only the subject whose finding is kept gets to read them.
// It speaks only for its own group, since another run may have the same trouble at another line.
func worstWithStacks[T comparable](subjects []T, noun string, files Files, group func(T) string, rule func(T, Files) *Finding) []Finding {
	found := map[T]*Finding{}
	var worst T
	for _, subject := range subjects {
		f := rule(subject, noFiles{})
		if f == nil {
			continue
		}
		if len(found) == 0 || compareWeight(f, found[worst]) > 0 {
			worst = subject
		}
		found[subject] = f
	}
	if len(found) > 0 {
		found[worst] = rule(worst, files)
	}
	isKin := func(subject T) bool { return found[subject] != nil && group(subject) == group(worst) }
	return worstOf(slices.DeleteFunc(slices.Clone(subjects), func(subject T) bool { return !isKin(subject) }), noun,
		func(subject T) *Finding { return found[subject] })
}

// together puts all subjects in one group.
func together[T any](T) string { return "" }

func countSiblings(workers []*Worker) {
	type process struct {
		run *job.Run
		pid int
	}
	seen := map[process]bool{}
	counts := map[*job.Run]int{}
	for _, w := range workers {
		if !seen[process{w.Run, w.PID}] {
			seen[process{w.Run, w.PID}] = true
			counts[w.Run]++
		}
	}
	for _, w := range workers {
		w.siblings = counts[w.Run]
	}
}

func (r timeRule) apply(w *Worker, files Files) *Finding {
	largest := slices.MaxFunc(r.categories, func(a, b measure.Category) int { return cmp.Compare(w.Steady.Times[a], w.Steady.Times[b]) })
	saving := r.saving(w)
	if w.Steady.Count[largest] < leastRepeats || saving == 0 {
		return nil
	}
	lost := float64(w.Steady.Habitual(r.categories...) - w.blamed.Sum(r.categories...))
	if largest >= measure.IdleHostWork {
		lost *= w.unsharedIdleness()
	}
	share := lost / float64(w.span())
	if share < r.leastShare {
		return nil
	}
	f := w.warning(r.kind, share*saving)
	r.describe(f, w, percent(share))
	if r.locate != nil {
		atFault := r.locate(w, files)
		atFault.name(f)
		if largest == measure.IdleHostWork {
			f.Fix = cmp.Or(w.hostWorkFix(atFault), f.Fix)
		}
	}
	f.Evidence += " " + w.costSentence(share*saving)
	f.Show = w.timelineCommand(largest, nil)
	return f
}

// unsharedIdleness is the part of the worker's idle time in which no other process uses its GPU. Only that part is lost.
func (w *Worker) unsharedIdleness() float64 {
	workerIdle := 1 - float64(w.Steady.Times.Busy())/float64(w.span())
	if w.Sharers == 0 || workerIdle <= 0 {
		return 1
	}
	gpuIdle := 1 - float64(w.GPU.BusyNS)/float64(max(w.GPU.SpanNS, 1))
	return min(gpuIdle/workerIdle, 1)
}

func findStartupOnly(workers []*Worker) []Finding {
	if len(workers) == 0 {
		return nil
	}
	w := slices.MaxFunc(workers, func(a, b *Worker) int { return cmp.Compare(a.Kernels, b.Kernels) })
	f := startupOnly.on(w.Rank, w.Node, Note)
	f.Summary = "The trace holds only start-up, or work that never repeats, so no conclusions are drawn from it."
	f.Evidence = fmt.Sprintf("It has %s in %s, and they never settle into a loop.",
		units.Plural(w.Kernels, "kernel"), duration(w.Startup.Sum()))
	f.Fix = "Trace a later part with --delay and --duration, or with gpuwrap capture on the running job."
	return []Finding{*f}
}
