package stacks

import (
	"math/rand/v2"
	"slices"
	"time"
)

// Thinning samples again what has been sampled. The stacks that stay are whole, so no time moves to a line that never had it.

// thinSamples leaves at most that many samples. One that stands for less than some time is kept by chance,
// in proportion to its own, and then stands for that time. So no stack gains or loses on average.
func thinSamples(samples []sample, count int) []sample {
	chance := rand.New(rand.NewPCG(uint64(len(samples)), 0))
	for least := 10 * time.Millisecond; len(samples) > count; least = (least * 5 / 4).Round(time.Millisecond) {
		kept := samples[:0]
		for _, s := range samples {
			if chance.Int64N(int64(least)) < int64(s.time) {
				s.time = max(s.time, least)
				kept = append(kept, s)
			}
		}
		samples = kept
	}
	return samples
}

// thinSpans leaves about that many entries in each span. Time stays in its lane and its state.
func thinSpans(spans []span, count int) {
	for i := range spans {
		one := &spans[i]
		if len(one.entries) <= count {
			continue
		}
		chance := rand.New(rand.NewPCG(uint64(one.end), uint64(len(one.entries))))
		// With a little less than its due, a span is not thinned again at every turn.
		least := leastKept(one.entries, max(count*7/8, 1))
		var kept []entry
		for rest := one.entries; len(rest) > 0; {
			length := 1
			for length < len(rest) && rest[length].lane == rest[0].lane && rest[length].state == rest[0].state {
				length++
			}
			kept = appendThinned(kept, rest[:length], least, chance)
			rest = rest[length:]
		}
		one.entries = joinEqual(kept)
	}
}

// leastKept is the time for which the entries that have it, and the others' time in parts of that length, come to that count.
func leastKept(entries []entry, count int) time.Duration {
	times := make([]time.Duration, len(entries))
	var light time.Duration
	for i, e := range entries {
		times[i] = e.time
		light += e.time
	}
	slices.Sort(times)
	for _, longest := range slices.Backward(times) {
		if count == 1 || longest <= light/time.Duration(count) {
			break
		}
		light -= longest
		count--
	}
	return max(light/time.Duration(count), time.Millisecond)
}

// appendThinned keeps the entries that have the least time or more. It lays the others end to end, and looks
// at them at even steps from a random start. Each that is hit gets a step's time.
func appendThinned(kept, entries []entry, least time.Duration, chance *rand.Rand) []entry {
	var light time.Duration
	for _, e := range entries {
		if e.time >= least {
			kept = append(kept, e)
		} else {
			light += e.time
		}
	}
	if light <= 0 {
		return kept
	}
	steps := max((light+least/2)/least, 1)
	step := max((light / steps).Truncate(time.Millisecond), time.Millisecond)
	next := time.Duration(chance.Int64N(int64(min(step, light))))
	unshared := light
	for _, e := range entries {
		if e.time >= least {
			continue
		}
		for next -= e.time; next < 0 && steps > 0; next += step {
			kept = append(kept, entry{e.where, step})
			unshared -= step
			steps--
		}
	}
	kept[len(kept)-1].time += unshared
	return kept
}
