package stacks

import (
	"maps"
	"slices"
)

// Folding cuts a rare stack's inner frames off, until it meets enough other time to be worth its room.

// keptCalls picks at most about that many calls to take all the weight.
// Each has weight of its own, or the weight of many light ones inside it.
func (t *tables) keptCalls(weights map[int32]float64, count int) map[int32]bool {
	sorted := slices.Sorted(maps.Values(weights))
	least := 0.0
	if len(sorted) > count {
		least = sorted[len(sorted)-count-1]
	}
	for ; ; least = max(least*1.5, 1e-9) {
		kept := t.callsHeavierThan(least, weights)
		if len(kept) <= count {
			return kept
		}
	}
}

func (t *tables) callsHeavierThan(least float64, weights map[int32]float64) map[int32]bool {
	var byDepth []map[int32]float64
	for position, weight := range weights {
		for int(t.depths[position]) >= len(byDepth) {
			byDepth = append(byDepth, map[int32]float64{})
		}
		byDepth[t.depths[position]][position] = weight
	}
	kept := map[int32]bool{}
	for depth := len(byDepth) - 1; depth > 0; depth-- {
		for position, weight := range byDepth[depth] {
			if weight > least {
				kept[position] = true
			} else {
				byDepth[depth-1][t.calls[position].caller] += weight
			}
		}
		byDepth[depth] = nil
	}
	return kept
}

// foldedCall returns the call that takes another's time.
func (t *tables) foldedCall(position int32, kept map[int32]bool) int32 {
	for position != noCall && !kept[position] {
		position = t.calls[position].caller
	}
	return position
}

// foldTables makes the tables afresh, with only the stacks that matter most.
func (j *Journal) foldTables() {
	old := j.tables
	weights := j.stackWeights()
	positions := make([]int32, len(old.stacks))
	for count := j.limits.stacks / 2; ; count = count * 3 / 4 {
		kept := old.keptCalls(weights, count)
		j.tables = newTables()
		copied := make([]int32, len(old.calls))
		for i, innermost := range old.stacks {
			folded := old.foldedCall(innermost, kept)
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
func (j *Journal) stackWeights() map[int32]float64 {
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
	weights := map[int32]float64{}
	for i, weight := range byStack {
		weights[j.tables.stacks[i]] = weight
	}
	return weights
}
