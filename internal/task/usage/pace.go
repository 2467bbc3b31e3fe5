package usage

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

const (
	// The time between glances follows the run's age between these.
	shortestInterval = 10 * time.Millisecond
	usualInterval    = time.Second
	// longestInterval is the most time between two looks, whatever they cost.
	longestInterval = 30 * time.Second

	// Regular looks may take lookShare of a core, and earlyShare more, which fades with each second of the run.
	lookShare    = 0.001
	earlyShare   = 0.006
	fewProcesses = 12
	// Extra work, which catches peaks, may take extraShare of a core on top of extraAtStart.
	extraShare   = 0.0004
	extraAtStart = 20 * time.Millisecond
	// leastRise is the least growth of the cgroup that is worth an extra look.
	leastRise = 16 * units.MiB
)

// pace keeps sampling within its budget of CPU time.
type pace struct {
	started time.Time
	// nextLook is when a regular look is due.
	nextLook time.Time
	// extraSpent is what extra work has cost, and nextExtra spreads that work out.
	extraSpent time.Duration
	nextExtra  time.Time
	// lastHeld is what the cgroup held at the last glance, and highestHeld the most that a look has been taken for.
	lastHeld, highestHeld int64
}

func (p *pace) glanceInterval(now time.Time) time.Duration {
	return min(max(now.Sub(p.started)/10, shortestInterval), usualInterval)
}

func (p *pace) isDue(now time.Time) bool { return !now.Before(p.nextLook) }

// looked schedules the next regular look by what this one has cost.
func (p *pace) looked(now time.Time, cost time.Duration, processes int) {
	share := lookShare + earlyShare/(1+now.Sub(p.started).Seconds())
	byCost := time.Duration(float64(cost) / share)
	if processes <= fewProcesses {
		// One costly look, as at a fork, must not leave most of a short run unseen.
		byCost = min(byCost, now.Sub(p.started)/2)
	}
	// Glances come faster as memory fills, and looks should not follow them.
	byAge := p.glanceInterval(now) * 3 / 4
	p.nextLook = now.Add(min(max(byCost, byAge), longestInterval))
}

func (p *pace) allowsExtra(now time.Time) bool {
	allowed := extraAtStart + time.Duration(extraShare*float64(now.Sub(p.started)))
	return p.extraSpent < allowed && !now.Before(p.nextExtra)
}

func (p *pace) spendExtra(now time.Time, cost time.Duration) {
	const restRatio = 20
	p.extraSpent += cost
	p.nextExtra = now.Add(restRatio * cost)
}

// isWorthALook reports whether the cgroup has reached a new height that the next regular look might miss.
// While memory still rises fast, a look would soon be out of date, so that takes a larger step.
func (p *pace) isWorthALook(held, peak int64, now time.Time) bool {
	step := max(peak/16, leastRise)
	isLevel := held-p.lastHeld < step/4
	p.lastHeld = held
	if p.highestHeld == 0 {
		p.highestHeld = held
	}
	rise := held - p.highestHeld
	if rise < step || !isLevel && rise < 8*step || !p.allowsExtra(now) {
		return false
	}
	p.highestHeld = held
	return true
}

// cpuTimeOf measures work by its thread's clock. On a busy node the wall clock would mostly measure waiting.
func cpuTimeOf(work func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &before) // every Linux has this clock
	work()
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &after)
	return time.Duration(after.Nano() - before.Nano())
}
