// Package tracer opens and closes the windows of one nsys session.
//
// A Tracer looks at the session, the node and the clock for events. The function
// decide, in states.go, turns its state and an event into actions, and window.go
// carries those out. But for the memory guard, all of it runs in one goroutine.
package tracer

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

const (
	openTick   = 50 * time.Millisecond
	closedTick = 250 * time.Millisecond
)

// Session is nsys; *nsys.Session describes each method.
type Session interface {
	Open(output string) error
	Rearm(output string) error
	Save(timeout time.Duration) (said string, err error)
	Saving() bool
	Saved(output string) string
	Collecting() bool
	Storage() nsys.Storage
	HasCounters() bool
	DropCounters()
	Alive() bool
	Log() string
	End()
	Kill()
}

// Roster is the workload's side of the session; *nsys.Roster describes each method.
type Roster interface {
	Processes() []nsys.RosterEntry
	Vacate(nsys.RosterEntry)
	SetWindow(nsys.WindowState)
	Allow(count int)
	Retract()
	Profiler() string
	Container() string
}

// Store keeps what the tracer makes.
type Store interface {
	// Update takes the latest account of the tracing.
	Update(*job.Tracing)
	// Publish sends that account and these files to the archive. The result waits for it, within reason.
	Publish(files ...string) (wait func())
}

// Setup is all that a Tracer works with.
type Setup struct {
	Settings config.Config
	Bounds   Bounds
	Session  Session
	Roster   Roster
	Node     Node
	Store    Store
	// Dir is where windows are saved.
	Dir string
	// Record is the account so far, with the first window in it.
	Record job.Tracing
	// LeaseEnd is when DCGM takes the counters back; zero if it never does.
	LeaseEnd time.Time
	// Samples carries the GPUs' samples.
	Samples <-chan gpu.Sample
	// CountersRefused explains an error of nsys that went away without the counters.
	CountersRefused func(error) *job.CounterUse
	Warn            func(format string, args ...any)
	// Guard runs each goroutine, and keeps a fault in it from the workload.
	Guard func(func())
}

// Tracer follows one session.
type Tracer struct {
	setup    Setup
	record   job.Tracing
	state    state
	window   *window // nil unless the state has one
	schedule schedule
	census   census
	memory   *memoryGuard
	// pressedAt is when memory was last a reason to keep windows closed.
	pressedAt time.Time
	// whyRetired says why no more windows are opened.
	whyRetired string

	captures chan capture
	// over is closed when the session has ended.
	over chan struct{}
}

// Reason is what cut a window short, or kept it from opening.
type Reason struct {
	Cause  job.Cause
	Detail string
}

// news is an event with its particulars.
type news struct {
	event   event
	kind    string // of the window that is due
	reason  Reason
	capture capture
}

// New takes over a session that has just started, before the workload does.
func New(setup Setup) *Tracer {
	t := &Tracer{
		setup: setup, record: *setup.Record.Clone(), state: idle, schedule: newSchedule(setup.Settings), census: newCensus(),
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
			t.handle(news{event: workloadEnded})
		case <-sigterm:
			sigterm = nil
			t.handle(news{event: terminated})
		case request := <-t.captures:
			t.handle(news{event: captureAsked, capture: request})
		case <-t.memory.alarmed:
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

// tick handles the most urgent of the events that only looking can show.
func (t *Tracer) tick() {
	t.survey(false)
	for _, found := range t.look(t.setup.Node.Now()) {
		if t.handle(found) {
			return
		}
	}
}

// look lists the events that hold now, the most urgent first.
func (t *Tracer) look(now time.Time) (found []news) {
	session := t.setup.Session
	add := func(holds bool, what news) {
		if holds {
			found = append(found, what)
		}
	}
	if !session.Alive() {
		return []news{{event: nsysDied, reason: t.whyDead()}}
	}
	memory := t.memory.latest.Load()
	add(memory.level >= low, news{event: memoryLow, reason: memory.reason()})
	add(isPast(t.setup.LeaseEnd, now) && session.HasCounters(), news{event: leaseEnded})
	if t.window == nil {
		kind := t.schedule.due(now)
		if memory.level != calm {
			t.pressedAt = now
		}
		add(kind != "" && now.Sub(t.pressedAt) >= calmTime, news{event: windowDue, kind: kind})
		return found
	}
	if t.window.Kind == job.WindowRange {
		collecting := session.Collecting()
		add(collecting && t.window.OpenedAt.IsZero(), news{event: rangeBegan})
		add(!collecting && session.Saved(t.output()) != "", news{event: rangeSaved})
	}
	// Until a window holds some work, saving it early could only lose what follows.
	add(memory.level == filling && t.window.holdsWork, news{event: memoryFilling, reason: memory.reason()})
	bound := t.setup.Bounds.exceeded(session.Storage(), t.setup.Node.FreeDisk())
	add(bound.Cause != "", news{event: boundReached, reason: bound})
	add(t.isOver(now), news{event: windowOver})
	return found
}

func (t *Tracer) isOver(now time.Time) bool {
	longest := t.setup.Settings.MaxDuration
	overlong := longest > 0 && !t.window.OpenedAt.IsZero() && now.Sub(t.window.OpenedAt) >= longest
	return overlong || isPast(t.window.deadline, now) || isPast(t.schedule.closeAt(t.window), now)
}

// isPast takes the zero time for never.
func isPast(moment, now time.Time) bool { return !moment.IsZero() && !now.Before(moment) }

func (t *Tracer) whyDead() Reason {
	if memory := t.memory.latest.Load(); memory.level == critical {
		return memory.reason()
	}
	return Reason{job.CauseNsysDied, nsys.Complaint(t.setup.Session.Log())}
}

// handle reports whether the event called for anything.
func (t *Tracer) handle(what news) bool {
	actions := decide(t.state, what.event)
	for _, next := range actions {
		t.perform(next, what)
	}
	if len(actions) == 0 {
		return false
	}
	t.update()
	if what.event == memoryLow {
		t.setup.Warn("tracing has stopped: %s", what.reason.Detail)
	}
	return true
}

func (t *Tracer) perform(next action, what news) {
	switch next {
	case openDue:
		t.open(what.kind, nil)
	case openCapture:
		t.openCapture(what.capture)
	case refuseCapture:
		t.refuseCapture(what.capture)
	case noteOpened:
		t.noteOpened()
		t.setup.Store.Publish()
	case noteSaved:
		t.noteClosed(Reason{})
	case save:
		t.save(what)
		if what.event == memoryFilling {
			t.pressedAt = t.setup.Node.Now()
		}
	case resumeLater:
		t.schedule.interrupt(t.window.Kind)
	case dropCounters:
		t.dropCounters()
	case rearm:
		t.rearm()
	case hurry:
		t.hurry()
	case retire:
		t.retire(beingEnded)
	case turnAway:
		t.turnAway()
	case endSession:
		t.endSession(what.reason)
	}
}
