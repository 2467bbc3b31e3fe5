package sampler

import (
	"runtime"
	"time"
)

// Reading a process's memory waits for that process's lock on it, which a page fault on
// hung storage can hold for ever. That is just when the other processes' stacks are wanted.
// So a follower's goroutine that is stuck is left behind, and a new one takes over its work.

// maxStuck bounds the threads that are left behind. Beyond it, sampling waits.
const maxStuck = 16

// riskyRead is one read of a process that is under way.
type riskyRead struct{ of *process }

// risk runs a read that may hang. The read must change nothing but its caller's local variables.
// If another goroutine has taken over meanwhile, risk does not return.
func (f *follower) risk(p *process, read func()) {
	underWay := &riskyRead{p}
	f.reading.Store(underWay)
	read()
	if !f.reading.CompareAndSwap(underWay, nil) {
		p.stuckReads.Add(-1)
		f.stuckReads.Add(-1)
		runtime.Goexit()
	}
}

func (s *Sampler) watchOver(f *follower) {
	ticker := time.NewTicker(f.host.stuckAfter)
	defer ticker.Stop()
	var before *riskyRead
	for {
		select {
		case <-s.stopping:
			return
		case <-ticker.C:
		}
		underWay := f.reading.Load()
		if underWay != nil && underWay == before && f.stuckReads.Load() < maxStuck && f.reading.CompareAndSwap(underWay, nil) {
			underWay.of.stuckReads.Add(1)
			f.stuckReads.Add(1)
			go f.setup.Guard(func() {
				f.takeOver()
				s.follow(f)
			})
		}
		before = underWay
	}
}

// takeOver leaves the reader of Python to the goroutine that is stuck in it.
func (f *follower) takeOver() {
	f.attach = f.host.newAttacher()
	for _, p := range f.processes {
		p.python = nil
		p.attachDue = time.Time{}
	}
}
