package sampler

import (
	"math/rand/v2"
	"time"
)

// pace is how much sampling may cost.
type pace struct {
	// share is of one core, for the looks and for waking up to them.
	share    float64
	shortest time.Duration
}

const (
	youngAge = time.Minute
	// A task of few processes gets more in its first seconds, which may be all that it has.
	shortRun     = 10 * time.Second
	fewProcesses = 12

	fastInterval    = 10 * time.Millisecond
	slowInterval    = 100 * time.Millisecond
	longestInterval = 20 * time.Second
	// othersPart is the most of a share that goes to workers, support and side threads.
	othersPart = 0.35
)

// situation is what the pace depends on.
type situation struct {
	age       time.Duration
	processes int
	// inWindow means that a trace window is open, and onGPU that some process has started CUDA.
	inWindow, onGPU bool
}

func (s situation) pace() pace {
	switch {
	case s.inWindow && s.onGPU:
		// These samples name the line that ran while the GPU idled. nsys costs far more meanwhile.
		return pace{0.015, fastInterval}
	case s.age < shortRun && s.processes <= fewProcesses:
		return pace{0.012, fastInterval}
	case s.age < youngAge && s.processes > fewProcesses:
		// Getting to know many processes has cost a good part of their first minute's share.
		return pace{0.0025, fastInterval}
	case s.age < youngAge || s.inWindow:
		return pace{0.004, fastInterval}
	}
	return pace{0.002, slowInterval}
}

// intervals returns the time between looks at the ranks' main threads, and between looks at all the others.
func (p pace) intervals(ranksCost, othersCost time.Duration) (ranks, others time.Duration) {
	within := func(cost time.Duration, share float64, shortest time.Duration) time.Duration {
		return min(max(time.Duration(float64(cost)/share), shortest), longestInterval)
	}
	others = within(othersCost, p.share*othersPart, 2*p.shortest)
	othersShare := min(float64(othersCost)/float64(others), p.share*othersPart)
	return within(ranksCost, p.share-othersShare, p.shortest), others
}

// jittered is an interval of that length on average, so that looks never keep time with a program's loop.
func jittered(interval time.Duration, chance *rand.Rand) time.Duration {
	return interval/2 + time.Duration(chance.Int64N(int64(interval)))
}

// meanCost follows the cost of a round slowly. A thread that runs costs more to read than one
// that sleeps, and an interval that followed each round's cost would favour one of them.
type meanCost struct {
	mean   time.Duration
	rounds int
}

func (m *meanCost) add(cost time.Duration) {
	m.rounds = min(m.rounds+1, 16)
	m.mean += (cost - m.mean) / time.Duration(m.rounds)
}

// allowance paces work that comes in bursts, as finding processes and getting to know them does.
type allowance struct {
	left      time.Duration
	countedTo time.Time
}

const (
	fullAllowance = 100 * time.Millisecond
	// allowanceRatio is the time in which the allowance gains one unit.
	allowanceRatio = 1500
)

func (a *allowance) spend(cost time.Duration) { a.left = max(a.left-cost, -fullAllowance/10) }

func (a *allowance) hasSome(now time.Time) bool {
	a.left = min(a.left+now.Sub(a.countedTo)/allowanceRatio, fullAllowance)
	a.countedTo = now
	return a.left > 0
}

// spanLength is short at first, so that a run that is killed young leaves its stacks.
func spanLength(age time.Duration) time.Duration {
	return min(max(age/300, min(max(age, time.Second/4), time.Second)), 10*time.Second)
}
