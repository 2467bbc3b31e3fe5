package sampler

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

const (
	// suspendedAfter is a silence of the wrapper's own that only a stop explains. Nothing is known of that time.
	suspendedAfter = 3 * longestInterval
	// leadIn is how long looks are held in case a window has opened already. A program's own range is noticed late.
	leadIn = time.Second
	// maxWakeCost keeps other goroutines' work from being taken for the cost of waking up.
	maxWakeCost = 150 * time.Microsecond
)

// follower looks at the workload. It belongs to one goroutine at a time.
type follower struct {
	setup  Setup
	host   machine
	board  *board
	attach attacher

	// processes has parents before their children.
	processes []*process
	byPID     map[int]*process
	search    search
	// rolesAreStale means that something has been learnt since the roles were given. rolesDue is when time alone may change one.
	rolesAreStale bool
	rolesDue      time.Time
	openThreads   int
	unread        []string

	started, lastTick, spanStart time.Time
	tracing                      tracingState
	// held are the latest looks outside a window.
	held []heldLook

	ranksCost, othersCost meanCost
	chores                allowance
	// choresCost is all that chores have cost. It is kept out of the cost of the round in which they fall.
	choresCost          time.Duration
	cpuAtSleep          time.Duration
	othersAt, othersDue time.Time

	reading    atomic.Pointer[riskyRead]
	stuckReads atomic.Int32
}

type heldLook struct {
	at    time.Time
	lane  stacks.Lane
	stack *stacks.Stack
	state stacks.State
	spent time.Duration
}

func newFollower(setup Setup, host machine, board *board) *follower {
	now := host.now()
	return &follower{
		setup: setup, host: host, board: board, attach: host.newAttacher(), byPID: map[int]*process{},
		started: now, lastTick: now, spanStart: now, othersAt: now, cpuAtSleep: host.cpuTime(),
		search: search{at: now}, chores: allowance{left: fullAllowance, countedTo: now},
	}
}

// tick does what is due, and returns the time until the next.
func (f *follower) tick() time.Duration {
	wakeCost := min(f.host.cpuTime()-f.cpuAtSleep, maxWakeCost)
	now := f.wakeUp()
	pace := situation{now.Sub(f.started), len(f.processes), f.tracing.inWindow, len(f.tracing.onGPU) > 0}.pace()
	f.ranksCost.add(wakeCost + f.costOfRound(func() {
		f.findProcessesIfDue(now)
		f.lookAtRanks()
	}))
	othersWereDue := !now.Before(f.othersDue)
	if othersWereDue {
		f.othersCost.add(f.costOfRound(f.lookAtOthers))
	}
	ranks, others := pace.intervals(f.ranksCost.mean, f.othersCost.mean)
	if othersWereDue {
		f.othersDue = now.Add(jittered(others, f.host.chance))
	}
	now = f.host.now()
	if now.Sub(f.spanStart) >= spanLength(now.Sub(f.started)) {
		f.closeSpan(now)
	}
	f.cpuAtSleep = f.host.cpuTime()
	return jittered(ranks, f.host.chance)
}

// wakeUp catches up with what has happened since the last look, and returns the time.
func (f *follower) wakeUp() time.Time {
	now := f.host.now()
	if now.Sub(f.lastTick) > suspendedAfter {
		f.closeSpan(f.lastTick)
		f.spanStart = now
	}
	f.lastTick = now
	before := f.tracing
	f.tracing = f.board.tracingState()
	if f.tracing.version != before.version {
		f.noteGPUProcesses()
	}
	if f.tracing.inWindow && !before.inWindow {
		f.othersDue = now
		for _, look := range f.held {
			f.setup.Journal.AddSample(look.at, look.lane, look.stack, look.state, look.spent)
		}
		f.held = nil
	}
	recent := slices.IndexFunc(f.held, func(look heldLook) bool { return now.Sub(look.at) < leadIn })
	if recent < 0 {
		recent = len(f.held)
	}
	f.held = f.held[recent:]
	return now
}

// costOf is the CPU time of some work. The wrapper's other goroutines may be in it, but no wait for a CPU is.
func (f *follower) costOf(work func()) time.Duration {
	began := f.host.now()
	cpuBefore := f.host.cpuTime()
	work()
	return min(f.host.cpuTime()-cpuBefore, f.host.now().Sub(began))
}

func (f *follower) costOfRound(round func()) time.Duration {
	choresBefore := f.choresCost
	cost := f.costOf(round)
	return max(cost-(f.choresCost-choresBefore), 0)
}

func (f *follower) doChore(chore func()) time.Duration {
	cost := f.costOf(chore)
	f.choresCost += cost
	f.chores.spend(cost)
	return cost
}

// lookAtRanks also takes the first look at each new process, and follows any that may yet prove to be Python.
func (f *follower) lookAtRanks() {
	now := f.host.now()
	for _, p := range f.processes {
		if p.role == stacks.RoleRank || p.role == "" || p.isDueToAttach(now) {
			f.look(p, mainOnly)
		}
	}
	f.settle()
}

func (f *follower) lookAtOthers() {
	for _, p := range f.processes {
		if p.role == stacks.RoleRank {
			f.look(p, sideOnly)
		} else {
			f.look(p, allThreads)
		}
	}
	f.othersAt = f.host.now()
	f.settle()
}

// lookAtAll serves a request from outside.
func (f *follower) lookAtAll() {
	f.findProcesses(f.wakeUp())
	for _, p := range f.processes {
		f.look(p, allThreads)
	}
	f.othersAt = f.host.now()
	f.settle()
}

// settle ends a round.
func (f *follower) settle() {
	f.processes = slices.DeleteFunc(f.processes, func(p *process) bool { return p.hasEnded })
	f.refreshRoles()
}

// account gives a thread's time since its last look to what it has just been seen to do.
func (f *follower) account(p *process, t *thread, now time.Time) {
	lane := p.lane(t)
	spent := min(now.Sub(t.lookedAt), 2*longestInterval)
	t.note(now, t.turns, t.progress)
	f.countUpTo(now, p, t)
	t.lookedAt = now
	state := p.recordedState(t)
	switch {
	case p.role == stacks.RoleSupport || !f.tracing.isTraced:
	case f.tracing.inWindow:
		f.setup.Journal.AddSample(now, lane, t.stack, state, spent)
	default:
		f.held = append(f.held, heldLook{now, lane, t.stack, state, spent})
	}
}

func (f *follower) countUpTo(end time.Time, p *process, t *thread) {
	if spent := min(end.Sub(t.lookedAt), end.Sub(f.spanStart)); spent > 0 {
		f.setup.Journal.Add(p.lane(t), t.stack, p.recordedState(t), spent)
	}
}

// closeSpan takes each thread to have gone on as it was last seen. So every thread
// has a whole span's time in each span, however seldom it is looked at.
func (f *follower) closeSpan(end time.Time) {
	for _, p := range f.processes {
		for _, t := range p.threads {
			if t.state != "" && p.role != "" && !p.hasEnded {
				f.countUpTo(end, p, t)
			}
		}
	}
	f.setup.Journal.CloseSpan(f.spanStart, end)
	f.spanStart = end
}

// finish is called once the workload has ended.
func (f *follower) finish() {
	f.closeSpan(f.wakeUp())
	for _, p := range f.processes {
		if _, isAlive := p.readStat(); !isAlive && !p.hasEnded {
			f.end(p)
		}
		f.dropThreads(p, 0)
	}
}
