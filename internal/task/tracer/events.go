package tracer

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// trigger is an event with its details.
type trigger struct {
	event   event
	kind    string  // for windowDue: the window's kind
	reason  Reason  // for an event that cuts a window short
	capture capture // for captureAsked
}

// tick polls for events, and handles the most urgent one that calls for any action.
func (t *Tracer) tick() {
	t.survey(false)
	for _, found := range t.poll(t.setup.Node.Now()) {
		if t.handle(found) {
			return
		}
	}
}

// poll lists the events that hold now, the most urgent first.
func (t *Tracer) poll(now time.Time) (found []trigger) {
	session := t.setup.Session
	add := func(holds bool, what trigger) {
		if holds {
			found = append(found, what)
		}
	}
	if !session.Alive() {
		return []trigger{{event: nsysDied, reason: t.whyDead()}}
	}
	memory := t.memory.latest.Load()
	add(memory.level >= low, trigger{event: memoryLow, reason: memory.reason()})
	add(isPast(t.setup.LeaseEnd, now) && session.HasCounters(), trigger{event: leaseEnded})
	if t.window == nil {
		kind := t.schedule.due(now)
		if memory.level != calm {
			t.awaitCalm(now)
		}
		add(kind != "" && !now.Before(t.calmAt), trigger{event: windowDue, kind: kind})
		return found
	}
	if t.window.Kind == job.WindowRange {
		collecting := session.Collecting()
		add(collecting && t.window.OpenedAt.IsZero(), trigger{event: rangeBegan})
		add(!collecting && session.Saved(t.output()) != "", trigger{event: rangeSaved})
	}
	// Until a window holds some work, saving it early could only lose what follows.
	add(memory.level == filling && t.window.holdsWork, trigger{event: memoryFilling, reason: memory.reason()})
	bound := t.setup.Bounds.under(memory.limit).exceeded(session.Storage(), t.setup.Node.FreeDisk())
	add(bound.Cause != "", trigger{event: boundReached, reason: bound})
	add(t.isOver(now), trigger{event: windowOver})
	return found
}

// awaitCalm keeps any window from opening until memory has been calm for a while.
func (t *Tracer) awaitCalm(now time.Time) { t.calmAt = now.Add(calmTime) }

// isOver reports whether the open window's time is up.
func (t *Tracer) isOver(now time.Time) bool {
	longest := t.setup.Settings.MaxDuration
	overlong := longest > 0 && !t.window.OpenedAt.IsZero() && now.Sub(t.window.OpenedAt) >= longest
	return overlong || isPast(t.window.deadline, now) || isPast(t.schedule.closeAt(t.window), now)
}

// isPast takes the zero time for never.
func isPast(moment, now time.Time) bool { return !moment.IsZero() && !now.Before(moment) }

func (t *Tracer) whyDead() Reason {
	// At that level, it was the memory guard that killed nsys.
	if memory := t.memory.latest.Load(); memory.level == critical {
		return memory.reason()
	}
	return Reason{job.CauseNsysDied, nsys.Complaint(t.setup.Session.Log())}
}

// handle performs the actions that an event calls for, and reports whether there were any.
func (t *Tracer) handle(what trigger) bool {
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

func (t *Tracer) perform(next action, what trigger) {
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
	case awaitCalm:
		t.awaitCalm(t.setup.Node.Now())
	case resumeLater:
		t.schedule.interrupt(t.window.Kind)
	case dropCounters:
		t.dropCounters()
	case rearm:
		t.rearm()
	case saveSoon:
		t.saveSoon()
	case retire:
		t.retire(beingEnded)
	case closeEntry:
		t.closeEntry()
	case endSession:
		t.endSession(what.reason)
	}
}
