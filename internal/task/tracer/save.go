package tracer

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// save closes the window, for the reason that the trigger gives.
func (t *Tracer) save(what trigger) {
	t.survey(true)
	t.setup.Roster.SetWindow(nsys.WindowClosing)
	storage := t.setup.Session.Storage()
	reason := what.reason
	switch {
	case storage.Largest >= t.setup.Bounds.FileSize():
		// A file has reached nsys's own cap, so events are lost.
		reason = cmp.Or(reason, t.setup.Bounds.exceeded(storage, t.setup.Node.FreeDisk()))
	case reason.Cause == job.CauseSizeLimit && t.window.IsDefault():
		// A default window is only a sample, and no worse for ending at a size than at a time.
		reason = Reason{}
		t.window.Filled = true
	}
	failure := t.saveInNsys(saveTimeout(storage, t.setup.Node.Sessions()))
	// A process may have died before nsys reached it.
	t.survey(true)
	if what.event == workloadEnded && t.isSpare() {
		t.discard()
		return
	}
	t.noteClosed(cmp.Or(failure, reason))
}

// saveInNsys has nsys write the window's file. If there is none afterwards, it says why.
func (t *Tracer) saveInNsys(timeout time.Duration) Reason {
	session := t.setup.Session
	node := t.setup.Node
	deadline := node.Now().Add(timeout)
	isSaved := func() bool { return session.Saved(t.output()) != "" }
	var printed string
	var err error
	if session.Alive() && !isSaved() {
		printed, err = session.Save(timeout)
	}
	fatalError := func() string { return nsys.WhyUnsaved(printed+"\n"+session.Log(), t.output()) }
	// nsys saves by itself when a range ends, or when its placeholder is killed.
	for !isSaved() && session.Saving() && node.Now().Before(deadline) && node.FreeDisk() > 0 && fatalError() == "" {
		node.Sleep(openTick)
	}
	stuck := errors.Is(err, child.ErrTimeout) || !node.Now().Before(deadline)
	if stuck || !isSaved() && fatalError() != "" {
		defer t.Abandon()
	}
	switch {
	case isSaved():
		return Reason{}
	case node.FreeDisk() < diskToContinue || strings.Contains(printed, "No space left") || strings.Contains(printed, "quota"):
		return Reason{job.CauseDiskFull, cmp.Or(nsys.Complaint(printed), "nsys could not save")}
	case fatalError() != "":
		return Reason{job.CauseNsysFailed, fatalError()}
	// A session that has gone leaves its stream behind too.
	case err != nil && strings.Contains(printed, "no active sessions"):
		return Reason{job.CauseNsysFailed, err.Error()}
	case stuck:
		return Reason{job.CauseNsysStuck, "after " + timeout.String()}
	case !session.Alive():
		return t.whyDead()
	case t.window.Kind == job.WindowRange && t.window.OpenedAt.IsZero():
		return Reason{job.CauseRangeNeverOpened, t.setup.Settings.Range}
	}
	return Reason{job.CauseNsysFailed, cmp.Or(nsys.Complaint(printed), "it saved no file")}
}

// isSpare reports whether this is a further default window that opened after the workload's last work.
func (t *Tracer) isSpare() bool {
	return t.window.IsDefault() && t.window.Index > 0 && t.record.Flush && !t.window.holdsWork && len(t.seen.tails) == 0
}

// discard forgets the window. Its file goes with the work directory.
func (t *Tracer) discard() {
	t.record.Windows = t.record.Windows[:t.window.Index]
	t.setup.Roster.SetWindow(nsys.WindowClosed)
	t.window = nil
	t.state = idle
	t.update()
}
