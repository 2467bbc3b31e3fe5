package wrapper

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/child"
	"github.com/gpuwrap/gpuwrap/internal/inject"
	"github.com/gpuwrap/gpuwrap/internal/job"
	"github.com/gpuwrap/gpuwrap/internal/nsys"
)

const (
	openTick   = 50 * time.Millisecond
	closedTick = 250 * time.Millisecond
	// joinTime lets a process that has just passed the guard reach nsys before nsys ends.
	joinTime = 300 * time.Millisecond
)

// tracer opens and closes the windows of one nsys session. But for the memory
// watch, all of it runs in one goroutine.
type tracer struct {
	*wrapping
	session   *nsys.Session
	signs     inject.Signs
	schedule  schedule
	bounds    bounds
	libraries inject.Libraries
	watch     gpuWatch

	// window is the one that nsys is recording or waiting to record; nil between windows.
	window *job.Window
	// capture is the request that the window serves, if any.
	capture *capture
	// deadline closes the window ahead of its schedule.
	deadline time.Time
	// refusal says why no more windows are opened.
	refusal string
	// starved is set once nsys has been killed to save the workload's memory.
	starved atomic.Pointer[setback]
	// over is closed when the session has ended.
	over chan struct{}
}

func newTracer(w *wrapping, session *nsys.Session, signs inject.Signs, plan schedule, limits bounds, libraries inject.Libraries) *tracer {
	t := &tracer{wrapping: w, session: session, signs: signs, schedule: plan, bounds: limits, libraries: libraries, over: make(chan struct{})}
	if plan.delay == 0 {
		t.window = &job.Window{Kind: plan.first}
		if plan.first != job.WindowRange {
			t.markOpen()
		}
	}
	return t
}

// follow runs the session until the workload ends or tracing has to.
func (t *tracer) follow(workloadDone <-chan struct{}) {
	defer close(t.over)
	defer t.session.Kill()
	defer t.signs.Retract()
	t.schedule.launched = t.record.startedAt()
	t.watch = gpuWatch{loads: map[string]float64{}, considered: map[int]bool{}, gone: map[int]bool{}}
	t.workspace.save()

	lowMemory := make(chan memoryAlarm, 1)
	go guarded(func() { t.bounds.watchMemory(t.over, lowMemory, t.starve) })
	for terminated := t.relay.Terminated; ; {
		pause := closedTick
		if t.window != nil || t.schedule.firstClosed.IsZero() {
			pause = openTick
		}
		select {
		case <-workloadDone:
			t.end(setback{})
			return
		case alarm := <-lowMemory:
			if alarm.final {
				Warn("tracing stops: %s", alarm.detail)
				t.end(alarm.setback)
				return
			}
			if t.window != nil && !t.window.OpenedAt.IsZero() {
				t.schedule.interrupt(t.window.Kind)
				t.close(alarm.setback)
			}
			t.schedule.calmAt = time.Now().Add(saveDelay / 2)
		case <-terminated:
			// SIGKILL may follow, and the workload may use all of the time until then.
			terminated, t.refusal = nil, "the job is being ended"
			t.deadline = time.Now().Add(t.bounds.termPatience())
		case request := <-t.captures:
			t.beginCapture(request)
		case <-time.After(pause):
		}
		if !t.session.Alive() {
			t.end(t.whyDead())
			return
		}
		t.observe()
		t.advance(time.Now())
	}
}

func (t *tracer) starve(reason setback) {
	t.starved.Store(&reason)
	t.signs.Retract()
	t.session.Kill()
}

func (t *tracer) whyDead() setback {
	if reason := t.starved.Load(); reason != nil {
		return *reason
	}
	return setback{job.CauseNsysDied, nsys.Complaint(t.session.Log())}
}

// advance opens or closes a window if one is due.
func (t *tracer) advance(now time.Time) {
	// DCGM cannot resume while nsys holds the counters.
	if end := t.leaseEnd(); !end.IsZero() && now.After(end) && t.session.DropCounters() {
		if t.window != nil && !t.window.OpenedAt.IsZero() {
			t.close(setback{})
		}
		t.record.change(func(run *job.Run) {
			run.Tracing.Counters = &job.CounterUse{Collected: !run.Tracing.Windows[0].OpenedAt.IsZero(), Obstacle: job.LeaseExpired}
		})
	}
	if t.window == nil {
		if kind := t.schedule.due(now); kind != "" && t.refusal == "" {
			t.open(kind)
		}
		return
	}
	if t.window.Kind == job.WindowRange {
		collecting := t.session.Collecting()
		if t.window.OpenedAt.IsZero() && collecting {
			t.markOpen()
		}
		if !collecting && t.savedFile() != "" {
			t.markClosed(setback{})
			return
		}
	}
	reached := func(moment time.Time) bool { return !moment.IsZero() && !now.Before(moment) }
	reason := t.bounds.exceeded(t.session.Storage(), freeSpace(string(t.signs)))
	overlong := t.settings.MaxDuration > 0 && !t.window.OpenedAt.IsZero() && now.Sub(t.window.OpenedAt) >= t.settings.MaxDuration
	if reason.cause != "" || overlong || reached(t.deadline) || reached(t.schedule.closeAt(*t.window)) {
		t.close(reason)
	}
}

func (t *tracer) stem() string { return filepath.Join(t.workspace.workDir, t.window.Stem()) }

func (t *tracer) open(kind string) {
	t.window = &job.Window{Kind: kind}
	// The timed window has been in the record from the start.
	if kind != job.WindowTimed {
		t.window.Index = len(t.record.snapshot().Tracing.Windows)
	}
	t.schedule.noteOpened(kind)
	if reason := t.bounds.exceeded(nsys.Storage{}, freeSpace(string(t.signs))); reason.cause != "" {
		t.markClosed(reason)
		return
	}
	err := t.session.Open(t.stem())
	if refusal := err; refusal != nil && t.session.DropCounters() {
		if err = t.session.Open(t.stem()); err == nil {
			t.withoutCounters(refusal)
		}
	}
	if err != nil {
		t.markClosed(setback{job.CauseNsysFailed, err.Error()})
		return
	}
	t.markOpen()
	t.workspace.save()
}

func (t *tracer) markOpen() {
	t.signs.SetOpen(true)
	t.window.OpenedAt = time.Now().UTC()
	t.store(*t.window)
}

func (t *tracer) store(window job.Window) {
	t.record.change(func(run *job.Run) {
		if window.Index == len(run.Tracing.Windows) {
			run.Tracing.Windows = append(run.Tracing.Windows, window)
		}
		run.Tracing.Windows[window.Index] = window
	})
}

// savedFile returns the window's file once it is whole.
func (t *tracer) savedFile() string {
	if stream := t.stem() + job.StreamExt; nsys.IsWholeStream(stream) {
		return stream
	}
	if info, err := os.Stat(t.stem() + job.ReportExt); err == nil && info.Size() > 0 {
		return t.stem() + job.ReportExt
	}
	return ""
}

// close saves the window. reason is why it ends early, if it does.
func (t *tracer) close(reason setback) {
	t.signs.SetOpen(false)
	storage := t.session.Storage()
	if reason.cause == "" && storage.Largest >= t.bounds.fileSize() {
		reason = t.bounds.exceeded(storage, freeSpace(string(t.signs)))
	}
	timeout := saveTimeout(storage)
	deadline := time.Now().Add(timeout)
	var said string
	var err error
	if t.session.Alive() && t.savedFile() == "" {
		said, err = t.session.Save(timeout)
	}
	// nsys saves by itself when a range ends, or when its placeholder is killed.
	for t.savedFile() == "" && t.session.Collecting() && !t.session.Agent().Ended() && time.Now().Before(deadline) && freeSpace(string(t.signs)) > 0 {
		time.Sleep(openTick)
	}
	stuck := errors.Is(err, child.ErrTimeout) || !time.Now().Before(deadline)
	switch {
	case t.savedFile() != "":
	case freeSpace(string(t.signs)) < diskToGoOn || strings.Contains(said, "No space left") || strings.Contains(said, "quota"):
		reason = setback{job.CauseDiskFull, cmp.Or(nsys.Complaint(said), "nsys could not save")}
	case stuck:
		reason = setback{job.CauseNsysStuck, "after " + timeout.String()}
	case !t.session.Alive():
		reason = t.whyDead()
	case t.window.Kind == job.WindowRange && t.window.OpenedAt.IsZero():
		reason = setback{job.CauseRangeNeverOpened, t.settings.Range}
	default:
		reason = setback{job.CauseNsysFailed, cmp.Or(nsys.Complaint(said), "it saved no file")}
	}
	if stuck {
		t.signs.Retract()
		t.session.Kill()
	}
	t.markClosed(reason)
}

func (t *tracer) markClosed(reason setback) {
	window, file := *t.window, t.savedFile()
	window.ClosedAt, window.Cause, window.Detail = time.Now().UTC(), reason.cause, reason.detail
	t.signs.SetOpen(false)
	t.store(window)
	t.window, t.deadline = nil, time.Time{}
	if window.Index == 0 {
		t.schedule.firstClosed = time.Now()
	}
	if file == "" {
		Warn("a trace window was lost: %s", strings.TrimSuffix(string(reason.cause)+": "+reason.detail, ": "))
		t.answer(window, false, t.workspace.save())
		return
	}
	if filepath.Ext(file) == job.ReportExt {
		t.refusal = "this nsys imports as it saves, which takes too much memory beside a live workload"
	}
	t.answer(window, true, t.workspace.save(file))
}

// end saves the open window and ends the session.
func (t *tracer) end(reason setback) {
	t.observe()
	turnAway := sync.OnceFunc(func() {
		t.signs.Retract()
		if living, _ := t.family.Workload(); len(living) > 0 && t.session.Alive() {
			time.Sleep(joinTime)
		}
	})
	// A leftover daemon may be joining the session, which a save should not meet. Only trouble cannot wait.
	if reason.cause == "" {
		turnAway()
	}
	switch {
	case t.window != nil:
		t.close(reason)
	case t.schedule.firstClosed.IsZero():
		t.store(job.Window{Kind: t.schedule.first, ClosedAt: time.Now().UTC(), Cause: cmp.Or(reason.cause, job.CauseEndedEarly), Detail: reason.detail})
	}
	turnAway()
	t.session.End()
}
