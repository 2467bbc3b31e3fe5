package stacks

import (
	"maps"
	"slices"
)

// Folding cuts a rare stack's inner frames off, until it meets enough other time to be worth its room.

// branch is a call in one of several groups, each of which is folded by itself.
type branch struct {
	call, group int32
}

// keptBranches picks at most about that many branches to take all the weight.
// Each has weight of its own, or the weight of many light ones inside it.
func (t *tables) keptBranches(weights map[branch]float64, count int) map[branch]bool {
	sorted := slices.Sorted(maps.Values(weights))
	least := 0.0
	if len(sorted) > count {
		least = sorted[len(sorted)-count-1]
	}
	for ; ; least = max(least*1.5, 1e-9) {
		kept := t.branchesHeavierThan(least, weights)
		if len(kept) <= count {
			return kept
		}
	}
}

func (t *tables) branchesHeavierThan(least float64, weights map[branch]float64) map[branch]bool {
	var byDepth []map[branch]float64
	for b, weight := range weights {
		for int(t.depths[b.call]) >= len(byDepth) {
			byDepth = append(byDepth, map[branch]float64{})
		}
		byDepth[t.depths[b.call]][b] = weight
	}
	kept := map[branch]bool{}
	for depth := len(byDepth) - 1; depth > 0; depth-- {
		for b, weight := range byDepth[depth] {
			if weight > least {
				kept[b] = true
			} else {
				byDepth[depth-1][branch{t.calls[b.call].caller, b.group}] += weight
			}
		}
		byDepth[depth] = nil
	}
	return kept
}

// foldedCall returns the call that takes a branch's time.
func (t *tables) foldedCall(b branch, kept map[branch]bool) int32 {
	for b.call != noCall && !kept[b] {
		b.call = t.calls[b.call].caller
	}
	return b.call
}

// foldTables makes the tables afresh, with only the stacks that matter most.
func (j *Journal) foldTables() {
	old := j.tables
	weights := j.stackWeights()
	positions := make([]int32, len(old.stacks))
	for count := j.limits.stacks / 2; ; count = count * 3 / 4 {
		kept := old.keptBranches(weights, count)
		j.tables = newTables()
		copied := make([]int32, len(old.calls))
		for i, innermost := range old.stacks {
			folded := old.foldedCall(branch{call: innermost}, kept)
			positions[i] = j.tables.addStack(j.tables.copyCall(old, folded, copied))
		}
		if count == 0 || !j.limits.areFilledBy(j.tables, 0.6) {
			break
		}
	}
	j.tablesMade++
	j.move(func(w where) where { return where{positions[w.stack], w.lane, w.state} })
}

// stackWeights counts each span alike, whatever its length, so that what has only just begun
// can hold its own against two weeks of the past. The samples together count as much as the spans.
func (j *Journal) stackWeights() map[branch]float64 {
	byStack := make([]float64, len(j.tables.stacks))
	var total float64
	for _, one := range j.spans {
		length := float64(max(one.end-one.start, 1))
		for _, e := range one.entries {
			weight := float64(e.time) / length
			byStack[e.stack] += weight
			total += weight
		}
	}
	for _, s := range j.samples {
		byStack[s.stack] += total / float64(len(j.samples))
	}
	weights := map[branch]float64{}
	for i, weight := range byStack {
		weights[branch{call: j.tables.stacks[i]}] = weight
	}
	return weights
}

// foldSpans leaves about that many entries in each span. Time stays in its lane and its state.
func (j *Journal) foldSpans(count int) {
	t := j.tables
	branchOf := func(w where) branch { return branch{t.stacks[w.stack], int32(w.lane)<<8 | int32(w.state)} }
	for i := range j.spans {
		one := &j.spans[i]
		if len(one.entries) <= count {
			continue
		}
		weights := make(map[branch]float64, len(one.entries))
		for _, e := range one.entries {
			weights[branchOf(e.where)] = float64(e.time)
		}
		// With a little less than its due, a span is not folded again at every turn.
		kept := t.keptBranches(weights, count*7/8)
		one.move(func(w where) where { return where{t.addStack(t.foldedCall(branchOf(w), kept)), w.lane, w.state} })
	}
}
