package tracer

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// The reasons for opening no more windows.
const (
	beingEnded    = "the job is being ended"
	importsInline = "this nsys converts each window as it saves it, which takes too much memory beside a running workload"
)

// enteringTimeout is about how long the guard library lets a process wait for nsys's agent.
const enteringTimeout = 3 * time.Second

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

// output is the window's file, without its extension.
func (t *Tracer) output() string { return filepath.Join(t.setup.Dir, t.window.Stem()) }

// update gives the Store a copy of the record.
func (t *Tracer) update() {
	t.recordChanged = false
	t.setup.Store.Update(t.record.Clone())
}

// store puts a window in the record.
func (t *Tracer) store(stored job.Window) {
	if stored.Index == len(t.record.Windows) {
		t.record.Windows = append(t.record.Windows, stored)
	}
	t.record.Windows[stored.Index] = stored
	t.update()
}

// open starts a window. request is the capture that it serves, if any.
func (t *Tracer) open(kind string, request *capture) {
	isRetake := kind == job.WindowSteady && t.schedule.steadyWindows > 0
	if isRetake && t.setup.HasRoomToRetake != nil && !t.setup.HasRoomToRetake() {
		t.schedule.noRoom = true
		t.setup.Warn("the GPU's load has changed, but trace_quota leaves no room for another window")
		return
	}
	t.survey(true)
	t.seen.beginWindow()
	t.window = &window{Window: job.Window{Kind: kind, SlowSince: t.schedule.slowSince(t.setup.Node.Now())}, capture: request}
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

// openInNsys has nsys start the window. If that fails it tries without the counters, which somebody else may hold by now.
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

// saveSoon closes the window shortly. SIGKILL may follow SIGTERM, but a quick shutdown is still traced whole.
func (t *Tracer) saveSoon() {
	soon := t.setup.Node.Now().Add(t.setup.Bounds.sigtermDelay())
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

// noteClosed records the window's end, and sends its file, if there is one, to the archive.
func (t *Tracer) noteClosed(reason Reason) {
	t.setup.Roster.SetWindow(nsys.WindowClosed)
	closed := t.window
	file := t.setup.Session.Saved(t.output())
	now := t.setup.Node.Now()
	closed.ClosedAt = now.UTC()
	closed.Cause = reason.Cause
	closed.Detail = reason.Detail
	closed.Tails = t.seen.endWindow()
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

// closeEntry lets no more processes into nsys, and waits for those that are entering it now.
func (t *Tracer) closeEntry() {
	t.setup.Roster.Retract()
	node := t.setup.Node
	isEntering := func(p nsys.RosterEntry) bool { return p.Entering && node.IsAlive(p.PID) }
	deadline := node.Now().Add(enteringTimeout)
	for t.setup.Session.Alive() && slices.ContainsFunc(t.setup.Roster.Processes(), isEntering) && node.Now().Before(deadline) {
		node.Sleep(openTick / 5)
	}
}

// endSession also closes the first window in the record, if that never opened.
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
