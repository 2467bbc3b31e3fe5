package findings

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
)

// maxMatchedRanks bounds the work of matching.
const maxMatchedRanks = 128

// Match divides the time of the collectives that were found on several ranks. All ranks leave one together, so the
// last to enter spends only the transfer in it, and whatever more the others spend is waiting. No clocks need agree.
type Match struct {
	// Collectives is how many were found on each of the Ranks.
	Collectives int
	Ranks       []MatchedRank
	// TransferNS is the same for each rank.
	TransferNS int64
}

// MatchedRank is one worker's part in them.
type MatchedRank struct {
	Worker *Worker
	// WaitingNS is its own. AwaitedNS is what the others waited, on average, in the Last collectives, which it entered last.
	WaitingNS, AwaitedNS int64
	Last                 int
}

// MatchCollectives takes the workers of one group, and returns nil unless several have the same collectives.
func MatchCollectives(group []*Worker) *Match {
	group = slices.DeleteFunc(slices.Clone(group), func(w *Worker) bool { return w.Steady == nil || len(w.LastCollectives) == 0 })
	if len(group) < 2 {
		return nil
	}
	group = thinOut(group)
	lists := make([][]measure.Collective, len(group))
	longest := 0
	for i, w := range group {
		lists[i] = w.Collectives()
		if len(lists[i]) > len(lists[longest]) {
			longest = i
		}
	}
	// All members have the reference's collectives from first up to last. A member's own list begins at its shift.
	reference := lists[longest]
	var members, shifts []int
	first := 0
	last := len(reference)
	for i, list := range lists {
		shift, found := align(reference, list, group[i].Epoch-group[longest].Epoch)
		if found && min(last, shift+len(list))-max(first, shift) > (last-first)/3 {
			members = append(members, i)
			shifts = append(shifts, shift)
			first = max(first, shift)
			last = min(last, shift+len(list))
		}
	}
	if len(members) < 2 {
		return nil
	}
	m := &Match{}
	for _, i := range members {
		m.Ranks = append(m.Ranks, MatchedRank{Worker: group[i]})
	}
	same := make([]measure.Collective, len(members))
	for at := first; at < last; at++ {
		for member, i := range members {
			same[member] = lists[i][at-shifts[member]]
		}
		m.add(same)
	}
	return m
}

// thinOut keeps an even spread of a large group, from the rank that communicates least to the one that does most.
func thinOut(group []*Worker) []*Worker {
	if len(group) <= maxMatchedRanks {
		return group
	}
	slices.SortStableFunc(group, func(a, b *Worker) int {
		return cmp.Compare(a.share(measure.Communication), b.share(measure.Communication))
	})
	kept := make([]*Worker, maxMatchedRanks)
	for i := range kept {
		kept[i] = group[i*(len(group)-1)/(maxMatchedRanks-1)]
	}
	return kept
}

// add takes one collective, as each rank ran it. Streams can change the order of two, which are then left out.
func (m *Match) add(same []measure.Collective) {
	shortest := 0
	for i, c := range same {
		if c.Kind != same[0].Kind {
			return
		}
		if c.Length < same[shortest].Length {
			shortest = i
		}
	}
	var waited int64
	for i, c := range same {
		m.Ranks[i].WaitingNS += c.Length - same[shortest].Length
		waited += c.Length - same[shortest].Length
	}
	m.Collectives++
	m.TransferNS += same[shortest].Length
	m.Ranks[shortest].Last++
	m.Ranks[shortest].AwaitedNS += waited / int64(len(same)-1)
}

// align finds the place in the reference of a list's first collective: the one at which their ends keep the most even distance.
// Among places that are as good, the clocks decide. The list's clock is ahead of the reference's by offset.
func align(reference, list []measure.Collective, offset int64) (shift int, found bool) {
	leastShared := max((min(len(reference), len(list))+1)/2, 1)
	best := math.Inf(1)
	for try := leastShared - len(list); try <= len(reference)-leastShared; try++ {
		from := max(try, 0)
		to := min(try+len(list), len(reference))
		// Where all else is equal, the place with more in common wins.
		score := misfit(reference[from:to], list[from-try:to-try], offset) * (1 + 0.01*float64(len(list)-(to-from))/float64(len(list)))
		if score < best {
			best = score
			shift = try
		}
	}
	return shift, len(list) > 0 && !math.IsInf(best, 1)
}

// misfit is infinite for lists of one length that are not of the same collectives.
func misfit(a, b []measure.Collective, offset int64) float64 {
	if len(a) == 0 {
		return math.Inf(1)
	}
	distance := func(i int) float64 { return float64(b[i].Start + b[i].Length + offset - a[i].Start - a[i].Length) }
	var unevenness float64
	mismatches := 0
	for i := range a {
		if a[i].Kind != b[i].Kind {
			mismatches++
		}
		if mismatches > len(a)/5 {
			return math.Inf(1)
		}
		unevenness += math.Abs(distance(i) - distance(len(a)/2))
	}
	unevenness /= float64(len(a))
	// Ranks that drift apart by a good part of the whole time are not waiting for each other.
	if span := a[len(a)-1].Start + a[len(a)-1].Length - a[0].Start; unevenness > float64(span)/10 {
		return math.Inf(1)
	}
	// Clocks that disagree count against a place, but only up to a factor of two, as they may be wrong by any amount.
	const grain, usualSkew = 1e3, 1e6
	skew := math.Abs(distance(len(a) / 2))
	return (unevenness + grain) * (1 + skew/(skew+usualSkew))
}

// entersLast finds the rank that the others wait for most, collective by collective.
func entersLast(group []*Worker) waiting {
	m := group[0].peers.match()
	if m == nil || m.Collectives < int(m.Ranks[0].Worker.leastRepeats()) {
		return waiting{}
	}
	late := slices.MaxFunc(m.Ranks, func(a, b MatchedRank) int { return cmp.Compare(a.AwaitedNS, b.AwaitedNS) })
	var awaited, waited int64
	for _, rank := range m.Ranks {
		awaited += rank.AwaitedNS
		waited += rank.WaitingNS
	}
	usualWait := float64(waited-late.WaitingNS) / float64(len(m.Ranks)-1)
	// Ranks that are last in turns have no straggler among them.
	if 2*late.AwaitedNS < awaited || float64(late.WaitingNS) > usualWait/2 {
		return waiting{}
	}
	// Only the waiting that no computing hides is lost.
	exposed := medianOf(without(group, late.Worker), func(w *Worker) float64 { return w.habitualShare(measure.Communication) })
	share := exposed * (usualWait - float64(late.WaitingNS)) / (usualWait + float64(m.TransferNS))
	return waiting{late.Worker, share, []measure.Category{measure.Communication}, m.sentence(late.Worker)}
}

// sentence describes the match, and how often one worker was last. m and late may be nil.
func (m *Match) sentence(late *Worker) string {
	if m == nil || m.Collectives == 0 {
		return ""
	}
	waiting := m.WaitingNS()
	sentence := fmt.Sprintf("Matched across %d ranks, %s of the time in collectives is waiting, and the rest is transfer.",
		len(m.Ranks), percent(float64(waiting)/float64(max(waiting+m.TransferNS, 1))))
	if at := slices.IndexFunc(m.Ranks, func(r MatchedRank) bool { return r.Worker == late }); at >= 0 {
		sentence += fmt.Sprintf(" Rank %d entered %d of %d last.", late.Rank, m.Ranks[at].Last, m.Collectives)
	}
	return sentence
}

// WaitingNS is the mean over the ranks.
func (m *Match) WaitingNS() (sum int64) {
	for _, rank := range m.Ranks {
		sum += rank.WaitingNS
	}
	return sum / int64(len(m.Ranks))
}

// peers is what a group's workers know of each other. Each figure is worked out once, and only if a rule asks for it.
type peers struct {
	match func() *Match
	// meanExposed is the mean of their exposedShare.
	meanExposed func() float64
}

func introduce(group []*Worker) {
	shared := &peers{
		match: sync.OnceValue(func() *Match { return MatchCollectives(group) }),
		meanExposed: sync.OnceValue(func() (mean float64) {
			for _, w := range group {
				mean += w.exposedShare() / float64(len(group))
			}
			return mean
		}),
	}
	for _, w := range group {
		w.peers = shared
	}
}

// mostlyWait reports whether the ranks spend longer in waiting than in transfer.
func (p *peers) mostlyWait() bool {
	m := p.match()
	return m != nil && m.WaitingNS() > m.TransferNS
}

// exposedShare is its time in communication that nothing hides, and no straggler explains.
func (w *Worker) exposedShare() float64 {
	categories := []measure.Category{measure.Communication, measure.IdleMessage}
	return float64(max(w.habitual(categories...)-w.blamed.Sum(categories...), 0)) / float64(w.span())
}
