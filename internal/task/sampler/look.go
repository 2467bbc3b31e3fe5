package sampler

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/cpython"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// scope is which of a process's threads a look takes in.
type scope struct{ main, side bool }

var (
	mainOnly   = scope{main: true}
	sideOnly   = scope{side: true}
	allThreads = scope{main: true, side: true}
)

const maxThreads = 128

// look reads a process, and accounts for its threads' time.
func (f *follower) look(p *process, which scope) {
	if p.hasEnded || which == sideOnly && p.stat.Threads == 1 && len(p.threads) == 1 {
		return
	}
	if which.main && !f.readMain(p) {
		return
	}
	if which.side {
		f.readSideThreads(p)
	}
	if p.role == "" {
		f.rolesAreStale = true
	}
	f.refreshRoles()
	now := f.host.now()
	for i, t := range p.threads {
		if i == 0 && which.main || i > 0 && which.side {
			f.account(p, t, now)
		}
	}
	if which.main {
		p.mainSeenAt = now
	}
	f.board.post(&p.posting, p.describe(p.mainSeenAt), p.stat.CatchesSigterm)
}

// readMain reports whether there is something to show of the process.
func (f *follower) readMain(p *process) bool {
	stat, isAlive := p.readStat()
	if !isAlive {
		f.end(p)
		return false
	}
	now := f.host.now()
	f.noteStat(p, stat, now)
	if !p.isStuck() && (p.isDueToAttach(now) || !now.Before(p.reviewDue)) {
		f.doChore(func() { f.getToKnow(p, now) })
		// That took a while, and the state must be of the same moment as the stack.
		stat, isAlive = p.readStat()
		if !isAlive {
			return false
		}
	}
	main := p.threads[0]
	stackBefore := main.stack
	progressBefore := main.progress
	turns, hasRun := main.noteState(stat)
	switch {
	case !hasRun:
	case p.python != nil:
		f.readMainStack(p, turns)
		if main.state == stacks.Asleep && p.role == stacks.RoleRank {
			f.readMainSleep(p)
		}
	case p.version == "":
		// Without frames, having run is the only sign of having left a call.
		main.turns = turns
		main.progress++
	}
	if main.stack != stackBefore || p.sameStackSince.IsZero() {
		p.sameStackSince = now
		p.sameCallSince = now
		f.rolesAreStale = p.signs.noteStack(main.stack.Frames) || f.rolesAreStale
	}
	if main.progress != progressBefore {
		p.sameCallSince = now
	}
	return true
}

// noteState reports whether the thread may have run since its stack was read.
func (t *thread) noteState(stat proc.Stat) (turns string, hasRun bool) {
	t.state = stateOf(stat)
	if t.state != stacks.Running {
		turns = t.files.Turns()
	}
	return turns, turns == "" || turns != t.turns
}

func (t *thread) noteFrames(frames []job.Frame) {
	if !t.stack.Has(frames) {
		t.stack = stacks.NewStack(frames)
	}
}

func (f *follower) readMainStack(p *process, turns string) {
	found, isRead := f.readPython(p, func(_ int, main bool) bool { return main })
	if !isRead {
		return
	}
	var read cpython.Thread
	if len(found) > 0 {
		read = found[0]
	}
	main := p.threads[0]
	main.noteFrames(read.Frames)
	main.progress = read.Progress
	main.turns = turns
}

// readPython may fail for a moment, and the last stacks then stand in for the present ones.
func (f *follower) readPython(p *process, wanted func(tid int, main bool) bool) (found []cpython.Thread, isRead bool) {
	python := p.python
	var err error
	f.risk(p, func() { found, err = python.Threads(wanted) })
	f.noteRead(p, err)
	return found, err == nil
}

func (f *follower) takeBearings(choose func([]job.Frame) int, ofAll bool) map[int][]cpython.Bearing {
	bearings := map[int][]cpython.Bearing{}
	wanted := func(_ int, main bool) bool { return main || ofAll }
	for _, p := range f.processes {
		python := p.python
		if python == nil || p.role == stacks.RoleSupport || p.role != stacks.RoleRank && !ofAll {
			continue
		}
		var found []cpython.Bearing
		f.risk(p, func() { found, _ = python.Bearings(wanted, choose) }) // the next look finds out what is wrong
		bearings[p.stat.PID] = found
	}
	return bearings
}

func (f *follower) readSideThreads(p *process) {
	switch {
	case p.stat.Threads <= 1:
		f.dropThreads(p, 1)
	case p.python != nil:
		f.readPythonThreads(p)
	case p.version == "":
		f.readPlainThreads(p)
	}
}

// readPythonThreads leaves out the threads that libraries start for themselves. They have no frames, and there are dozens.
func (f *follower) readPythonThreads(p *process) {
	var still []*thread
	turns := map[int]string{}
	unmoved := map[int]bool{}
	for _, t := range p.threads[1:] {
		if t.files == nil {
			continue
		}
		stat, err := t.files.Stat()
		if err != nil {
			continue
		}
		var hasRun bool
		turns[t.tid], hasRun = t.noteState(stat)
		if !hasRun {
			unmoved[t.tid] = true
			still = append(still, t)
		}
	}
	found, isRead := f.readPython(p, func(tid int, main bool) bool { return !main && !unmoved[tid] })
	if !isRead {
		return
	}
	for _, read := range found[:min(len(found), maxThreads-len(still))] {
		t := f.sideThread(p, read.TID)
		t.noteFrames(read.Frames)
		t.progress = read.Progress
		t.turns = turns[t.tid]
		if t.state == "" {
			t.state = t.readState()
		}
		still = append(still, t)
	}
	f.setSideThreads(p, still)
}

func (f *follower) readPlainThreads(p *process) {
	var present []*thread
	for _, tid := range f.host.procfs.Threads(p.stat.PID) {
		if tid != p.stat.PID && len(present) < maxThreads {
			t := f.sideThread(p, tid)
			t.state = t.readState()
			present = append(present, t)
		}
	}
	f.setSideThreads(p, present)
}

// readState takes a thread that cannot be asked to be asleep, so that it is blamed for nothing.
func (t *thread) readState() stacks.State {
	if t.files == nil {
		return stacks.Asleep
	}
	stat, _ := t.files.Stat()
	return stateOf(stat)
}

// sideThread finds a thread, or makes a new one.
func (f *follower) sideThread(p *process, tid int) *thread {
	if i := slices.IndexFunc(p.threads[1:], func(t *thread) bool { return t.tid == tid }); i >= 0 && tid != 0 {
		return p.threads[1+i]
	}
	return f.newThread(p, tid, later(f.othersAt, p.imageSince))
}

func (f *follower) setSideThreads(p *process, side []*thread) {
	for _, t := range p.threads[1:] {
		if !slices.Contains(side, t) {
			f.closeThread(t)
		}
	}
	slices.SortStableFunc(side, func(a, b *thread) int { return a.tid - b.tid })
	p.threads = append(p.threads[:1], side...)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
