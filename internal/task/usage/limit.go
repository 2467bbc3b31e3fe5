package usage

import (
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
)

const (
	// fillRate is about the fastest that a process can touch new memory, per second.
	fillRate = 2 * units.GiB
	// Glances come no faster than restingInterval while memory is level, and fillingInterval while it fills.
	restingInterval = 100 * time.Millisecond
	fillingInterval = 5 * time.Millisecond
	// saveTime is ample for storing the record before memory runs out.
	saveTime = 200 * time.Millisecond
	// stillGrowing is how long after its last rise memory counts as growing.
	stillGrowing = 30 * time.Second
	// calmTime is how long memory must be out of danger before the record says so.
	calmTime = 2 * time.Second
	// A run may save promptly freeSaves times, and once more in each heartbeat. The archive is shared with many.
	freeSaves = 12
	// followInterval is how often the limits themselves are read.
	followInterval = 500 * time.Millisecond
)

// limitWatch follows how near the task's cgroups are to their limits, by the memory that cannot be reclaimed.
// The kernel may kill the wrapper there with no warning, so what the record is to say must be saved before.
type limitWatch struct {
	limits []cgroup.MemoryLimit
	// tightest is the least of them, or 0.
	tightest int64
	// followedAt is when they were last read.
	followedAt time.Time

	// The latest reading is of the limit with the least room. readAt is zero until there is one.
	readAt    time.Time
	limit     cgroup.MemoryLimit
	held      cgroup.Holdings
	perSecond float64
	isResized bool
	// highest is the height of the last rise, which was at roseAt.
	highest int64
	roseAt  time.Time
	// pressedAt is when memory was last about to run out.
	pressedAt time.Time

	// savedRoom is the room in the saved record, if savedAtLimit.
	savedAtLimit bool
	savedRoom    int64
	saves        int
	began        time.Time

	toldFilling, toldNearlyFull bool
}

func newLimitWatch(limits []cgroup.MemoryLimit) limitWatch {
	return limitWatch{limits: limits, tightest: cgroup.Tightest(limits).Bytes}
}

// followLimits keeps the limits that it has if none can be read.
func (m *Meter) followLimits(now time.Time) {
	w := &m.limit
	w.followedAt = now
	if m.setup.CurrentLimits == nil {
		return
	}
	limits := m.setup.CurrentLimits()
	if len(limits) == 0 || slices.Equal(limits, w.limits) {
		return
	}
	w.limits = limits
	// The room that went with the old limit is no measure of how fast memory fills.
	w.isResized = true
	if tightest := cgroup.Tightest(limits); tightest.Bytes != w.tightest {
		w.tightest = tightest.Bytes
		w.toldNearlyFull = false
		m.setup.Observer.MemoryLimitChanged(tightest)
	}
}

// atMost cuts a figure down to the limit. Its parts are read one after the other, so their sum can overshoot.
func (w *limitWatch) atMost(bytes int64) int64 {
	if w.tightest > 0 {
		return min(bytes, w.tightest)
	}
	return bytes
}

// sharedNow is the shared memory under the tightest limit. Slurm gives a job and its step the same one.
func (w *limitWatch) sharedNow() (bytes int64) {
	for _, limit := range w.limits {
		if limit.Bytes == w.tightest {
			held, _ := limit.Group.Holdings()
			bytes = max(bytes, held.Shared)
		}
	}
	return bytes
}

func (w *limitWatch) room() int64 { return w.limit.Bytes - w.held.Total() }

func (w *limitWatch) read(now time.Time) {
	roomBefore := w.room()
	isRead := false
	for _, limit := range w.limits {
		held, known := limit.Group.Holdings()
		if known && (!isRead || limit.Bytes-held.Total() < w.room()) {
			w.limit = limit
			w.held = held
			isRead = true
		}
	}
	if !isRead {
		return
	}
	if w.readAt.IsZero() {
		w.began = now
	} else if now.After(w.readAt) && !w.isResized {
		w.perSecond = float64(roomBefore-w.room()) / now.Sub(w.readAt).Seconds()
	}
	w.readAt = now
	w.isResized = false
	switch total := w.held.Total(); {
	case total > w.highest+w.limit.Bytes/1000:
		w.highest = total
		w.roseAt = now
	case total < w.highest-w.limit.Bytes/20:
		w.highest = total
	}
	if w.isPressed(now) {
		w.pressedAt = now
	}
}

// isPressed reports whether memory is about to run out. A job that rests a little below its limit is in no danger.
func (w *limitWatch) isPressed(now time.Time) bool {
	isGrowing := now.Sub(w.roseAt) < stillGrowing
	isRushing := w.room() < w.limit.Bytes/4 && float64(w.room()) < w.perSecond*saveTime.Seconds()
	return isRushing || w.isNearlyFull() && isGrowing || w.room() < w.limit.Bytes/100
}

func (w *limitWatch) isNearlyFull() bool { return w.room() < w.limit.Bytes/20 }

func (w *limitWatch) isAtLimit(now time.Time) bool {
	return !w.pressedAt.IsZero() && now.Sub(w.pressedAt) < calmTime
}

// needsSave reports whether the saved record is wrong about the danger, or the room has since shrunk to a quarter.
func (w *limitWatch) needsSave(now time.Time) bool {
	isAtLimit := w.isAtLimit(now)
	isStale := isAtLimit != w.savedAtLimit || isAtLimit && w.savedRoom > 0 && w.room() < w.savedRoom/4
	return isStale && w.saves < freeSaves+int(now.Sub(w.began)/job.DefaultHeartbeat)
}

// interval is how soon to read again: before the room could be used up.
func (w *limitWatch) interval() time.Duration {
	if w.readAt.IsZero() {
		return math.MaxInt64
	}
	timeLeft := func(perSecond float64) time.Duration {
		return time.Duration(min(float64(w.room())/perSecond, time.Hour.Seconds()) * float64(time.Second))
	}
	interval := max(timeLeft(float64(fillRate)), restingInterval)
	if w.perSecond > 0 {
		interval = min(interval, max(timeLeft(w.perSecond)/4, fillingInterval))
	}
	return interval
}

// actOnLimit brings the record up to date with the latest reading, and tells the observer what it must know.
func (m *Meter) actOnLimit(now time.Time) {
	w := &m.limit
	if w.readAt.IsZero() {
		return
	}
	observer := m.setup.Observer
	isFilling := w.held.Total() > w.limit.Bytes/4 || w.room() < fillRate/4
	if isFilling && !w.toldFilling && m.group.Mount != "" {
		w.toldFilling = true
		observer.MemoryIsFilling(m.group.KillsFile())
	}

	needsSave := w.needsSave(now)
	switch {
	case !w.isAtLimit(now):
		m.usage.AtLimit = nil
	case m.usage.AtLimit == nil || m.latest.at.Equal(now):
		m.usage.AtLimit = m.eventAbout(largestOf(m.latest.processes), now)
	}
	// Under a limit that is not Slurm's, other programs may be what fills it.
	isOwnLimit := w.limit.Group.SlurmPlace().JobPath != "" || m.usage.PeakMemory > w.limit.Bytes/2
	if w.isNearlyFull() && m.usage.AtLimit != nil && isOwnLimit && !w.toldNearlyFull {
		w.toldNearlyFull = true
		observer.MemoryIsNearlyFull(job.MemoryEvent{At: now, Held: w.atMost(w.held.Total()), Shared: w.atMost(w.held.Shared)}, w.limit.Bytes)
	}
	if needsSave {
		w.saves++
		w.savedAtLimit = m.usage.AtLimit != nil
		w.savedRoom = w.room()
		observer.Save(m.usage)
	}
}
