package tracer

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// The reasons for opening no more windows.
const (
	beingEnded    = "the job is being ended"
	importsInline = "this nsys imports as it saves, which takes too much memory beside a live workload"
)

// enteringPatience is about how long the guard library lets a process wait for nsys's agent.
const enteringPatience = 3 * time.Second

// window is the one that nsys is recording, or waiting to record.
type window struct {
	job.Window
	// capture is the request that it serves, if any.
	capture *capture
	// deadline closes it ahead of its schedule.
	deadline time.Time
	// workBegan is when the GPU was first seen to work in it.
	workBegan time.Time
	// holdsWork is set by kernels or NVTX ranges.
	holdsWork bool
}

func (t *Tracer) output() string { return filepath.Join(t.setup.Dir, t.window.Stem()) }

func (t *Tracer) update() { t.setup.Store.Update(t.record.Clone()) }

// store puts a window in the record.
func (t *Tracer) store(stored job.Window) {
	if stored.Index == len(t.record.Windows) {
		t.record.Windows = append(t.record.Windows, stored)
	}
	t.record.Windows[stored.Index] = stored
	t.update()
}

func (t *Tracer) open(kind string, request *capture) {
	t.survey(true)
	t.census.beginWindow()
	t.window = &window{Window: job.Window{Kind: kind}, capture: request}
	// The timed window has been in the record from the start.
	if kind != job.WindowTimed {
		t.window.Index = len(t.record.Windows)
	}
	t.schedule.noteOpening(kind)
	if reason := t.setup.Bounds.exceeded(nsys.Storage{}, t.setup.Node.FreeDisk()); reason.Cause != "" {
		t.noteClosed(reason)
		return
	}
	if err := t.openInNsys(); err != nil {
		t.noteClosed(Reason{job.CauseNsysFailed, err.Error()})
		return
	}
	// What happened while nsys started is not in the window.
	t.survey(false)
	t.noteOpened()
	t.setup.Store.Publish()
}

// openInNsys tries again without the counters, which somebody else may hold by now.
func (t *Tracer) openInNsys() error {
	session := t.setup.Session
	refusal := session.Open(t.output())
	if refusal == nil || !session.HasCounters() {
		return refusal
	}
	session.DropCounters()
	err := session.Open(t.output())
	if err == nil {
		t.record.Counters = t.setup.CountersRefused(refusal)
	}
	return err
}

func (t *Tracer) noteOpened() {
	t.setup.Roster.SetWindow(nsys.WindowOpen)
	t.window.OpenedAt = t.setup.Node.Now().UTC()
	t.store(t.window.Window)
	switch {
	case t.state == finishing:
	case t.window.IsDefault():
		t.state = sampling
	default:
		t.state = recording
	}
}

func (t *Tracer) rearm() {
	if err := t.setup.Session.Rearm(t.output()); err != nil {
		t.noteClosed(Reason{job.CauseNsysFailed, err.Error()})
	}
}

// hurry leaves time for a quick shutdown to be traced whole. SIGKILL may follow.
func (t *Tracer) hurry() {
	soon := t.setup.Node.Now().Add(t.setup.Bounds.termPatience())
	if !isPast(t.window.deadline, soon) {
		t.window.deadline = soon
	}
	t.state = finishing
}

func (t *Tracer) retire(why string) {
	t.state = retired
	t.whyRetired = why
}

func (t *Tracer) dropCounters() {
	t.setup.Session.DropCounters()
	collected := slices.ContainsFunc(t.record.Windows, func(w job.Window) bool { return !w.OpenedAt.IsZero() })
	t.record.Counters = &job.CounterUse{Collected: collected, Obstacle: job.LeaseExpired}
}

// save closes the window, for the reason that the news gives.
func (t *Tracer) save(what news) {
	t.survey(true)
	t.setup.Roster.SetWindow(nsys.WindowClosing)
	storage := t.setup.Session.Storage()
	reason := what.reason
	switch {
	case storage.Largest >= t.setup.Bounds.FileSize():
		reason = cmp.Or(reason, t.setup.Bounds.exceeded(storage, t.setup.Node.FreeDisk()))
	case reason.Cause == job.CauseSizeLimit && t.window.IsDefault():
		// A sample is as good for ending at a size as at a time.
		reason = Reason{}
		t.window.Filled = true
	}
	failure := t.saveInNsys(saveTimeout(storage, t.setup.Node.Sessions()))
	// A process may have died before nsys reached it.
	t.survey(true)
	if what.event == workloadEnded && t.isNeedless() {
		t.discard()
		return
	}
	t.noteClosed(cmp.Or(failure, reason))
}

// saveInNsys returns what went wrong, if there is no file.
func (t *Tracer) saveInNsys(timeout time.Duration) Reason {
	session := t.setup.Session
	node := t.setup.Node
	deadline := node.Now().Add(timeout)
	isSaved := func() bool { return session.Saved(t.output()) != "" }
	var said string
	var err error
	if session.Alive() && !isSaved() {
		said, err = session.Save(timeout)
	}
	// nsys saves by itself when a range ends, or when its placeholder is killed.
	for !isSaved() && session.Saving() && node.Now().Before(deadline) && node.FreeDisk() > 0 {
		node.Sleep(openTick)
	}
	stuck := errors.Is(err, child.ErrTimeout) || !node.Now().Before(deadline)
	if stuck {
		defer t.Abandon()
	}
	switch {
	case isSaved():
		return Reason{}
	case node.FreeDisk() < diskToGoOn || strings.Contains(said, "No space left") || strings.Contains(said, "quota"):
		return Reason{job.CauseDiskFull, cmp.Or(nsys.Complaint(said), "nsys could not save")}
	case stuck:
		return Reason{job.CauseNsysStuck, "after " + timeout.String()}
	case !session.Alive():
		return t.whyDead()
	case t.window.Kind == job.WindowRange && t.window.OpenedAt.IsZero():
		return Reason{job.CauseRangeNeverOpened, t.setup.Settings.Range}
	}
	return Reason{job.CauseNsysFailed, cmp.Or(nsys.Complaint(said), "it saved no file")}
}

// isNeedless recognises a further default window that opened after the workload's last work.
func (t *Tracer) isNeedless() bool {
	return t.window.IsDefault() && t.window.Index > 0 && t.record.Flush && !t.window.holdsWork && len(t.census.tails) == 0
}

// discard forgets the window. Its file goes with the work directory.
func (t *Tracer) discard() {
	t.record.Windows = t.record.Windows[:t.window.Index]
	t.setup.Roster.SetWindow(nsys.WindowClosed)
	t.window = nil
	t.state = idle
	t.update()
}

func (t *Tracer) noteClosed(reason Reason) {
	t.setup.Roster.SetWindow(nsys.WindowClosed)
	closed := t.window
	file := t.setup.Session.Saved(t.output())
	now := t.setup.Node.Now()
	closed.ClosedAt = now.UTC()
	closed.Cause = reason.Cause
	closed.Detail = reason.Detail
	closed.Tails = t.census.endWindow()
	t.store(closed.Window)
	t.schedule.noteClosed(closed.Window, now)
	t.window = nil
	switch {
	case t.state == finishing:
		t.retire(beingEnded)
	case filepath.Ext(file) == job.ReportExt:
		t.retire(importsInline)
	default:
		t.state = idle
	}
	if file == "" {
		t.setup.Warn("a trace window was lost: %s", strings.TrimSuffix(string(reason.Cause)+": "+reason.Detail, ": "))
		closed.answer(false, t.setup.Store.Publish())
		return
	}
	closed.answer(true, t.setup.Store.Publish(file))
}

// turnAway also lets those that are on their way into nsys arrive.
func (t *Tracer) turnAway() {
	t.setup.Roster.Retract()
	node := t.setup.Node
	isEntering := func(p nsys.RosterEntry) bool { return p.Entering && node.IsAlive(p.PID) }
	deadline := node.Now().Add(enteringPatience)
	for t.setup.Session.Alive() && slices.ContainsFunc(t.setup.Roster.Processes(), isEntering) && node.Now().Before(deadline) {
		node.Sleep(openTick / 5)
	}
}

func (t *Tracer) endSession(reason Reason) {
	if first := t.record.Windows[0]; first.ClosedAt.IsZero() {
		first.ClosedAt = t.setup.Node.Now().UTC()
		first.Cause = cmp.Or(reason.Cause, job.CauseEndedEarly)
		first.Detail = reason.Detail
		t.store(first)
	}
	t.setup.Session.End()
	t.state = ended
}
