// Package sampler follows the stacks of a workload's processes for the whole run.
//
// One goroutine, the follower, does all the looking, and posts what it sees on a board.
// Everybody else reads only the board, so nobody waits for the workload.
package sampler

import (
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/cpython"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
)

const (
	lookLimit = 2 * time.Second
	stopLimit = time.Second
	// sigtermLookLimit is short, as the workload is on its way out.
	sigtermLookLimit = 250 * time.Millisecond
)

// Workload is the process tree that is followed. A child.Family is one.
type Workload interface {
	Workload() (living []proc.Stat, finished child.Spent)
	IsHelper(pid int) bool
}

// Setup is what a Sampler works with.
type Setup struct {
	Workload Workload
	Journal  *stacks.Journal
	// Unread is told, once for each reason, why some Python's stacks cannot be read.
	Unread func(reason string)
	// Guard runs a goroutine's work, and keeps a panic from ending the program.
	Guard func(func())
}

// Sampler samples one task. Any goroutine may use it. A nil Sampler, as under --stacks=false, has seen nothing.
type Sampler struct {
	board *board
	// requests carries work for the follower to do at once.
	requests chan func(*follower)
	// nudges wake the follower.
	nudges   chan struct{}
	stopOnce sync.Once
	// stopping is closed by Stop, and stopped by the follower.
	stopping, stopped chan struct{}
}

// Start starts sampling.
func Start(setup Setup) *Sampler { return start(setup, thisMachine()) }

func start(setup Setup, host machine) *Sampler {
	s := &Sampler{
		board: &board{now: host.now}, requests: make(chan func(*follower)), nudges: make(chan struct{}, 1),
		stopping: make(chan struct{}), stopped: make(chan struct{}),
	}
	f := newFollower(setup, host, s.board)
	go setup.Guard(func() { s.follow(f) })
	go setup.Guard(func() { s.watchOver(f) })
	return s
}

// follow is the follower's goroutine.
func (s *Sampler) follow(f *follower) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			timer.Reset(f.tick())
		case <-s.nudges:
			timer.Reset(f.tick())
		case request := <-s.requests:
			request(f)
		case <-s.stopping:
			f.finish()
			close(s.stopped)
			return
		}
	}
}

// Stop puts the last span in the journal. It gives up on a follower that is stuck.
func (s *Sampler) Stop() {
	if s == nil {
		return
	}
	s.stopOnce.Do(func() { close(s.stopping) })
	select {
	case <-s.stopped:
	case <-time.After(stopLimit):
	}
}

// FollowTracing tells the Sampler whether a window is open, and which processes have started CUDA.
func (s *Sampler) FollowTracing(tracing *job.Tracing) {
	if s == nil || tracing == nil || !s.board.setTracing(tracing) {
		return
	}
	select {
	case s.nudges <- struct{}{}:
	default:
	}
}

// Latest returns the last that was seen of each process, without another look. It never waits for the workload.
func (s *Sampler) Latest() stacks.Snapshot {
	if s == nil {
		return stacks.Snapshot{}
	}
	return s.board.latest()
}

// Look is Latest after one more look at every process. It gives that look two seconds at most.
func (s *Sampler) Look() stacks.Snapshot {
	if s != nil {
		s.lookWithin(lookLimit)
	}
	return s.Latest()
}

// LookClosely is Look, with the bearings of each Python that could be read, by its process id. choose picks the
// frame to mark. Unless atAll is set, it looks only at the ranks' main threads, which costs far less.
func (s *Sampler) LookClosely(choose func([]job.Frame) int, atAll bool) (stacks.Snapshot, map[int][]cpython.Bearing) {
	bearings := ask(s, lookLimit, func(f *follower) map[int][]cpython.Bearing {
		if atAll {
			f.lookAtAll()
		} else {
			f.wakeUp()
			f.lookAtRanks()
		}
		return f.takeBearings(choose, atAll)
	})
	return s.Latest(), bearings
}

func (s *Sampler) lookWithin(limit time.Duration) {
	ask(s, limit, func(f *follower) bool {
		f.lookAtAll()
		return true
	})
}

// ask has the follower do some work. It returns the zero value if that is not done in time.
func ask[T any](s *Sampler, limit time.Duration, work func(*follower) T) (result T) {
	expired := time.After(limit)
	done := make(chan T, 1)
	select {
	case s.requests <- func(f *follower) { done <- work(f) }:
	case <-s.stopping:
		return result
	case <-expired:
		return result
	}
	select {
	case result = <-done:
	case <-expired:
	}
	return result
}

// LastSeen returns the last that was seen of one process, which may have ended a little while ago.
func (s *Sampler) LastSeen(pid int) (stacks.Process, bool) {
	if s == nil {
		return stacks.Process{}, false
	}
	return s.board.lastSeen(pid)
}

// Keep makes Latest the run's last stacks, which no later sample replaces. The next save stores them.
// Keep(stacks.Latest) undoes that. Stacks that were kept for a hang are not replaced by those of a SIGTERM.
//
// At a SIGTERM, it takes one more quick look. A process that handles that signal may have had
// it a moment before the wrapper, so what is kept of such a process is from before that moment.
func (s *Sampler) Keep(occasion stacks.Occasion) {
	if s == nil {
		return
	}
	if occasion != stacks.AtSigterm {
		s.board.keep(occasion)
		return
	}
	unhandled := s.board.beforeHandlers()
	s.lookWithin(sigtermLookLimit)
	s.board.keepAtSigterm(unhandled)
}

// Last returns the run's last stacks: those that were kept, or else Latest.
func (s *Sampler) Last() stacks.Snapshot {
	if s == nil {
		return stacks.Snapshot{}
	}
	return s.board.last()
}
