package wrapper

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/hangs"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/activity"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/stillness"
)

const (
	// A task is looked at this many times in hang_after, within the two bounds.
	looksPerHang      = 40
	shortestHangPause = 100 * time.Millisecond
	longestHangPause  = 15 * time.Second
	// suspension is how much too late a look must be for the job to have been suspended.
	suspension = 10 * time.Second
	// maxHangLines keeps a job that stalls again and again from filling its output.
	maxHangLines = 3
	// hangGrace is the time between SIGTERM and SIGKILL under --on-hang=end.
	hangGrace = 10 * time.Second
	// stacksOutlastHang is how long a hang's stacks are kept once it moves. A timeout that ends it is such a move.
	stacksOutlastHang = time.Minute
)

// hangEnding lets the wrapper wait for the last of a workload that it is ending.
type hangEnding struct {
	underWay sync.Mutex
	// driver is the command's process, which under --ray is not the workload.
	driver atomic.Pointer[child.Process]
}

func (e *hangEnding) await() {
	e.underWay.Lock()
	defer e.underWay.Unlock()
}

// hangWatch belongs to the goroutine of watchForHang.
type hangWatch struct {
	*wrapping
	workload *child.Process
	watch    stillness.Watch
	// hang is the record's, or nil.
	hang       *job.Hang
	consultDue time.Time
	// keepsStacks means that the sampler has been told to.
	keepsStacks bool
	lines       int
}

// watchForHang runs until the workload has ended, or has been asked to.
func (w *wrapping) watchForHang(workload *child.Process) {
	if w.settings.HangAfter <= 0 || w.stacks.Load() == nil {
		return
	}
	h := hangWatch{wrapping: w, workload: workload, watch: stillness.Watch{Kernel: activity.Host, Task: w.task.Task, Node: w.task.Node}}
	meanPause := min(max(w.settings.HangAfter/looksPerHang, shortestHangPause), longestHangPause)
	for {
		// Looks at a steady pace could keep time with a loop, and find it the same each time.
		pause := meanPause/2 + rand.N(meanPause)
		due := time.Now().Add(pause)
		if workload.Wait(pause) {
			return
		}
		// A wrapper inside this one watches for itself.
		if time.Since(due) > suspension || w.script.hasWrapperInside.Load() {
			h.watch.Reset()
		}
		since := h.watch.Look(w.stacks.Load().LookClosely(stillness.Anchor, h.watch.IsInDoubt()))
		if h.isOver() {
			return
		}
		if time.Since(since) >= w.settings.HangAfter/2 {
			h.noteStill(since)
		} else {
			h.noteMoving()
		}
	}
}

// isOver is true after a SIGTERM too, as the ranks then move without the hang having cleared.
func (h *hangWatch) isOver() bool {
	_, isTerminated := h.relay.TerminatedAt()
	return isTerminated || h.workload.Ended() || h.hang != nil && h.hang.Ended
}

// store replaces the record's Hang, and sends it to where the other tasks look.
func (h *hangWatch) store(edit func(*job.Hang)) *publication {
	var hang job.Hang
	if h.hang != nil {
		hang = *h.hang
	}
	edit(&hang)
	h.hang = &hang
	h.record.change(func(run *job.Run) { run.Hang = &hang })
	return h.workspace.save()
}

func (h *hangWatch) noteMoving() {
	switch {
	case h.hang.Holds():
		h.store(func(hang *job.Hang) {
			hang.ClearedAt = time.Now().UTC()
			hang.Verdict = cleared(hang.Verdict)
		})
	case h.keepsStacks && time.Since(h.hang.ClearedAt) > stacksOutlastHang:
		h.keepsStacks = false
		h.stacks.Load().Keep(stacks.Latest)
	}
}

func cleared(verdict *job.HangVerdict) *job.HangVerdict {
	if !verdict.Holds() {
		return verdict
	}
	ended := *verdict
	ended.ClearedAt = time.Now().UTC()
	return &ended
}

// noteStill records a standstill before it is overdue, since a collective's timeout may end the job first.
func (h *hangWatch) noteStill(since time.Time) {
	isOverdue := time.Since(since) >= h.settings.HangAfter
	if !h.hang.Holds() || h.hang.Overdue != isOverdue {
		ranks := h.watch.Ranks()
		h.keepsStacks = false
		if hangs.Judge(ranks) != nil {
			// The step may be ended before this task has heard the verdict.
			h.keepStacks()
		} else {
			h.stacks.Load().Keep(stacks.Latest)
		}
		h.store(func(hang *job.Hang) {
			*hang = job.Hang{Since: since.UTC(), Overdue: isOverdue, Ranks: ranks, Verdict: hang.Verdict}
		})
	}
	if !isOverdue || time.Now().Before(h.consultDue) {
		return
	}
	// A small step is judged at every look. A large one spares its storage, and so does a server that idles for days.
	h.consultDue = time.Now().Add(max(time.Duration(h.task.Tasks)*time.Second/archiveWritesPerSecond, time.Since(since)/looksPerHang))
	opinion := stillness.Consult(h.record.snapshot(), time.Now().UTC())
	switch {
	case h.isOver():
	case opinion.Verdict != nil:
		h.noteHung(opinion)
	case opinion.IsJudge && h.hang.Verdict.Holds():
		h.store(func(hang *job.Hang) { hang.Verdict = cleared(hang.Verdict) })
	}
}

func (h *hangWatch) keepStacks() {
	if !h.keepsStacks {
		h.keepsStacks = true
		h.stacks.Load().Keep(stacks.AtHang)
	}
}

func (h *hangWatch) noteHung(opinion stillness.Opinion) {
	ends := h.settings.OnHang == config.OnHangEnd
	isNews := opinion.IsJudge && !h.hang.Verdict.Holds()
	if !isNews && !ends && h.keepsStacks {
		return
	}
	h.keepStacks()
	stored := h.store(func(hang *job.Hang) {
		hang.Ended = ends
		if isNews {
			hang.Verdict = opinion.Verdict
		}
	})
	if isNews {
		h.announce(opinion.Verdict, ends)
	}
	if ends {
		// The other tasks must find the verdict, and not merely a task that has gone.
		_ = h.workspace.publisher.await(stored, 0, nil)
		h.endWorkload()
	}
}

func (h *hangWatch) announce(verdict *job.HangVerdict, ends bool) {
	h.lines++
	if h.lines > maxHangLines {
		return
	}
	sequel := "See: gpuwrap stacks " + text.ShellWord(h.record.snapshot().JobID())
	if ends {
		sequel = "Ending it, as --on-hang=end says. " + sequel
	}
	Warn("hang: no rank has made progress for %s; %s. %s", units.Duration(verdict.At.Sub(verdict.Since)), hangs.Describe(verdict), sequel)
}

// endWorkload does as Slurm does at a time limit. Under --ray it is enough to end the driver, which takes the cluster with it.
func (h *hangWatch) endWorkload() {
	h.hangEnding.underWay.Lock()
	defer h.hangEnding.underWay.Unlock()
	if !h.settings.Ray {
		h.family.EndWorkload(hangGrace)
		return
	}
	if driver := h.hangEnding.driver.Load(); driver != nil {
		driver.Signal(syscall.SIGTERM)
		driver.Wait(hangGrace)
		driver.Signal(syscall.SIGKILL)
	}
}
