package analysis

import (
	"cmp"
	"slices"
)

// union measures the time that intervals cover, counting overlaps once.
type union struct{ intervals [][2]int64 }

func (u *union) add(start, end int64) {
	// Rows come nearly in order, so most overlaps are with the last interval.
	if n := len(u.intervals); n > 0 && u.intervals[n-1][0] <= start && start <= u.intervals[n-1][1] {
		u.intervals[n-1][1] = max(u.intervals[n-1][1], end)
		return
	}
	u.intervals = append(u.intervals, [2]int64{start, end})
}

// measure returns the covered time, and the time from the first start to the last end.
func (u *union) measure() (covered, span int64) {
	if len(u.intervals) == 0 {
		return 0, 0
	}
	slices.SortFunc(u.intervals, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	reached := u.intervals[0][0]
	for _, interval := range u.intervals {
		if interval[1] > reached {
			covered += interval[1] - max(interval[0], reached)
			reached = interval[1]
		}
	}
	return covered, reached - u.intervals[0][0]
}
