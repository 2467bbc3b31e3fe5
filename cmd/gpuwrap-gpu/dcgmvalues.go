package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// DCGM gives a value from blankFrom up where it has none. The first few say why.
const (
	blankFrom        = 1 << 47
	blankUnsupported = blankFrom + 2
	blankForbidden   = blankFrom + 3
)

const (
	// longestInterval is the longest that a watch is taken to have, until it has shown a longer one.
	longestInterval = time.Minute
	// lateness is how far an update may be behind its time.
	lateness = 5 * time.Second

	notMeasured    = "DCGM does not measure it on this model"
	notMeasuredYet = "the run ended before DCGM had measured a whole interval of it"
)

// track follows one field of one unit in DCGM's cache, which keeps the last value even after all watches have ended.
type track struct {
	status int
	// fraction is the mean from previous to updated. previous is zero until an update has been seen.
	fraction          float64
	previous, updated time.Time
	// leftover is the time of the value that the cache held when this process began to watch.
	leftover time.Time
	// hasCounted means that a value has been taken for the run's. blankSince is when the first blank was seen.
	hasCounted bool
	blankSince time.Time
	// othersInterval is the shortest of the other watchers', or 0 if there is none. It counts only if the engine has told it.
	othersInterval time.Duration
	isTold         bool
}

// noteWatchers takes the intervals of all the field's watchers. own is this process's, or 0.
func (t *track) noteWatchers(intervals []time.Duration, isTold bool, own time.Duration) {
	if at := slices.Index(intervals, own); at >= 0 {
		intervals = slices.Delete(intervals, at, at+1)
	}
	t.isTold = isTold
	t.othersInterval = 0
	if len(intervals) > 0 {
		t.othersInterval = max(slices.Min(intervals), time.Microsecond)
	}
}

// othersWatch gives the interval at which somebody else watches the field, or 0.
// Where the engine does not tell, it guesses from the updates, which says nothing of a field that isOwn.
func (t *track) othersWatch(isOwn bool, now time.Time) time.Duration {
	switch {
	case t.isTold:
		return t.othersInterval
	case isOwn || !t.isFresh(0, now):
		return 0
	}
	return max(usualInterval, t.interval().Round(10*time.Second))
}

func (t *track) note(value dcgm.FieldValue_v1) {
	t.status = value.Status
	if t.status != dcgm.DCGM_ST_OK {
		return
	}
	t.fraction = value.Float64()
	if at := time.UnixMicro(value.TS); !at.Equal(t.updated) {
		t.previous = t.updated
		t.updated = at
	}
}

// interval is the time between the last two updates, or 0.
func (t *track) interval() time.Duration {
	if t.previous.IsZero() {
		return 0
	}
	return t.updated.Sub(t.previous)
}

// isFresh reports whether the field is being updated. known is its interval, where that is known.
func (t *track) isFresh(known time.Duration, now time.Time) bool {
	return t.status == dcgm.DCGM_ST_OK && now.Sub(t.updated) < max(longestInterval, t.interval(), known)+lateness
}

// report puts the value in r as a percentage, or why there is none. isOfRun means that it
// covers no time before the run, and interval is how soon the next value is due.
func (t *track) report(r reading, metric job.Metric, isOfRun bool, interval time.Duration, now time.Time) {
	switch {
	case t.status == dcgm.DCGM_ST_NO_DATA || t.status == dcgm.DCGM_ST_OK && !isOfRun:
		r.awaited[metric] = notMeasuredYet
	case t.status == dcgm.DCGM_ST_NOT_WATCHED:
		r.unknown[metric] = "DCGM does not watch it"
	case t.status == dcgm.DCGM_ST_NOT_SUPPORTED:
		r.unknown[metric] = notMeasured
	case t.status != dcgm.DCGM_ST_OK:
		r.unknown[metric] = fmt.Sprint("DCGM gave error ", t.status, " for it")
	case !t.isFresh(interval, now):
		r.unknown[metric] = "DCGM stopped updating it"
	case t.fraction >= 0 && t.fraction < blankFrom:
		t.hasCounted = true
		r.values[metric] = 100 * t.fraction
	default:
		t.reportBlank(r, metric, interval, now)
	}
}

// reportBlank allows for a watch's first two values, which are blank until DCGM has samples a whole interval apart.
func (t *track) reportBlank(r reading, metric job.Metric, interval time.Duration, now time.Time) {
	if t.blankSince.IsZero() {
		t.blankSince = now
	}
	switch {
	case t.fraction == blankUnsupported:
		r.unknown[metric] = notMeasured
	case t.fraction == blankForbidden:
		r.unknown[metric] = "the hostengine has no permission to measure it"
	case !t.hasCounted && now.Sub(t.blankSince) < 2*interval+lateness:
		r.awaited[metric] = "DCGM had given no value yet when the run ended"
	default:
		r.unknown[metric] = "DCGM gave blanks, as it does while its profiling is paused"
	}
}
