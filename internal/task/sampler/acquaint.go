package sampler

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/cpython"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

const (
	// A process that is starting or ending cannot be read either, so one failure proves nothing.
	attachTries = 3
	readTries   = 50
	maxReasons  = 8
	// A process is asked less and less often whether it has become Python, or a rank.
	shortestRetry  = 10 * time.Millisecond
	shortestReview = 100 * time.Millisecond
	longestReview  = 30 * time.Second
)

// noteStat notices an exec, and a new name or new threads, which may tell what the process is.
func (f *follower) noteStat(p *process, stat proc.Stat, now time.Time) {
	before := p.stat
	// The kernel hides the addresses of a process that is ending, or is in the middle of an exec.
	if stat.Image[1] == 0 {
		stat.Image = before.Image
	}
	p.stat = stat
	switch {
	case stat.Image != before.Image || stat.Forked != before.Forked:
		f.noteExec(p, now)
	case stat.Name != before.Name && p.signs.kind != rayWorker, stat.Threads > before.Threads && p.role == stacks.RoleWorker:
		if soon := p.reviewedAt.Add(shortestReview + now.Sub(p.imageSince)/10); soon.Before(p.reviewDue) {
			p.reviewDue = soon
		}
	}
}

func (f *follower) noteExec(p *process, now time.Time) {
	p.imageSince = now
	p.program = p.stat.Name
	p.python = nil
	p.version = ""
	p.failures = 0
	p.unread = ""
	p.attachDue = time.Time{}
	p.reviewDue = time.Time{}
	p.signs = signs{}
	f.dropThreads(p, 1)
	p.threads[0].stack = &stacks.Stack{}
	p.threads[0].turns = ""
	f.rolesAreStale = true
}

func (p *process) isDueToAttach(now time.Time) bool {
	return p.python == nil && !now.Before(p.attachDue) && p.signs.kind != shell && p.signs.kind != utility && !p.isStuck()
}

// isPython is true of one that has yet to start its interpreter, too.
func (p *process) isPython() bool { return p.version != "" || p.unread != "" || p.signs.isNamedPython }

func (f *follower) getToKnow(p *process, now time.Time) {
	if !now.Before(p.reviewDue) {
		f.readCommand(p)
	}
	if p.isDueToAttach(now) {
		f.tryToAttach(p, now)
	}
	if !now.Before(p.reviewDue) {
		f.review(p, now)
	}
}

func (f *follower) tryToAttach(p *process, now time.Time) {
	var python interpreter
	var version string
	var err error
	attach := f.attach
	pid := p.stat.PID
	f.risk(p, func() { python, version, err = attach(pid) })
	p.attachDue = now.Add(min(max(now.Sub(p.imageSince)/3, shortestRetry), longestReview))
	switch {
	case err == nil:
		p.python = python
		p.version = version
		p.failures = 0
		p.threads[0].turns = ""
		f.rolesAreStale = true
	case errors.Is(err, cpython.ErrNotPython) || errors.Is(err, cpython.ErrTorn):
	default:
		p.failures++
		if p.failures >= attachTries {
			f.noteUnread(p, err)
		}
	}
}

// noteRead starts afresh with a process that can no longer be read.
func (f *follower) noteRead(p *process, err error) {
	if err == nil {
		p.failures = 0
		p.unread = ""
		return
	}
	if errors.Is(err, cpython.ErrNotPython) {
		p.python = nil
		return
	}
	p.failures++
	if p.failures >= readTries {
		p.python = nil
		p.attachDue = f.host.now().Add(time.Second)
		f.noteUnread(p, err)
	}
}

func (f *follower) noteUnread(p *process, err error) {
	if stat, isAlive := p.readStat(); !isAlive || stat.Resident == 0 {
		return
	}
	p.unread = err.Error()
	p.version = ""
	if main := p.threads[0]; len(main.stack.Frames) > 0 {
		main.stack = &stacks.Stack{}
		f.dropThreads(p, 1)
	}
	f.rolesAreStale = true
	if len(f.unread) < maxReasons && !slices.Contains(f.unread, p.unread) {
		f.unread = append(f.unread, p.unread)
		f.setup.Unread(p.unread)
	}
}

func (f *follower) readCommand(p *process) {
	if p.signs.isSettled() {
		return
	}
	var arguments []string
	pid := p.stat.PID
	f.risk(p, func() { arguments = f.host.procfs.Arguments(pid) })
	before := p.signs
	p.signs.noteCommand(arguments, p.stat)
	f.rolesAreStale = f.rolesAreStale || p.signs != before
}

// review looks for the signs of a rank.
func (f *follower) review(p *process, now time.Time) {
	p.reviewedAt = now
	p.reviewDue = now.Add(min(max(now.Sub(p.imageSince), shortestReview), longestReview))
	if p.signs.isSettled() {
		return
	}
	before := p.signs
	f.readMarks(p)
	if !before.isReviewed && p.parent != nil {
		if p.signs.marks != p.parent.signs.marks && !p.parent.hasEnded && !p.parent.isStuck() {
			// The parent may have set them for itself since its own last review.
			f.readMarks(p.parent)
			f.rolesAreStale = true
		}
		p.signs.inherited = p.parent.signs.marks
	}
	p.signs.isReviewed = true
	f.noteIfOnGPU(p)
	if !p.signs.usesCUDA && p.stat.Threads > 1 && p.stat.Threads != p.signs.threadsChecked {
		p.signs.threadsChecked = p.stat.Threads
		p.signs.usesCUDA = f.hasCUDAThread(p.stat.PID)
	}
	f.rolesAreStale = f.rolesAreStale || p.signs != before
}

func (f *follower) readMarks(p *process) {
	var found marks
	var err error
	pid := p.stat.PID
	python := p.python
	f.risk(p, func() {
		var variables []string
		if python != nil {
			variables, err = python.Variables(markNames()...)
		}
		if python == nil || err != nil {
			variables, err = f.host.procfs.Environ(pid)
		}
		found = marksIn(variables)
	})
	if err == nil {
		p.signs.noteMarks(found)
	}
}

// hasCUDAThread relies on the threads that the driver starts in cuInit. A forked child
// inherits the driver's files and mappings, but not these.
func (f *follower) hasCUDAThread(pid int) bool {
	tids := f.host.procfs.Threads(pid)
	return slices.ContainsFunc(tids[:min(len(tids), 4*maxThreads)], func(tid int) bool {
		name := f.host.procfs.ThreadName(pid, tid)
		return tid != pid && (name == "cuda-EvtHandlr" || strings.HasPrefix(name, "cuda0"))
	})
}

// noteGPUProcesses takes over what tracing has found out.
func (f *follower) noteGPUProcesses() {
	for _, p := range f.processes {
		f.noteIfOnGPU(p)
	}
}

func (f *follower) noteIfOnGPU(p *process) {
	for _, found := range f.tracing.onGPU {
		// An earlier process may have had the id.
		if found.PID != p.stat.PID || found.LastAt.Before(p.imageSince.Add(-longestSearch)) {
			continue
		}
		before := p.signs
		p.signs.usesCUDA = true
		if p.signs.rank == nil {
			p.signs.rank = found.Rank
		}
		f.rolesAreStale = f.rolesAreStale || p.signs != before
	}
}
