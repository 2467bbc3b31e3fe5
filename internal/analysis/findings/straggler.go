package findings

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
)

// leastWait is the share of their time that the others must lose before a straggler is named.
const leastWait = 0.10

// waiting is one worker that the rest of a group waits for.
type waiting struct {
	straggler *Worker
	// share is how much of their time the others lose. Their accounts have it under categories.
	share      float64
	categories []measure.Category
	evidence   string
}

// findStraggler looks for a worker that the rest of its group waits for. It also records
// their waiting as explained, so that no other rule blames that time again.
func findStraggler(group []*Worker, files Files) *Finding {
	wait := findWaiting(group)
	if wait.straggler == nil {
		return nil
	}
	late := wait.straggler
	others, asLate := wait.divide(without(group, late))
	// The others would spend as long in communication as the straggler does even without it.
	unavoidable := 0.0
	if wait.categories[0] == measure.Communication {
		unavoidable = late.share(wait.categories...)
	}
	for _, w := range others {
		waited := max(w.share(wait.categories...)-unavoidable, 0)
		w.blamed[wait.categories[0]] = int64(waited * float64(w.span()))
	}
	late.savingCap = 0
	// Once the work is even, those that were as late gain only what the others take over.
	saving := wait.share
	if len(asLate) > 0 {
		saving *= float64(len(others)) / float64(len(group))
	}
	f := late.warning(straggler, saving)
	late.savingCap = wait.share
	why, fix := whyLate(late, others)
	f.Summary = fmt.Sprintf("%s rank %d: %s.", wait.whoWaits(others, asLate), late.Rank, late.place())
	if len(asLate) > 0 {
		why = fmt.Sprintf("Rank %d computes %s of the time, and rank %d only %s. Rank %d is about as late, so mending one rank alone would not help.",
			late.Rank, percent(computing(late)), others[0].Rank, percent(computing(others[0])), asLate[0].Rank)
		fix = "Give each rank as much work in every step: balance the batches or layers."
	}
	f.Evidence = wait.evidence + " " + why
	f.Fix = fix
	atFault := locateLateness(late, others, wait.share, files)
	atFault.name(f)
	if f.Where != nil && !isSlowOnTheGPU(late, others) {
		f.Fix = "That rank spends longer there than the others: spread its work, or its data, evenly. " + late.hostWorkFix(atFault)
	}
	late.conclude(f, measure.Compute)
	waiter := others[0]
	longestWait := slices.MaxFunc(wait.categories, func(a, b measure.Category) int {
		return cmp.Compare(waiter.Steady.Longest[a], waiter.Steady.Longest[b])
	})
	f.Show = waiter.timelineCommand(longestWait, late)
	f.Focus = Focus{[]*Worker{waiter, late}, longestWait}
	return f
}

// whoWaits begins a sentence that ends with the straggler.
func (wait waiting) whoWaits(waiters, asLate []*Worker) string {
	share := percent(wait.share)
	switch {
	case len(asLate) == 0:
		return fmt.Sprintf("The other ranks wait %s of the time for", share)
	case len(waiters) == 1:
		return fmt.Sprintf("Rank %d waits %s of the time for the others, such as", waiters[0].Rank, share)
	}
	return fmt.Sprintf("Of %d ranks, %d wait %s of the time for the rest, such as", len(waiters)+len(asLate)+1, len(waiters), share)
}

// divide tells the workers that wait from those that compute as long as a straggler which is slow on the GPU.
func (wait waiting) divide(others []*Worker) (waiters, asLate []*Worker) {
	for _, w := range others {
		if computing(wait.straggler)-computing(w) < wait.share/4 && w.share(wait.categories...)-wait.straggler.share(wait.categories...) < wait.share/4 {
			asLate = append(asLate, w)
		} else {
			waiters = append(waiters, w)
		}
	}
	if len(waiters) == 0 || !isSlowOnTheGPU(wait.straggler, waiters) {
		return others, nil
	}
	return waiters, asLate
}

// findWaiting tries the surest evidence first.
func findWaiting(group []*Worker) waiting {
	if len(group) < 2 {
		return waiting{}
	}
	for _, test := range []func([]*Worker) waiting{waitsLeast, entersLast, arrivesLast, computesLongest, idlesElsewhere} {
		if wait := test(group); wait.share >= leastWait {
			return wait
		}
	}
	return waiting{}
}

func without(group []*Worker, one *Worker) []*Worker {
	return slices.DeleteFunc(slices.Clone(group), func(w *Worker) bool { return w == one })
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[len(sorted)/2]
}

func medianOf(group []*Worker, figure func(*Worker) float64) float64 {
	values := make([]float64, len(group))
	for i, w := range group {
		values[i] = figure(w)
	}
	return median(values)
}

func computing(w *Worker) float64 { return w.share(measure.Compute, measure.PlainMath) }

func isSlowOnTheGPU(late *Worker, others []*Worker) bool {
	return computing(late)-medianOf(others, computing) >= leastWait/2
}

func whyLate(late *Worker, others []*Worker) (why, fix string) {
	if isSlowOnTheGPU(late, others) {
		why = fmt.Sprintf("Rank %d is slow on the GPU: it computes %s of the time, while the others compute %s.",
			late.Rank, percent(computing(late)), percent(medianOf(others, computing)))
		return why, "If it has more work than the others, balance the batches or layers. " +
			"If not, its GPU is throttled, shared or faulty: exclude the node with --exclude, and tell the admins."
	}
	why = fmt.Sprintf("Rank %d is late on the host", late.Rank)
	if late.Steady.HostRange != "" && late.share(measure.IdleHostWork) >= leastWait {
		why += fmt.Sprintf(", in the range %q", late.Steady.HostRange)
	}
	return why + ".", "Find what that rank alone does between steps: a slower data shard or disk, logging, or too few CPUs. " +
		"Spread that work, or move it out of the loop."
}

// waitsLeast finds the rank that spends least time in collectives. All ranks leave one together, so that is the last to enter.
func waitsLeast(group []*Worker) waiting {
	categories := []measure.Category{measure.Communication, measure.IdleMessage}
	communicating := func(w *Worker) float64 { return w.habitualShare(categories...) }
	// Where only the stacks show the collectives, the last rank may leave them too soon to be seen in one.
	waiters := slices.DeleteFunc(slices.Clone(group), func(w *Worker) bool { return !w.joined().AwaitedRanks })
	takesPart := func(w *Worker) bool {
		if w.Steady.Collectives >= w.leastRepeats() || w.joined().AwaitedRanks {
			return true
		}
		// Several may be waiting for each other, beside a rank that does something else.
		return w.Lines != nil && len(waiters) > 0 && (inLockstep(w, waiters[0]) || len(waiters) == 1 && ranTogether(w, waiters[0]))
	}
	group = slices.DeleteFunc(slices.Clone(group), func(w *Worker) bool { return !takesPart(w) })
	if len(group) < 2 {
		return waiting{}
	}
	late := slices.MinFunc(group, func(a, b *Worker) int { return cmp.Compare(communicating(a), communicating(b)) })
	usual := medianOf(without(group, late), communicating)
	if communicating(late) > 0.8*usual {
		return waiting{}
	}
	evidence := fmt.Sprintf("The others spend %s of their time in communication, while rank %d spends only %s.",
		percent(usual), late.Rank, percent(communicating(late)))
	evidence = strings.TrimSpace(evidence + " " + MatchCollectives(group).sentence(late))
	return waiting{late, usual - communicating(late), categories, evidence}
}

// inLockstep reports whether two workers went round their loops at one pace, and at the same time.
func inLockstep(a, b *Worker) bool {
	return ranTogether(a, b) && (runSameKernels(a, b) || haveSameStep(a, b))
}

func runSameKernels(a, b *Worker) bool {
	rate := func(w *Worker) float64 { return float64(w.Steady.Kernels) / float64(w.span()) }
	return math.Abs(rate(a)-rate(b)) < 0.08*rate(a)
}

// haveSameStep goes by the synchronisations where a worker shows no steps, as one that never pauses may not.
func haveSameStep(a, b *Worker) bool {
	if a.StepNS != nil && b.StepNS != nil {
		return math.Abs(float64(*a.StepNS-*b.StepNS)) < 0.03*float64(*a.StepNS)
	}
	rate := func(w *Worker) float64 { return float64(w.Steady.Syncs) / float64(w.span()) }
	return a.Steady.Syncs > leastRepeats && math.Abs(rate(a)-rate(b)) < 0.08*rate(a)
}

// ranTogether reports whether two workers' steady states were mostly at the same time.
func ranTogether(a, b *Worker) bool {
	overlap := min(a.Epoch+a.Steady.End, b.Epoch+b.Steady.End) - max(a.Epoch+a.Steady.Start, b.Epoch+b.Steady.Start)
	return 2*overlap > min(a.span(), b.span())
}

// arrival is the moment at which a worker ran out of GPU work, and began a pause.
type arrival struct {
	at     int64
	worker *Worker
}

// arrivesLast is for communication that the traces do not show. The others'
// pauses then end just after the straggler's work does.
func arrivesLast(group []*Worker) waiting {
	var arrivals []arrival
	for _, w := range group {
		for _, pause := range w.Steady.Pauses {
			arrivals = append(arrivals, arrival{w.Epoch + pause[0], w})
		}
	}
	slices.SortFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })

	waitsFor := map[*Worker][]float64{}
	for _, w := range group {
		if late, share := w.awaited(arrivals); late != nil {
			waitsFor[late] = append(waitsFor[late], share)
		}
	}
	var found waiting
	for _, late := range group {
		mostWait := 2*len(waitsFor[late]) > len(group)-1
		if !mostWait {
			continue
		}
		if found.straggler != nil {
			return waiting{} // they take turns
		}
		evidence := fmt.Sprintf("Step after step, the others' GPUs resume just after rank %d has finished its work. "+
			"The traces show no collective, so this rests on timing alone.", late.Rank)
		found = waiting{late, median(waitsFor[late]), []measure.Category{measure.IdleHostWork}, evidence}
	}
	return found
}

// awaited returns the worker, if any, whose arrivals end most of w's pauses, and the share of w's time that it waits for them.
func (w *Worker) awaited(arrivals []arrival) (late *Worker, share float64) {
	var paused int64
	waited := map[*Worker]int64{}
	times := map[*Worker]int{}
	for _, pause := range w.Steady.Pauses {
		start := w.Epoch + pause[0]
		end := w.Epoch + pause[1]
		paused += end - start
		next, _ := slices.BinarySearchFunc(arrivals, end, func(a arrival, at int64) int { return cmp.Compare(a.at, at) })
		last := arrivals[max(next-1, 0)]
		isNearTheEnd := last.at < end && 100*(last.at-start) >= 85*(end-start)
		if last.worker != w && isNearTheEnd {
			waited[last.worker] += last.at - start
			times[last.worker]++
		}
	}
	for other, length := range waited {
		if times[other] >= leastRepeats && 10*length >= 6*paused && inLockstep(w, other) {
			return other, w.share(measure.IdleHostWork) * float64(length) / float64(paused)
		}
	}
	return nil, 0
}

// computesLongest finds a rank with a slow GPU, or more work in each step, whose own pauses are too short to be listed.
func computesLongest(group []*Worker) waiting {
	late := slices.MaxFunc(group, func(a, b *Worker) int { return cmp.Compare(computing(a), computing(b)) })
	// A run that merely waits less than its neighbours has as many kernels in a step, and as quick.
	perKernel := func(w *Worker) float64 { return computing(w) * float64(w.span()) / float64(w.Steady.Kernels) }
	quicker := slices.DeleteFunc(without(group, late), func(w *Worker) bool {
		hasMoreKernels := haveSameStep(w, late) && !runSameKernels(w, late) && computing(late) >= 1.1*computing(w)
		return !inLockstep(w, late) || perKernel(late) < 1.1*perKernel(w) && !hasMoreKernels
	})
	idle := func(w *Worker) float64 { return w.habitualShare(measure.IdleHostWork) }
	// A few ranks with less work wait for all the rest, if those keep step and hardly wait themselves.
	allKeepStep := !slices.ContainsFunc(group, func(w *Worker) bool { return !inLockstep(w, late) || !haveSameStep(w, late) })
	// Idle time in a range of their own is their host's work, and no wait.
	areAtWork := slices.ContainsFunc(quicker, func(w *Worker) bool { return w.Steady.HostRange != "" })
	if len(quicker) == 0 || 2*len(quicker) < len(group) && (!allKeepStep || areAtWork || idle(late) >= leastWait) {
		return waiting{}
	}
	share := min(computing(late)-medianOf(quicker, computing), medianOf(quicker, idle)-idle(late))
	evidence := fmt.Sprintf("The others keep step with rank %d, finish sooner, and idle until it is done.", late.Rank)
	return waiting{late, share, []measure.Category{measure.IdleHostWork}, evidence}
}
