package sampler

import (
	"errors"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// process is one of the workload's.
type process struct {
	stat proc.Stat
	// parent is the one that started it, even once that has ended. It is nil for the command.
	parent   *process
	hasEnded bool
	// imageSince is when it was first seen to run its present program, and program is its name at the time.
	imageSince time.Time
	program    string

	// python is nil unless its stacks can be read. version stays while it runs this program.
	python    interpreter
	version   string
	attachDue time.Time
	// failures counts the tries in a row at which it could not be read, and unread says why once they are too many.
	failures   int
	unread     string
	stuckReads atomic.Int32

	signs                 signs
	reviewedAt, reviewDue time.Time
	// role is "" until the first look. owner is the rank that it is or is below, if any.
	role  stacks.Role
	owner *process
	// launchedAt is when it was last seen to be the launcher of some rank.
	launchedAt time.Time

	// threads has the main thread first.
	threads                                   []*thread
	mainSeenAt, sameStackSince, sameCallSince time.Time
	mainSleep                                 stacks.Sleep
	posting                                   posting
}

// thread is one of a process's, as it was last seen.
type thread struct {
	// tid is 0, and files is nil, for a Python thread whose id is unknown.
	tid       int
	files     *proc.Thread
	keepsOpen bool
	lookedAt  time.Time
	state     stacks.State
	stack     *stacks.Stack
	progress  uint64
	// turns is what the kernel said of its turns on a CPU just before stack was read, or "".
	turns string
	stirring
}

func (f *follower) newThread(p *process, tid int, since time.Time) *thread {
	t := &thread{tid: tid, lookedAt: since, stack: &stacks.Stack{}}
	if tid == 0 {
		return t
	}
	t.keepsOpen = f.openThreads < f.host.openThreads
	if t.keepsOpen {
		f.openThreads++
	}
	t.files = f.host.procfs.Thread(p.stat.PID, tid, t.keepsOpen)
	return t
}

func (f *follower) closeThread(t *thread) {
	if t.keepsOpen {
		t.files.Close()
		t.keepsOpen = false
		f.openThreads--
	}
}

// dropThreads keeps only the first few.
func (f *follower) dropThreads(p *process, count int) {
	for _, t := range p.threads[count:] {
		f.closeThread(t)
	}
	p.threads = p.threads[:count]
}

// readStat reads the main thread. After a passing error, such as a lack of descriptors, it gives what was known.
func (p *process) readStat() (stat proc.Stat, isAlive bool) {
	if p.hasEnded {
		return p.stat, false
	}
	stat, err := p.threads[0].files.Stat()
	if err != nil {
		return p.stat, !errors.Is(err, syscall.ESRCH) && !errors.Is(err, syscall.ENOENT)
	}
	return stat, !stat.Gone() && stat.StartTicks == p.stat.StartTicks
}

func stateOf(stat proc.Stat) stacks.State {
	switch stat.State {
	case 'R':
		return stacks.Running
	case 'D':
		return stacks.Disk
	case 'T', 't':
		return stacks.Stopped
	}
	return stacks.Asleep
}

func (p *process) isStuck() bool { return p.stuckReads.Load() > 0 }

// rank is the RANK of the process, or of the rank that it works for.
func (p *process) rank() *int {
	if p.role == stacks.RoleSupport || p.owner == nil {
		return nil
	}
	return p.owner.signs.rank
}

func (p *process) lane(t *thread) stacks.Lane {
	lane := stacks.Lane{Role: p.role, PID: p.stat.PID, Rank: p.rank(), Program: p.program, Main: t == p.threads[0]}
	switch {
	case p.role == stacks.RoleWorker && p.owner != nil:
		lane.PID = p.owner.stat.PID
		if p.isPython() {
			// Workers rename themselves, and would get a lane for each name.
			lane.Program = p.owner.program
		}
	case p.role == stacks.RoleSupport && p.signs.kind == utility && p.parent != nil:
		// A script may run thousands.
		lane.PID = p.parent.stat.PID
	}
	return lane
}

func (p *process) describe(now time.Time) stacks.Process {
	described := stacks.Process{
		PID: p.stat.PID, Parent: p.stat.Parent, Program: p.stat.Name, Role: p.role, Rank: p.rank(),
		Python: p.version, Unread: p.unread, SeenAt: now, SameStackSince: p.sameStackSince, SameCallSince: p.sameCallSince,
		Threads: make([]stacks.Thread, len(p.threads)),
	}
	for i, t := range p.threads {
		described.Threads[i] = stacks.Thread{TID: t.tid, State: t.state, Frames: t.stack.Frames}
	}
	return described
}
