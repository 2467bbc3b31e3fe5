package code

import (
	"maps"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// Period is a stretch of a run.
type Period struct{ From, To time.Time }

// Change is how a rank's time was spent in two periods.
type Change struct {
	// Rank is its RANK variable, where set.
	Rank *int
	PID  int
	// Main is the line of the main thread whose share grew most. A wait for other ranks is never that line.
	Main Growth
	// Helper is the line that grew most among the helpers that Main waits for, or nil. Its shares count threads.
	Helper *Growth
	// AwaitedRanks is by how much the share of waiting for other ranks grew.
	AwaitedRanks float64
}

// Growth is a line as it was in the later period, with its shares of the main thread's time.
type Growth struct {
	Line
	Before, After float64
}

// Gain is by how much the share grew.
func (g Growth) Gain() float64 { return g.After - g.Before }

// Changes compares two periods, for each rank that was seen in both.
func (r *Reading) Changes(before, after Period) (changes []Change) {
	numbers := map[int]*int{}
	for _, lane := range r.Lanes {
		if lane.Role == stacks.RoleRank && lane.Main && numbers[lane.PID] == nil {
			numbers[lane.PID] = lane.Rank
		}
	}
	for _, pid := range slices.Sorted(maps.Keys(numbers)) {
		rank := Rank{r, pid}
		earlier := rank.spendingIn(before)
		later := rank.spendingIn(after)
		if earlier.whole == 0 || later.whole == 0 {
			continue
		}
		change := Change{Rank: numbers[pid], PID: pid, Main: largestGrowth(earlier.main, later.main, earlier.whole, later.whole)}
		change.AwaitedRanks = ratio(later.forRanks, later.whole) - ratio(earlier.forRanks, earlier.whole)
		helper := largestGrowth(earlier.helpers, later.helpers, earlier.whole, later.whole)
		if change.Main.Wait.IsForHelpers() && helper.IsOwn() {
			change.Helper = &helper
		}
		changes = append(changes, change)
	}
	return changes
}

// spending is a rank's time in one period. whole is its main thread's, of which main leaves out forRanks.
type spending struct {
	main, helpers   tally
	whole, forRanks time.Duration
}

func (r Rank) spendingIn(period Period) spending {
	all := r.Between(period.From, period.To)
	s := spending{main: tally{}, helpers: tally{}}
	team := r.teamsOf(all)[r.PID]
	isDistributed := r.IsDistributed()
	for _, spent := range all {
		m := *r.meaningOf(spent.Stack)
		switch {
		case m.innermost == nil:
		case !r.IsMain(spent):
			if m.Own != nil {
				s.helpers.add(&m, spent.State, scale(spent.Time, team.workShare(&r.Lanes[spent.Lane], &m, spent)))
			}
		case r.AwaitsRanks(spent, isDistributed, team.threads):
			s.whole += spent.Time
			s.forRanks += spent.Time
		default:
			s.whole += spent.Time
			m.wait = team.waitOf(&m, spent)
			s.main.add(&m, spent.State, spent.Time)
		}
	}
	return s
}

// largestGrowth is empty if no line grew.
func largestGrowth(earlier, later tally, earlierWhole, laterWhole time.Duration) (largest Growth) {
	before := map[job.Frame]time.Duration{}
	for frame, line := range earlier {
		before[frame] = line.Time
	}
	for _, line := range later.top(keptLines) {
		growth := Growth{line, float64(before[line.Frame]) / float64(earlierWhole), float64(line.Time) / float64(laterWhole)}
		if growth.Gain() > largest.Gain() {
			largest = growth
		}
	}
	return largest
}
