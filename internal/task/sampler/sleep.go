package sampler

import (
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/activity"
)

const (
	// A helper is dormant unless it has got on with something within stirTime, or wakes as often as stirringWakes a second.
	stirTime      = time.Second
	stirringWakes = 5
)

// stirring tells a helper that sleeps between pieces of work from a timer beside the job.
type stirring struct {
	stirredAt time.Time
	// wakes is the kernel's count as it was when it last grew, at wokeAt.
	wakes  int64
	wokeAt time.Time
	// seen is the thread's progress at its last look.
	seen uint64
}

// note takes in a look. turns is as proc.Thread.Turns gives it.
func (s *stirring) note(now time.Time, turns string, progress uint64) {
	if s.seen != 0 && s.seen != progress {
		s.stirredAt = now
	}
	s.seen = progress
	wakes, _ := strconv.ParseInt(strings.TrimSpace(turns[strings.LastIndexByte(turns, ' ')+1:]), 10, 64)
	if wakes <= s.wakes {
		return
	}
	if s.wakes > 0 && float64(wakes-s.wakes) >= stirringWakes*now.Sub(s.wokeAt).Seconds() {
		s.stirredAt = now
	}
	s.wakes = wakes
	s.wokeAt = now
}

// recordedState says, of a Python thread that sleeps, what the analysis needs to follow a wait that has no frame.
func (p *process) recordedState(t *thread) stacks.State {
	switch {
	case t.state != stacks.Asleep || len(t.stack.Frames) == 0:
		return t.state
	case p.role == stacks.RoleRank && t == p.threads[0]:
		return p.mainSleep.State()
	case p.role != stacks.RoleSupport && t.lookedAt.Sub(t.stirredAt) > stirTime:
		return stacks.Dormant.State()
	}
	return t.state
}

// readMainSleep is called when a rank's main thread has run, and is now asleep.
func (f *follower) readMainSleep(p *process) {
	var call activity.Call
	pid := p.stat.PID
	f.risk(p, func() { call = activity.FS(f.host.procfs).Call(pid) })
	switch call {
	case activity.Futex:
		p.mainSleep = stacks.InLock
	case activity.Child, activity.Transfer:
		p.mainSleep = stacks.ForChild
	default:
		p.mainSleep = stacks.Plain
	}
}
