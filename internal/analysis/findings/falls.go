package findings

import (
	"math"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
)

// Loads are in percent.
const (
	// A fall takes leastFall points from the load, and leaves at most mostLeft of it.
	leastFall = 25
	mostLeft  = 0.7
	// Below idleLoad the GPU does not work at all, as while a job starts or ends.
	idleLoad = 1
	// A load must hold for leastHold to count as a level.
	leastHold = 10 * time.Second
)

// stretch is a time in which the GPU had one mean load.
type stretch struct {
	start, end time.Time
	load       float64
}

func (s stretch) length() time.Duration { return s.end.Sub(s.start) }

// fall is a time of low load, and the work before it.
type fall struct {
	before, low stretch
	// recovered means that the load rose again.
	recovered bool
}

// lost is how much sooner the work of the low stretch would have been done at the earlier pace.
func (f fall) lost() time.Duration {
	return time.Duration(float64(f.low.length()) * (1 - f.low.load/f.before.load))
}

func isFall(from, to float64) bool { return from-to >= leastFall && to <= mostLeft*from }

// stretchesOfProfile is the coarse load that a run's record holds.
func stretchesOfProfile(profile job.Profile) (loads []stretch) {
	for bin, percent := range profile.Percent {
		start := time.Unix(0, profile.Start+int64(bin)*profile.Width)
		if percent != job.NotKnown && profile.Width > 0 {
			loads = append(loads, stretch{start, start.Add(time.Duration(profile.Width)), float64(percent)})
		}
	}
	return loads
}

// stretchesOfSeries is the finer load of a run's usage file.
func stretchesOfSeries(gpu *series.Series) (loads []stretch) {
	if gpu == nil {
		return nil
	}
	for i := range gpu.Points {
		point := &gpu.Points[i]
		value, known := point.Get(job.Utilization)
		if !known {
			value, known = point.Get(job.SMActivity)
		}
		if known {
			loads = append(loads, stretch{point.Start, point.End, value.Mean})
		}
	}
	return loads
}

// findFall fits two levels to the load, and reports whether the lower one is a slowdown.
func findFall(loads []stretch) (fall, bool) {
	loads = withoutIdleEnds(loads)
	sums := newLoadSums(loads)
	from, to := sums.lowestPart()
	if from == 0 {
		return fall{}, false
	}
	found := fall{before: sums.over(0, from), low: sums.over(from, to)}
	after := sums.over(to, len(loads))
	found.recovered = after.length() >= leastHold && after.load-found.low.load >= leastFall/2
	if !found.recovered {
		to = len(loads)
		found.low = sums.over(from, to)
	}
	whole := sums.over(0, len(loads)).length()
	// A short burst at the start, as from tuning or warming up, is not the job's pace.
	wasThePace := found.before.length() >= leastHold && found.before.length() >= min(whole/10, time.Minute)
	isHabit := found.isHabit(loads[:from], loads[from:to], loads[to:])
	return found, isFall(found.before.load, found.low.load) && wasThePace && !isHabit && found.matters(whole)
}

// isHabit reports whether the load goes down and up again and again, as with evaluation in each epoch.
func (f fall) isHabit(before, during, after []stretch) bool {
	// A pause for a checkpoint is not the same thing as slow steps.
	isLow := func(load float64) bool {
		return load < (f.before.load+f.low.load)/2 && (load < idleLoad) == (f.low.load < idleLoad)
	}
	isAsBefore := func(load float64) bool { return load > f.before.load-leastFall/2 }
	otherLow := max(longestTime(before, isLow), longestTime(after, isLow))
	return 2*otherLow >= f.low.length() || longestTime(during, isAsBefore) >= max(leastHold, f.low.length()/10)
}

// matters asks more of a fall that passed, or in which the GPU did nothing: most jobs pause now and then.
func (f fall) matters(whole time.Duration) bool {
	length := f.low.length()
	if f.recovered || f.low.load < idleLoad {
		return isLongPause(length, whole)
	}
	return length >= leastHold && length >= whole/20
}

func isLongPause(length, whole time.Duration) bool { return length >= time.Minute && length >= whole/5 }

// endOfStartUp returns where the load first holds at half of its best level, or -1 for no load.
// Before that, a program may use the GPU for a moment, and then load or compile for minutes.
func endOfStartUp(loads []stretch) int {
	sums := newLoadSums(loads)
	held := make([]float64, len(loads))
	best := 0.0
	for from := range loads {
		to := from + 1
		for to < len(loads) && sums.over(from, to).length() < leastHold {
			to++
		}
		held[from] = sums.over(from, to).load
		best = max(best, held[from])
	}
	for from, s := range loads {
		if min(held[from], s.load) >= max(best/2, idleLoad) {
			return from
		}
	}
	return -1
}

// withoutIdleEnds leaves out the start-up, and the time after the GPU's last work unless that is long.
func withoutIdleEnds(loads []stretch) []stretch {
	first := endOfStartUp(loads)
	if first < 0 {
		return nil
	}
	loads = loads[first:]
	last := len(loads) - 1
	for loads[last].load < idleLoad {
		last--
	}
	end := loads[len(loads)-1].end
	if isLongPause(end.Sub(loads[last].end), end.Sub(loads[0].start)) {
		return loads
	}
	return loads[:last+1]
}

// longestTime is the longest unbroken time in which the load meets a condition.
func longestTime(loads []stretch, holds func(load float64) bool) (longest time.Duration) {
	var held time.Duration
	for _, s := range loads {
		held += s.length()
		if !holds(s.load) {
			held = 0
		}
		longest = max(longest, held)
	}
	return longest
}

// loadSums gives the mean of any part of a load in constant time.
type loadSums struct {
	loads []stretch
	// seconds and work hold, at i, the sums over the first i stretches.
	seconds, work []float64
}

func newLoadSums(loads []stretch) loadSums {
	sums := loadSums{loads: loads, seconds: make([]float64, len(loads)+1), work: make([]float64, len(loads)+1)}
	for i, s := range loads {
		sums.seconds[i+1] = sums.seconds[i] + s.length().Seconds()
		sums.work[i+1] = sums.work[i] + s.length().Seconds()*s.load
	}
	return sums
}

func (s loadSums) over(from, to int) stretch {
	if from >= to {
		return stretch{}
	}
	load := (s.work[to] - s.work[from]) / max(s.seconds[to]-s.seconds[from], math.SmallestNonzeroFloat64)
	return stretch{s.loads[from].start, s.loads[to-1].end, load}
}

// lowestPart returns the part that, set apart as a lower level, explains most of the load's variance. from is 0 if there is none.
func (s loadSums) lowestPart() (from, to int) {
	count := len(s.loads)
	best := 0.0
	for i := 1; i < count; i++ {
		loadBefore := s.work[i] / s.seconds[i]
		for j := i + 1; j <= count; j++ {
			inside := s.seconds[j] - s.seconds[i]
			outside := s.seconds[count] - inside
			work := s.work[j] - s.work[i]
			gap := (s.work[count]-work)/outside - work/inside
			explained := gap * gap * inside * outside
			if gap > 0 && explained > best && loadBefore-work/inside >= leastFall {
				best = explained
				from = i
				to = j
			}
		}
	}
	return from, to
}

// mayFall is a quick test that spares most loads the search.
func mayFall(loads []stretch) bool {
	highest := 0.0
	lowFor := time.Duration(0)
	for _, s := range loads {
		highest = max(highest, s.load)
		if isFall(highest, s.load) {
			lowFor += s.length()
		}
	}
	return lowFor >= leastHold/2
}
