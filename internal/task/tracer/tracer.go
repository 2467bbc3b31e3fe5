package tracer

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// The tracer polls at openTick while a window is open or about to be, and otherwise at closedTick.
const (
	openTick   = 50 * time.Millisecond
	closedTick = 250 * time.Millisecond
)

// Tracer follows one session.
type Tracer struct {
	setup  Setup
	record job.Tracing
	// recordChanged means that a survey has changed record since the Store last got it.
	recordChanged bool
	state         state
	window        *window // nil unless the state has one
	schedule      schedule
	seen          observations
	memory        *memoryGuard
	// calmAt is when a window may open again, after memory has run short. See awaitCalm.
	calmAt time.Time
	// whyRetired says why no more windows are opened.
	whyRetired string

	captures chan capture
	// over is closed when the session has ended.
	over chan struct{}
}

// Reason says why a window was cut short, or did not open. The zero Reason means that nothing went wrong.
type Reason struct {
	Cause  job.Cause
	Detail string
}

// New takes over a session that has just started. Call it before the workload starts.
func New(setup Setup) *Tracer {
	t := &Tracer{
		setup: setup, record: *setup.Record.Clone(), state: idle, schedule: newSchedule(setup.Settings), seen: newObservations(),
		captures: make(chan capture), over: make(chan struct{}),
	}
	t.memory = newMemoryGuard(setup)
	t.memory.check()
	if setup.Settings.Delay == 0 {
		t.window = &window{Window: job.Window{Kind: t.schedule.first}}
		t.state = armed
		if t.schedule.first != job.WindowRange {
			t.noteOpened()
		}
	}
	return t
}

// Follow runs the session until the workload ends or tracing has to.
func (t *Tracer) Follow(launched time.Time, workloadDone, sigterm <-chan struct{}) {
	defer close(t.over)
	defer t.Abandon()
	t.schedule.launched = launched
	t.setup.Store.Publish()
	go t.setup.Guard(func() { t.memory.watch(t.over) })
	for t.state != ended {
		pause := closedTick
		if t.state.hasWindow() || t.schedule.isImminent() {
			pause = openTick
		}
		select {
		case <-workloadDone:
			t.survey(true)
			t.handle(trigger{event: workloadEnded})
		case <-sigterm:
			sigterm = nil
			t.handle(trigger{event: terminated})
		case request := <-t.captures:
			t.handle(trigger{event: captureAsked, capture: request})
		case <-t.memory.levelChanged:
			t.tick()
		case <-time.After(pause):
			t.tick()
		}
	}
}

// Abandon ends the session at once, with nothing saved.
func (t *Tracer) Abandon() { abandon(t.setup) }

func abandon(setup Setup) {
	setup.Roster.Retract()
	setup.Roster.SetWindow(nsys.WindowClosed)
	setup.Session.Kill()
}
