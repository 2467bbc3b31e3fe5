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
	files := e.Files
	if files == nil {
		files = noFiles{}
	}
	if len(steady) == 0 {
		return fromOnePass(workers)
	}
	countSiblings(steady)
	groups := map[string][]*Worker{}
	for _, w := range steady {
		groups[w.Group] = append(groups[w.Group], w)
	}
	for _, group := range groups {
		introduce(group)
	}
	found := worstWithStacks(slices.Sorted(maps.Keys(groups)), "step", files, together, func(name string, files Files) *Finding {
		return findStraggler(groups[name], files)
	})
	found = append(found, applyRules(steady, timeRules, files)...)
	return append(found, worstOf(steady, "worker", findUnexplained)...)
}

// applyRules applies some rules on time, and all those on work.
func applyRules(workers []*Worker, onTime []timeRule, files Files) (found []Finding) {
	groupOf := func(w *Worker) string { return w.Group }
	for _, rule := range onTime {
		found = append(found, worstWithStacks(workers, "worker", files, groupOf, rule.apply)...)
	}
	for _, rule := range workRules {
		found = append(found, worstWithStacks(workers, "worker", files, groupOf, rule.apply)...)
	}
	return found
}

// fromOnePass judges a program without a loop by its GPU's work alone, as its idle time cannot be told from start-up.
func fromOnePass(workers []*Worker) []Finding {
	var whole []*Worker
	for _, w := range workers {
		if w.IsOnePass() {
			once := *w
			once.Steady = w.Once
			once.isOnce = true
			whole = append(whole, &once)
		}
	}
	onCopies := slices.DeleteFunc(slices.Clone(timeRules), func(r timeRule) bool {
		return r.categories[0] != measure.PageableCopy && r.categories[0] != measure.Copy
	})
	if found := applyRules(whole, onCopies, noFiles{}); len(found) > 0 {
		return found
	}
	return findStartupOnly(workers)
}

// IsOnePass reports whether the trace holds all of a program that has no loop, and not only the start-up of one that has.
func (w *Worker) IsOnePass() bool { return w.Once != nil && !w.RanOn }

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
	if w.Steady.Count[largest] < w.leastRepeats() {
		return nil
	}
	lost := float64(w.habitual(r.categories...) - w.blamed.Sum(r.categories...))
	if largest >= measure.IdleHostWork {
		lost *= w.unsharedIdleness()
	}
	share := lost / float64(w.span())
	if share < r.leastShare {
		return nil
	}
	saving := r.saving(w)
	if saving == 0 {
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
	w.conclude(f, largest)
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
	f.Summary = "The trace holds only start-up, or work that never repeats, so its idle time is not judged."
	f.Evidence = fmt.Sprintf("It has %s in %s, and they never settle into a loop.",
		units.Plural(w.Kernels, "kernel"), duration(w.Startup.Sum()))
	f.Fix = "Trace a later part with --delay and --duration, or with gpuwrap capture on the running job."
	if w.IsFile {
		f.Fix = "If the program has a loop, trace several of its steps, after the first."
	}
	return []Finding{*f}
}
