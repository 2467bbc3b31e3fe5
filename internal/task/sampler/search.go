package sampler

import (
	"errors"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// Walking the process tree takes a read for each thread in it. But ids are given out in order, so
// it is usually enough to try the few that are new. The walk is for what that may have missed.

const (
	maxProcesses = 1024
	// The search for new processes runs between these intervals, as the allowance permits.
	shortestSearch = 20 * time.Millisecond
	longestSearch  = 2 * time.Second
	// Walks take one part in walkRatio of a core, and are at least shortestWalk apart.
	walkRatio    = 5000
	shortestWalk = time.Second / 2
	longestWalk  = time.Minute
	// idCost is about what it costs to try one id.
	idCost = 4 * time.Microsecond
)

// search is how far the search for new processes has got.
type search struct {
	at       time.Time
	newestID int
	// unborn is the newest id if it had no process, as during its fork.
	unborn   int
	walkDue  time.Time
	walkCost time.Duration
}

func (f *follower) findProcessesIfDue(now time.Time) {
	waited := now.Sub(f.search.at)
	if len(f.processes) == 0 || waited >= shortestSearch && f.chores.hasSome(now) || waited >= longestSearch {
		f.findProcesses(now)
	}
}

func (f *follower) findProcesses(now time.Time) {
	s := &f.search
	newest := f.host.procfs.NewestID()
	count := newest - s.newestID
	isFew := newest > 0 && count >= 0 && count <= max(int(s.walkCost/idCost), 32)
	switch {
	case !isFew || !now.Before(s.walkDue):
		s.walkCost = f.doChore(f.walk)
		s.walkDue = now.Add(min(max(walkRatio*s.walkCost, shortestWalk), longestWalk))
		s.unborn = newest
	case count > 0 || s.unborn != 0:
		f.doChore(func() { f.tryIDs(newest) })
	}
	s.newestID = newest
	s.at = now
}

func (f *follower) walk() {
	living, _ := f.setup.Workload.Workload()
	for _, stat := range living {
		f.add(stat)
	}
}

func (f *follower) tryIDs(newest int) {
	s := &f.search
	if s.unborn != 0 {
		f.tryID(s.unborn)
		s.unborn = 0
	}
	for id := s.newestID + 1; id <= newest; id++ {
		if !f.tryID(id) {
			s.unborn = id
		}
	}
}

// tryID reports whether anything has the id.
func (f *follower) tryID(id int) bool {
	stat, err := f.host.procfs.Thread(id, id, false).Stat()
	if err != nil {
		return !errors.Is(err, syscall.ENOENT)
	}
	isChild := stat.Parent == f.host.self && !stat.IsSideThread && !f.setup.Workload.IsHelper(id)
	if isChild || f.byPID[stat.Parent] != nil && !stat.IsSideThread {
		f.add(stat)
	}
	return true
}

// add follows a process, unless it is followed already.
func (f *follower) add(stat proc.Stat) {
	known := f.byPID[stat.PID]
	if known != nil && known.stat.StartTicks != stat.StartTicks {
		f.end(known)
		known = nil
	}
	if known != nil || stat.Gone() || len(f.byPID) >= maxProcesses {
		return
	}
	p := &process{stat: stat, parent: f.byPID[stat.Parent], imageSince: f.host.now(), program: stat.Name}
	p.threads = []*thread{f.newThread(p, stat.PID, f.search.at)}
	f.processes = append(f.processes, p)
	f.byPID[stat.PID] = p
}

// end forgets a process, but for what the board keeps.
func (f *follower) end(p *process) {
	p.hasEnded = true
	p.python = nil
	p.parent = nil
	f.dropThreads(p, 0)
	delete(f.byPID, p.stat.PID)
	f.board.end(&p.posting)
	f.rolesAreStale = true
}
