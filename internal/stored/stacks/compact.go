package stacks

import (
	"cmp"
	"slices"
	"time"
)

// limits are what a Journal may hold. Compacting leaves it well within them, so that it is seldom needed.
type limits struct {
	lanes, stacks, calls, frames, nameBytes, unfolded int
	// Spans are merged to keep their entries few, but only down to about fewestSpans. After that, they are thinned.
	spans, fewestSpans, entries int
	samples, tailBytes          int
}

// usualLimits keep a file under 4 MB.
var usualLimits = limits{
	lanes: 1024, stacks: 4096, calls: 40_000, frames: 16_000, nameBytes: 400_000, unfolded: 160_000,
	spans: 1024, fewestSpans: 256, entries: 100_000,
	samples: 50_000, tailBytes: 1 << 20,
}

// areFilledBy reports whether the tables take more than that share of any of their limits.
func (l limits) areFilledBy(t *tables, share float64) bool {
	exceeds := func(count, limit int) bool { return float64(count) > share*float64(limit) }
	return exceeds(len(t.stacks), l.stacks) || exceeds(len(t.calls), l.calls) || exceeds(len(t.frames), l.frames) ||
		exceeds(t.nameBytes, l.nameBytes) || exceeds(t.unfolded, l.unfolded)
}

func countEntries(spans []span) (count int) {
	for _, one := range spans {
		count += len(one.entries)
	}
	return count
}

func (j *Journal) isOverLimits() bool {
	l := j.limits
	return len(j.tail) > l.tailBytes || len(j.lanes) > l.lanes || len(j.spans) > l.spans || len(j.samples) > l.samples ||
		l.areFilledBy(j.tables, 1) || countEntries(j.spans) > l.entries
}

// compact gives up detail, and keeps all the time.
func (j *Journal) compact() {
	if len(j.lanes) > j.limits.lanes {
		j.shareLanes(j.limits.lanes / 2)
	}
	j.samples = thinSamples(j.samples, j.limits.samples*3/4)
	if j.limits.areFilledBy(j.tables, 0.75) {
		j.foldTables()
	}
	entries := j.limits.entries * 3 / 4
	count := j.limits.spans / 2
	j.spans = merge(j.spans, count)
	for countEntries(j.spans) > entries && count > 1 {
		// Thinning leaves an entry for each lane and state, so a run of very many lanes may need fewer spans still.
		if count <= j.limits.fewestSpans {
			thinSpans(j.spans, entries/len(j.spans))
		}
		if countEntries(j.spans) > entries {
			count = count * 3 / 4
			j.spans = merge(j.spans, count)
		}
	}
}

// move changes where each entry and sample is, and joins the entries that meet.
func (j *Journal) move(to func(where) where) {
	for i := range j.spans {
		j.spans[i].move(to)
	}
	for i := range j.samples {
		j.samples[i].where = to(j.samples[i].where)
	}
}

func (s *span) move(to func(where) where) {
	for i := range s.entries {
		s.entries[i].where = to(s.entries[i].where)
	}
	s.entries = joinEqual(s.entries)
}

func entriesOf(times map[where]time.Duration) []entry {
	entries := make([]entry, 0, len(times))
	for place, spent := range times {
		entries = append(entries, entry{place, spent})
	}
	return joinEqual(entries)
}

// joinEqual sorts the entries by lane, state and stack, and adds up those at the same place.
func joinEqual(entries []entry) []entry {
	order := func(e entry) uint64 { return uint64(e.lane)<<40 | uint64(e.state)<<32 | uint64(e.stack) }
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(order(a), order(b)) })
	joined := entries[:0]
	for _, e := range entries {
		if last := len(joined) - 1; last >= 0 && joined[last].where == e.where {
			joined[last].time += e.time
		} else {
			joined = append(joined, e)
		}
	}
	if len(joined) < cap(joined)*3/4 {
		return slices.Clone(joined)
	}
	return joined
}

// merge joins neighbours into about that many spans, none longer than twice its fair part of the run.
func merge(spans []span, count int) []span {
	if len(spans) <= count {
		return spans
	}
	var total int64
	for _, one := range spans {
		total += one.end - one.start
	}
	longest := 2 * total / int64(count)
	var merged []span
	for len(spans) > 0 {
		joined := spans[0]
		length := joined.end - joined.start
		taken := 1
		for ; taken < len(spans) && length+spans[taken].end-spans[taken].start <= longest; taken++ {
			next := spans[taken]
			length += next.end - next.start
			joined.end = max(joined.end, next.end)
			joined.entries = append(joined.entries, next.entries...)
		}
		if taken > 1 {
			joined.entries = joinEqual(joined.entries)
		}
		merged = append(merged, joined)
		spans = spans[taken:]
	}
	return merged
}

// sharedLane takes the time of a lane for which there is no room.
func sharedLane(lane Lane) Lane { return Lane{Role: lane.Role, Program: "(others)", Main: lane.Main} }

// shareLanes keeps that many lanes, those with the most time, and moves the others to shared lanes.
func (j *Journal) shareLanes(count int) {
	times := make([]time.Duration, len(j.lanes))
	for _, one := range j.spans {
		for _, e := range one.entries {
			times[e.lane] += e.time
		}
	}
	tooLittle := slices.Sorted(slices.Values(times))[len(times)-count-1]
	old := j.lanes
	j.lanes = nil
	clear(j.lanePositions)
	positions := make([]uint16, len(old))
	for i, lane := range old {
		if times[i] <= tooLittle {
			lane = sharedLane(lane)
		}
		positions[i] = j.lanePosition(lane)
	}
	j.move(func(w where) where { return where{w.stack, positions[w.lane], w.state} })
}
