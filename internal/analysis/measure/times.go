package measure

import (
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
)

// possibleTimes are those that a trace's records can truly have.
type possibleTimes struct {
	from, to int64
	// workFrom and workTo are for GPU work, which cannot lie far from the calls that launched it.
	workFrom, workTo int64
	// lastStart is that of the last GPU work. It may run on for any time, as nothing after it says otherwise.
	lastStart int64
	// zeroIsUnset means that GPU work at time 0 lacks its time, which is how CUPTI leaves it.
	zeroIsUnset bool
}

var anyTime = possibleTimes{from: math.MinInt64, to: math.MaxInt64, workFrom: math.MinInt64, workTo: math.MaxInt64}

func (p possibleTimes) includes(kind trace.Kind, start, end int64) bool {
	isTooLate := start > p.workTo || end > p.workTo && start != p.lastStart
	if kind.OnGPU() && (start < p.workFrom || isTooLate || p.zeroIsUnset && start == 0) {
		return false
	}
	return start >= p.from && end <= p.to
}

// extent is the bounds of some records.
type extent struct {
	count, first, last int64
	// correlation is the lowest or the highest id, as its user needs.
	correlation int64
}

func (e *extent) add(start, end int64) {
	if e.count == 0 {
		e.first = start
		e.last = end
	}
	e.first = min(e.first, start)
	e.last = max(e.last, end)
	e.count++
}

func (e *extent) absorb(other extent) {
	if other.count > 0 {
		count := e.count + other.count
		e.add(other.first, other.last)
		e.count = count
	}
}

// timeSurvey looks over a trace's times, to find any that lie far from the rest.
type timeSurvey struct {
	all, calls extent
	// atZero is the GPU work that starts at time 0, and work all the rest.
	atZero, work extent
	lastStart    int64
	// sample has every stride-th start, but none that is 0.
	sample []int64
	stride int64
}

func (s *timeSurvey) add(event *trace.Event, start, end int64) {
	const sampleSize = 256
	switch {
	case event.Kind == trace.Call:
		s.calls.add(start, end)
	case !event.Kind.OnGPU():
	case start == 0:
		s.atZero.add(start, end)
		s.atZero.correlation = max(s.atZero.correlation, event.Correlation)
	default:
		if s.work.count == 0 || start < s.work.first {
			s.work.correlation = event.Correlation
		}
		s.work.add(start, end)
		s.lastStart = max(s.lastStart, start)
	}
	s.stride = max(s.stride, 1)
	if s.all.count&(s.stride-1) == 0 && start != 0 {
		s.sample = append(s.sample, start)
	}
	s.all.add(start, end)
	if len(s.sample) == sampleSize {
		for i := range sampleSize / 2 {
			s.sample[i] = s.sample[2*i]
		}
		s.sample = s.sample[:sampleSize/2]
		s.stride *= 2
	}
}

// absorb adds another goroutine's survey. Only one of them sees GPU work.
func (s *timeSurvey) absorb(other *timeSurvey) {
	s.all.absorb(other.all)
	s.calls.absorb(other.calls)
	if other.work.count+other.atZero.count > 0 {
		s.work = other.work
		s.lastStart = other.lastStart
		s.atZero = other.atZero
	}
	s.sample = append(s.sample, other.sample...)
}

// possible leaves a day on either side of the middle half of the records, or more for a very long trace.
func (s *timeSurvey) possible() (possible possibleTimes, excludesSome bool) {
	if len(s.sample) == 0 {
		return anyTime, false
	}
	slices.Sort(s.sample)
	early := s.sample[len(s.sample)/4]
	late := s.sample[3*(len(s.sample)-1)/4]
	margin := max(int64(24*time.Hour), 100*min(late-early, maxTime/100))
	possible = possibleTimes{from: early - margin, to: late + margin, lastStart: s.lastStart, zeroIsUnset: s.zeroIsUnset()}
	possible.workFrom, possible.workTo = s.possibleForWork()
	hasStrayWork := s.work.count > 0 && (s.work.first < possible.workFrom || s.work.last > possible.workTo)
	return possible, possible.zeroIsUnset || hasStrayWork || s.all.first < possible.from || s.all.last > possible.to
}

// possibleForWork leaves ten times the span of the CUDA calls on either side of them, and at least half a minute.
// That holds only where the calls are in the trace, and all but a stray record lie among them. The sample must be sorted.
func (s *timeSurvey) possibleForWork() (from, to int64) {
	const many = 100
	if min(s.work.count, s.calls.count) < many || len(s.sample) < many {
		return math.MinInt64, math.MaxInt64
	}
	margin := max(int64(30*time.Second), 10*min(s.calls.last-s.calls.first, maxTime/10))
	if s.sample[1] < s.calls.first-margin/10 || s.sample[len(s.sample)-2] > s.calls.last+margin/10 {
		return math.MinInt64, math.MaxInt64
	}
	return s.calls.first - margin, s.calls.last + margin
}

// zeroIsUnset is false for a trace whose clock simply begins with its first kernel.
func (s *timeSurvey) zeroIsUnset() bool {
	if s.atZero.count == 0 || s.work.count == 0 {
		return false
	}
	const ms = int64(time.Millisecond)
	isFarAhead := s.work.first-s.atZero.last > max(1000*ms, s.work.last-s.work.first)
	wasLaunchedLater := s.work.correlation > 0 && s.atZero.correlation > s.work.correlation && s.work.first > ms
	outlastsTheWait := s.atZero.last > s.work.first/2 && s.work.first > 1000*ms && s.work.first > s.work.last-s.work.first
	return s.atZero.last == 0 || isFarAhead || wasLaunchedLater || outlastsTheWait && s.work.count > 100*s.atZero.count
}
