package findings

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
)

// leastWait is the share of their time that the others must lose.
const leastWait = 0.10

// waiting is one worker that the rest of a group waits for.
type waiting struct {
	straggler *Worker
	// share is what the others lose, which their accounts have under categories.
	share      float64
	categories []measure.Category
	evidence   string
}

// findStraggler also marks the others' waiting as explained.
func findStraggler(group []*Worker) []Finding {
	if len(group) < 2 {
		return nil
	}
	var wait waiting
	for _, test := range []func([]*Worker) waiting{waitsLeast, arrivesLast, computesLongest} {
		if wait = test(group); wait.share >= leastWait {
			break
		}
	}
	if wait.share < leastWait {
		return nil
	}
	late, others := wait.straggler, without(group, wait.straggler)
	for _, w := range others {
		// What the straggler spends on communication too is no waiting.
		floor := 0.0
		if wait.categories[0] == measure.Communication {
			floor = late.share(wait.categories...)
		}
		w.blamed[wait.categories[0]] = int64(max(w.share(wait.categories...)-floor, 0) * float64(w.span()))
	}
	f := late.warning("straggler", wait.share)
	late.costCap = f.CostNS
	place := fmt.Sprintf("%s, pid %d", late.gpuName(), late.PID)
	if late.PID == 0 {
		place = late.gpuName()
	}
	if late.Node != "" {
		place = "node " + late.Node + ", " + place
	}
	f.Summary = fmt.Sprintf("The other ranks wait %s of the time for rank %d: %s.", percent(wait.share), late.Rank, place)
	why, fix := whyLate(late, others)
	f.Evidence, f.Fix = wait.evidence+" "+why+" "+late.cost(wait.share), fix
	witness := others[0]
	f.Show = witness.show(slices.MaxFunc(wait.categories, func(a, b measure.Category) int {
		return cmp.Compare(witness.Steady.Longest[a], witness.Steady.Longest[b])
	}), late)
	return []Finding{f}
}

func without(group []*Worker, one *Worker) []*Worker {
	return slices.DeleteFunc(slices.Clone(group), func(w *Worker) bool { return w == one })
}

func medianOf(group []*Worker, figure func(*Worker) float64) float64 {
	values := make([]float64, len(group))
	for i, w := range group {
		values[i] = figure(w)
	}
	return median(values)
}

func computing(w *Worker) float64 { return w.share(measure.Compute, measure.PlainMath) }

func whyLate(late *Worker, others []*Worker) (why, fix string) {
	if usual := medianOf(others, computing); computing(late)-usual >= leastWait/2 {
		return fmt.Sprintf("It is slow on the GPU: it computes %s of the time, and they %s.", percent(computing(late)), percent(usual)),
			"If it has more work than the others, balance the batches or layers. If not, its GPU is throttled, shared or faulty: exclude the node with --exclude, and tell the admins."
	}
	why = "It is late on the host"
	if late.Steady.HostRange != "" && late.share(measure.IdleHostWork) >= leastWait {
		why += fmt.Sprintf(", in the range %q", late.Steady.HostRange)
	}
	return why + ".", "Find what that rank alone does between steps: a slower data shard or disk, logging, or too few CPUs. Spread that work, or move it off the loop."
}

// waitsLeast uses that every rank leaves a collective together, so the last to enter spends least time in it.
func waitsLeast(group []*Worker) waiting {
	categories := []measure.Category{measure.Communication, measure.IdleMessage}
	inside := func(w *Worker) float64 { return w.habitualShare(categories...) }
	group = slices.DeleteFunc(slices.Clone(group), func(w *Worker) bool { return w.Steady.Collectives < recurs })
	if len(group) < 2 {
		return waiting{}
	}
	late := slices.MinFunc(group, func(a, b *Worker) int { return cmp.Compare(inside(a), inside(b)) })
	usual := medianOf(without(group, late), inside)
	if inside(late) > 0.8*usual {
		return waiting{}
	}
	return waiting{late, usual - inside(late), categories,
		fmt.Sprintf("They spend %s of their time in communication, and it %s.", percent(usual), percent(inside(late)))}
}

// inLockstep reports whether two workers ran the same loop at the same time.
func inLockstep(a, b *Worker) bool {
	rate := func(w *Worker) float64 { return float64(w.Steady.Kernels) / float64(w.span()) }
	overlap := min(a.Epoch+a.Steady.End, b.Epoch+b.Steady.End) - max(a.Epoch+a.Steady.Start, b.Epoch+b.Steady.Start)
	return 2*overlap > min(a.span(), b.span()) && math.Abs(rate(a)-rate(b)) < 0.08*rate(a)
}

// arrivesLast is for communication that the traces do not show. The others'
// pauses then end just after the straggler's work does.
func arrivesLast(group []*Worker) waiting {
	type arrival struct {
		at     int64
		worker *Worker
	}
	var arrivals []arrival
	for _, w := range group {
		for _, pause := range w.Steady.Pauses {
			arrivals = append(arrivals, arrival{w.Epoch + pause[0], w})
		}
	}
	slices.SortFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })

	waits := map[*Worker][]float64{}
	for _, w := range group {
		var paused int64
		waited, times := map[*Worker]int64{}, map[*Worker]int{}
		for _, pause := range w.Steady.Pauses {
			start, end := w.Epoch+pause[0], w.Epoch+pause[1]
			paused += end - start
			next, _ := slices.BinarySearchFunc(arrivals, end, func(a arrival, at int64) int { return cmp.Compare(a.at, at) })
			if last := arrivals[max(next-1, 0)]; last.worker != w && last.at < end && 100*(last.at-start) >= 85*(end-start) {
				waited[last.worker] += last.at - start
				times[last.worker]++
			}
		}
		for late, length := range waited {
			if times[late] >= recurs && 10*length >= 6*paused && inLockstep(w, late) {
				waits[late] = append(waits[late], w.share(measure.IdleHostWork)*float64(length)/float64(paused))
			}
		}
	}
	var found waiting
	for _, late := range group {
		if 2*len(waits[late]) <= len(group)-1 {
			continue
		}
		if found.straggler != nil {
			return waiting{} // they take turns
		}
		const evidence = "Step after step, their GPUs resume just after its work has ended. The traces show no collective, so this rests on timing alone."
		found = waiting{late, median(waits[late]), []measure.Category{measure.IdleHostWork}, evidence}
	}
	return found
}

// computesLongest finds a slow GPU whose own pauses are too short to be listed.
func computesLongest(group []*Worker) waiting {
	late := slices.MaxFunc(group, func(a, b *Worker) int { return cmp.Compare(computing(a), computing(b)) })
	// A run that merely waits less than its neighbours has kernels as quick as theirs.
	perKernel := func(w *Worker) float64 { return computing(w) * float64(w.span()) / float64(w.Steady.Kernels) }
	others := slices.DeleteFunc(without(group, late), func(w *Worker) bool { return !inLockstep(w, late) || perKernel(late) < 1.1*perKernel(w) })
	if 2*len(others) < len(group) {
		return waiting{}
	}
	idle := func(w *Worker) float64 { return w.habitualShare(measure.IdleHostWork) }
	return waiting{late, min(computing(late)-medianOf(others, computing), medianOf(others, idle)-idle(late)),
		[]measure.Category{measure.IdleHostWork}, "They run the same kernels in step with it, and idle for the difference."}
}
